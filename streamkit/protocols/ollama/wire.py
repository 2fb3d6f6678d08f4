"""The bodies of Ollama's chat and generate requests, and what they mean."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from streamkit.core.constraint import Json
from streamkit.core.errors import RequestError
from streamkit.core.request import Call, Image, Message, Origin, Prompt, Request, Role
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items
from streamkit.protocols.chat.wire import FunctionTool, PastCall
from streamkit.protocols.openai import SamplingBody
from streamkit.protocols.turns import arguments_text, content_of

_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}
"""By the start of their base64."""


class Options(SamplingBody):
    """Those that concern loading, such as `num_ctx`, belong to the model's table and are ignored."""

    num_predict: int | None = None
    stop: str | Items[str] = []


class OllamaBody(Body):
    model: str = ""
    stream: bool = True
    system: str = ""
    options: Options = Options.model_construct()
    num_predict: int | None = None
    """Where Open WebUI puts it."""
    format: Literal["", "json"] | JsonObject = ""
    think: bool | str | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    keep_alive: Any = None

    @property
    def only_loads(self) -> bool:
        raise NotImplementedError

    def neutral(self) -> Request:
        """The options that both routes have. The origin's state is the time of arrival."""
        options, think = self.options, self.think
        limit = options.num_predict or self.num_predict or 0
        sampling = options.sampling()
        stops = [options.stop] if isinstance(options.stop, str) else options.stop
        return Request(
            max_tokens=limit if limit > 0 else None,
            stop=tuple(filter(None, stops)),
            sampling=sampling.replace(seed=None) if sampling.seed == -1 else sampling,
            output=Json(self.format) if isinstance(self.format, dict) else Json() if self.format else None,
            thinking=think if isinstance(think, bool) else None,
            reasoning_effort=think or None if isinstance(think, str) else None,
            logprobs=self.top_logprobs if self.logprobs or self.top_logprobs else None,
            origin=Origin("ollama", self.model_extra or {}, time.monotonic_ns()),
        )

    def _with_system(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        if self.system and messages[0].role != "system":
            return (Message("system", self.system), *messages)
        return tuple(messages)


class ChatMessage(Body):
    role: Role
    content: str = ""
    thinking: str = ""
    images: Items[str] = []
    tool_calls: Items[PastCall] = []
    tool_name: str | None = None
    tool_call_id: str | None = None


class ChatBody(OllamaBody):
    messages: Items[ChatMessage] = []
    tools: Items[FunctionTool] = []

    @property
    def only_loads(self) -> bool:
        return not self.messages

    def neutral(self) -> Request:
        messages = self._with_system(list(_paired(self.messages)))
        last = messages[-1]
        return (
            super()
            .neutral()
            .replace(
                messages=messages,
                tools=tuple(tool.function.neutral() for tool in self.tools),
                continue_final_message=last.role == "assistant" and not last.calls,
            )
        )


class GenerateBody(OllamaBody):
    prompt: str = ""
    images: Items[str] = []
    raw: bool = False
    suffix: str = ""
    template: str = ""
    context: list[Any] = []

    @property
    def only_loads(self) -> bool:
        return not (self.prompt or self.images or self.suffix)

    def neutral(self) -> Request:
        refused = {
            "suffix": (self.suffix, "to fill in the middle, write the model's own markers in a raw prompt"),
            "template": (self.template, "a request cannot choose the template"),
            "context": (self.context, "send the history to /api/chat"),
            "raw": (self.raw and (self.system or self.images), "it cannot be used with system or images"),
        }
        for name, (given, advice) in refused.items():
            if given:
                raise RequestError(f"{name} is not supported: {advice}", param=name)
        if self.raw:
            return super().neutral().replace(prompt=Prompt(self.prompt))
        message = Message("user", _content(self.prompt, self.images))
        return super().neutral().replace(messages=self._with_system([message]))


def _content(text: str, images: Iterable[str]) -> str | tuple[str | Image, ...]:
    urls = (f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}" for data in images)
    return content_of([*map(Image, urls), text])


def _paired(messages: Iterable[ChatMessage]) -> Iterator[Message]:
    """Ids are optional here. Those made up follow from the position, so that the prompt stays cached."""
    unanswered = _Unanswered(())
    for position, message in enumerate(messages):
        content = _content(message.content, message.images)
        if message.role == "tool":
            call_id = unanswered.take(message.tool_call_id, message.tool_name) or f"call_{position}"
            yield Message("tool", content, call_id=call_id, name=message.tool_name)
            continue
        calls = tuple(
            Call(
                call.id or f"call_{position}_{index}",
                call.function.name,
                arguments_text(call.function.arguments),
            )
            for index, call in enumerate(message.tool_calls)
        )
        unanswered = _Unanswered(calls)
        yield Message(message.role, content, message.thinking, calls)


class _Unanswered:
    def __init__(self, calls: Iterable[Call]) -> None:
        self._answered: set[str] = set()
        self._ids: dict[str | None, deque[str]] = {}
        """By the tool's name, and all of them under None."""
        for call in calls:
            for name in (call.name, None):
                self._ids.setdefault(name, deque()).append(call.id)

    def take(self, call_id: str | None, name: str | None) -> str | None:
        """The call with this id, or else the first one of this tool, or else the first."""
        for ids in (self._ids.get(name), self._ids.get(None)):
            while ids and not call_id:
                call_id = None if (first := ids.popleft()) in self._answered else first
        self._answered.add(call_id or "")
        return call_id
