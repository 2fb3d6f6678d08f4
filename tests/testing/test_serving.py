import asyncio
import subprocess
import sys

import openai
import pytest

from streamkit.testing import scripted_model, serving

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


async def test_a_real_client_is_served_and_its_disconnect_stops_the_work():
    model = scripted_model(["Hel", "lo"], ["a", 99, "b"])
    async with serving(model) as url, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as client:
        assert (await client.chat.completions.create(**HI)).choices[0].message.content == "Hello"
        async with await client.chat.completions.create(**HI, stream=True) as stream:
            await anext(stream)
            assert model.backend.running == 1
        async with asyncio.timeout(10):
            while model.backend.running:  # noqa: ASYNC110
                await asyncio.sleep(0.01)


async def test_settings_apply():
    async with (
        serving(scripted_model(), max_body_bytes=10) as url,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as client,
    ):
        with pytest.raises(openai.APIStatusError) as caught:
            await client.chat.completions.create(**HI)
    assert caught.value.status_code == 413


def test_the_fixture_works_in_a_project_with_no_configuration(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import aiohttp, pytest
from streamkit.testing import scripted_model

@pytest.mark.asyncio
async def test_health(serve_models):
    async with aiohttp.request("GET", await serve_models(scripted_model()) + "/health") as reply:
        assert reply.status == 200
""")
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in run.stdout


@pytest.mark.parametrize(("module", "unwanted"), [("testing", "pytest"), ("testing.plugin", "aiohttp")])
def test_imports_stay_light(module, unwanted):
    code = f"import sys, streamkit.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
