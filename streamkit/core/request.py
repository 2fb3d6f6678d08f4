"""One request for generation, whichever protocol it came in and whichever backend serves it."""

import secrets
from typing import Any, Literal, Self

from msgspec import field

from streamkit.core.constraint import Constraint, OutputFormat
from streamkit.core.dialect import Dialect
from streamkit.core.value import JsonObject, Value

Role = Literal["system", "developer", "user", "assistant", "tool"]
MAX_CHOICES = 128


def new_id(prefix: str = "") -> str:
    return prefix + secrets.token_hex(12)


class Image(Value, frozen=True):
    url: str
    detail: str | None = None


class Call(Value, frozen=True):
    id: str
    name: str
    arguments: str = "{}"
    """JSON text, as the model wrote it."""


class Message(Value, frozen=True):
    role: Role
    content: str | tuple[str | Image, ...] = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    """The call that a `tool` message answers."""
    name: str | None = None

    @property
    def parts(self) -> tuple[str | Image, ...]:
        return (self.content,) if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


class Tool(Value, frozen=True):
    name: str
    description: str = ""
    parameters: JsonObject | None = None
    """A JSON Schema. A tool without one takes no arguments."""
    strict: bool = False


class ToolChoice(Value, frozen=True):
    mode: Literal["none", "auto", "required", "named"] = "auto"
    names: tuple[str, ...] = ()
    """The tool that is named, or the subset allowed in another mode. Empty allows all."""

    @classmethod
    def named(cls, name: str) -> Self:
        return cls("named", (name,))

    @property
    def forced(self) -> bool:
        return self.mode in ("required", "named")


class Sampling(Value, frozen=True, kw_only=True):
    """None leaves an option to the backend."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    logit_bias: dict[int, float] | None = None


class Prompt(Value, frozen=True):
    """What the model continues: text, or else token ids."""

    text: str = ""
    plain_spans: tuple[tuple[int, int], ...] = ()
    """Sorted ranges of `text` that came from the client and must not become control tokens."""
    token_ids: tuple[int, ...] = ()


class Origin(Value, frozen=True):
    """What only the protocol that decoded a request understands."""

    protocol: str = ""
    unknown_fields: JsonObject = field(default_factory=dict)
    """Forwarded to an upstream of the same protocol."""
    state: Any = None
    """Whatever the protocol needs again to write its reply."""


class Request(Value, frozen=True, kw_only=True):
    messages: tuple[Message, ...] = ()
    model: str = ""
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    parallel_tool_calls: bool = True
    output: OutputFormat | None = None
    n: int = 1
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    sampling: Sampling = Sampling()
    logprobs: int | None = None
    """How many alternatives to report for each token; None asks for no logprobs at all."""
    thinking: bool | None = None
    reasoning_effort: str | None = None
    reasoning_budget: int | None = None
    continue_final_message: bool = False
    template_kwargs: JsonObject = field(default_factory=dict)

    id: str = field(default_factory=new_id)
    group: str | None = None
    """For a child of a fan-out, the id of the request that it was cloned from."""
    caller: str | None = None
    origin: Origin = field(default_factory=Origin)

    # Set by `preprocess` and `guided_decoding`. A raw completion arrives with a prompt and no messages.
    prompt: Prompt | None = None
    dialect: Dialect = Dialect()
    reasoning_open: bool = False
    """Whether the output starts inside a reasoning block."""
    constraint: Constraint | None = None

    @classmethod
    def user(cls, text: str, **options: Any) -> Self:
        """A request made of one user message."""
        return cls(messages=(Message("user", text),), **options)

    @property
    def callable_tools(self) -> tuple[Tool, ...]:
        """The tools that `tool_choice` lets the model call."""
        if self.tool_choice.mode == "none":
            return ()
        names = self.tool_choice.names
        return tuple(tool for tool in self.tools if not names or tool.name in names)
