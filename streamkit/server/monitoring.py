"""Prometheus metrics, and one log line for each request."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamkit.core.backend import Monitored
from streamkit.core.embeddings import Embeddings
from streamkit.core.events import CallStart, Event, Start, Usage
from streamkit.core.push import PushStage
from streamkit.core.request import new_id
from streamkit.models.model import Model

log = logging.getLogger("streamkit.server")
CLIENT_LEFT = 499
_SECONDS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def _without_what_was_sent(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line that it cannot parse, such as a key that ends in a carriage return."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, HttpProcessingError | RequestPayloadError):
        record.msg, record.args = "a request was not valid HTTP (%s)", (type(error).__name__,)
        record.exc_info = None
    return True


http_log = logging.getLogger("streamkit.server.http")
http_log.addFilter(_without_what_was_sent)


@dataclass(eq=False)
class Visit(PushStage[Any, Any]):
    """What is known of one request. It holds no text from the client, and learns from what flows past."""

    endpoint: str
    id: str = field(default_factory=new_id)
    model: str = ""
    caller: str | None = None
    status: int = CLIENT_LEFT
    """That of the error if one came after the headers."""
    code: str | None = None
    calls: int = 0
    began: float = field(default_factory=time.monotonic)
    first_token_after: float | None = None
    final_usage: Usage | None = None
    meters: list[Callable[[], Usage]] = field(default_factory=list)

    def feed(self, item: Any) -> Any:
        kind = type(item)
        if kind is Start:
            self.meters.append(item.spent)
        elif kind is Usage:
            self.final_usage = item
        elif kind is Embeddings:
            self.final_usage = Usage(self.usage.prompt_tokens + item.tokens)
        elif self.first_token_after is None and isinstance(item, Event):
            self.first_token_after = time.monotonic() - self.began
        if kind is CallStart:
            self.calls += 1
        return item

    def is_idle(self) -> bool:
        return self.first_token_after is not None

    @property
    def usage(self) -> Usage:
        return self.final_usage or Usage.of_group(spent() for spent in self.meters)


class Monitor:
    def __init__(self, models: Iterable[Model]) -> None:
        self.registry = CollectorRegistry()
        self.in_progress = 0
        self.uploading = 0
        """Those of them whose body is still arriving."""
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "streamkit", "registry": self.registry}
        self._requests = Counter("requests", "Ended requests", ["endpoint", "model", "status"], **ours)
        self._errors = Counter("errors", "Requests that ended in an error", ["model", "status"], **ours)
        self._tokens = Counter("tokens", "Prompt, cached and completion tokens", ["model", "kind"], **ours)
        self._calls = Counter("tool_calls", "Tool calls made", ["model"], **ours)
        self._first_token = Histogram(
            "time_to_first_token_seconds", "From arrival to first output", ["model"], buckets=_SECONDS, **ours
        )
        Gauge("requests_in_progress", "Requests being served", **ours).set_function(lambda: self.in_progress)
        Gauge("tasks", "Tasks in the event loop", **ours).set_function(lambda: len(asyncio.all_tasks()))
        Gauge("allocated_blocks", "Blocks in use on Python's heap", **ours).set_function(
            sys.getallocatedblocks
        )
        queue = Gauge("queue_length", "Sequences waiting for the engine", ["model"], **ours)
        running = Gauge("running_sequences", "Sequences in the engine", ["model"], **ours)
        for model in models:
            if isinstance(model.backend, Monitored):
                queue.labels(model.name).set_function(partial(getattr, model.backend, "waiting"))
                running.labels(model.name).set_function(partial(getattr, model.backend, "running"))

    def record(self, visit: Visit) -> None:
        model, usage = visit.model, visit.usage
        self._requests.labels(visit.endpoint, model, visit.status).inc()
        if visit.status >= 400 and visit.status != CLIENT_LEFT:
            self._errors.labels(model, visit.status).inc()
        if usage.total_tokens:
            self._tokens.labels(model, "prompt").inc(usage.prompt_tokens)
            self._tokens.labels(model, "cached").inc(usage.cached_tokens)
            self._tokens.labels(model, "completion").inc(usage.completion_tokens)
        if visit.calls:
            self._calls.labels(model).inc(visit.calls)
        if visit.first_token_after is not None:
            self._first_token.labels(model).observe(visit.first_token_after)
        fields = {
            "id": visit.id,
            "endpoint": visit.endpoint,
            "status": visit.status,
            "code": visit.code and ascii(visit.code[:60]),
            "model": model,
            "caller": visit.caller,
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "seconds": f"{time.monotonic() - visit.began:.3f}",
        }
        log.info(" ".join(f"{name}={value}" for name, value in fields.items() if value))
