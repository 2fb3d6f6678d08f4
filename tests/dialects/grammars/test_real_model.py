"""A model far too small to follow instructions still gives what was demanded."""

import json
import re

import jsonschema
import pytest
import pytest_asyncio

from streamkit import open_model
from streamkit import operators as op
from streamkit.core.constraint import Choices, Grammar, Json, Regex
from streamkit.core.request import Request, Sampling, Tool, ToolChoice
from streamkit.dialects.table import dialect
from tests.support import CHAT_MODEL

pytestmark = pytest.mark.asyncio(loop_scope="module")

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 12}, "days": {"$ref": "#/$defs/Days"}},
    "required": ["city", "days"],
    "$defs": {"Days": {"type": "integer", "minimum": 1, "maximum": 7}},
}
TOOLS = (Tool("weather", parameters=SCHEMA),)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ask():
    async with open_model(CHAT_MODEL, threads=1) as model:
        answer = op.generate(model) | op.parse_reasoning() | op.tool_call_jail() | op.check_output()

        async def ask(**fields):
            question = Request.user("Weather in Oslo?", max_tokens=160, sampling=Sampling(temperature=0))
            request = (await op.preprocess(model).result(question)).replace(**fields)
            return (await (op.guided_decoding() | answer | op.fold()).result(request)).choices[0]

        yield ask


@pytest.mark.parametrize(
    "name", [None, "hermes", "qwen3_coder", "deepseek_v3", "pythonic", "gemma4", "harmony"]
)
@pytest.mark.parametrize(
    "choice", [ToolChoice.named("weather"), ToolChoice("required")], ids=lambda c: c.mode
)
async def test_a_forced_call(ask, name, choice):
    answer = await ask(
        tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, dialect=dialect(name), thinking=False
    )
    [call] = answer.calls
    jsonschema.validate(json.loads(call.arguments), SCHEMA)
    assert (call.name, answer.text, answer.finish_reason) == ("weather", "", "stop")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (Json(SCHEMA), r'\{"city": ".*", "days": [1-7]\}'),
        (Regex(r"-?\d{1,2} degrees"), r"-?\d{1,2} degrees"),
        (Choices(("rain", "rain or snow", "sol på")), "rain|rain or snow|sol på"),
        (Grammar('start: WORD ("," WORD)~2\nWORD: /[a-z]{2,6}/'), r"\w+,\w+,\w+"),
        (Grammar('root ::= "It is " ("wet" | "dry") "."'), r"It is (wet|dry)\."),
    ],
)
async def test_a_format(ask, output, expected):
    answer = await ask(output=output)
    assert re.fullmatch(expected, answer.text)
    assert answer.finish_reason == "stop"


@pytest.mark.parametrize("budget", [0, 5])
async def test_a_budget_closes_the_reasoning_and_the_format_follows(ask, budget):
    thinker = {"dialect": dialect(None, "think"), "reasoning_open": True}
    answer = await ask(output=Choices(("wet", "dry")), reasoning_budget=budget, **thinker)
    assert min(budget, 1) <= len(answer.reasoning.split()) <= budget
    assert answer.text in ("wet", "dry")


async def test_tools_under_auto_leave_text_as_it_was(ask):
    assert await ask(tools=TOOLS, max_tokens=16) == await ask(max_tokens=16)
