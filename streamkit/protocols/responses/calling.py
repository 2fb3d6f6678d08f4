"""Asks a Responses upstream, and reads its reply."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamkit.core.constraint import Json, OutputFormat
from streamkit.core.events import Finish, Reasoning, Text
from streamkit.core.request import Image, Message, Request, Sampling
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.chunks import ChoiceLogprobs, Counts, Details, Logprob, Part
from streamkit.protocols.calling.errors import cannot_carry, upstream_error
from streamkit.protocols.calling.options import (
    function_fields,
    offered_tools,
    reasoning_effort,
    sampling_fields,
    schema_fields,
    unknown_fields,
    upstream_parses_calls,
    without_nulls,
)
from streamkit.protocols.calling.reader import ReplyReader

_NO_FIELD = "its upstream speaks Responses, which has no such field"
_WITHOUT_EFFECT = Sampling(
    presence_penalty=0, frequency_penalty=0, repetition_penalty=1, min_p=0, logit_bias={}
)


def request_body(request: Request, output: OutputFormat | None = None) -> JsonObject:
    """All but the model. Responses has no stop strings: the `stop_at` stage applies them."""
    _refuse_what_has_no_field(request)
    effort = reasoning_effort(request)
    body = without_nulls(
        input=[
            item for position, message in enumerate(request.messages) for item in _items(message, position)
        ],
        stream=True,
        store=False,
        max_output_tokens=request.max_tokens,
        temperature=request.sampling.temperature,
        top_p=request.sampling.top_p,
        reasoning=effort and {"effort": effort},
        text=_text_format(output),
        top_logprobs=request.logprobs,
        include=None if request.logprobs is None else ["message.output_text.logprobs"],
    )
    if upstream_parses_calls(request):
        choice = request.tool_choice
        defaults = {"type": "function", "strict": False, "parameters": {"type": "object", "properties": {}}}
        body |= {
            "tools": [defaults | function_fields(tool) for tool in offered_tools(request)],
            "tool_choice": {"type": "function", "name": choice.names[0]}
            if choice.mode == "named"
            else choice.mode,
            "parallel_tool_calls": request.parallel_tool_calls,
        }
    return unknown_fields(request, "responses") | body


def _refuse_what_has_no_field(request: Request) -> None:
    for option, value in sampling_fields(request).items():
        if option not in ("temperature", "top_p") and value != getattr(_WITHOUT_EFFECT, option):
            raise cannot_carry(option, _NO_FIELD)
    given = {
        "chat_template_kwargs": request.template_kwargs,
        "continue_final_message": request.continue_final_message,
        "messages.name": any(message.name and message.role != "tool" for message in request.messages),
    }
    for option, value in given.items():
        if value:
            raise cannot_carry(option, _NO_FIELD)


def _text_format(output: OutputFormat | None) -> JsonObject | None:
    match output:
        case None:
            return None
        case Json(None):
            return {"format": {"type": "json_object"}}
        case Json():
            return {"format": {"type": "json_schema", **schema_fields(output)}}
    raise cannot_carry("response_format", "its upstream speaks Responses, which enforces only JSON")


def _items(message: Message, position: int) -> Iterator[JsonObject]:
    has_images = any(isinstance(part, Image) for part in message.parts)
    content = [_part(part) for part in message.parts] if has_images else message.text
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": content}
        return
    if message.reasoning:
        thought = {"type": "reasoning_text", "text": message.reasoning}
        yield {"type": "reasoning", "id": f"rs_{position}", "summary": [], "content": [thought]}
    if content or not (message.calls or message.reasoning):
        yield {"type": "message", "role": message.role, "content": content}
    for call in message.calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _part(part: str | Image) -> JsonObject:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}


class _Content(Part):
    text: str | None = None
    refusal: str | None = None


class _Item(Part):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    content: list[_Content] | None = None
    summary: list[_Content] | None = None


class _Usage(Part):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: Details | None = None
    output_tokens_details: Details | None = None


class _Response(Part):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


class _Event(Part):
    type: str = ""
    delta: Any = None
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int | None = None
    logprobs: list[Logprob] | None = None
    item: _Item | None = None
    arguments: str | None = None
    response: _Response | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode
_TEXT_DELTAS: dict[str, type[Text | Reasoning]] = {
    "response.output_text.delta": Text,
    "response.refusal.delta": Text,
    "response.reasoning_text.delta": Reasoning,
    "response.reasoning.delta": Reasoning,
    "response.reasoning_summary_text.delta": Reasoning,
}
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


class ResponsesReader(ReplyReader):
    """Takes text from the deltas, or from the finished item if there were none."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._streamed: set[type[Text | Reasoning]] = set()
        """The kinds of which deltas have come since the last such item was done."""
        self._call_of: dict[str | int | None, int] = {}
        """By any of the three names that a call may go by. None is the latest."""
        self._has_arguments: list[bool] = []

    def read(self, data: bytes) -> None:
        event = _decode(data)
        if kind := _TEXT_DELTAS.get(event.type):
            if event.delta and isinstance(event.delta, str):
                self._streamed.add(kind)
                self.add_text(event.delta, kind)
            if event.logprobs:
                self.add_logprobs(ChoiceLogprobs(event.logprobs))
        elif event.type == "response.function_call_arguments.delta":
            self._add_arguments(self._find(event.item_id, event.output_index), event.delta)
        elif event.type == "response.function_call_arguments.done":
            self._complete_call(self._find(event.item_id, event.output_index), event.arguments)
        elif event.type == "response.reasoning_summary_part.added" and event.summary_index:
            self.add_text("\n\n", Reasoning)
        elif event.item:
            self._read_item(event.item, event.output_index, done=event.type == "response.output_item.done")
        elif event.type in _ENDS and event.response:
            self._read_end(event.response, event.response.status or event.type.removeprefix("response."))
        elif event.type == "error" or event.error:
            raise upstream_error(data.decode())

    def _read_item(self, item: _Item, output_index: int | None, *, done: bool) -> None:
        if item.type == "function_call":
            names = [name for name in (item.id, output_index, item.call_id) if name is not None]
            if not done or not any(name in self._call_of for name in names):
                self._call_of |= dict.fromkeys([*names, None], len(self._has_arguments))
                self.add_call(len(self._has_arguments), item.call_id or item.id, item.name, "")
                self._has_arguments.append(False)
            if done:
                self._complete_call(self._find(*names), item.arguments)
        elif done and item.type in ("message", "reasoning"):
            kind: type[Text | Reasoning] = Text if item.type == "message" else Reasoning
            parts = [part.text or part.refusal or "" for part in item.content or item.summary or []]
            if kind not in self._streamed and any(parts):
                self.add_text(("" if item.content else "\n\n").join(parts), kind)
            self._streamed.discard(kind)

    def _find(self, *names: str | int | None) -> int:
        for name in (*(name for name in names if name is not None), None):
            if name in self._call_of:
                return self._call_of[name]
        raise ValueError("arguments came before their call")

    def _add_arguments(self, call: int, text: str | None) -> None:
        if text:
            self._has_arguments[call] = True
            self.add_call(call, None, None, text)

    def _complete_call(self, call: int, arguments: str | None) -> None:
        if not self._has_arguments[call]:
            self._add_arguments(call, arguments)

    def _read_end(self, response: _Response, status: str) -> None:
        if response.error or status not in ("completed", "incomplete"):
            raise upstream_error(response.error or f"the upstream's response is {status}")
        if not self.has_output:
            for position, item in enumerate(response.output or []):
                self._read_item(item, position, done=True)
        if response.usage:
            self.usage = Counts(*msgspec.structs.astuple(response.usage)).neutral()
        # llama-server calls a response complete even when the limit has cut it off.
        at_limit = self.usage is not None and self.usage.completion_tokens == self.request.max_tokens
        if status == "incomplete" or at_limit:
            filtered = (response.incomplete_details or {}).get("reason") == "content_filter"
            self.finish = Finish("content_filter" if filtered else "length")
        else:
            self.finish = Finish("tool_calls" if self._has_arguments else "stop")
        self.done = True
