import asyncio
import re
import socket
import subprocess
import sys

import pytest

from streamkit import Profile
from streamkit.testing import scripted_model
from tests.support import HELLO, ROOT, server_process

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("compose.py", r"(?s)(\(1\) .*){3}spent [1-9]\d* of 90"),
        ("extraction.py", r"(?s)\{'product': .*\nTicket\(product="),
        ("best_of_n.py", r"Paris"),
        ("agent.py", r'high_tide\(\{"port": "Oban"}\) -> 06:10'),
    ],
)
def test_a_script_runs(name, printed):
    result = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True, timeout=600)
    assert re.search(printed, result.stdout), result.stdout + result.stderr


async def test_the_mounted_server(http):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-u", EXAMPLES / "serve.py", str(port), stdout=-1
    )
    try:
        assert b"Running on" in await process.stdout.readline()
        url = f"http://127.0.0.1:{port}/llm/v1/chat/completions"
        reply = await http.post(url, json={"messages": HELLO, "max_tokens": 3})
        assert (await reply.json())["usage"]["completion_tokens"] > 0
    finally:
        process.terminate()
    assert await process.wait() == 0


async def test_the_new_endpoint(http):
    with server_process("--config", EXAMPLES / "endpoint/streamkit.toml", "--threads", 1) as (url, _):
        assert (await (await http.post(f"{url}/ask", json={"question": "Name a river."})).json())["answer"]
        assert (await http.post(f"{url}/ask", json={})).status == 400


async def test_the_new_dialect(serve_models, http, tmp_path):
    script = list('((Hm.))<<run tide>> {"port": "Oban"} <<end>>')
    upstream = await serve_models(scripted_model(script, name="mine", profile=Profile()))
    config = (EXAMPLES / "dialect/streamkit.toml").read_text().replace("http://127.0.0.1:9000", upstream)
    (tmp_path / "streamkit.toml").write_text(config)
    with server_process("--config", tmp_path / "streamkit.toml") as (url, _):
        body = {"messages": HELLO, "tools": [{"function": {"name": "tide"}}]}
        reply = await (await http.post(f"{url}/v1/chat/completions", json=body)).json()
    message = reply["choices"][0]["message"]
    assert message["reasoning_content"] == "Hm."
    assert message["tool_calls"][0]["function"] == {"name": "tide", "arguments": '{"port": "Oban"}'}
