import json

import pytest

from streamkit import BackendError, Finish, Text
from streamkit import operators as op
from streamkit.testing import synthetic

TO_BYTES = op.encode() | op.sse()


async def test_a_list_of_events_becomes_frames_that_no_client_splits():
    text = "é\n\u0085\u2028\u2029"
    first, _, last = await TO_BYTES.collect([Text(text), Finish()])
    line, blank = first.decode().splitlines()
    assert json.loads(line.removeprefix("data: "))["choices"][0]["delta"] == {"content": text}
    assert (blank, last) == ("", b"data: [DONE]\n\n")


@pytest.mark.parametrize("stream", [[], synthetic("a", finish=None)])
async def test_an_unfinished_stream_is_never_done(stream):
    with pytest.raises(BackendError, match="ended before"):
        await TO_BYTES.collect(stream)
