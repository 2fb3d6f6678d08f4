import json
import threading

import pytest

from streamkit import (
    Answer,
    BackendError,
    CallArguments,
    CallEnd,
    CallStart,
    ConfigError,
    Image,
    Json,
    Logprobs,
    Message,
    Reasoning,
    Request,
    Sampling,
    Text,
    Tool,
)
from streamkit import operators as op
from streamkit.core.backend import Monitored, Tokenizer
from streamkit.core.events import TokenLogprob
from streamkit.core.request import Origin
from streamkit.models.opening import make_model
from streamkit.pipelines import prebuilt
from streamkit.recording import Recording, record
from streamkit.testing import ScriptedBackend, recorded, scripted_model

HI = Request.user("Hi")


def recording_model(folder, *scripts):
    return make_model(record(ScriptedBackend(*scripts), folder), "m")


@pytest.fixture
async def saved(tmp_path):
    await prebuilt(recording_model(tmp_path, ["<think>Hm</th", "ink>Hello"])).collect(HI)
    return next(tmp_path.iterdir())


async def test_a_recording_is_a_source_and_a_script(saved):
    assert Answer.of(await op.parse_reasoning().collect(recorded(saved))).text == "Hello"
    assert Answer.of(await prebuilt(scripted_model(recorded(saved))).collect(HI)).text == "Hello"


async def test_every_event_and_the_prepared_request_come_back(tmp_path):
    events = [
        Reasoning("é\u2028\ud800\r\n"),
        Logprobs((TokenLogprob(b"\xff", float("-inf"), (TokenLogprob(b"a", -1.0),)),)),
        Text(""),
        *(CallStart(0, "id", "f"), CallArguments(0, "{}"), CallEnd(0)),
    ]
    model = recording_model(tmp_path, events)
    request = HI.replace(
        tools=(Tool("f"),), output=Json({"type": "object"}), sampling=Sampling(logit_bias={1: 2.0})
    )
    start, *rest = await (op.preprocess(model) | op.guided_decoding() | op.generate(model)).collect(request)
    again, *rest_again = [event async for event in recorded(next(tmp_path.iterdir()))]
    assert start.request.constraint is not None
    assert (again.request, rest_again) == (start.request, rest)


async def test_files_are_private_and_hold_no_caller_or_unknown_fields(tmp_path):
    folder = tmp_path / "new"
    request = Request(
        messages=(Message("user", ("Hi", Image("data:,"))),),
        id="../../escape",
        caller="KEY",
        origin=Origin("chat", {"api_key": "KEY"}, {"header": "KEY"}),
    )
    with pytest.raises(OSError):
        [_ async for _ in record(ScriptedBackend(["a", OSError("KEY")]), folder).generate(request)]
    (path,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert "KEY" not in path.read_text()
    assert Recording.load(path).request.messages == request.messages


@pytest.mark.looptime
async def test_timing_and_failure_are_kept(tmp_path):
    with pytest.raises(BackendError):
        await prebuilt(recording_model(tmp_path, [2, "a", 30, BackendError("lost", status=502)])).collect(HI)
    path = next(tmp_path.iterdir())
    with pytest.raises(BackendError, match="lost") as caught:
        await op.timeout(idle=5).collect(recorded(path))
    assert caught.value.status == 502
    with pytest.raises(BackendError, match="no further output"):
        await op.timeout(idle=5).collect(recorded(path, timed=True))


async def test_cancelled_choices_are_saved_off_the_event_loop(tmp_path, monkeypatch):
    threads, save = [], Recording.save
    monkeypatch.setattr(
        Recording, "save", lambda *args: threads.append(threading.current_thread()) or save(*args)
    )
    async with prebuilt(recording_model(tmp_path, ["a", 99])).stream(HI.replace(n=2)) as events:
        async for event in events:
            if event == Text("a", choice=1):
                break
    assert [Recording.load(path).ending.outcome for path in tmp_path.iterdir()] == ["closed"] * 2
    assert threading.current_thread() not in threads


async def test_a_failure_to_save_harms_no_answer(tmp_path, caplog):
    model = recording_model(tmp_path / "gone", "Hello")
    (tmp_path / "gone").rmdir()
    assert Answer.of(await prebuilt(model).collect(HI)).text == "Hello"
    assert "cannot save" in caplog.text


def test_the_backend_keeps_its_abilities_and_gains_none(tmp_path):
    backend = ScriptedBackend()
    backend.failure, backend.waiting = None, 0
    wrapped = record(backend, tmp_path)
    backend.waiting = 3
    assert (isinstance(wrapped, Monitored), isinstance(wrapped, Tokenizer), wrapped.waiting) == (
        True,
        False,
        3,
    )


async def test_a_file_saved_by_an_editor_reads_the_same(saved):
    clean = Recording.load(saved)
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n\r\n"))
    edited = Recording.load(saved)
    assert (edited.request, edited.events[1:], edited.ending) == (
        clean.request,
        clean.events[1:],
        clean.ending,
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "not a streamkit recording"),
        (lambda lines: ["[]", *lines], "not a streamkit recording"),
        (lambda lines: [json.dumps(json.loads(lines[0]) | {"version": 2}), *lines[1:]], "has version 2"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [lines[0], "{", *lines[1:]], "line 2"),
        (lambda lines: [lines[0], '{"at": 0, "type": "song"}', *lines[1:]], "line 2: unknown event type"),
        (lambda lines: [lines[0], '{"at": 0, "type": "text", "text": 1}', *lines[1:]], "Expected `str`"),
    ],
)
async def test_a_damaged_file_gets_a_message(saved, damage, message):
    saved.write_text("\n".join(damage(saved.read_text().splitlines())))
    with pytest.raises(ConfigError, match=message):
        Recording.load(saved)
