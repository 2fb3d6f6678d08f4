"""Published chat templates, which stay out of the repository. The conformance tool fetches them."""

import json
import re
from pathlib import Path

import pytest

from streamkit import Call, Message, Profile, Request, Tool, make_model
from streamkit import operators as op
from streamkit.testing import ScriptedBackend
from tests.support import SHARED

CASES = SHARED / "cases" / "templates.jsonl"
FETCHED = Path.home() / ".cache" / "streamkit-cases" / "templates"
if not (CASES.exists() and FETCHED.exists()):
    pytest.skip("the published templates are not here", allow_module_level=True)

NAMED = {case["template"]: case for case in map(json.loads, CASES.read_bytes().splitlines())}
PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOLS = (Tool("tide", "Tides.", PORT), Tool("moon"))
CALLS = (Call("call_" + "a" * 24, "tide", '{"port": "Obán"}'), Call("toolu_2", "moon", ""))
HISTORY = (
    Message("system", "RULE"),
    Message("developer", "ADVICE"),
    Message("user", "GREETING"),
    Message("assistant", "REPLY", "OLD_THOUGHT"),
    Message("system", "LATE_ORDER"),
    Message("user", "QUESTION"),
    Message("assistant", "", "PLAN", CALLS),
    Message("tool", "FULL_MOON", call_id=CALLS[1].id),
    Message("tool", "HIGH_TIDE", call_id=CALLS[0].id),
    Message("assistant", "PROSE", calls=(Call("c3", "tide", '{"port": "BROKEN'),)),
    Message("tool", "COMPLAINT", call_id="c3"),
)
IN_ORDER = "RULE ADVICE GREETING REPLY LATE_ORDER QUESTION Obán HIGH_TIDE FULL_MOON PROSE BROKEN COMPLAINT"


@pytest.mark.parametrize("name", NAMED)
async def test_a_history_with_calls_results_and_reasoning_is_rendered_whole(name):
    tokens = {key: NAMED[name][key] or "" for key in ("bos_token", "eos_token")}
    backend = ScriptedBackend("", profile=Profile(takes_prompt=True))
    model = make_model(backend, chat_template=str(FETCHED / name), **tokens)
    request = Request(messages=HISTORY, tools=TOOLS, thinking=True)
    prompt = (await op.preprocess(model).result(request)).prompt.text

    assert re.findall(IN_ORDER.replace(" ", "|"), prompt) == IN_ORDER.split()
    assert not re.search(r"""None|\\"port\\": \\"Ob|\{'port""", prompt.partition("QUESTION")[2])
    if model.prompter.habits.reasoning_field in model.prompter.template.source and model.dialect.reasoning:
        assert prompt.count("PLAN") == 1
