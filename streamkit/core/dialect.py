"""Descriptions of how a model spells reasoning and tool calls."""

from streamkit.core.value import Value


class ReasoningDialect(Value, frozen=True):
    name: str


class CallDialect(Value, frozen=True):
    name: str


class Dialect(Value, frozen=True):
    """What the parsers look for. A missing half is not parsed."""

    calls: CallDialect | None = None
    reasoning: ReasoningDialect | None = None
