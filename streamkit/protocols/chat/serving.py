"""Serves Chat Completions."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from streamkit.core.answer import Answer, Choice
from streamkit.core.events import (
    CallArguments,
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Decoded, Encoder, Incoming, WireProtocol, read_body
from streamkit.protocols.chat.wire import ChatBody
from streamkit.protocols.framing import DONE, Frame
from streamkit.protocols.openai import wants_usage, write_logprob, write_usage


@dataclass(frozen=True)
class ChatCompletions(WireProtocol):
    reasoning_field: Literal["reasoning_content", "reasoning"] = "reasoning_content"

    def decode(self, incoming: Incoming) -> Decoded:
        body = read_body(ChatBody, incoming.body)
        return Decoded(body.neutral(), body.stream)

    def encoder(self, request: Request) -> Encoder:
        return _ChunkEncoder(request, self.reasoning_field)

    def whole(self, result: Answer) -> JsonObject:
        request = result.request
        choices = [
            {
                "index": index,
                "message": self._message(choice),
                "logprobs": None if request.logprobs is None else _logprobs(choice.logprobs),
                "finish_reason": choice.finish_reason,
            }
            for index, choice in enumerate(result.choices)
        ]
        return {
            "id": _id_of(request),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "choices": choices,
            "usage": write_usage(result.usage),
        }

    def _message(self, choice: Choice) -> JsonObject:
        content = choice.text or (None if choice.calls else "")
        message: JsonObject = {"role": "assistant", "content": content, "refusal": None}
        if choice.reasoning:
            message[self.reasoning_field] = choice.reasoning
        if choice.calls:
            message["tool_calls"] = [_call(call.id, call.name, call.arguments) for call in choice.calls]
        return message


class _ChunkEncoder:
    __slots__ = ("_created", "_id", "_model", "_reasoning_field", "_usage")

    def __init__(self, request: Request, reasoning_field: str) -> None:
        self._reasoning_field = reasoning_field
        self._id, self._created, self._model = _id_of(request), int(time.time()), request.model
        self._usage = Usage() if wants_usage(request) else None

    def feed(self, event: Event) -> Iterable[Frame]:
        delta: JsonObject = {}
        choice = {"index": event.choice, "delta": delta, "finish_reason": None}
        if type(event) is Text:
            delta["content"] = event.text
        elif type(event) is Reasoning:
            delta[self._reasoning_field] = event.text
        elif type(event) is CallArguments:
            delta["tool_calls"] = [{"index": event.index, "function": {"arguments": event.text}}]
        elif type(event) is CallStart:
            delta["tool_calls"] = [{"index": event.index, **_call(event.id, event.name, "")}]
        elif type(event) is Start:
            delta.update(role="assistant", content="")
        elif type(event) is Logprobs:
            choice["logprobs"] = _logprobs(event.tokens)
        elif type(event) is Finish:
            choice["finish_reason"] = event.reason
        else:
            if type(event) is Usage and self._usage is not None:
                self._usage = event
            return ()
        return (self._chunk((choice,)),)

    def flush(self) -> Iterable[Frame]:
        if self._usage is not None:
            yield self._chunk((), write_usage(self._usage))
        yield DONE

    def _chunk(self, choices: tuple[JsonObject, ...], usage: JsonObject | None = None) -> Frame:
        chunk: JsonObject = {
            "id": self._id,
            "object": "chat.completion.chunk",
            "created": self._created,
            "model": self._model,
            "choices": choices,
        }
        if self._usage is not None:
            chunk["usage"] = usage
        return Frame(chunk)


def _id_of(request: Request) -> str:
    return f"chatcmpl-{request.id}"


def _call(id: str, name: str, arguments: str) -> JsonObject:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _logprobs(tokens: Iterable[TokenLogprob]) -> JsonObject:
    return {"content": [write_logprob(token) for token in tokens], "refusal": None}
