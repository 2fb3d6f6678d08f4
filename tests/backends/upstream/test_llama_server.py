"""The OpenAI SDK, through streamkit's server and each HTTP backend, to a real llama-server."""

import json
import socket
import subprocess
import time
import urllib.request
from contextlib import asynccontextmanager, contextmanager, suppress

import openai
import pytest

from streamkit import open_model
from streamkit.testing import serving
from streamkit.weights.locate import locate_gguf
from tests.backends.programs import needs
from tests.support import CHAT_MODEL, EMBEDDING_MODEL

pytestmark = needs("llama-server")

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": CITY}}]
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]
BACKENDS = pytest.mark.parametrize("backend", ["completions", "chat", "responses"])

# The model's own template has no tools, and llama-server learns how calls are spelt from the template.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call a tool as <tool_call>
{"name": NAME, "arguments": {...}}
</tool_call>. Tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@contextmanager
def llama_server(source, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        "llama-server",
        "-m",
        locate_gguf(source),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
    ]
    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(600):
                assert server.poll() is None, "llama-server did not start"
                with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    template = tmp_path_factory.mktemp("llama-server") / "tools.jinja"
    template.write_text(TEMPLATE)
    with llama_server(
        CHAT_MODEL, "-np", "3", "-c", "3072", "--jinja", "--chat-template-file", template
    ) as url:
        own = {"completions": {"chat_template": str(template)}}
        yield lambda backend: {"backend": backend, "url": url, **own.get(backend, {})}


@asynccontextmanager
async def client_of(table):
    async with (
        open_model(name="m", **table) as model,
        serving(model) as url,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client,
    ):
        yield client


async def test_the_prompt_keeps_a_first_token_that_the_upstream_does_not_add(table):
    # This model's BOS is <|im_start|>, which also opens its turns.
    counts = []
    for options in ({"backend": "chat"}, {**table("completions"), "bos_token": "<|im_start|>"}):
        async with client_of({**table("chat"), **options}) as client:
            reply = await client.chat.completions.create(model="m", messages=QUESTION, max_tokens=1)
            counts.append(reply.usage.prompt_tokens)
    assert counts[0] == counts[1]


@BACKENDS
async def test_three_choices_call_a_tool(table, backend):
    # llama-server lets prose precede a required call, so a model this small needs an example.
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    messages = [
        {"role": "user", "content": "What is the weather in Oslo?"},
        {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
        *QUESTION,
    ]
    options = {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0, "max_tokens": 80}
    async with (
        client_of(table(backend)) as client,
        client.chat.completions.stream(
            model="m", messages=messages, tools=TOOLS, n=3, stream_options={"include_usage": True}, **options
        ) as stream,
    ):
        reply = await stream.get_final_completion()
    assert [choice.finish_reason for choice in reply.choices] == ["tool_calls"] * 3
    calls = [choice.message.tool_calls[0] for choice in reply.choices]
    assert len({call.id for call in calls}) == 3
    for call in calls:
        assert call.function.name == "get_weather"
        assert json.loads(call.function.arguments)["city"] in ("Paris", "Oslo")
    assert reply.usage.prompt_tokens > 3 * 100


@BACKENDS
async def test_limits_stop_strings_and_a_prompt_that_is_too_long(table, backend):
    async with client_of(table(backend)) as client:

        async def choice(messages=QUESTION, **options):
            reply = await client.chat.completions.create(
                model="m", messages=messages, temperature=0, **options
            )
            return reply.choices[0]

        cut = await choice(max_tokens=5)
        assert cut.finish_reason == "length"
        stopped = await choice(max_tokens=20, stop=" ")
        assert (stopped.message.content, stopped.finish_reason) == (cut.message.content.split(" ")[0], "stop")
        with pytest.raises(openai.BadRequestError) as caught:
            await choice([{"role": "user", "content": "word " * 2000}])
        assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize("backend", ["completions", "chat"])
async def test_formats_and_logprobs(table, backend):
    options = {"model": "m", "messages": QUESTION, "temperature": 0, "max_tokens": 40}
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    async with client_of(table(backend)) as client:
        shaped = await client.chat.completions.create(response_format=schema, **options)
        chosen = await client.chat.completions.create(
            extra_body={"guided_choice": ["wet", "dry"]}, logprobs=True, top_logprobs=2, **options
        )
    assert json.loads(shaped.choices[0].message.content)["city"] in ("Paris", "Oslo")
    assert chosen.choices[0].message.content in ("wet", "dry")
    assert len(chosen.choices[0].logprobs.content[0].top_logprobs) == 2


async def test_embeddings():
    texts = ["A cat sleeps.", "A kitten is napping.", "Interest rates rose."]
    with llama_server(EMBEDDING_MODEL, "--embeddings") as url:
        async with client_of({"backend": "chat", "url": url}) as client:
            reply = await client.embeddings.create(model="m", input=texts)
    cat, kitten, rates = (row.embedding for row in reply.data)
    assert (len(cat), reply.usage.prompt_tokens > 12) == (384, True)
    near, far = (sum(a * b for a, b in zip(cat, other, strict=True)) for other in (kitten, rates))
    assert near > 0.5 > far
