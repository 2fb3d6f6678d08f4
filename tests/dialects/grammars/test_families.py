"""Every family's grammar agrees with its writer and its parser."""

import json

import numpy as np
import pytest

from streamkit.core.constraint import Json
from streamkit.core.request import Call, Request, Tool, ToolChoice
from streamkit.core.schemas import violation
from streamkit.dialects import table
from streamkit.dialects.grammars.turn import constraint_for
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING
from streamkit.dialects.parser import parse
from streamkit.dialects.writing import write_turn
from tests.dialects.grammars.vocabulary import KINDS, vocabulary

STOP = {"type": "object", "properties": {"at": {"enum": ["pier", "buoy"]}}, "required": ["at"]}
TIDE = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "minLength": 2, "maxLength": 8},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "live": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "code": {"type": "string", "pattern": "^[a-c]{2}$"},
        "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 2},
    },
    "required": ["port", "days"],
    "$defs": {"Stop": STOP | {"additionalProperties": False}},
}
NOTE = {
    "properties": {"body": {"type": "string"}, "size": {"$ref": "#/$defs/Stop"}},
    "required": ["body"],
    "$defs": {"Stop": {"enum": [1, 2]}},
}
TOOLS = (Tool("tide", parameters=TIDE), Tool("tide_note", parameters=NOTE), Tool("clock"))
GOOD = [
    Call("a", "tide", '{"port": "Oban", "days": 3, "live": true, "code": "ab", "stops": [{"at": "pier"}]}'),
    Call("b", "tide_note", json.dumps({"body": 'if a < b:\n    say("på {x}")', "size": 2})),
    Call("c", "clock"),
]
BAD = [
    Call("a", "tide", '{"port": "Oban"}'),
    Call("a", "tide", '{"port": "Oban", "days": 10}'),
    Call("a", "tide", '{"port": "Oban", "days": 3, "stops": [{"at": "sea"}]}'),
    Call("a", "clock", '{"zone": "UTC"}'),
]


def constraint(dialect, mode="auto", **fields):
    fields.setdefault("tools", TOOLS)
    return constraint_for(Request(dialect=dialect, tool_choice=ToolChoice(mode), **fields))


def dialect_of(name):
    return table.dialect(name, name if name in REASONING else "think")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CALLS)
def test_what_the_writer_writes_is_accepted(name, kind):
    dialect, words = dialect_of(name), vocabulary(kind)
    calls = GOOD if dialect.calls.parallel else GOOD[:1]
    for mode in ("auto", "required"):
        for thought in ("", "Tides first."):
            assert words.accepts(
                constraint(dialect, mode), write_turn(dialect, reasoning=thought, calls=calls)
            )
    assert words.accepts(constraint(dialect), write_turn(dialect, "[1] is <b>low</b> {}", reasoning="Hm."))
    assert not words.accepts(constraint(dialect, "required"), write_turn(dialect, "Low tide."))


@pytest.mark.parametrize("name", CALLS)
def test_what_the_request_rules_out_is_refused(name):
    dialect, words = dialect_of(name), vocabulary("control")
    for call in BAD:
        assert not words.accepts(constraint(dialect), write_turn(dialect, calls=[call])), call
    assert not words.accepts(constraint(dialect, "none"), write_turn(dialect, calls=GOOD[:1]))
    assert words.accepts(constraint(dialect, "none"), write_turn(dialect, "Low tide."))
    single = constraint(dialect, parallel_tool_calls=False)
    assert words.accepts(single, write_turn(dialect, calls=GOOD[:1]))
    assert not words.accepts(single, write_turn(dialect, calls=GOOD))


@pytest.mark.parametrize("name", CALLS)
def test_whatever_a_forced_grammar_allows_parses_to_valid_calls(name):
    dialect, random = dialect_of(name), np.random.default_rng(0)
    forced = constraint(dialect, "required", reasoning_budget=4)
    example = "".join(write_turn(dialect, calls=[call]) for call in GOOD)
    # A raw string that holds the end of its call cannot be told from one that was left unclosed.
    rare = dialect.calls.open + dialect.calls.call + dialect.calls.close + dialect.reasoning.restart
    samples = [vocabulary("control").sample(forced, random, example, rare) for _ in range(4)]
    assert any(samples)
    for text in filter(None, samples):
        choice = parse(text, dialect, tools=TOOLS, reasoning_open=False)
        assert choice.calls, text
        assert not choice.text.strip(), text
        for call in choice.calls:
            [tool] = [tool for tool in TOOLS if tool.name == call.name]
            assert violation(tool.parameters or {"const": {}}, json.loads(call.arguments)) is None, text


@pytest.mark.parametrize("name", ["hermes", "qwen3_coder", "pythonic", "gemma4"])
def test_arguments_come_in_any_order_but_only_once(name):
    dialect, words = dialect_of(name), vocabulary("control")
    arguments = '{"code": "ab", "days": 3, "live": null, "port": "Oban"}'
    text = write_turn(dialect, calls=[Call("a", "tide", arguments)])
    assert words.accepts(constraint(dialect), text)
    twice = write_turn(dialect, calls=[Call("a", "tide", arguments.replace('"live": null', '"kode": "ab"'))])
    assert not words.accepts(constraint(dialect), twice.replace("kode", "code"))


@pytest.mark.parametrize("name", REASONING)
def test_a_format_starts_after_the_reasoning(name):
    dialect, random = table.dialect(None, name), np.random.default_rng(0)
    starts_open = dialect.reasoning.starts_open
    output = Json(STOP | {"additionalProperties": False})
    shaped = constraint(dialect, tools=(), output=output, reasoning_open=starts_open, reasoning_budget=6)
    for _ in range(8):
        text = vocabulary("control").sample(shaped, random, write_turn(dialect, "{}", reasoning="a"))
        assert parse(text, dialect).text in ('{"at": "pier"}', '{"at": "buoy"}'), text


def test_a_marker_that_also_begins_content_does_not_force_a_call():
    dialect = table.dialect(
        {"call": "<|start|>{name}<|message|>{arguments}<|end|>"},
        {"content_open": "<|start|><|channel|>", "content_close": "<|end|>"},
    )
    text = write_turn(dialect, "Low tide.")
    assert vocabulary("control").accepts(constraint(dialect), text)
    assert vocabulary("control").accepts(constraint(dialect), text + write_turn(dialect, calls=GOOD))
