"""Model-written cases with their expected results, through the stages as the server joins them."""

import json
import re
from pathlib import Path

import pytest

from streamkit import operators as op
from streamkit.core.request import Tool, ToolChoice
from streamkit.testing import synthetic
from tests.dialects.parsing import as_json

FILES = sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
CASES = [json.loads(line) for file in FILES for line in file.read_bytes().splitlines()]
STAGES = op.parse_reasoning() | op.tool_call_jail() | op.stop_at() | op.fix_finish_reason() | op.fold()


async def play(case, pieces):
    source = synthetic(
        *pieces,
        finish=case["finish"],
        tool_parser=case["tool_parser"],
        reasoning_parser=case["reasoning_parser"],
        reasoning_open=case["reasoning_parser"] == "think_open",
        tools=tuple(Tool(**entry["function"]) for entry in case.get("tools") or ()),
        tool_choice=ToolChoice(case.get("tool_choice") or "auto"),
        stop=tuple(case.get("stop") or ()),
    )
    choice = (await STAGES.result(source)).choices[0]
    calls = [(call.name, call.arguments) for call in choice.calls]
    return {
        "content": choice.text,
        "reasoning": choice.reasoning,
        "tool_calls": calls,
        "finish_reason": choice.finish_reason,
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case(case):
    text = case["text"]
    seen = await play(case, [text])
    assert await play(case, text) == seen
    assert await play(case, re.findall(r" ?\w+|.", text, re.DOTALL)) == seen
    for key, expected in case["expect"].items():
        if key == "tool_calls":
            assert as_json(seen[key]) == as_json((call["name"], call["arguments"]) for call in expected)
        else:
            assert seen[key].strip() == (expected or "").strip()
