import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import RequestError
from streamkit.server import body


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


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.text('\\"[,a\n')), st.integers(1, 9))
def test_strings_are_skipped_wherever_the_pieces_end(strings, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body, "_PIECE", size)
        outside = b"".join(body._outside_strings(json.dumps(strings).encode()))
    assert outside == b"[%b]" % b", ".join(b"" for _ in strings)
