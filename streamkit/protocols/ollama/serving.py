"""Serves Ollama's chat and generate routes."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from streamkit.core.answer import Answer
from streamkit.core.events import CallStart, Reasoning, Text
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Decoded, Encoder, Incoming, Reply, read_body
from streamkit.protocols.blocks import Block, BlockEncoder
from streamkit.protocols.framing import Frame, json_line
from streamkit.protocols.ollama.base import OllamaProtocol, served_card, served_name
from streamkit.protocols.ollama.wire import ChatBody, GenerateBody, OllamaBody
from streamkit.protocols.openai import write_logprob

_UNLOAD = (0, "0", "0s", "0m")


class _Generating(OllamaProtocol):
    body: type[OllamaBody]

    @abstractmethod
    def line(
        self, model: str, text: str = "", thinking: str = "", calls: Sequence[JsonObject] = ()
    ) -> JsonObject:
        """A line that is not the last."""

    def decode(self, incoming: Incoming) -> Decoded | Reply:
        body = read_body(self.body, incoming.body)
        if body.only_loads:
            reason = "unload" if body.keep_alive in _UNLOAD else "load"
            return Reply(
                self.line(served_card(body.model, incoming).name) | {"done": True, "done_reason": reason}
            )
        return Decoded(body.neutral().replace(model=served_name(body.model, incoming)), body.stream)

    def encoder(self, request: Request) -> Encoder:
        return _LineEncoder(request, self)

    def whole(self, result: Answer) -> JsonObject:
        return _LineEncoder(result.request, self).whole(result)

    def keep_alive(self, request: Request) -> bytes:
        return json_line(self.line(request.model)) + b"\n"


class OllamaChat(_Generating):
    body = ChatBody

    def line(
        self, model: str, text: str = "", thinking: str = "", calls: Sequence[JsonObject] = ()
    ) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": text}
        if thinking:
            message["thinking"] = thinking
        if calls:
            message["tool_calls"] = calls
        return {"model": model, "created_at": datetime.now(UTC), "message": message, "done": False}


class OllamaGenerate(_Generating):
    body = GenerateBody

    def line(
        self, model: str, text: str = "", thinking: str = "", calls: Sequence[JsonObject] = ()
    ) -> JsonObject:
        line = {"model": model, "created_at": datetime.now(UTC), "response": text, "done": False}
        if thinking:
            line["thinking"] = thinking
        return line


class _LineEncoder(BlockEncoder):
    """Calls leave whole, since their arguments are an object."""

    def __init__(self, request: Request, protocol: _Generating) -> None:
        super().__init__()
        self._model = request.model
        self._line = protocol.line
        self._calls_sent: list[JsonObject] = []
        self._logprobs_sent = 0
        arrived = request.origin.state if request.origin.protocol == "ollama" else None
        self._arrived: int = arrived or time.monotonic_ns()
        self._first_output: int | None = None

    def open(self, block: Block) -> Iterable[Frame]:
        self._first_output = self._first_output or time.monotonic_ns()
        return ()

    def delta(self, block: Block, text: str) -> Iterable[Frame]:
        kind = type(block.head)
        if kind is CallStart:
            return ()
        line = self._line(self._model, text) if kind is Text else self._line(self._model, "", text)
        return (Frame(self._with_new_logprobs(line) if self.logprobs else line),)

    def close(self, block: Block) -> Iterator[Frame]:
        if type(call := block.head) is CallStart:
            function = {"index": len(self._calls_sent), "name": call.name, "arguments": block.as_object()}
            self._calls_sent.append({"id": call.id, "function": function})
            yield Frame(self._line(self._model, calls=self._calls_sent[-1:]))

    def flush(self) -> Iterator[Frame]:
        yield Frame(self._last(self._line(self._model), self._first_output))

    def body(self) -> JsonObject:
        text, thinking = (
            "".join(block.text for block in self.blocks if type(block.head) is kind)
            for kind in (Text, Reasoning)
        )
        self._logprobs_sent = 0
        return self._last(self._line(self._model, text, thinking, self._calls_sent), None)

    def _last(self, line: JsonObject, first_output: int | None) -> JsonObject:
        """A folded answer does not show when its output began, so all its time counts as generation."""
        now, first_output = time.monotonic_ns(), first_output or self._arrived
        return self._with_new_logprobs(line) | {
            "done": True,
            "done_reason": "stop" if self.finish.reason == "tool_calls" else self.finish.reason,
            "total_duration": now - self._arrived,
            "load_duration": 0,
            "prompt_eval_count": self.usage.prompt_tokens,
            "prompt_eval_duration": first_output - self._arrived,
            "eval_count": self.usage.completion_tokens,
            "eval_duration": now - first_output,
        }

    def _with_new_logprobs(self, line: JsonObject) -> JsonObject:
        if new := self.logprobs[self._logprobs_sent :]:
            line["logprobs"] = [write_logprob(token) for token in new]
            self._logprobs_sent = len(self.logprobs)
        return line
