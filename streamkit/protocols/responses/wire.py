"""The body of a Responses request, and what it means."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import AliasChoices, Field

from streamkit.core.constraint import Json
from streamkit.core.errors import RequestError
from streamkit.core.request import Call, Image, Message, Origin, Request, ToolChoice
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items, read_body
from streamkit.protocols.openai import JsonSchemaFormat, SamplingBody
from streamkit.protocols.responses.custom_input import INPUT
from streamkit.protocols.responses.tools import ChosenTools, Toolbox, flat_name
from streamkit.protocols.turns import arguments_text, content_of, joined_turns

_STATELESS = "this server stores nothing, so send the whole history in `input`"
_REFUSED = {
    "previous_response_id": _STATELESS,
    "conversation": _STATELESS,
    "prompt": "this server stores no prompts, so send `instructions`",
    "background": "this server stores nothing, so wait for the response or stream it",
}
_HOSTED_TOOL_ITEMS = ("_call", "_call_output", "mcp_list_tools")


class Part(Body):
    type: Literal["input_text", "output_text", "text", "refusal", "input_image"]
    text: str = Field("", validation_alias=AliasChoices("text", "refusal"))
    image_url: str = ""
    detail: str | None = None

    def neutral(self) -> str | Image:
        if self.type != "input_image":
            return self.text
        if not self.image_url:
            raise RequestError(
                "an input_image needs an image_url: this server stores no files", param="input"
            )
        return Image(self.image_url, self.detail)


def _content(given: str | list[Part]) -> str | tuple[str | Image, ...]:
    return given if isinstance(given, str) else content_of(part.neutral() for part in given)


class MessageItem(Body):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Items[Part] = ""

    def neutral(self) -> Message:
        return Message(self.role, _content(self.content))


class Thought(Body):
    text: str = ""


class ReasoningItem(Body):
    content: Items[Thought] = []
    summary: Items[Thought] = []

    def neutral(self) -> Message:
        return Message("assistant", reasoning="\n\n".join(part.text for part in self.content or self.summary))


class CallItem(Body):
    type: str
    call_id: str
    name: str
    namespace: str = ""
    arguments: str | JsonObject = "{}"
    input: str = ""

    def neutral(self) -> Message:
        arguments = arguments_text(self.arguments if self.type == "function_call" else {INPUT: self.input})
        return Message(
            "assistant", calls=(Call(self.call_id, flat_name(self.namespace, self.name), arguments),)
        )


class ResultItem(Body):
    call_id: str
    output: str | Items[Part] = ""

    def neutral(self) -> Message:
        return Message("tool", _content(self.output), call_id=self.call_id)


class ToolsItem(Body):
    tools: Items[JsonObject] = []


_ITEMS: dict[str, type[MessageItem | ReasoningItem | CallItem | ResultItem]] = {
    "message": MessageItem,
    "reasoning": ReasoningItem,
    "function_call": CallItem,
    "custom_tool_call": CallItem,
    "function_call_output": ResultItem,
    "custom_tool_call_output": ResultItem,
}


class TextFormat(JsonSchemaFormat):
    type: Literal["text", "json_object", "json_schema"] = "text"

    def neutral(self) -> Json | None:
        if self.type == "json_schema" and self.json_schema is None:
            raise RequestError("text.format.schema is missing", param="text.format.schema")
        return None if self.type == "text" else self.output()


class TextOptions(Body):
    format: TextFormat | None = None


class ReasoningOptions(Body):
    effort: str | None = None


class ResponsesBody(SamplingBody):
    model: str = ""
    stream: bool = False
    store: bool = False
    instructions: str | None = None
    input: str | Items[JsonObject] = []
    tools: Items[JsonObject] = []
    tool_choice: Literal["none", "auto", "required"] | ChosenTools = "auto"
    parallel_tool_calls: bool = True
    max_output_tokens: int | None = None
    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    include: Items[str] = []
    top_logprobs: int = 0
    metadata: JsonObject = {}
    chat_template_kwargs: JsonObject = {}

    def neutral(self, toolbox: Toolbox, state: Any) -> Request:
        """Fills `toolbox`."""
        unknown = self.model_extra or {}
        for name, advice in _REFUSED.items():
            if unknown.get(name):
                raise RequestError(f"{name} is not supported: {advice}", param=name)
        toolbox.add(self.tools, "tools")
        if not (messages := joined_turns(self._messages(toolbox))):
            raise RequestError("input: at least one message is needed", param="input")
        choice = self.tool_choice
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        return Request(
            model=self.model,
            messages=messages,
            tools=tuple(toolbox.tools),
            tool_choice=ToolChoice(choice) if isinstance(choice, str) else toolbox.choice(choice),
            parallel_tool_calls=self.parallel_tool_calls,
            output=self.text.format.neutral() if self.text and self.text.format else None,
            max_tokens=self.max_output_tokens,
            sampling=self.sampling(),
            logprobs=self.top_logprobs if wants_logprobs else None,
            reasoning_effort=self.reasoning.effort if self.reasoning else None,
            template_kwargs=self.chat_template_kwargs,
            origin=Origin("responses", unknown, state),
        )

    def _messages(self, toolbox: Toolbox) -> Iterator[Message]:
        if self.instructions:
            yield Message("system", self.instructions)
        if isinstance(self.input, str):
            yield Message("user", self.input)
            return
        for position, item in enumerate(self.input):
            at = f"input.{position}"
            kind = str(item.get("type") or ("item_reference" if item.keys() == {"id"} else "message"))
            if kind in _ITEMS:
                message = read_body(_ITEMS[kind], item, at).neutral()
                if message.reasoning or kind != "reasoning":  # Encrypted reasoning is of no use here.
                    yield message
            elif kind in ("additional_tools", "tool_search_output"):
                toolbox.add(read_body(ToolsItem, item, at).tools, f"{at}.tools", only_new=True)
            elif not kind.endswith(_HOSTED_TOOL_ITEMS):
                advice = f": {_STATELESS}" if kind in ("item_reference", "compaction") else ""
                raise RequestError(f"{at}: an item of type {kind[:60]!r} is not supported{advice}", param=at)

    def echo(self) -> JsonObject:
        """The options that a response repeats, tools aside."""
        choice = self.tool_choice
        given = self.model_dump(
            include={"text", "tool_choice", "reasoning"}, exclude_unset=True, by_alias=True
        )
        return {
            "instructions": self.instructions,
            "metadata": self.metadata,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_output_tokens": self.max_output_tokens,
            "parallel_tool_calls": self.parallel_tool_calls,
            "tool_choice": choice
            if isinstance(choice, str)
            else {"type": choice.type, **given["tool_choice"]},
            "text": {"format": {"type": "text"}, **given.get("text", {})},
            "reasoning": given.get("reasoning"),
            "previous_response_id": None,
            "store": False,
            "truncation": "disabled",
        }
