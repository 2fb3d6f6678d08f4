"""The body of a Messages request, and what it means."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from streamkit.core.constraint import Json
from streamkit.core.errors import RequestError
from streamkit.core.request import Call, Image, Message, Origin, Request, Tool, ToolChoice
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items, read_body
from streamkit.protocols.openai import SamplingBody
from streamkit.protocols.turns import arguments_text, content_of

Content = str | Items[JsonObject]
# Claude Code's first system block is meant for Anthropic's gateway, and can change with every request.
_ATTRIBUTION = "x-anthropic-billing-header:"
_OPAQUE_BLOCKS = ("redacted_thinking", "server_tool_use", "mcp_tool_use", "_tool_result")


class TextBlock(Body):
    text: str


class ThinkingBlock(Body):
    thinking: str


class Source(Body):
    type: Literal["base64", "url", "text", "content"]
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: Content = ""


class SourceBlock(Body):
    source: Source
    title: str = ""
    context: str = ""


class SearchResultBlock(Body):
    source: str = ""
    title: str = ""
    content: Content = ""


class ToolReferenceBlock(Body):
    tool_name: str


class ToolUseBlock(Body):
    id: str
    name: str
    input: JsonObject = {}


class ToolResultBlock(Body):
    tool_use_id: str
    content: Content = ""
    is_error: bool = False


def _parts(content: Content, at: str) -> Iterator[str | Image]:
    if isinstance(content, str):
        yield content
        return
    for position, block in enumerate(content):
        yield from _parts_of_block(block, f"{at}.{position}")


def _parts_of_block(block: JsonObject, at: str) -> Iterable[str | Image]:
    match kind := str(block.get("type")):
        case "text":
            return [read_body(TextBlock, block, at).text]
        case "image" | "document":
            return _parts_of_source(kind, read_body(SourceBlock, block, at), at)
        case "search_result":
            result = read_body(SearchResultBlock, block, at)
            return [result.title, result.source, *_parts(result.content, f"{at}.content")]
        case "tool_reference":
            return [read_body(ToolReferenceBlock, block, at).tool_name]
        case _ if kind.endswith(_OPAQUE_BLOCKS):
            return []
    raise RequestError(f"{at}: a block of type {kind[:60]!r} is not supported here", param=at)


def _parts_of_source(kind: str, block: SourceBlock, at: str) -> Iterable[str | Image]:
    source = block.source
    match kind, source.type:
        case "image", "base64":
            return [Image(f"data:{source.media_type};base64,{source.data}")]
        case "image", "url":
            return [Image(source.url)]
        case "document", "text" | "content":
            return [
                block.title,
                block.context,
                *_parts(source.content or source.data, f"{at}.source.content"),
            ]
    raise RequestError(f"{at}: a source of type {source.type!r} is not supported for a {kind}", param=at)


class Turn(Body):
    role: Literal["system", "user", "assistant"]
    content: Content

    def neutral(self, at: str) -> Iterator[Message]:
        """Tool results become messages of their own, ahead of whatever else the user says."""
        if isinstance(self.content, str):
            yield Message(self.role, self.content)
            return
        parts, thoughts, calls, answered = list[str | Image](), [], [], False
        for position, block in enumerate(self.content):
            path = f"{at}.content.{position}"
            match self.role, block.get("type"):
                case "assistant", "thinking":
                    thoughts.append(read_body(ThinkingBlock, block, path).thinking)
                case "assistant", "tool_use":
                    use = read_body(ToolUseBlock, block, path)
                    calls.append(Call(use.id, use.name, arguments_text(use.input)))
                case "user", "tool_result":
                    result, answered = read_body(ToolResultBlock, block, path), True
                    output = ["Error:" if result.is_error else "", *_parts(result.content, f"{path}.content")]
                    yield Message("tool", content_of(output), call_id=result.tool_use_id)
                case _:
                    parts += _parts_of_block(block, path)
        if any(parts) or not answered:
            yield Message(self.role, content_of(parts), "\n\n".join(thoughts), tuple(calls))


class ToolDefinition(Body):
    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: JsonObject | None = None
    strict: bool = False


class ChosenTool(Body):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False

    def neutral(self) -> ToolChoice:
        if self.type == "tool":
            return ToolChoice.named(self.name)
        return ToolChoice("required" if self.type == "any" else self.type)


class Thinking(Body):
    type: str = "adaptive"
    budget_tokens: int | None = None


class OutputFormat(Body):
    type: Literal["json_schema"]
    json_schema: JsonObject = Field(alias="schema")


class OutputConfig(Body):
    effort: str | None = None
    format: OutputFormat | None = None


class MessagesBody(SamplingBody):
    model: str = ""
    stream: bool = False
    system: Content = ""
    messages: Items[Turn]
    max_tokens: int | None = None
    stop_sequences: Items[str] = []
    tools: Items[ToolDefinition] = []
    tool_choice: ChosenTool = ChosenTool.model_construct()
    thinking: Thinking = Thinking.model_construct()
    output_config: OutputConfig = OutputConfig.model_construct()
    output_format: OutputFormat | None = None
    chat_template_kwargs: JsonObject = {}

    def neutral(self) -> Request:
        messages = list(self._messages())
        if messages and messages[-1] == Message("assistant"):
            messages.pop()
        thinking = {"enabled": True, "disabled": False}.get(self.thinking.type)
        output = self.output_config.format or self.output_format
        return Request(
            model=self.model,
            messages=tuple(messages),
            continue_final_message=bool(messages)
            and messages[-1].role == "assistant"
            and not messages[-1].calls,
            tools=self._tools(),
            tool_choice=self.tool_choice.neutral(),
            parallel_tool_calls=not self.tool_choice.disable_parallel_tool_use,
            output=Json(output.json_schema) if output else None,
            max_tokens=self.max_tokens,
            stop=tuple(filter(None, self.stop_sequences)),
            sampling=self.sampling(),
            thinking=thinking,
            reasoning_effort=None if thinking is False else self.output_config.effort,
            reasoning_budget=self.thinking.budget_tokens if thinking else None,
            template_kwargs=self.chat_template_kwargs,
            origin=Origin("messages", self.model_extra or {}),
        )

    def _messages(self) -> Iterator[Message]:
        parts = [
            part.partition("\n")[2] if isinstance(part, str) and part.startswith(_ATTRIBUTION) else part
            for part in _parts(self.system, "system")
        ]
        if system := content_of(parts):
            yield Message("system", system)
        for position, turn in enumerate(self.messages):
            yield from turn.neutral(f"messages.{position}")

    def _tools(self) -> tuple[Tool, ...]:
        """Anthropic's own tools come with no schema. A request that has only those is plainly about them."""
        usable = [tool for tool in self.tools if tool.type == "custom" or tool.input_schema is not None]
        if self.tools and not usable:
            kind = self.tools[0].type[:60]
            raise RequestError(
                f"tools: {kind!r} is not supported: a tool needs an input_schema", param="tools"
            )
        return tuple(Tool(tool.name, tool.description, tool.input_schema, tool.strict) for tool in usable)
