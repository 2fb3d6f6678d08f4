"""The stock `openai` client, against `streamkit serve` on a real model."""

import json

import jsonschema
import openai
import pytest

from tests.support import CHAT_MODEL, server_process

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 30}, "unit": {"enum": ["C", "F"]}},
    "required": ["city", "unit"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "streamkit.toml"
    config.write_text(f'[models.bare]\nsource = "{CHAT_MODEL}"\ntool_parser = "none"')
    with server_process(CHAT_MODEL, "--config", config, "--threads", 1) as (url, _):
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0)

        def ask(text, **options):
            options = {"model": CHAT_MODEL, "temperature": 0, "max_tokens": 200, **options}
            return client.chat.completions.create(messages=[{"role": "user", "content": text}], **options)

        yield ask


def test_a_streamed_answer(ask):
    *chunks, last = ask("What is the capital of France?", stream=True, stream_options={"include_usage": True})
    assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage.prompt_tokens == 37
    assert last.usage.completion_tokens >= len(chunks) - 2


def test_three_seeded_choices_differ_and_pay_for_the_prompt_once(ask):
    options = {"temperature": 1, "seed": 1, "max_tokens": 12}
    three, one = ask("Tell a story.", n=3, **options), ask("Tell a story.", **options)
    assert [choice.index for choice in three.choices] == [0, 1, 2]
    assert len({choice.message.content for choice in three.choices}) == 3
    assert three.usage.prompt_tokens == one.usage.prompt_tokens


@pytest.mark.parametrize("model", [CHAT_MODEL, "bare"])
@pytest.mark.parametrize(
    ("tool_choice", "reason"),
    [({"type": "function", "function": {"name": "weather"}}, "stop"), ("required", "tool_calls")],
)
def test_a_forced_call_is_valid(ask, model, tool_choice, reason):
    [choice] = ask("What is the weather in Oslo?", model=model, tools=TOOLS, tool_choice=tool_choice).choices
    assert choice.finish_reason == reason
    assert choice.message.tool_calls
    for call in choice.message.tool_calls:
        assert call.function.name == "weather"
        jsonschema.validate(json.loads(call.function.arguments), SCHEMA)


def test_a_stop_string_keeps_real_counts(ask):
    reply = ask("What is the capital of France?", stop="Paris")
    assert reply.choices[0].message.content == "The capital of France is "
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens >= 6


def test_a_prompt_that_is_too_long_is_refused_before_the_stream(ask):
    with pytest.raises(openai.BadRequestError) as raised:
        ask("word " * 20_000, stream=True)
    assert raised.value.code == "context_length_exceeded"
