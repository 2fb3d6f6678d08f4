import json

import pytest

from streamkit import RequestError, Start
from streamkit import operators as op
from streamkit.core.events import CallArguments, CallEnd, CallStart
from streamkit.core.request import Request
from streamkit.testing import synthetic


async def test_overlapping_calls_leave_one_after_another():
    stream = synthetic(
        CallStart(0, "a", "f"),
        CallArguments(0, '{"x":'),
        "aside",
        CallStart(1, "b", "g"),
        CallArguments(1, '{"y":'),
        CallArguments(0, "1}"),
        CallEnd(0),
        CallArguments(1, "2}"),
    )
    frames = [frame.data for frame in await op.encode("messages").collect(stream)]
    indexes = [frame["index"] for frame in frames if "index" in frame]
    assert indexes == sorted(indexes)
    deltas = [frame for frame in frames if frame["type"] == "content_block_delta"]
    first, second = ("".join(d["delta"]["partial_json"] for d in deltas if d["index"] == i) for i in (0, 2))
    whole = await (op.fold() | op.encode_whole("messages")).result(stream)
    assert [block.get("input") for block in whole["content"]] == [json.loads(first), None, json.loads(second)]


@pytest.mark.parametrize("protocol", ["responses", "messages", "ollama_chat"])
async def test_a_second_choice_is_refused_rather_than_mixed_in(protocol):
    with pytest.raises(RequestError, match="only one choice"):
        await op.encode(protocol).collect([Start(Request()), Start(Request(), choice=1)])


@pytest.mark.parametrize(("finish", "arguments"), [("stop", {}), ("length", {"INVALID_JSON": ""})])
async def test_a_call_has_empty_arguments_only_if_it_was_not_cut_off(finish, arguments):
    [call, _] = await op.encode("ollama_chat").collect(synthetic(CallStart(0, "a", "f"), finish=finish))
    assert call.data["message"]["tool_calls"][0]["function"]["arguments"] == arguments
