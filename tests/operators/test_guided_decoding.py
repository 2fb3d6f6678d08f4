import json

import pytest

from streamkit import operators as op
from streamkit.core.constraint import Choices, Constraint, Json, Regex
from streamkit.core.errors import RequestError
from streamkit.core.request import Call, Prompt, Request, Tool, ToolChoice
from streamkit.core.schemas import violation
from streamkit.dialects.table import dialect
from streamkit.dialects.writing import write_turn
from tests.dialects.grammars.vocabulary import vocabulary


def tool(name, item, **fields):
    properties = {"x": {"$ref": "#/$defs/Item"}, "again": {"$ref": "#"}}
    return Tool(
        name, parameters={"properties": properties, "required": ["x"], "$defs": {"Item": item}}, **fields
    )


TOOLS = (tool("count", {"type": "integer"}), tool("say", {"type": "string"}))
HERMES = dialect("hermes", "think")
COUNT, SAY = (
    write_turn(HERMES, calls=[Call("", *call)]) for call in [("count", '{"x": 1}'), ("say", '{"x": ""}')]
)


async def constraint(**fields):
    return (await op.guided_decoding().result(Request(**fields))).constraint


async def accepted(*texts, **fields):
    found = await constraint(**{"tools": TOOLS, "dialect": HERMES, **fields})
    return [vocabulary("added").accepts(found, text) for text in texts]


@pytest.mark.parametrize("fields", [{}, {"dialect": HERMES}, {"tools": TOOLS}, {"reasoning_budget": 5}])
async def test_nothing_to_constrain(fields):
    assert await constraint(**fields) is None


async def test_with_no_dialect_the_pattern_is_a_plain_format():
    assert await constraint(output=Regex("a+")) == Constraint(Regex("a+"))
    named = await constraint(tools=TOOLS, tool_choice=ToolChoice.named("say"))
    assert violation(named.pattern.schema, {"x": "", "again": {"x": ""}}) is None
    assert violation(named.pattern.schema, {"x": 1})


async def test_a_required_array_keeps_each_tools_definitions_apart():
    fields = {"tools": (*TOOLS, Tool("idle")), "tool_choice": ToolChoice("required")}
    schema = (await constraint(**fields)).pattern.schema
    calls = [
        {"name": "count", "parameters": {"x": 1, "again": {"x": 2}}},
        {"name": "say", "parameters": {"x": ""}},
        {"name": "idle", "parameters": {}},
    ]
    assert violation(schema, calls) is None
    assert vocabulary("plain").accepts(Constraint(Json(schema)), json.dumps(calls))
    for bad in ([], [{"name": "say", "parameters": {"x": 1}}], [{"name": "idle", "parameters": {"x": 1}}]):
        assert violation(schema, bad)
    assert violation((await constraint(**fields, parallel_tool_calls=False)).pattern.schema, calls)


async def test_only_what_the_client_insists_on_is_demanded():
    assert not (await constraint(tools=TOOLS, dialect=HERMES)).demanded
    assert (await constraint(tools=(TOOLS[0].replace(strict=True),), dialect=HERMES)).demanded
    assert (await constraint(tools=TOOLS, dialect=HERMES, tool_choice=ToolChoice("required"))).demanded


async def test_tool_choice():
    texts = "Hello.", COUNT, SAY, f"{SAY}\n{SAY}"
    assert await accepted(*texts) == [True, True, True, True]
    assert await accepted(*texts, tool_choice=ToolChoice("none")) == [True, False, False, False]
    assert await accepted(*texts, tool_choice=ToolChoice("auto", ("say",))) == [True, False, True, True]
    assert await accepted(*texts, tool_choice=ToolChoice("required")) == [False, True, True, True]
    assert await accepted(*texts, tool_choice=ToolChoice.named("say")) == [False, False, True, False]


async def test_tools_with_a_format_allow_either():
    assert await accepted(COUNT, '{"a": 1}', "Hello.", output=Json()) == [True, True, False]
    assert await accepted(COUNT, "{}", output=Json(), tool_choice=ToolChoice("required")) == [True, False]


async def test_reasoning_is_free_and_only_a_leading_block_is_reasoning():
    draft = "<think>Try <tool_call>oops.</think>\n\n"
    assert await accepted(draft + COUNT, "Write <think> first.", "<tool_call>oops") == [True, True, False]
    assert await accepted("Hm.</think>\n\n{}", "{}", output=Json(), reasoning_open=True) == [True, False]


async def test_a_budget_alone_closes_the_block():
    texts = "<think>123</think>Yes.", "<think>123456789</think>Yes.", "123456789"
    assert await accepted(*texts, tools=(), reasoning_budget=5) == [True, False, True]


async def test_json_that_names_no_tool_is_free_in_a_dialect_without_markers():
    texts = (
        '{"name": "Ann"}',
        '{"name": "count", "parameters": {"x": 1}}',
        '{"name": "count", "parameters": {}}',
    )
    assert await accepted(*texts, dialect=dialect("llama3_json")) == [True, True, False]


async def test_a_prompt_that_opened_the_content_is_not_repeated():
    fields = {"tools": (), "dialect": dialect(None, "harmony"), "output": Json()}
    opening = "<|channel|>final<|message|>"
    assert await accepted(opening + "{}", "{}", **fields) == [True, False]
    assert await accepted(opening + "{}", "{}", **fields, prompt=Prompt(opening)) == [False, True]


@pytest.mark.parametrize("name", ["hermes", "qwen3_coder", "gemma4"])
async def test_one_odd_tool_is_relaxed_unless_strict(name):
    odd, spoken = tool("odd", {"$ref": "other.json"}), dialect(name)
    calls = ("odd", '{"x": 1}'), ("count", '{"x": 1}'), ("count", '{"x": "a"}')
    texts = [write_turn(spoken, calls=[Call("", *call)]) for call in calls]
    assert await accepted(*texts, tools=(*TOOLS, odd), dialect=spoken) == [True, True, False]
    with pytest.raises(RequestError, match=r"'odd'.*'\$ref'"):
        await accepted("", tools=(*TOOLS, odd.replace(strict=True)), dialect=spoken)


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tool_choice": ToolChoice("required")}, "no tools"),
        ({"tools": TOOLS, "tool_choice": ToolChoice.named("sya")}, "'sya'"),
        ({"tools": TOOLS, "tool_choice": ToolChoice("auto", ("say", "sya"))}, "'sya'"),
        ({"tools": TOOLS, "tool_choice": ToolChoice("required"), "output": Regex("a")}, "conflicts"),
        (
            {"tools": (Tool("a", parameters={"type": "string"}),), "tool_choice": ToolChoice("required")},
            "'type'",
        ),
        ({"output": Choices(())}, "at least one"),
        ({"output": Json(nested(200))}, "100 levels"),
        ({"tools": (Tool("a", parameters=nested(5000)),)}, "100 levels"),
    ],
)
async def test_refusals(fields, message):
    with pytest.raises(RequestError, match=message):
        await constraint(**fields)


async def test_many_tools_are_built_once():
    fields = {"tools": tuple(tool(f"t{n}", {"enum": [n]}) for n in range(100)), "dialect": dialect("glm")}
    assert await constraint(**fields) is await constraint(**fields)


async def test_an_earlier_stages_constraint_is_kept():
    own = Constraint(Regex("b"))
    assert await constraint(output=Regex("a"), constraint=own) is own
