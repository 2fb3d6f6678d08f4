import asyncio
import logging

import pytest

from streamkit import ConfigError
from streamkit.server import ServerSettings, create_app, lifecycle
from streamkit.testing import scripted_model
from tests.support import HELLO, eventually


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer sesame"}, 200),
        ({"x-api-key": "sesame", "Host": "llm.example"}, 200),
        ({"Authorization": "Bearer sésame"}, 401),
        ({}, 401),
    ],
)
async def test_a_key_names_the_caller(serve_models, http, monkeypatch, caplog, headers, status):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("TEAM_KEY", "sesame")
    model = scripted_model("a")
    url = await serve_models(model, api_keys_env={"team": "TEAM_KEY"})
    reply = await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO}, headers=headers)
    assert reply.status == (await http.get(f"{url}/metrics", headers=headers)).status == status
    assert [request.caller for request in model.backend.requests] == ["team"] * (status == 200)
    assert (await http.get(f"{url}/health")).status == 200
    assert caplog.text.count(reply.headers["X-Request-Id"]) == 1
    assert "sesame" not in caplog.text
    assert "Hello" not in caplog.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost"}, 200),
        ({"Origin": "https://app.example"}, 200),
    ],
)
async def test_a_web_page_cannot_drive_a_keyless_server(serve_models, http, headers, status):
    url = await serve_models(scripted_model("a"), cors_origins=["https://app.example"])
    reply = await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO}, headers=headers)
    assert reply.status == status
    assert reply.headers.get("Access-Control-Allow-Origin") == (
        headers.get("Origin") if status == 200 else None
    )


@pytest.mark.parametrize(("origins", "status"), [([], 403), (["https://app.example"], 204)])
async def test_cors_is_opt_in(serve_models, http, origins, status):
    url = await serve_models(scripted_model("a"), cors_origins=origins)
    assert (
        await http.options(f"{url}/v1/models", headers={"Origin": "https://app.example"})
    ).status == status


def test_the_network_needs_a_key_or_an_opt_out():
    with pytest.raises(ConfigError, match="needs an API key"):
        create_app([], settings=ServerSettings(host="0.0.0.0"))
    with pytest.raises(ConfigError, match=r"api_keys_env\.team"):
        create_app([], settings=ServerSettings(api_keys_env={"team": "NOT_SET_ANYWHERE"}))
    assert create_app([], settings=ServerSettings(host="0.0.0.0", allow_keyless=True)).router.routes()


async def test_a_request_that_is_not_valid_http_leaves_no_key_in_the_log(caplog):
    caplog.set_level(logging.INFO)
    server = asyncio.create_task(lifecycle.serve([], {}, ServerSettings(port=0)))
    await eventually(lambda: "serving" in caplog.text)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(caplog.text.rpartition(":")[2]))
    writer.write(b"GET /health HTTP/1.1\r\nAuthorization: Bearer secret\r\r\n\r\n")
    assert b" 400 " in await reader.read()
    writer.close()
    server.cancel()
    await asyncio.wait([server])
    assert "not valid HTTP" in caplog.text
    assert "secret" not in caplog.text
