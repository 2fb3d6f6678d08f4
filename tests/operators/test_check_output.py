import pytest

from streamkit import operators as op
from streamkit.core.constraint import Choices, Json, Regex
from streamkit.core.errors import BackendError
from streamkit.core.events import CallArguments, CallEnd, CallStart, Finish, Text
from streamkit.core.request import Tool, ToolChoice
from streamkit.testing import check_contract, synthetic

UNIQUE = {"type": "object", "properties": {"a": {"uniqueItems": True}}}
TOOL = Tool("t", parameters=UNIQUE)
REQUIRED = {"tools": (TOOL,), "tool_choice": ToolChoice("required")}
GOOD, BAD = '{"a": [1, 2]}', '{"a": [1, 1]}'


def call(arguments, name="t"):
    return [CallStart(0, "id", name), *(CallArguments(0, piece) for piece in arguments), CallEnd(0)]


@pytest.mark.parametrize(
    ("steps", "fields"),
    [
        (GOOD, {"output": Json(UNIQUE)}),
        ('{"a": [', {"output": Json(UNIQUE), "finish": "length"}),
        ("ab", {"output": Choices(("ab",))}),
        ("12", {"output": Regex(r"\d+")}),
        (call(GOOD), REQUIRED),
        (call(""), REQUIRED),
        ("I would rather not.", REQUIRED | {"output": Json()}),
        (call(BAD), {"tools": (TOOL,)}),
        (call(BAD), {"tools": (TOOL,), "output": Json()}),
        (call(BAD, "other"), {"tools": (TOOL.replace(strict=True),)}),
    ],
)
async def test_passes_unchanged(steps, fields):
    stream = synthetic(*steps, **fields)
    assert (await op.check_output().collect(stream))[1:] == [event async for event in stream][1:]


@pytest.mark.parametrize(
    ("steps", "fields", "message"),
    [
        (BAD, {"output": Json(UNIQUE)}, r"\$.a fails 'uniqueItems'"),
        ("[]", {"output": Json()}, "'type'"),
        ('{"a": NaN}', {"output": Json()}, "broken"),
        ("", {"output": Json()}, "broken"),
        ("a", {"output": Choices(("ab",))}, "choices"),
        ("12x", {"output": Regex(r"\d+")}, "regex"),
        (call(BAD), REQUIRED | {"finish": "tool_calls"}, "arguments of 't'"),
        (call(GOOD, "other"), REQUIRED, "'other'"),
        (call(BAD), {"tools": (TOOL.replace(strict=True),)}, "uniqueItems"),
    ],
)
async def test_fails_in_place_of_the_finish(steps, fields, message):
    seen = []
    with pytest.raises(BackendError, match=message):
        await (op.check_output() | op.tap(seen.append)).collect(synthetic(*steps, **fields))
    assert not any(isinstance(event, Finish) for event in seen)


async def test_a_large_answer_is_checked_too():
    with pytest.raises(BackendError, match="maxLength"):
        await op.check_output().collect(synthetic(Text(f'"{"a" * 2**20}"'), output=Json({"maxLength": 9})))


async def test_contract():
    await check_contract(op.check_output(), synthetic("any text", output=Regex("(?s).*")))
