"""What one template expects of a conversation."""

from typing import Literal

from streamkit.core.value import JsonObject, Value

ReasoningField = Literal["reasoning_content", "reasoning", "thinking", "tool_plan", "part", "block"]


class Habits(Value, frozen=True, kw_only=True):
    """The defaults describe a template that takes whatever an OpenAI client may send."""

    content_as_parts: bool = False
    needs_tool_list: bool = False
    """It fails on `tools=None`."""
    blank_variables: tuple[str, ...] = ()
    """Variables of its own that it cannot do without. They are empty unless the request sets them."""
    system: bool = True
    late_system: bool = True
    """It keeps a system message in the middle of a conversation where it is."""
    alternates: bool = False
    """It refuses two turns in a row from the same side."""

    lists_tools: bool = True
    flat_tools: bool = False
    flat_calls: bool = False
    """Name and the rest lie at the top, not under `function`."""
    renders_calls: bool = True
    renders_results: bool = True
    parallel_calls: bool = True
    arguments_as_text: bool = False
    null_content: bool = False
    """A turn with calls must have `content=None`."""
    short_ids: bool = False
    """Call ids must be nine letters or digits."""

    reasoning_field: ReasoningField = "reasoning_content"
    """A key of the message, or else a `thinking` part or a `thoughts` block of its content."""
    prose: Literal["kept", "as_reasoning", "dropped"] = "kept"
    """What it does with text beside calls. "as_reasoning": it has a place only for reasoning there."""
    thinking_on: JsonObject = {}
    thinking_off: JsonObject = {}
    """The variables, beside `enable_thinking`, that switch reasoning."""
    effort_variable: str = "reasoning_effort"
    efforts: tuple[str, ...] = ()
    """The levels that it accepts, if known."""
