"""Serves Completions."""

import codecs
import time
from collections import defaultdict
from collections.abc import Iterable

from streamkit.core.answer import Answer
from streamkit.core.events import Event, Finish, Logprobs, Reasoning, Text, TokenLogprob, Usage
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Decoded, Encoder, Incoming, WireProtocol, read_body
from streamkit.protocols.completions.wire import DEFAULT_MAX_TOKENS, CompletionsBody
from streamkit.protocols.framing import DONE, Frame
from streamkit.protocols.openai import wants_usage, write_logprob, write_usage


class Completions(WireProtocol):
    def decode(self, incoming: Incoming) -> Decoded:
        # An absent limit is the default one, and a null is none.
        body = read_body(CompletionsBody, {"max_tokens": DEFAULT_MAX_TOKENS, **incoming.body})
        return Decoded(body.neutral(), body.stream)

    def encoder(self, request: Request) -> Encoder:
        return _ChunkEncoder(request)

    def whole(self, result: Answer) -> JsonObject:
        choices = [
            {
                "index": index,
                "text": choice.text,
                **({"reasoning_content": choice.reasoning} if choice.reasoning else {}),
                "logprobs": None if result.request.logprobs is None else _Columns().write(choice.logprobs),
                "finish_reason": choice.finish_reason,
            }
            for index, choice in enumerate(result.choices)
        ]
        return {**_head(result.request), "choices": choices, "usage": write_usage(result.usage)}


class _Columns:
    """Writes one choice's logprobs. Offsets count characters, of which a token may hold only a part."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._offset = 0

    def write(self, tokens: Iterable[TokenLogprob]) -> JsonObject:
        columns: JsonObject = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for token in tokens:
            top = {
                _spelt(each.token): write_logprob(each)["logprob"] for each in (*token.alternatives, token)
            }
            columns["tokens"].append(spelt := _spelt(token.token))
            columns["token_logprobs"].append(top[spelt])
            columns["top_logprobs"].append(top)
            columns["text_offset"].append(self._offset)
            self._offset += len(self._decoder.decode(token.token))
        return columns


def _spelt(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)


class _ChunkEncoder:
    def __init__(self, request: Request) -> None:
        self._head = _head(request)
        self._columns: defaultdict[int, _Columns] = defaultdict(_Columns)
        self._wants_usage = wants_usage(request)
        self._usage = Usage()

    def feed(self, event: Event) -> Iterable[Frame]:
        choice: JsonObject = {"index": event.choice, "text": "", "logprobs": None, "finish_reason": None}
        if type(event) is Text:
            choice["text"] = event.text
        elif type(event) is Reasoning:
            choice["reasoning_content"] = event.text
        elif type(event) is Logprobs:
            choice["logprobs"] = self._columns[event.choice].write(event.tokens)
        elif type(event) is Finish:
            choice["finish_reason"] = event.reason
        else:
            self._usage = event if type(event) is Usage else self._usage
            return ()
        return (Frame({**self._head, "choices": (choice,)}),)

    def flush(self) -> Iterable[Frame]:
        if self._wants_usage:
            yield Frame({**self._head, "choices": (), "usage": write_usage(self._usage)})
        yield DONE


def _head(request: Request) -> JsonObject:
    return {
        "id": f"cmpl-{request.id}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": request.model,
    }
