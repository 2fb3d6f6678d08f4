import asyncio
import signal
import socket

import aiohttp
import pytest

from streamkit.testing import scripted_model
from tests.support import HELLO, eventually, run_cli, server_process

UPSTREAM = '[models.m]\nbackend = "chat"\nurl = "{}/v1"\n'


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "my.toml").write_text(text)
        return tmp_path / "my.toml"

    return write


def assert_one_message(result, cause):
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to serve"),
        (["missing.gguf"], "missing.gguf"),
        (["corrupt.gguf"], "corrupt.gguf"),
        (["--config", "missing.toml"], "missing.toml: No such file"),
        (["--config", "my.toml"], "my.toml: model 'm': unknown option 'thread'; did you mean 'threads'?"),
        (["corrupt.gguf", "--host", "0.0.0.0"], "needs an API key"),
    ],
)
def test_bad_set_up_gets_one_message(tmp_path, config, arguments, cause):
    config('[models.m]\nsource = "x.gguf"\nthread = 2')
    (tmp_path / "corrupt.gguf").write_bytes(b"GGUF" + bytes(range(99)))
    assert_one_message(run_cli("serve", *arguments, "--port", 0, cwd=tmp_path), cause)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[models.qwen2.5]\nsource = "x"', '[models."qwen2.5"]'),
        (UPSTREAM.format("http://127.0.0.1:1") + f'chat_template = "{"{{ a }}" * 99}"', "must name a file"),
        (UPSTREAM.format("http://a..b"), "url: "),
        ('[models.m]\nbackend = "llama-cli"\nsource = "x"\nrunner = "no_such:run"', "cannot load the runner"),
        (UPSTREAM.format("http://127.0.0.1:1") + 'name = "other"', "its name is the table's"),
        (
            UPSTREAM.format("http://127.0.0.1:1") + 'api_key_env = "gsk_secret"',
            "variable that it names is not",
        ),
    ],
)
def test_a_mistake_in_a_models_table_gets_one_message(config, text, cause):
    assert_one_message(run_cli("serve", "--config", config(text), "--port", 0), cause)


def test_a_port_in_use_is_reported_before_any_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_message(
            run_cli("serve", "missing.gguf", "--port", taken.getsockname()[1]), "already in use"
        )


@pytest.mark.parametrize("signals", [1, 2])
async def test_one_signal_drains_and_a_second_stops(serve_models, http, config, signals):
    upstream = await serve_models(scripted_model(["a", 1.0 if signals == 1 else 600.0, "b"]))
    with server_process("--config", config(UPSTREAM.format(upstream))) as (url, process):
        reply = await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO, "stream": True})
        for _ in range(signals):
            process.send_signal(signal.SIGTERM)
            await asyncio.sleep(0.2)
        if signals == 1:
            assert (await reply.text()).endswith("[DONE]\n\n")
        else:
            with pytest.raises(aiohttp.ClientError):
                await reply.text()
        await eventually(lambda: process.poll() is not None)
        assert process.returncode == 0


async def test_a_request_that_is_still_arriving_outlives_the_signal(serve_models, http, config):
    async def upload():
        yield b'{"messages": '
        await asyncio.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        await asyncio.sleep(0.2)
        yield b'[{"role": "user", "content": "Hi"}]}'

    file = config(UPSTREAM.format(await serve_models(scripted_model("whole"))))
    with server_process("--config", file) as (url, process):
        async with asyncio.timeout(10), http.post(f"{url}/v1/chat/completions", data=upload()) as reply:
            assert "whole" in await reply.text()
        await eventually(lambda: process.poll() == 0)


async def test_record_saves_each_stream(serve_models, http, config, tmp_path):
    file = config(UPSTREAM.format(await serve_models(scripted_model("kept"))))
    with server_process("--config", file, "--record", tmp_path / "saved") as (url, _):
        await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO})
        await eventually(lambda: any("kept" in path.read_text() for path in (tmp_path / "saved").iterdir()))


def test_pipelines_draws_each_route(config):
    inserted = '[[insert]]\nstage = { use = "redact", pattern = "x" }\nafter = "stop_at"\nmodels = "m"'
    drawing = run_cli("pipelines", "--config", config(inserted)).stdout
    assert "POST /v1/chat/completions" in drawing
    assert "  │   │ stop_at\n  │   │ redact(pattern='x')  [only for m]\n" in drawing
