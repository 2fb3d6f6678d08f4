import asyncio
import gzip
import json
from itertools import pairwise

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import RequestError
from streamkit.core import json_parts
from streamkit.server import body, create_app
from streamkit.testing import scripted_model
from tests.support import HELLO


@pytest.mark.parametrize(
    ("value", "limit"),
    [
        (b"[%b[]]" % (b"[]," * 100_000), "objects and arrays than the limit of 100000"),
        (b'{%b"k":0}' % (b'"k":0,' * 300_000), "keys than the limit of 300000"),
        (b"[%b0]" % (b"0," * 1_100_001), "values than the limit of 1100000"),
    ],
    ids=["containers", "keys", "values"],
)
def test_a_body_of_too_many_parts_is_refused(value, limit):
    with pytest.raises(RequestError, match=limit) as caught:
        body.parse_json(b'{"extra": %b}' % value)
    assert caught.value.status == 413


def test_json_within_a_string_does_not_count():
    sent = {"content": json.dumps([{"path": "C:\\"}] * 400_000)}
    assert body.parse_json(json.dumps(sent).encode()) == sent


HALF_TOO_MANY = json.dumps({"a": [[]] * 60_000})
CALLED = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": HALF_TOO_MANY}}]}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"guided_json": json.dumps({"enum": [[]] * 100_000})}, "guided_json"),
        ({"messages": [*HELLO, CALLED, *HELLO, CALLED, *HELLO]}, "messages"),
        ({"messages": [*HELLO, CALLED, *HELLO]}, None),
    ],
)
async def test_json_within_a_string_counts_if_it_is_to_be_decoded(serve_models, http, fields, param):
    url = await serve_models(scripted_model("a"))
    reply = await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO, **fields})
    assert reply.status == (413 if param else 200)
    assert (await reply.json()).get("error", {}).get("param") == param


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.text('\\"[,a\n')), st.integers(1, 9))
def test_strings_are_skipped_wherever_the_pieces_end(strings, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parts, "_PIECE", size)
        outside = b"".join(json_parts._outside_strings(json.dumps(strings).encode()))
    assert outside == b"[%b]" % b", ".join(b"" for _ in strings)


@pytest.mark.parametrize(("path", "status"), [("/v1/chat/completions", 413), ("/nowhere", 404)])
async def test_a_compressed_body_is_inflated_a_little_at_a_time_even_once_refused(path, status):
    contents, inflated = [], [0]

    @web.middleware
    async def note(request, handler):
        contents.append(request.content)
        return await handler(request)

    app = create_app([scripted_model("a")])
    app.middlewares.append(note)
    async with TestClient(TestServer(app)) as client, asyncio.timeout(20):
        bomb = gzip.compress(b" " * 50_000_000)
        posting = asyncio.ensure_future(client.post(path, data=bomb, headers={"Content-Encoding": "gzip"}))
        while inflated[-1] < 50_000_000:
            await asyncio.sleep(0)
            inflated.append(sum(content.total_bytes for content in contents))
        assert (await posting).status == status
    assert max(after - before for before, after in pairwise(inflated)) < 5_000_000
