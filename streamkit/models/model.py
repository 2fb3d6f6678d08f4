"""What the stages need to know of one model."""

from dataclasses import dataclass, field

from streamkit.core.backend import Backend
from streamkit.core.dialect import Dialect
from streamkit.dialects.templates.prompter import Prompter


@dataclass(frozen=True)
class Model:
    """Made by `open_model` or `make_model`, which read the chat template and detect the dialect."""

    name: str
    backend: Backend
    dialect: Dialect = field(default_factory=Dialect)
    prompter: Prompter | None = None
    """None if there is no chat template here."""
    calls_unintelligible: bool = False
    """The template has tool calls, but their spelling could not be worked out."""
