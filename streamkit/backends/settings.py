"""The keys that every `[models.NAME]` table takes. Each backend adds its own in a subclass."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from streamkit.core.backend import Backend


class BackendSettings(BaseModel, ABC):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    """The model id that clients send."""
    folder: Path = Path()
    """What relative paths are relative to."""
    chat_template: str | None = None
    """A Jinja file, a GGUF file or a hub repo. It replaces the template that the backend brings."""
    bos_token: str | None = None
    eos_token: str | None = None
    tool_parser: str = "auto"
    reasoning_parser: str = "auto"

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
