import asyncio
import os
import signal
import subprocess

import pytest

from streamkit import BackendError
from streamkit.cli.terminal import printable
from streamkit.testing import scripted_model
from tests.support import CHAT_MODEL, EMBEDDING_MODEL, STREAMKIT, run_cli

GREEDY = ("--temperature", 0, "--max-tokens", 24, "--threads", 1)


def test_answers_a_prompt():
    result = run_cli("run", CHAT_MODEL, "What is the capital of France?", *GREEDY)
    assert result.returncode == 0
    assert "Paris" in result.stdout


@pytest.mark.parametrize(
    "arguments", [("run", CHAT_MODEL, "-"), ("embed", EMBEDDING_MODEL), ("parse", "--tool-parser=hermes")]
)
def test_closed_standard_input_gets_one_message(arguments):
    result = run_cli(*arguments, preexec_fn=lambda: os.close(0))
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "standard input is closed" in line


def test_a_chat_remembers_earlier_turns():
    result = run_cli("run", CHAT_MODEL, *GREEDY, input="What is the capital of France?\n\nAnd of Italy?\n")
    assert result.returncode == 0
    assert result.stdout.index("Paris") < result.stdout.index("Rome")


def test_model_text_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\r\x9b\n\té") == "a\\x1b[2J\\r\\x9b\n\té"


@pytest.fixture
def start(serve_models, tmp_path):
    async def start(model, *arguments):
        (config := tmp_path / "my.toml").write_text(
            f'[models.m]\nbackend = "chat"\nurl = "{await serve_models(model)}/v1"'
        )
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return await asyncio.create_subprocess_exec(
            *STREAMKIT, "run", "m", *arguments, "--config", config, **pipes
        )

    return start


async def test_input_is_read_as_people_save_it_and_a_failure_has_its_own_line(start):
    model = scripted_model(["<think>Hm.</think>", "Half", BackendError("lost")])
    process = await start(model, "-")
    assert await process.communicate(b"\xef\xbb\xbfa\r\nb") == (b"Half\n", b"Hm.\nstreamkit: lost\n")
    assert (process.returncode, model.backend.requests[0].messages[0].text) == (1, "a\nb")


def test_undecodable_text_is_refused_before_the_model_loads():
    result = run_cli("run", "missing.gguf", "caf\udce9")
    assert result.stderr == "streamkit: the text is not UTF-8\n"


async def test_ctrl_c_closes_the_pipeline(start):
    process = await start(scripted_model(["a", 600.0]), "Hi")
    await process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert (await process.communicate(), process.returncode) == ((b"\n", b""), 130)
