"""Asks a Chat Completions upstream, and reads its reply."""

from typing import Any

import msgspec

from streamkit.core.events import Reasoning
from streamkit.core.request import Image, Message, Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.chunks import Choice, Chunk, Part
from streamkit.protocols.calling.errors import upstream_error
from streamkit.protocols.calling.options import (
    forwarded_stops,
    function_fields,
    offered_tools,
    sampling_fields,
    unknown_fields,
    upstream_parses_calls,
    without_nulls,
)
from streamkit.protocols.calling.reader import ReplyReader


def request_body(request: Request) -> JsonObject:
    """All but the model, the output's format and what else only some engines understand."""
    thinking = without_nulls(enable_thinking=request.thinking, thinking=request.thinking)
    body = without_nulls(
        messages=[_message(message) for message in request.messages],
        stream=True,
        stream_options={"include_usage": True},
        max_tokens=request.max_tokens,
        stop=forwarded_stops(request, "chat"),
        logprobs=request.logprobs is not None or None,
        top_logprobs=request.logprobs,
        reasoning_effort=request.reasoning_effort,
        chat_template_kwargs=thinking | request.template_kwargs or None,
    )
    if request.continue_final_message:
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    if upstream_parses_calls(request):
        body |= _tool_fields(request)
    return unknown_fields(request, "chat") | sampling_fields(request) | body


def _tool_fields(request: Request) -> JsonObject:
    choice = request.tool_choice
    named = choice.mode == "named"
    return without_nulls(
        tools=[{"type": "function", "function": function_fields(tool)} for tool in offered_tools(request)],
        tool_choice={"type": "function", "function": {"name": choice.names[0]}} if named else choice.mode,
        parallel_tool_calls=None if request.parallel_tool_calls else False,
    )


def _message(message: Message) -> JsonObject:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    has_images = any(isinstance(part, Image) for part in message.parts)
    return without_nulls(
        role=message.role,
        content=[_part(part) for part in message.parts] if has_images else message.text,
        reasoning_content=message.reasoning or None,
        tool_calls=calls or None,
        tool_call_id=message.call_id,
        name=message.name,
    )


def _part(part: str | Image) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": without_nulls(url=part.url, detail=part.detail)}


class _Function(Part):
    name: str | None = None
    arguments: Any = None


class _Fragment(Part):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Content(Part):
    text: str = ""
    thinking: "str | list[_Content]" = ""


class _Delta(Part):
    content: str | list[_Content] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | None = None
    function_call: _Function | None = None


class _Choice(Choice):
    delta: _Delta | None = None
    message: _Delta | None = None
    """From an upstream that does not stream."""


class _Chunk(Chunk):
    choices: list[_Choice] | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class ChatReader(ReplyReader):
    def read(self, data: bytes) -> None:
        chunk = _decode(data)
        if chunk.error or (not chunk.choices and (chunk.message or chunk.detail)):
            raise upstream_error(data.decode())
        for choice in chunk.choices or ():
            if delta := choice.delta or choice.message:
                if reasoning := delta.reasoning_content or delta.reasoning:
                    self.add_text(reasoning, Reasoning)
                if isinstance(content := delta.content or delta.refusal, list):
                    self._read_parts(content)
                elif content:
                    self.add_text(content)
                if delta.tool_calls or delta.function_call:
                    self._read_calls(delta, whole=delta is choice.message)
            if choice.logprobs or choice.finish_reason or choice.error:
                self.read_outcome(choice)
        if chunk.usage:
            self.usage = chunk.usage.neutral() or self.usage

    def _read_parts(self, parts: list[_Content]) -> None:
        for part in parts:
            thought = part.thinking
            if thought := thought if isinstance(thought, str) else "".join(inner.text for inner in thought):
                self.add_text(thought, Reasoning)
            if part.text:
                self.add_text(part.text)

    def _read_calls(self, delta: _Delta, *, whole: bool) -> None:
        for position, fragment in enumerate(delta.tool_calls or [_Fragment(function=delta.function_call)]):
            function = fragment.function or _Function()
            if fragment.id or function.name or function.arguments:
                self.add_call(
                    position if whole else fragment.index, fragment.id, function.name, function.arguments
                )
