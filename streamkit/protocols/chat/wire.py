"""The body of a Chat Completions request, and what it means."""

from typing import Literal

from pydantic import AliasChoices, Field

from streamkit.core.errors import RequestError
from streamkit.core.request import Call, Image, Message, Request, Role, Tool, ToolChoice, new_id
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items
from streamkit.protocols.openai import GenerationBody
from streamkit.protocols.turns import arguments_text

_REFUSED = {
    "functions": "send `tools` instead",
    "function_call": "send `tool_choice` instead",
    "audio": "only text can be generated",
    "chat_template": "a request cannot choose the template",
}


class ImageUrl(Body):
    url: str
    detail: str | None = None


class Part(Body):
    type: Literal["text", "refusal", "image_url"]
    text: str | None = Field(None, validation_alias=AliasChoices("text", "refusal"))
    image_url: ImageUrl | str | None = None

    def neutral(self) -> str | Image:
        match self.image_url if self.type == "image_url" else self.text:
            case ImageUrl(url=url, detail=detail):
                return Image(url, detail)
            case str(value):
                return Image(value) if self.type == "image_url" else value
        raise RequestError(f"a content part of type {self.type} has no {self.type}", param="messages")


class CalledFunction(Body):
    name: str
    arguments: str | JsonObject = "{}"


class PastCall(Body):
    id: str = ""
    function: CalledFunction

    def neutral(self) -> Call:
        return Call(self.id or new_id("call_"), self.function.name, arguments_text(self.function.arguments))


class ChatMessage(Body):
    role: Role
    content: str | Items[Part] = ""
    reasoning: str = Field("", validation_alias=AliasChoices("reasoning_content", "reasoning"))
    refusal: str = ""
    tool_calls: Items[PastCall] = []
    tool_call_id: str | None = None
    name: str | None = None

    def neutral(self) -> Message:
        content = self.content or self.refusal
        return Message(
            self.role,
            content if isinstance(content, str) else tuple(part.neutral() for part in content),
            self.reasoning,
            tuple(call.neutral() for call in self.tool_calls),
            self.tool_call_id,
            self.name,
        )


class Function(Body):
    name: str
    description: str = ""
    parameters: JsonObject | None = None
    strict: bool = False

    def neutral(self) -> Tool:
        return Tool(self.name, self.description, self.parameters, self.strict)


class FunctionTool(Body):
    type: Literal["function"] = "function"
    function: Function


class AllowedTools(Body):
    mode: Literal["auto", "required"] = "auto"
    tools: Items[FunctionTool] = Field(min_length=1)


class ChosenTools(Body):
    type: Literal["function", "allowed_tools"] = "function"
    function: Function | None = None
    allowed_tools: AllowedTools | None = None

    def neutral(self) -> ToolChoice:
        if self.type == "function" and self.function:
            return ToolChoice.named(self.function.name)
        if self.type == "allowed_tools" and (allowed := self.allowed_tools):
            return ToolChoice(allowed.mode, tuple(tool.function.name for tool in allowed.tools))
        raise RequestError(f"tool_choice.{self.type} is missing", param="tool_choice")


class ChatBody(GenerationBody):
    messages: Items[ChatMessage]
    tools: Items[FunctionTool] = []
    tool_choice: Literal["none", "auto", "required"] | ChosenTools = "auto"
    parallel_tool_calls: bool = True
    max_completion_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    modalities: Items[Literal["text"]] = []
    reasoning_effort: str | None = None
    reasoning_budget: int | None = Field(
        None, validation_alias=AliasChoices("reasoning_budget", "thinking_token_budget")
    )
    continue_final_message: bool = False
    chat_template_kwargs: JsonObject = {}

    def neutral(self) -> Request:
        for name, advice in _REFUSED.items():
            if (self.model_extra or {}).get(name):
                raise RequestError(f"{name} is not supported: {advice}", param=name)
        if self.top_logprobs and not self.logprobs:
            raise RequestError("top_logprobs needs logprobs to be true", param="top_logprobs")
        choice = self.tool_choice
        tool_choice = ToolChoice(choice) if isinstance(choice, str) else choice.neutral()
        if tool_choice.forced and self.guided_json is not None:
            raise RequestError("guided_json cannot be used with a forced tool_choice", param="guided_json")
        return self.request(
            "chat",
            messages=tuple(message.neutral() for message in self.messages),
            tools=tuple(tool.function.neutral() for tool in self.tools),
            tool_choice=tool_choice,
            parallel_tool_calls=self.parallel_tool_calls,
            max_tokens=self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens,
            logprobs=self.top_logprobs if self.logprobs else None,
            reasoning_effort=self.reasoning_effort,
            reasoning_budget=self.reasoning_budget,
            continue_final_message=self.continue_final_message,
            template_kwargs=self.chat_template_kwargs,
        )
