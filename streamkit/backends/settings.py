"""The keys that every `[models.NAME]` table takes. Each backend adds its own in a subclass."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from pydantic import BaseModel, ConfigDict, InstanceOf

from streamkit.core.backend import Backend
from streamkit.core.dialect import CallDialect, ReasoningDialect
from streamkit.core.errors import ConfigError
from streamkit.core.value import JsonObject

_JINJA_SUFFIXES = (".jinja", ".jinja2", ".j2", ".txt", ".tmpl")


class ModelSettings(BaseModel):
    """What streamkit itself does for a model, whichever backend generates."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    """The model id that clients send."""
    folder: Path = Path()
    """What relative paths are relative to."""
    chat_template: str | None = None
    """A Jinja file, a GGUF file or a hub repo. It replaces the template that the backend brings."""
    bos_token: str | None = None
    eos_token: str | None = None
    tool_parser: str | JsonObject | InstanceOf[CallDialect] = "auto"
    reasoning_parser: str | JsonObject | InstanceOf[ReasoningDialect] = "auto"
    """A dialect's name, "none", "auto" to read it from the chat template, or a table that declares one."""

    def read_template(self) -> tuple[str, str, str] | None:
        """The Jinja source that `chat_template` names, with its own BOS and EOS. This blocks."""
        if self.chat_template is None:
            return None
        if "{%" in self.chat_template or "{{" in self.chat_template:
            raise ConfigError("chat_template must name a file: save the template as one that ends in .jinja")
        path = self.folder / Path(self.chat_template).expanduser()
        if path.suffix.lower() in _JINJA_SUFFIXES or (path.is_file() and path.suffix.lower() != ".gguf"):
            try:
                return path.read_text(encoding="utf-8-sig"), "", ""
            except (OSError, UnicodeDecodeError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise ConfigError(f"cannot read the chat template {path}: {reason}") from None
        from streamkit.weights.templates import read_chat_template

        return read_chat_template(self.chat_template, self.folder)


class BackendSettings(ModelSettings, ABC):
    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Backend]:
        """Load or connect. Leaving the context releases everything."""


BUILT_IN_BACKENDS = {
    "llama": "streamkit.backends.llama.settings:LlamaSettings",
    "llama-cli": "streamkit.backends.llama_cli.settings:LlamaCliSettings",
    "completions": "streamkit.backends.upstream.completions:CompletionsSettings",
    "chat": "streamkit.backends.upstream.chat:ChatSettings",
    "responses": "streamkit.backends.upstream.responses:ResponsesSettings",
}
