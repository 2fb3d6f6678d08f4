import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import BackendError
from streamkit.protocols.calling import event_stream
from streamkit.protocols.calling.event_stream import EventStreamReader


def read(chunks):
    reader = EventStreamReader()
    return [data for chunk in chunks if chunk for data in reader.feed(chunk)] + reader.flush()


@settings(derandomize=True, deadline=None)
@given(ending=st.sampled_from(["\n", "\r", "\r\n"]), cuts=st.lists(st.integers(0, 120)).map(sorted))
def test_any_line_ending_and_any_cuts_give_the_same_events(ending, cuts):
    lines = [
        "\ufeffdata: a",
        "",
        ": ping",
        "",
        "id: 1",
        "event: x",
        "data:b\u2028\x85é",
        "data:  c",
        "",
        "",
        "data: d",
    ]
    body = ending.join(lines).encode()
    chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert read(chunks) == [b"a", "b\u2028\x85é\n c".encode(), b"d"]


def test_a_line_of_megabytes_arrives_whole():
    assert read([b"data: ", *[b"x" * 1000] * 5000, b"\n\n"]) == [b"x" * 5_000_000]


@pytest.mark.parametrize("piece", [b"x" * 50, b"data: x\n" * 6])
def test_an_endless_event_is_refused(monkeypatch, piece):
    monkeypatch.setattr(event_stream, "MAX_EVENT_BYTES", 1000)
    with pytest.raises(BackendError, match="more than 1000 bytes"):
        read([piece] * 100)


@pytest.mark.parametrize("body", [b"event: error\ndata: boom\n\n", b"error: boom\n\n"])
def test_errors_are_marked_and_pings_skipped(body):
    assert read([b"event: ping\ndata: 12:00\n\n", body, b"data: next\n\n"]) == [b'{"error":"boom"}', b"next"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [b"data: a\n\n", b"data: b\r\n\n", b"data: c\n", b"event: ping\n", b"da", b"\r", b"\n"]
        )
    )
)
def test_a_read_of_just_one_event_gives_what_its_bytes_do_one_by_one(chunks):
    assert read(chunks) == read([bytes([byte]) for byte in b"".join(chunks)])
