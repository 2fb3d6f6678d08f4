import asyncio
import gc
import gzip
import weakref

import pytest

from streamkit import Request, RequestError
from streamkit.server import memory
from streamkit.testing import scripted_model
from tests.support import HELLO, eventually


@pytest.fixture(autouse=True)
def no_automatic_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("stream", [False, True])
async def test_a_finished_request_is_freed_without_the_collector(serve_models, http, stream):
    model = scripted_model(["<think>Hm.</think>", "An ", "answer."])
    body = {"messages": HELLO, "stream": stream, "tools": [{"function": {"name": "f"}}]}
    reply = await http.post(await serve_models(model) + "/v1/chat/completions", json=body)
    assert "answer." in await reply.text()
    asked = model.backend.requests.pop().id
    await eventually(lambda: not any(type(each) is Request and each.id == asked for each in gc.get_objects()))


@pytest.mark.parametrize(("size", "status"), [(1, 400), (1000, 413)])
async def test_a_refused_body_is_freed_without_the_collector(serve_models, http, size, status):
    def errors_alive():
        return sum(type(each) is RequestError for each in gc.get_objects())

    url, before = await serve_models(scripted_model(), max_body_bytes=10_000), errors_alive()
    body = gzip.compress(b'{"a": %b}' % (b"[" * 200 * size + b"]" * 200))
    reply = await http.post(url + "/v1/chat/completions", data=body, headers={"Content-Encoding": "gzip"})
    assert reply.status == status
    await eventually(lambda: errors_alive() == before)


class Cycle:
    def __init__(self):
        self.itself = self


async def test_cycles_are_collected_once_the_server_is_idle(monkeypatch):
    monkeypatch.setattr(memory, "_SECONDS", 0.001)
    cycle, idle = weakref.ref(Cycle()), asyncio.Event()
    managing = asyncio.create_task(memory.manage_memory(idle.is_set))
    await asyncio.sleep(0.02)
    assert cycle() is not None
    idle.set()
    await eventually(lambda: cycle() is None)
    managing.cancel()


async def test_a_busy_server_collects_old_cycles_later_than_the_work_that_made_a_pass_due(monkeypatch):
    monkeypatch.setattr(memory, "_SECONDS", 0.001)
    managing = asyncio.create_task(memory.manage_memory(lambda: False))
    await asyncio.sleep(0)
    cycle = weakref.ref(old := Cycle())
    gc.collect()
    del old
    gc.enable()
    work = [[] for _ in range(1_000_000)]
    assert work and cycle() is not None
    await eventually(lambda: cycle() is None)
    managing.cancel()
