"""`report` and `tap`."""

import asyncio
import logging

import anyio
import pytest

from streamkit import Answer, BackendError, Request, RequestError, Text, operator
from streamkit import operators as op
from streamkit.pipelines import prebuilt
from streamkit.testing import check_contract, scripted_model, synthetic

pytestmark = pytest.mark.looptime


async def test_they_keep_the_contract():
    await check_contract(op.tap(repr) | op.report(), "Hello")
    await check_contract(lambda inner: op.report(inner=inner), "Hello", wraps=True)


async def test_a_tap_sees_requests_and_events_alike():
    seen, request = [], Request.user("Hi")
    events = await (op.tap(seen.append) | prebuilt(scripted_model("a")) | op.tap(seen.append)).collect(
        request
    )
    assert seen == [request, *events]


async def test_a_finished_request_is_reported_once():
    reports = []
    await op.report(reports.append).collect(synthetic(2, "a", 3, "b", finish="length", caller="app"))
    (report,) = reports
    assert (report.caller, report.outcome, report.finish_reasons) == ("app", "finished", ("length",))
    assert (report.usage.completion_tokens, report.seconds_to_output, report.seconds) == (2, 2, 5)


async def test_a_failure_is_reported_with_the_usage_so_far():
    reports, error = [], BackendError("lost")
    with pytest.raises(BackendError):
        await op.report(reports.append).collect(synthetic("a", error))
    await op.report(reports.append).collect(synthetic("a", finish=None))
    assert [(report.outcome, report.usage.completion_tokens) for report in reports] == [("failed", 1)] * 2
    assert reports[0].error is error


@pytest.mark.parametrize("leave", ["break", "asyncio", "anyio"])
async def test_an_async_hook_runs_to_its_end_after_a_disconnect(leave):
    reports = []

    async def hook(report):
        await asyncio.sleep(1)
        reports.append(report)

    pipeline = prebuilt(scripted_model(["a", "b", 99, "c"])) | op.report(hook)

    async def read():
        async with pipeline.stream(Request.user("Hi", n=2)) as events:
            async for event in events:
                if leave == "break" and event == Text("b", choice=1):
                    break

    if leave == "asyncio":
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(read(), 5)
    else:
        with anyio.move_on_after(5):
            await read()
    assert [(report.outcome, report.usage.completion_tokens) for report in reports] == [("cancelled", 4)]


async def test_around_a_pipeline_it_knows_who_was_refused():
    @operator
    async def refuse(requests):
        async for _ in requests:
            raise RequestError("over quota", status=429, retry_after=3)
        yield

    reports = []
    with pytest.raises(RequestError):
        await op.report(reports.append, refuse).collect(Request.user("Hi", caller="app"))
    assert [(report.caller, report.outcome, report.error.status) for report in reports] == [
        ("app", "failed", 429)
    ]


async def test_a_failing_hook_is_logged_and_harms_no_answer(caplog):
    assert Answer.of(await op.report(lambda _: 1 / 0).collect(synthetic("a"))).text == "a"
    assert "the report hook failed" in caplog.text


async def test_the_default_hook_logs_no_text(caplog):
    caplog.set_level(logging.INFO)
    await op.report().collect(synthetic("answer", request=Request.user("question", caller="app")))
    assert "caller='app' outcome=finished" in caplog.text
    assert "question" not in caplog.text
