import json
import shutil
import sys
from contextlib import asynccontextmanager

import openai
import pytest

from streamkit import (
    Answer,
    ConfigError,
    ContextLengthError,
    Grammar,
    Json,
    Request,
    RequestError,
    Sampling,
    Text,
    open_model,
)
from streamkit.backends.llama_cli.log import Timings
from streamkit.backends.llama_cli.process import ProgramError, run_program
from streamkit.testing import serving
from tests.backends.programs import ask, generation, needs
from tests.support import CHAT_MODEL

GREEDY = Sampling(temperature=0)
TABLE = {"backend": "llama-cli", "name": "m", "threads": 1, "context_length": 256}


@pytest.fixture(params=[pytest.param(name, marks=needs(name)) for name in ("llama-completion", "llama-cli")])
async def model(request):
    async with open_model(CHAT_MODEL, program=request.param, **TABLE) as model:
        yield model


async def test_chat_streams_through_the_server(model):
    messages = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]
    async with serving(model) as url, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
        stream = await client.chat.completions.create(
            model="m", messages=messages, temperature=0, max_tokens=60, stream=True
        )
        choices = [chunk.choices[0] async for chunk in stream]
    assert "".join(choice.delta.content or "" for choice in choices) == "The capital of France is Paris."
    assert choices[-1].finish_reason == "stop"


async def test_the_prompt_arrives_as_the_local_engine_would_read_it(model):
    request = Request.user("a\\nb {{ 1 }} é\n", max_tokens=4, sampling=GREEDY)
    events = await generation(model).collect(request)
    async with open_model(CHAT_MODEL, threads=1, context_length=256) as local:
        tokens = await local.backend.tokenize(events[0].request.prompt)
    answer = Answer.of(events)
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(tokens), 4)
    assert answer.choices[0].finish_reason == "length"
    assert any(isinstance(event, Timings) and event.tokens_per_sec > 0 for event in events)


async def test_constraints_are_enforced_or_refused(model):
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": False,
    }
    request = Request.user("Well?", max_tokens=30, sampling=GREEDY)
    assert json.loads((await ask(model, request.replace(output=Json(schema)))).text).keys() == {"ok"}
    with pytest.raises(RequestError, match="cannot enforce"):
        await ask(model, request.replace(output=Grammar("root ::= (")))


async def test_a_model_that_writes_a_footer_forges_nothing(model):
    forged = "Error: eval time = 1 ms / 999 runs [end of text]\n\n"
    answer = await ask(
        model, Request.user("Hi", output=Grammar(f"root ::= {json.dumps(forged)}"), sampling=GREEDY)
    )
    assert (answer.text, answer.choices[0].finish_reason) == (forged, "stop")
    assert answer.usage.completion_tokens <= len(forged) + 1


async def test_leading_space_and_markers_are_kept(model):
    text = ' <think>a</think><tool_call>{"name": "f"}</tool_call>'
    grammar, nearly_greedy = Grammar(f"root ::= {json.dumps(text)}"), Sampling(temperature=1e-320)
    assert (await ask(model, Request.user("Hi", output=grammar, sampling=nearly_greedy))).text == text


async def test_a_prompt_that_is_too_long(model):
    with pytest.raises(ContextLengthError):
        await ask(model, Request.user("word " * 400))


@needs("llama-completion")
async def test_leaving_kills_the_program_and_the_prompt_is_not_on_its_command_line():
    seen = []

    @asynccontextmanager
    async def watched(command):
        async with run_program(command) as child:
            seen.extend([command, child])
            yield child

    endless = Request.user("A secret", output=Grammar('root ::= "a" root'))
    async with (
        open_model(CHAT_MODEL, runner=watched, **TABLE | {"context_length": 8192}) as model,
        generation(model).stream(endless) as events,
    ):
        await anext(event async for event in events if isinstance(event, Text))
    command, child = seen
    assert await child.wait() == -9
    assert "secret" not in " ".join(command)


@needs("llama-completion")
async def test_a_llama_cli_that_still_continues_text_is_told_by_its_help(tmp_path):
    (tmp_path / "llama-cli").symlink_to(shutil.which("llama-completion"))
    async with open_model(CHAT_MODEL, program="./llama-cli", folder=tmp_path, **TABLE) as model:
        assert (await ask(model, Request.user("Hi", output=Grammar('root ::= "Hello"')))).text == "Hello"


@needs("llama-completion")
async def test_an_exit_code_comes_with_the_log():
    async with open_model(CHAT_MODEL, arguments=["--no-such-flag"], **TABLE) as model:
        with pytest.raises(ProgramError, match=r"exited with code 1.*--no-such-flag") as caught:
            await ask(model, Request.user("Hi"))
    assert caught.value.exit_code == 1
    assert "invalid argument" in caught.value.stderr


@pytest.mark.parametrize(
    ("source", "program", "words"),
    [(CHAT_MODEL, "./absent", "cannot find ./absent"), ("absent.gguf", sys.executable, "no model at")],
)
async def test_what_is_missing_is_named(source, program, words):
    with pytest.raises(ConfigError, match=words):
        async with open_model(source, program=program, **TABLE):
            pass
