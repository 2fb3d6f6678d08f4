import asyncio
import inspect

import pytest
from aiostream import pipe

from streamkit import BackendError, Request, Text
from streamkit import operators as op
from streamkit.core.tracing import trace
from streamkit.testing import check_contract, scripted_model, synthetic


def texts(items):
    return [item.text for item in items if isinstance(item, Text)]


async def test_each_stage_shows_what_it_received_and_emitted():
    with trace() as traced:
        output = await (op.stop_at(["END"]) | op.sentences()).collect(synthetic("a E", "x"))
    first, second = traced.spans()
    assert (texts(first.received), texts(first.emitted)) == (["a E", "x"], ["a ", "Ex"])
    assert (second.received, second.emitted) == (first.emitted, output)
    assert str(traced) == "stop_at: 5 in, 5 out, finished\nsentences: 5 in, 4 out, finished"


async def test_nested_pipelines_and_children_belong_to_the_stage_that_runs_them():
    model = scripted_model("a", "b")
    pipeline = op.preprocess(model) | op.fan_out(op.retry(op.generate(model)) | op.stop_at()) | op.report()
    with trace() as traced:
        await pipeline.collect(Request.user("Hi", n=2))
    assert [span.name for span in traced.root.runs[0]] == ["preprocess", "fan_out", "report"]
    (fan_out,) = traced.spans("fan_out")
    assert [[span.name for span in run] for run in fan_out.runs] == [["retry", "stop_at"]] * 2
    assert [(span.parent.name, texts(span.emitted)) for span in traced.spans("generate")] == [
        ("retry", ["a"]),
        ("retry", ["b"]),
    ]


async def test_failures_and_cancellations_are_noted():
    error = BackendError("lost")
    with trace() as traced:
        with pytest.raises(BackendError):
            await op.stop_at().collect(synthetic("a", error))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(op.stop_at().collect(synthetic("a", 99)), 0.01)
    assert [span.outcome for span in traced.spans()] == ["failed", "cancelled"]
    assert [step.item for step in traced.steps if step.kind == "failed"] == [error]


async def test_tracing_changes_no_behaviour():
    with trace():
        assert (await check_contract(op.redact("cat", "dog") | pipe.filter(bool), "a cat")).text == "a dog"


async def test_without_a_trace_nothing_stands_between_the_stages():
    with trace() as traced:
        pass
    async with op.stop_at().stream(synthetic("a")) as events:
        assert inspect.isasyncgen(events)
    assert not traced.steps


async def test_other_tasks_are_not_traced_and_a_trace_ends_with_its_block():
    other = asyncio.create_task(op.stop_at().collect(synthetic("a")))
    with trace() as traced:
        await other
        late = asyncio.create_task(op.stop_at().collect(synthetic("a")))
    await late
    assert not traced.spans()
