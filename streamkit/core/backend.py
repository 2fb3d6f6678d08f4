"""What a token source must do, and what it may also do."""

from collections.abc import AsyncGenerator
from typing import Protocol, runtime_checkable

from streamkit.core.dialect import Dialect
from streamkit.core.events import Event
from streamkit.core.request import Prompt, Request
from streamkit.core.value import Value


class Profile(Value, frozen=True, kw_only=True):
    """What a backend knows of its model, and what it can do."""

    takes_prompt: bool = False
    """True: it continues `request.prompt`. False: it takes `request.messages` and renders them itself."""
    chat_template: str | None = None
    """Jinja source."""
    bos_token: str = ""
    eos_token: str = ""
    control_tokens: tuple[str, ...] = ()
    """Texts that its tokenizer reads as control tokens, outside a prompt's `plain_spans`."""
    context_length: int | None = None
    sees_images: bool = False
    enforces_patterns: bool = False
    """True: it can apply any constraint. False: only one whose pattern is a plain `OutputFormat`."""
    generates: bool = True
    embeds: bool = False
    embedding_width: int | None = None


class Backend(Protocol):
    @property
    def profile(self) -> Profile: ...

    def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        """One choice: `Start` once the work is admitted, deltas, `Finish`, then `Usage`.

        Closing the generator stops the work. Stop strings are left to the `stop_at` stage.
        """


@runtime_checkable
class Tokenizer(Protocol):
    async def tokenize(self, prompt: Prompt) -> list[int]:
        """The ids that `generate` would evaluate."""

    async def detokenize(self, token_ids: list[int]) -> str: ...


@runtime_checkable
class Warmable(Protocol):
    def warm_up(self, dialect: Dialect) -> None:
        """Do now what the first request in this dialect would hold up all others for. It blocks."""


@runtime_checkable
class Monitored(Protocol):
    @property
    def failure(self) -> str | None:
        """Why the backend can serve no more requests, if so."""

    @property
    def waiting(self) -> int:
        """How many sequences are queued."""

    @property
    def running(self) -> int:
        """How many sequences are being worked on."""
