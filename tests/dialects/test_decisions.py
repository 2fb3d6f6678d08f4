"""The awkward cases: broken, cut-off, undeclared and ambiguous text."""

import json

import pytest

from streamkit.core.dialect import CallDialect
from streamkit.core.request import Tool
from streamkit.dialects.machines.scanner import HOLD_LIMIT
from streamkit.dialects.parser import Parser, parse
from tests.dialects.parsing import as_json, cut, outcome, parsed, tool

TOOLS = [tool("tide", port="string", days="integer")]
CALL = '<tool_call>\n{"name": "tide", "arguments": {"days": 3}}\n</tool_call>'
TIDE = ("tide", '{"days": 3}')


def hermes(text, **options):
    return parsed(text, "hermes", "think", tools=TOOLS, **options)


@pytest.mark.parametrize(
    "body",
    [
        '{"arguments": {"days": 3}, "name": "tide"}',
        '{ "name" : "tide" , "parameters" : {"days": 3} }',
        '{"type": "function", "id": "7", "name": "tide", "arguments": {"days": 3}, "note": ["}"]}',
        '{"name": "tide", "arguments": "{\\"days\\": 3}"}',
        '{"name": "ti\\u0064e", "days": 3}',
        '{"name": "tide", "arguments": {"days": 3}',
        '{"name": "tide", "arguments": {"days": 3}}}',
    ],
)
def test_usual_variations_of_the_object(body):
    assert hermes(f"<tool_call>{body}</tool_call>") == ("", "", [TIDE], 1)


@pytest.mark.parametrize("body", ['{"name": "tide"}', '{"name": "tide", "arguments": null}'])
def test_no_arguments_are_an_empty_object(body):
    assert hermes(f"<tool_call>{body}</tool_call>") == ("", "", [("tide", "{}")], 1)


def test_prose_around_calls_is_kept():
    assert hermes(f"First.\n{CALL}\nThen.\n\n{CALL}\n{CALL} Done: </tool_call>") == (
        ("", "First.\nThen. Done: </tool_call>", [TIDE] * 3, 3)
    )


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>\n{name: tide}\n</tool_call>",
        '<tool_call>{"arguments": {"days": 3}}</tool_call>',
        '<tool_call>{"name": 7, "arguments": {}}</tool_call>',
        '<tool_call>{"name": "\\ud83c", "arguments": {}}</tool_call>',
        '<tool_call>{"arguments": {"days": </tool_c',
        "Use a <tool_call> block.",
    ],
)
def test_bad_before_the_name_is_content(text):
    assert hermes(text) == ("", text, [], 0)


@pytest.mark.parametrize("arguments", ['{"days": 3,, [', "{days: 'x'}", '{"port": "Oban}}', "days=3"])
def test_bad_after_the_name_goes_on_as_written_without_its_marker(arguments):
    _, text, calls, _ = hermes(f'<tool_call>{{"name": "tide", "arguments": {arguments}</tool_call>')
    assert (text, calls) == ("", [("tide", arguments)])


def test_a_broken_call_does_not_swallow_the_next():
    broken = '<tool_call>{"name": "tide", "arguments": {"days": [3'
    assert hermes(broken + CALL)[1:3] == ("", [("tide", '{"days": [3'), TIDE])


def test_a_call_that_stops_before_its_arguments_is_not_completed():
    assert hermes('<tool_call>{"name": "tide", "argu') == ("", "", [("tide", "")], 0)


def test_an_undeclared_name_is_forwarded_only_if_marked():
    text = '{"name": "other", "parameters": {}}'
    assert parsed(text, "llama3_json", tools=TOOLS) == ("", text, [], 0)
    assert parsed("<|python_tag|>" + text, "llama3_json", tools=TOOLS) == ("", "", [("other", "{}")], 1)
    assert parsed("[other(a=1)]", "pythonic", tools=TOOLS) == ("", "[other(a=1)]", [], 0)
    fenced = f"```json\n[{text}]\n```"
    assert parsed(fenced, "xlam", tools=TOOLS) == ("", fenced, [], 0)


def test_a_tag_mentioned_in_prose_is_not_a_call():
    text = "Write <function=NAME> and then the arguments."
    assert parsed(text, "qwen3_coder", tools=TOOLS) == ("", text, [], 0)


@pytest.mark.parametrize("arguments", ['{"days": 3}', "days: 3"])
def test_something_other_than_tags_is_not_taken_for_no_arguments(arguments):
    text = f"<tool_call><function=tide>{arguments}</function></tool_call>"
    assert parsed(text, "qwen3_coder", tools=TOOLS)[1:3] == ("", [("tide", arguments)])


def test_calls_may_lie_inside_a_message():
    text = f"<|channel|>final<|message|>So{CALL}<|return|>"
    assert parsed(text, "hermes", "harmony", tools=TOOLS) == ("", "So", [TIDE], 1)


def test_a_json_answer_is_released_at_its_first_key():
    assert parse('{"name": "tide", "height": 4}', "llama3_json", tools=TOOLS).calls == ()
    assert [event.text for event in Parser("llama3_json", tools=TOOLS).feed('{"story": "On')] == [
        '{"story": "On'
    ]


def test_a_prompt_in_the_answer_is_not_a_functionary_call():
    text = ">>> tide\n3\n>>> other\n{}"
    assert parsed(f'all\n{text}>>>tide\n{{"days": 3}}', "functionary_v32", tools=TOOLS) == (
        "",
        text,
        [TIDE],
        1,
    )


def test_functionary_may_return_to_prose_after_a_call():
    call = '>>>tide\n{"days": 3}'
    text = f"all\nFirst. {call}>>>all\nThen. >>>all\nLast.{call}"
    assert parsed(text, "functionary_v32", tools=TOOLS) == ("", "First. Then. Last.", [TIDE, TIDE], 2)


def test_a_channel_marker_that_looks_like_a_hole_is_passed():
    frame = {"content_open": "<say>", "content_close": "{name}", "restart": "<next>"}
    assert parse("<say>a{name}<next><say>b", None, frame).text == "ab"


def test_a_call_in_a_closed_block_is_a_draft():
    assert hermes(f"<think>Maybe\n{CALL}\n</think>\n\nNo.") == (f"Maybe\n{CALL}", "No.", [], 0)
    draft = '<tool_call>{"name": "tide", "arguments": {"port": "Ob'
    assert hermes(f"<think>{draft}</think>{CALL}") == (draft, "", [TIDE], 1)


def test_valid_calls_that_end_an_unclosed_block_are_real():
    assert hermes(f"<think>Maybe {CALL} or rather\n{CALL}\n{CALL}\n") == (
        f"Maybe {CALL} or rather",
        "",
        [TIDE] * 2,
        2,
    )


@pytest.mark.parametrize(
    ("rest", "finish"),
    [
        (CALL, "length"),
        (CALL + " perhaps", "stop"),
        (CALL.replace("3", '"three"'), "stop"),
        (CALL.replace("tide", "other"), "stop"),
        (CALL[:-16], "stop"),
    ],
)
def test_other_calls_in_an_unclosed_block_stay_reasoning(rest, finish):
    assert hermes(f"<think>Maybe\n{rest}", finish=finish) == (f"Maybe\n{rest}", "", [], 0)


def test_the_prompt_decides_whether_output_starts_in_the_block():
    assert parsed("a</think>b", None, "think", reasoning_open=True)[:2] == ("a", "b")
    assert parsed("<think>a</think>b", None, "think", reasoning_open=True)[:2] == ("a", "b")
    assert parsed("a</think>b", None, "think_open", reasoning_open=False)[:2] == ("", "a</think>b")


def test_padding_goes_but_indentation_stays():
    assert parsed("<think>\n a\n</think>\n\n    b\n", None, "think")[:2] == (" a", "    b\n")
    assert parsed("\n\n b", None, "think")[:2] == ("", "\n\n b")


def test_a_wrapper_that_was_not_opened_is_text():
    assert parsed("<think>a</think><response>b</response>", None, "ernie45")[:2] == ("a", "b")
    assert parsed("<think>a</think>b</response>", None, "ernie45")[:2] == ("a", "b</response>")


def test_harmony_messages_that_are_not_calls_lose_their_headers():
    text = (
        "<|channel|>analysis to=python<|message|>1 + 1<|call|><|start|>assistant"
        "<|channel|>final <|constrain|>json<|message|>{}<|return|>"
    )
    assert parsed(text, "harmony", tools=TOOLS) == ("1 + 1", "{}", [], 0)
    assert parsed("<|channel|>commentary to=functions.ti", "harmony", finish="length") == ("", "", [], 0)
    assert parsed("to be brief", "harmony") == ("", "to be brief", [], 0)


def test_what_is_held_past_the_limit_is_released():
    text = '<tool_call>{"arguments": {"port": "' + "x" * HOLD_LIMIT + '"}, "name": "tide"}'
    for pieces in ([text], cut(text, range(0, len(text), 100_000))):
        assert outcome(pieces, "hermes", tools=TOOLS) == ("", text, [], 0)
        assert outcome(pieces, "hermes", "think_open", tools=TOOLS) == (text, "", [], 0)
    assert Parser("hermes").feed(text[:-30])


def value_of(text, schema, dialect="glm", **definitions):
    tools = [Tool("f", parameters={"properties": {"v": schema}, "$defs": definitions})]
    call = {
        "glm": f"<tool_call>f<arg_key>v</arg_key><arg_value>{text}</arg_value></tool_call>",
        "qwen3_coder": f"<function=f>\n<parameter=v>\n{text}\n</parameter>\n</function>",
    }
    return json.loads(parsed(call[dialect], dialect, tools=tools)[2][0][1])["v"]


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ("007", {"type": ["integer", "string"]}, "007"),
        ("7", {"type": ["integer", "string"]}, 7),
        ("7.5", {"type": ["integer", "string"]}, "7.5"),
        ("null", {"anyOf": [{"type": "string"}, {"type": "null"}]}, None),
        ("None", {"type": ["string", "null"]}, "None"),
        ("true", {"type": ["string", "null"]}, "true"),
        ("12", {"$ref": "#/$defs/code"}, "12"),
        ("12", {"$ref": "#/$defs/loop"}, 12),
        ("12", {"enum": ["12", "13"]}, "12"),
        ("many", {"type": "integer"}, "many"),
        ("NaN", {"type": "number"}, "NaN"),
        ("{'k': None, 'l': [True]}", {"type": "object"}, {"k": None, "l": [True]}),
        ("[see note]", {"type": "array"}, "[see note]"),
        ("[1]", {}, [1]),
        ('"quoted"', {}, '"quoted"'),
        ("", {}, ""),
        ("1", {"type": {"not": "a type"}, "anyOf": 3, "$ref": 4}, 1),
        ("[" * 3000, {"type": ["array", "string"]}, "[" * 3000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values_take_their_type_from_the_schema(text, schema, expected):
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "integer"}]}
    assert repr(value_of(text, schema, code={"type": "string"}, loop=loop)) == repr(expected)


def test_none_is_null_where_the_model_spells_it_so():
    assert value_of("None", {"type": ["string", "null"]}, "qwen3_coder") is None


def test_optional_strings_and_long_arrays_stream_too():
    tools = [tool("f", a={"type": ["string", "null"]}, b="array")]
    for key, start in (("a", "nut"), ("b", "[" + '"row", ' * 50)):
        events = Parser("glm", tools=tools).feed(f"<tool_call>f<arg_key>{key}</arg_key><arg_value>{start}")
        assert events[-1].text.endswith(start)


def test_a_forgotten_closing_tag_is_tolerated():
    text = (
        "<tool_call>\n<function=tide>\n<parameter=port>\nOban\n<parameter=days>\n3\n</function>\n</tool_call>"
    )
    assert parsed(text, "qwen3_coder", tools=TOOLS) == ("", "", [("tide", '{"port": "Oban", "days": 3}')], 1)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a=(1, 2,), b={'k': None},", {"a": [1, 2], "b": {"k": None}}),
        ("a = .5, b=-1_000, c=1e3", {"a": 0.5, "b": -1000, "c": 1000.0}),
        ('a="""x "y"\nz""", b=\'\'', {"a": 'x "y"\nz', "b": ""}),
        (r"a='\x41\u00e9\U0001F30A\101\d\ud83c\udf0a'", {"a": "Aé🌊A\\d🌊"}),
        ("a={1: 2}, b=north", {"a": {"1": 2}, "b": "north"}),
    ],
)
def test_python_literals(source, expected):
    assert as_json(parsed(f"[tide({source})]", "pythonic", tools=TOOLS)[2]) == as_json([("tide", expected)])


def test_ids_follow_the_templates_rules():
    first, second = parse("[TOOL_CALLS]a[CALL_ID]a1B2c3D4e[ARGS]{}" * 2, "mistral").calls
    assert first.id != second.id
    assert (len(first.id), first.id.isalnum()) == (9, True)
    call = "<|tool_call_begin|>functions.a:11<|tool_call_argument_begin|>{}<|tool_call_end|>"
    calls = parse("<|tool_calls_section_begin|>" + call * 2, "kimi_k2").calls
    assert [call.id for call in calls] == ["functions.a:11", "functions.a:12"]


@pytest.mark.parametrize("suffix", ["_{index}:", "-{index}_", "__{index}.", ".{index}", "_call_{index} "])
@pytest.mark.parametrize("name", ["tide", "high_tide", "high-tide", "sea.tide", "tide_2", "mcp__x__1"])
def test_a_name_may_hold_the_characters_that_join_it_to_its_index(name, suffix):
    dialect = CallDialect(call=f"<use>{{name}}{suffix}{{arguments}}</use>")
    text = f"<use>{name}{suffix.format(index=12)}{{}}</use>"
    assert parsed(text, dialect) == ("", "", [(name, "{}")], 1)
