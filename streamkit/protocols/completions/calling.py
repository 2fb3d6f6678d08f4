"""Asks a Completions upstream to continue a prompt, and reads its reply."""

import msgspec

from streamkit.core.request import Prompt, Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.chunks import Choice, Chunk
from streamkit.protocols.calling.errors import upstream_error
from streamkit.protocols.calling.options import (
    forwarded_stops,
    sampling_fields,
    unknown_fields,
    without_nulls,
)
from streamkit.protocols.calling.reader import ReplyReader


def request_body(request: Request) -> JsonObject:
    """All but the model, the output's format and what else only some engines understand."""
    prompt = request.prompt or Prompt()
    body = without_nulls(
        prompt=prompt.token_ids or prompt.text,
        stream=True,
        stream_options={"include_usage": True},
        stop=forwarded_stops(request, "completions"),
        # Some engines take 0 to mean no logprobs at all.
        logprobs=None if request.logprobs is None else max(request.logprobs, 1),
    )
    # An absent limit would mean 16 tokens, and a null means none.
    body["max_tokens"] = request.max_tokens
    return unknown_fields(request, "completions") | sampling_fields(request) | body


class _Choice(Choice):
    text: str | None = None


class _Chunk(Chunk):
    choices: list[_Choice] | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class CompletionsReader(ReplyReader):
    def read(self, data: bytes) -> None:
        chunk = _decode(data)
        if chunk.error or (not chunk.choices and (chunk.message or chunk.detail)):
            raise upstream_error(data.decode())
        for choice in chunk.choices or ():
            if choice.text:
                self.add_text(choice.text)
            if choice.logprobs or choice.finish_reason or choice.error:
                self.read_outcome(choice)
        if chunk.usage:
            self.usage = chunk.usage.neutral() or self.usage
