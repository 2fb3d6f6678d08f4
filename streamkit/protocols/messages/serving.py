"""Serves Anthropic's Messages."""

from collections.abc import Iterable, Iterator

from streamkit.core.answer import Answer
from streamkit.core.errors import StreamkitError
from streamkit.core.events import CallStart, Reasoning, Start, Text, Usage
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Decoded, Encoder, Incoming, WireProtocol, read_body
from streamkit.protocols.blocks import Block, BlockEncoder
from streamkit.protocols.framing import Frame, sse_frame
from streamkit.protocols.messages.wire import MessagesBody

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_DELTAS = {
    Text: ("text_delta", "text"),
    Reasoning: ("thinking_delta", "thinking"),
    CallStart: ("input_json_delta", "partial_json"),
}
# Nothing checks it, but some clients do not send back thinking that has none.
_SIGNATURE = "unsigned"
# There are no error codes: clients shorten a conversation when they see these words.
_TOO_LONG = "prompt is too long"


class _AnthropicProtocol(WireProtocol):
    def error(self, error: StreamkitError) -> JsonObject:
        kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
        message = error.message
        if error.code == "context_length_exceeded" and _TOO_LONG not in message:
            message = f"{_TOO_LONG}: {message}"
        return {"type": "error", "error": {"type": kind, "message": message}}


class Messages(_AnthropicProtocol):
    def decode(self, incoming: Incoming) -> Decoded:
        body = read_body(MessagesBody, incoming.body)
        return Decoded(body.neutral(), body.stream)

    def encoder(self, request: Request) -> Encoder:
        return _EventEncoder(request)

    def whole(self, result: Answer) -> JsonObject:
        return _EventEncoder(result.request).whole(result)

    def stream_error(self, request: Request, error: StreamkitError) -> bytes:
        return sse_frame(Frame(self.error(error), "error"))

    def keep_alive(self, request: Request) -> bytes:
        return sse_frame(_frame("ping"))


class MessagesCountTokens(_AnthropicProtocol):
    def decode(self, incoming: Incoming) -> Decoded:
        return Decoded(read_body(MessagesBody, incoming.body).neutral())

    def whole(self, result: int) -> JsonObject:
        return {"input_tokens": result}


class _EventEncoder(BlockEncoder):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self._head = {
            "id": f"msg_{request.id}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
        }

    def start(self, event: Start) -> Iterator[Frame]:
        usage = _write_usage(event.spent().replace(completion_tokens=0))
        empty: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        yield _frame("message_start", message=self._head | empty)

    def open(self, block: Block) -> Iterator[Frame]:
        empty = _write_block(Block(block.index, block.head, ["{}"] if type(block.head) is CallStart else []))
        yield _frame("content_block_start", index=block.index, content_block=empty)

    def delta(self, block: Block, text: str) -> Iterable[Frame]:
        kind, key = _DELTAS[type(block.head)]
        data = {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, key: text}}
        return (Frame(data, "content_block_delta"),)

    def close(self, block: Block) -> Iterator[Frame]:
        if type(block.head) is Reasoning:
            signature = {"type": "signature_delta", "signature": _SIGNATURE}
            yield _frame("content_block_delta", index=block.index, delta=signature)
        yield _frame("content_block_stop", index=block.index)

    def flush(self) -> Iterator[Frame]:
        yield _frame("message_delta", delta=self._ending(), usage=_write_usage(self.usage))
        yield _frame("message_stop")

    def body(self) -> JsonObject:
        content = [_write_block(block) for block in self.blocks]
        return {**self._head, "content": content, **self._ending(), "usage": _write_usage(self.usage)}

    def _ending(self) -> JsonObject:
        reason = self._stop_reason()
        return {
            "stop_reason": reason,
            "stop_sequence": self.finish.stop if reason == "stop_sequence" else None,
        }

    def _stop_reason(self) -> str:
        if reason := {"length": "max_tokens", "content_filter": "refusal"}.get(self.finish.reason):
            return reason
        calls = [block for block in self.blocks if type(block.head) is CallStart]
        if any(call.arguments() is None for call in calls):
            return "schema_enforcement_failed"  # The SDK would run the call with what it could parse.
        if calls:
            return "tool_use"
        return "end_turn" if self.finish.stop is None else "stop_sequence"


def _frame(kind: str, **fields: object) -> Frame:
    return Frame({"type": kind, **fields}, kind)


def _write_block(block: Block) -> JsonObject:
    match block.head:
        case CallStart(id=id, name=name):
            return {"type": "tool_use", "id": id, "name": name, "input": block.as_object()}
        case Reasoning():
            return {
                "type": "thinking",
                "thinking": block.text,
                "signature": _SIGNATURE if block.pieces else "",
            }
    return {"type": "text", "text": block.text}


def _write_usage(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }
