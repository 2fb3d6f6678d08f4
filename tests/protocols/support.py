"""A scripted two-turn tool conversation, clients for it, and OpenAI's published schemas."""

import functools
import json

import anthropic
import jsonschema
import ollama
import openai

from tests.support import SHARED

SPEC = SHARED / "specs" / "openai-schemas.json"
SCHEMA = {
    "type": "object",
    "properties": {"port": {"type": "string", "enum": ["Oban", "Wick"]}},
    "required": ["port"],
    "additionalProperties": False,
}
QUESTION = {"role": "user", "content": "When is high tide in Oban?"}
NO_POOL = {"Connection": "close"}  # So that no connection outlives its test's event loop.


def call_text(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


CALLING = list("<think>Look it up.</think>One moment." + call_text("tide", port="Oban"))


def tide_script(request):
    """Calls the tool, and then repeats its result."""
    results = [message.text for message in request.messages if message.role == "tool"]
    return ["High tide ", "is at ", results[-1]] if results else CALLING


def assert_history_came_back(request, reasoning="Look it up."):
    *_, turn, result = request.messages
    [call] = turn.calls
    assert (turn.reasoning, turn.text) == (reasoning, "One moment.")
    assert (call.name, json.loads(call.arguments)) == ("tide", {"port": "Oban"})
    assert (result.role, result.call_id, result.text) == ("tool", call.id, "noon")


def openai_at(url):
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0, default_headers=NO_POOL)


def anthropic_at(url):
    return anthropic.AsyncAnthropic(base_url=url, api_key="-", max_retries=0, default_headers=NO_POOL)


def ollama_at(url):
    return ollama.AsyncClient(url, headers=NO_POOL)


async def read_events(reply):
    """The data of each server-sent event. A named one must repeat its name as its type."""
    events = []
    for frame in (await reply.text()).split("\n\n")[:-1]:
        fields = dict(line.split(": ", 1) for line in frame.split("\n"))
        if fields.get("data", "[DONE]") != "[DONE]":
            events.append(json.loads(fields["data"]))
            assert fields.get("event") == events[-1].get("type")
    return events


@functools.cache
def _definitions():
    return json.loads(SPEC.read_text())["$defs"]


def check_against_spec(value, name=None):
    """Without a name, the value is a Responses event. Does nothing where the spec is not at hand."""
    if not SPEC.exists():
        return
    definitions = _definitions()
    if name is None:
        names = (branch["$ref"].split("/")[-1] for branch in definitions["ResponseStreamEvent"]["anyOf"])
        name = next(n for n in names if value["type"] in definitions[n]["properties"]["type"]["enum"])
    jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions}).validate(value)
