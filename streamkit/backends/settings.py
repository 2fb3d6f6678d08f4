"""The keys that every `[models.NAME]` table takes. Each backend adds its own in a subclass."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from pydantic import BaseModel, ConfigDict, InstanceOf

from streamkit.core.backend import Backend
from streamkit.core.dialect import CallDialect, ReasoningDialect
from streamkit.core.value import JsonObject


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
