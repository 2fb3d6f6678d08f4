"""Reads the spelling of calls off a template, by putting holes where the probe's words came out."""

import json
import re
from collections.abc import Sequence

from streamkit.core.dialect import CallDialect, ReasoningDialect, split_holes
from streamkit.core.request import Call, Message
from streamkit.core.value import JsonObject
from streamkit.dialects.detection.arguments import ARGUMENTS, derive_arguments
from streamkit.dialects.detection.atoms import MARKER, closers_of, split_joint
from streamkit.dialects.detection.frames import without_empty_block
from streamkit.dialects.detection.turns import Turns
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.probing import CALL, ID, NAME, OTHER_CALL, OTHER_ID, OTHER_NAME, PROSE

_ARRAY = re.compile(r"(.*\[\s*)(\{.*\})(\s*\].*)", re.DOTALL)
_ASKED_FOR = re.compile(
    rf"""({MARKER.pattern})(\s*)(\[?)\s*\{{\s*["']name["'][^{{}}]*?["'](arguments|parameters)["']"""
)


def sample_calls(turns: Turns, habits: Habits) -> list[Call]:
    """As many calls as the template takes. One that prints only their ids finds the names there."""
    calls = [call.replace(arguments=json.dumps(ARGUMENTS)) for call in (CALL, OTHER_CALL)]
    if NAME not in turns.written(calling([CALL])):
        calls = [call.replace(id=f"functions.{call.name}:{index}") for index, call in enumerate(calls)]
    return calls if habits.parallel_calls else calls[:1]


def calling(calls: Sequence[Call]) -> Message:
    return Message("assistant", calls=tuple(calls))


def derive_calls(
    turns: Turns, habits: Habits, frame: ReasoningDialect | None, message: Message
) -> CallDialect | None:
    """The spelling in this turn, which has one or two of the sample calls."""
    calls = message.calls

    def write(arguments: JsonObject) -> str:
        return turns.written(calling([calls[0].replace(arguments=json.dumps(arguments))]))

    text = _section(turns.written(message).rpartition(PROSE)[2], frame or ReasoningDialect())
    if not (derived := derive_arguments(text, write)):
        return None
    style, arguments = derived
    text = arguments.sub("{arguments}", text)
    text = re.sub(f"{ID}|{OTHER_ID}", "{id}", re.sub(f"{NAME}|{OTHER_NAME}", "{name}", text))
    text, first_index = _with_index(text)
    if text.count("{arguments}") != len(calls):
        return None
    parts = _split_pair(text) if len(calls) > 1 else _split_single(text)
    if parts is None:
        return None
    opening, call, separator, closing = parts
    try:
        spelling = CallDialect(call=call)
    except ValueError:
        return None
    return spelling.replace(
        arguments=style,
        open=opening,
        separator=separator,
        close=closing,
        parallel=len(calls) > 1,
        first_index=first_index,
        framing=(stop,) if (stop := turns.own_stop(calling(calls))) else (),
        ids="kimi" if "functions.{name}:{index}" in call else "mistral" if habits.short_ids else "opaque",
    )


def requested_calls(instructions: str) -> CallDialect | None:
    """A template that writes no calls may still show the model an example in JSON."""
    example = _ASKED_FOR.search(instructions)
    if example is None:
        return None
    marker, gap, bracket, key = example.groups()
    closer = next((gap + closer for closer in closers_of(marker) if closer in instructions), "")
    call = f'{{"name": "{{name}}", "{key}": {{arguments}}}}'
    if bracket:
        return CallDialect(open=f"{marker}{gap}[", call=call, separator=", ", close=f"]{closer}")
    return CallDialect(call=marker + gap + call + closer, separator="\n")


def _section(turn: str, frame: ReasoningDialect) -> str:
    text = without_empty_block(turn, frame.open, frame.close, frame.restart)
    text = without_empty_block(text, frame.content_open, frame.content_close, frame.restart)
    if not frame.has_channels:  # The calls may lie inside the answer's wrapper.
        text = text.lstrip("\n").removeprefix(frame.content_open.lstrip("\n"))
    return text.lstrip("\n").rstrip().removesuffix(frame.end).rstrip()


def _with_index(text: str) -> tuple[str, int]:
    """A digit that goes up by one from the first call to the second counts the calls."""
    for first in (0, 1):
        counter = re.compile(rf"(?<!\d)[{first}{first + 1}](?!\d)")
        if counter.findall(text) == [str(first), str(first + 1)]:
            return counter.sub("{index}", text), first
    return text, 0


def _split_pair(text: str) -> tuple[str, str, str, str] | None:
    before, *middle, after = split_holes(text)
    half = len(middle) // 2
    if middle[:half] != middle[half + 1 :]:
        return None
    end, separator, start = split_joint(before, middle[half], after)
    # Whitespace around a call belongs to the list, so that a call is recognised without it.
    separator = end[len(end.rstrip()) :] + separator + start[: len(start) - len(start.lstrip())]
    start, end = start.lstrip(), end.rstrip()
    return (
        before.removesuffix(start),
        start + "".join(middle[:half]) + end,
        separator,
        after.removeprefix(end),
    )


def _split_single(text: str) -> tuple[str, str, str, str]:
    array = _ARRAY.fullmatch(text)
    if array and "{name}" in array[2] and "{arguments}" in array[2]:
        return array[1], array[2], ", ", array[3]
    return "", text, "", ""
