import pytest

from streamkit import Answer, BackendError, CallStart, ToolChoice
from streamkit import operators as op
from streamkit.testing import check_contract, synthetic

CALL = CallStart(0, "x", "f")
NAMED = ToolChoice.named("f")


@pytest.mark.parametrize(
    ("stream", "options", "expected"),
    [
        (synthetic("a"), {}, "stop"),
        (synthetic("a", finish="tool_calls"), {}, "stop"),
        (synthetic(CALL), {}, "tool_calls"),
        (synthetic(CALL, tool_choice=ToolChoice("required")), {}, "tool_calls"),
        (synthetic(CALL, tool_choice=NAMED), {}, "stop"),
        (synthetic(CALL, tool_choice=NAMED), {"named": "tool_calls"}, "tool_calls"),
        (synthetic(CALL, finish="length"), {}, "length"),
        (synthetic(CALL, finish="content_filter"), {}, "content_filter"),
    ],
)
async def test_reason(stream, options, expected):
    assert (
        Answer.of(await op.fix_finish_reason(**options).collect(stream)).choices[0].finish_reason == expected
    )


async def test_a_missing_finish_is_an_error():
    with pytest.raises(BackendError, match="ended before"):
        await op.fix_finish_reason().collect(synthetic("a", finish=None))


async def test_keeps_the_contract():
    assert (await check_contract(op.fix_finish_reason(), "Hello")).text == "Hello"
