"""Finds a dialect: by name, from a table of settings, or by the text of a chat template."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from streamkit.core.dialect import CallDialect, Dialect, Half, ReasoningDialect
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import look_up
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.names import CALL_ALIASES, CALL_SIGNS, REASONING_ALIASES, REASONING_SIGNS
from streamkit.dialects.known.reasoning import REASONING

CallSpec = str | dict[str, Any] | CallDialect
ReasoningSpec = str | dict[str, Any] | ReasoningDialect


def call_dialect(spec: CallSpec | None) -> CallDialect | None:
    """Resolve a name, `module:name`, an entry point in `streamkit.tool_parsers`, or a table.

    A table holds the fields of `CallDialect`; with `like = NAME`, only those that differ.
    "none" gives None.
    """
    return _resolve(spec, CallDialect, "tool_parser", CALLS, CALL_ALIASES)


def reasoning_dialect(spec: ReasoningSpec | None) -> ReasoningDialect | None:
    """Like `call_dialect`. Entry points are in `streamkit.reasoning_parsers`."""
    return _resolve(spec, ReasoningDialect, "reasoning_parser", REASONING, REASONING_ALIASES)


def dialect(calls: CallSpec | None = None, reasoning: ReasoningSpec | None = None) -> Dialect:
    """Resolve both halves. In a channel format the calls bring their frame, without which they leak."""
    call_half, frame = call_dialect(calls), reasoning_dialect(reasoning)
    if call_half and not frame and (namesake := REASONING.get(call_half.name)) and namesake.restart:
        frame = namesake
    return Dialect(call_half, frame)


def calls_within(frame: ReasoningDialect | None) -> CallDialect | None:
    """The calls that belong to a named channel format."""
    return CALLS.get(frame.name) if frame and frame.has_channels else None


def recognise(template: str) -> Dialect:
    """The named dialects whose markers occur in the source of a chat template."""
    return Dialect(
        _first_signed(template, CALL_SIGNS, CALLS), _first_signed(template, REASONING_SIGNS, REASONING)
    )


def _first_signed(template: str, rows: Iterable[tuple[str, ...]], known: Mapping[str, Half]) -> Half | None:
    return next((known[name] for name, *signs in rows if all(sign in template for sign in signs)), None)


def _resolve(
    spec: str | dict[str, Any] | Half | None,
    kind: type[Half],
    option: str,
    known: Mapping[str, Half],
    aliases: Mapping[str, str],
) -> Half | None:
    if spec is None or spec == "none":
        return None
    found: Any = spec
    if isinstance(spec, str):
        name = spec.replace("-", "_")
        found = known.get(aliases.get(name, name)) or look_up(
            option, spec, dict.fromkeys([*known, *aliases], "")
        )
    if isinstance(found, dict):
        fields = dict(found)
        if base := _resolve(fields.pop("like", None), kind, option, known, aliases):
            fields = msgspec.to_builtins(base.replace(name="custom", variants=())) | fields
        try:
            return msgspec.convert(fields, kind)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{option}: {error}") from error
    if not isinstance(found, kind):
        raise ConfigError(f"{option}: {spec!r} is not a {kind.__name__}")
    return found
