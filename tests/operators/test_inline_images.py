import asyncio
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from streamkit import ConfigError, Image, Message, Profile, Request, RequestError
from streamkit import operators as op
from streamkit.testing import scripted_model

INLINED = "data:image/png;base64,cGl4ZWxz"


def showing(*urls, **options):
    return Request(messages=(Message("user", ("Look", *map(Image, urls))),), **options)


def urls_in(request):
    return [part.url for part in request.messages[0].parts[1:]]


@pytest.fixture
async def site():
    async def serve(request):
        server.paths.append(request.path)
        match request.path:
            case "/redirect":
                raise web.HTTPFound(request.query.get("to", "/redirect"))
            case "/slow":
                await asyncio.Event().wait()
            case "/endless":
                response = web.StreamResponse(headers={"Content-Type": "image/png"})
                await response.prepare(request)
                while True:
                    await response.write(b"x" * 1000)
                    await asyncio.sleep(0)
            case "/page":
                return web.Response(text="<p>", content_type="text/html")
            case "/absent":
                raise web.HTTPNotFound
        return web.Response(body=b"pixels", content_type="image/png")

    app = web.Application()
    app.router.add_get("/{path}", serve)
    async with TestServer(app) as server:
        server.paths, server.listed = [], [f"127.0.0.1:{server.port}"]
        server.url = f"http://{server.listed[0]}"
        yield server


async def test_by_default_nothing_is_read(site):
    request = showing(f"{site.url}/a", INLINED)
    assert await op.inline_images().result(request) == request
    assert not site.paths


def test_by_default_aiohttp_is_not_imported():
    code = "import sys, streamkit; streamkit.operators.inline_images(); sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_each_image_is_read_once_for_all_choices(site):
    model = scripted_model("A cat.", profile=Profile(sees_images=True))
    pipeline = op.inline_images(site.listed) | op.fan_out(op.generate(model))
    await pipeline.collect(
        showing(f"{site.url}/a", f"{site.url}/a", f"{site.url}/redirect?to=/b", INLINED, n=3)
    )
    assert [urls_in(request) for request in model.backend.requests] == [[INLINED] * 4] * 3
    assert sorted(site.paths) == ["/a", "/b", "/redirect"]


@pytest.mark.parametrize("through_a_redirect", [False, True])
async def test_an_unlisted_host_or_port_is_never_contacted(site, through_a_redirect):
    async with TestServer(web.Application()) as other:
        for target in (f"http://localhost:{site.port}/a", f"http://127.0.0.1:{other.port}/a"):
            url = f"{site.url}/redirect?to={target}" if through_a_redirect else target
            with pytest.raises(RequestError, match="not among the hosts"):
                await op.inline_images(site.listed).result(showing(url))
    assert "/a" not in site.paths


@pytest.mark.parametrize(
    ("paths", "options", "words"),
    [
        (["endless"], {"max_bytes": 5000}, "larger than"),
        (["a", "b"], {"max_bytes": 10}, "larger than"),
        (["a", "a"], {"max_bytes": 10}, "larger than"),
        (["a", "b"], {"max_images": 1}, "at most 1"),
        (["slow"], {"timeout": 0.05}, "did not arrive"),
        (["slow", "absent"], {}, "answered 404"),
        (["page"], {}, "not an image"),
        (["redirect"], {}, "redirects"),
    ],
)
async def test_limits(site, paths, options, words):
    with pytest.raises(RequestError, match=words):
        await op.inline_images(site.listed, **options).result(
            showing(*(f"{site.url}/{path}" for path in paths))
        )


async def test_a_fetcher_of_your_own_and_hosts_below_a_name():
    async def fetcher(url):
        return "image/png", b"pixels"

    assert urls_in(await op.inline_images(fetcher=fetcher).result(showing("store://a"))) == [INLINED]
    stage = op.inline_images(["*.Images.invalid"], fetcher=fetcher)
    assert urls_in(await stage.result(showing("https://a.images.invalid/a"))) == [INLINED]
    for url in ("https://otherimages.invalid/a", "ftp://a.images.invalid/a", "http://[a"):
        with pytest.raises(RequestError):
            await stage.result(showing(url))


def test_a_url_is_not_a_host():
    with pytest.raises(ConfigError, match="must look like"):
        op.inline_images(["https://images.invalid/"])
