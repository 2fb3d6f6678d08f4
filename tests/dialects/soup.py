"""Turns damaged with a dialect's own markers, and what must hold for any of them.

To fuzz with atheris: python -m tests.dialects.soup -max_total_time=60 -max_len=24 -len_control=0
"""

import functools
import re
import sys

from streamkit.core.dialect import Dialect
from streamkit.core.events import CallArguments, CallEnd, CallStart
from streamkit.core.request import Call
from streamkit.dialects import table
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING
from streamkit.dialects.parser import Parser
from streamkit.dialects.writing import write_turn
from tests.dialects.parsing import cut, outcome, tool

_ROW = {"type": "object", "properties": {"label": {"type": "string"}, "on": {"type": "boolean"}}}
_PROPERTIES = {
    "text": "string",
    "count": "integer",
    "ratio": "number",
    "flag": "boolean",
    "maybe": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "rows": {"type": "array", "items": _ROW},
}
TOOLS = [tool("save", **_PROPERTIES), tool("get-time.now", **_PROPERTIES)]
DIALECTS = {
    **{name: Dialect(CALLS[name], REASONING.get(name, REASONING["think"])) for name in CALLS},
    **{f"{name} with hermes": table.dialect("hermes", name) for name in REASONING if name not in CALLS},
}
_ODDMENTS = [*"\"'\\{}[](),:=< \n7", "\n\n", "null", "None", "\\u00", "'''", " " * 300, "x" * 250, "\ud83c"]
_WORD = "wordy"


@functools.cache
def _turns(name):
    dialect = DIALECTS[name]
    call = Call("a1B2c3D4e", "save", '{"text": "wordy", "rows": [{"on": true}], "other": 1}')
    return [
        write_turn(dialect.replace(calls=spelling), _WORD, reasoning=_WORD, calls=[call, call])
        for spelling in (dialect.calls, *dialect.calls.variants[-3:])
    ]


def _parts(turn):
    return re.findall(r'<[^<>]*>|"\w+":|\w+|.', turn, re.DOTALL)


def soup(name, edits):
    """A well-formed turn, damaged by three bytes an edit: where, how much goes, and what comes instead."""
    turns = _turns(name)
    spare = [
        *dict.fromkeys(part for turn in turns for part in _parts(turn)),
        *_ODDMENTS,
        *turns[0].split(_WORD),
    ]
    parts = _parts(turns[len(edits) % len(turns)])
    for where, loss, gain in zip(edits[::3], edits[1::3], edits[2::3], strict=False):
        start = where % (len(parts) + 1)
        parts[start : start + (0, 0, 1, 1, 2, 4, 9, 999)[loss % 8]] = [
            spare[gain % len(spare)] * (loss < 192)
        ]
    return "".join(parts)


def check_soup(name, text, points, finish):
    options = {"tools": TOOLS, "finish": finish}
    whole = outcome([text], DIALECTS[name], **options)
    assert outcome(cut(text, points), DIALECTS[name], **options) == whole
    assert outcome(text, DIALECTS[name], **options) == whole

    parser = Parser(DIALECTS[name], tools=TOOLS)
    started, running = 0, None
    for event in [*parser.feed(text), *parser.flush(finish)]:
        assert getattr(event, "text", None) != ""
        if isinstance(event, CallStart):
            assert event.index == started
            started, running = started + 1, event.index
        elif isinstance(event, CallArguments | CallEnd):
            assert event.index == running
            running = None if isinstance(event, CallEnd) else running

    reasoning, content, calls, _ = whole
    if not calls and not DIALECTS[name].reasoning.has_channels:
        assert reasoning.count(_WORD) + content.count(_WORD) == text.count(_WORD)


def _fuzz(data):
    if len(data) > 2:
        name = list(DIALECTS)[data[0] % len(DIALECTS)]
        text = soup(name, data[2:])
        check_soup(name, text, range(0, len(text), data[1] // 2 + 2), "length" if data[1] % 2 else "stop")


if __name__ == "__main__":
    import atheris

    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("streamkit.dialects.machines."):
            classes = [member for member in vars(module).values() if isinstance(member, type)]
            for function in (member for owner in (module, *classes) for member in vars(owner).values()):
                if hasattr(function, "__code__") and function.__module__ == module.__name__:
                    atheris.instrument_func(function)
    atheris.Setup(sys.argv, _fuzz)
    atheris.Fuzz()
