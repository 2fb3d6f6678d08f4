"""Serves Responses, storing nothing."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamkit.core.answer import Answer
from streamkit.core.errors import StreamkitError
from streamkit.core.events import Start, Usage
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Decoded, Encoder, Incoming, WireProtocol, error_body, read_body
from streamkit.protocols.blocks import Block, BlockEncoder
from streamkit.protocols.framing import Frame, sse_frame
from streamkit.protocols.responses.items import Item, item_for
from streamkit.protocols.responses.tools import Toolbox
from streamkit.protocols.responses.wire import ResponsesBody

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses(WireProtocol):
    def decode(self, incoming: Incoming) -> Decoded:
        exchange = _Exchange(read_body(ResponsesBody, incoming.body))
        return Decoded(exchange.body.neutral(exchange.toolbox, exchange), exchange.body.stream)

    def encoder(self, request: Request) -> Encoder:
        return _stream_of(request)

    def whole(self, result: Answer) -> JsonObject:
        return _EventEncoder(result.request, _exchange_of(result.request)).whole(result)

    def stream_error(self, request: Request, error: StreamkitError) -> bytes:
        return b"".join(map(sse_frame, _stream_of(request).fail(error)))

    def keep_alive(self, request: Request) -> bytes:
        """An event, because Codex's idle timer does not count comments."""
        return b"".join(map(sse_frame, _stream_of(request).progress()))


class ResponsesInputTokens(Responses):
    def decode(self, incoming: Incoming) -> Decoded:
        return Decoded(super().decode(incoming).request)

    def whole(self, result: int) -> JsonObject:  # type: ignore[override]
        return {"object": "response.input_tokens", "input_tokens": result}


@dataclass
class _Exchange:
    """Keep-alives and errors are numbered with the stream's events, and may come before any of them."""

    body: ResponsesBody
    toolbox: Toolbox = field(default_factory=Toolbox)
    stream: "_EventEncoder | None" = None


def _exchange_of(request: Request) -> _Exchange:
    state = request.origin.state
    return state if isinstance(state, _Exchange) else _Exchange(read_body(ResponsesBody, {}))


def _stream_of(request: Request) -> "_EventEncoder":
    exchange = _exchange_of(request)
    exchange.stream = exchange.stream or _EventEncoder(request, exchange)
    return exchange.stream


class _EventEncoder(BlockEncoder):
    def __init__(self, request: Request, exchange: _Exchange) -> None:
        super().__init__()
        self._id = request.id
        self._toolbox = exchange.toolbox
        self._items: list[Item] = []
        self._sent = 0
        self._head = {
            "id": f"resp_{request.id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "error": None,
            "incomplete_details": None,
            "tools": exchange.toolbox.echo,
            **exchange.body.echo(),
        }

    def start(self, event: Start) -> Iterable[Frame]:
        return () if self._sent else self.progress()

    def progress(self) -> Iterator[Frame]:
        if not self._sent:
            yield self._frame({"type": "response.created", "response": self._response("in_progress")})
        yield self._frame({"type": "response.in_progress", "response": self._response("in_progress")})

    def open(self, block: Block) -> Iterable[Frame]:
        self._items.append(item_for(block, self._id, self._toolbox, self.logprobs))
        return map(self._frame, self._items[-1].open())

    def delta(self, block: Block, text: str) -> Iterable[Frame]:
        event = self._items[-1].delta(text)
        return () if event is None else (self._frame(event),)

    def close(self, block: Block) -> Iterable[Frame]:
        return map(self._frame, self._items[-1].close())

    def flush(self) -> Iterator[Frame]:
        response = self.body()
        yield self._frame({"type": f"response.{response['status']}", "response": response})

    def body(self) -> JsonObject:
        usage = _write_usage(self.usage)
        if reason := _INCOMPLETE.get(self.finish.reason):
            return self._response("incomplete", incomplete_details={"reason": reason}, usage=usage)
        return self._response("completed", completed_at=int(time.time()), usage=usage)

    def fail(self, error: StreamkitError) -> Iterator[Frame]:
        """OpenAI's SDK raises only on the nested `error`, and Codex acts only on `response.failed`."""
        if not self._sent:
            yield from self.progress()
        for item in self._items:
            item.status = "incomplete" if item.status == "in_progress" else item.status
        flat = {"code": error.code, "message": error.message, "param": error.param}
        yield self._frame({"type": "error", **flat, **error_body(error)})
        response = self._response("failed", error={"code": _failure_code(error), "message": error.message})
        yield self._frame({"type": "response.failed", "response": response})

    def _response(self, status: str, **fields: object) -> JsonObject:
        return {**self._head, "status": status, "output": [item.written() for item in self._items], **fields}

    def _frame(self, event: JsonObject) -> Frame:
        event["sequence_number"] = self._sent
        self._sent += 1
        return Frame(event, event["type"])


def _failure_code(error: StreamkitError) -> str:
    """Codex retries on any code but `context_length_exceeded` and `invalid_prompt`."""
    if error.code == "context_length_exceeded":
        return error.code
    if error.status == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if error.status < 500 else "server_error"


def _write_usage(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
