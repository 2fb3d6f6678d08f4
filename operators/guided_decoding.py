"""Turns what a request asks of its answer into a constraint that a backend can apply."""

from collections.abc import AsyncIterator

import anyio.to_thread
import msgspec

from streamkit.core.constraint import Choices, Constraint, Json
from streamkit.core.errors import RequestError
from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.core.schemas import MAX_DEPTH, too_deep
from streamkit.dialects.grammars.turn import constraint_for

# Up to this size a pattern is built in a few milliseconds, and is not worth a thread.
_FEW_BYTES = 8_000
_MOST_CACHED = 64
_MOST_CACHED_BYTES = 4_000_000
_TOO_DEEP = f"a schema may nest at most {MAX_DEPTH} levels deep"

_constraints: dict[bytes, Constraint | None] = {}
"""By what they were built from, the most recently used last."""


@configurable
async def guided_decoding(requests: AsyncIterator[Request]) -> AsyncIterator[Request]:
    """Set `constraint` from the tools, `tool_choice`, the output format and the reasoning budget.

    A constraint that an earlier stage has set is kept.
    """
    async for request in requests:
        _check(request)
        asks = request.tools or request.output is not None or request.reasoning_budget is not None
        if asks and request.constraint is None:
            yield request.replace(constraint=await _constraint(request))
        else:
            yield request


def _check(request: Request) -> None:
    choice, output = request.tool_choice, request.output
    if choice.forced and not request.tools:
        raise RequestError("tool_choice asks for a call, but there are no tools", param="tool_choice")
    if choice.mode == "named" and len(choice.names) != 1:
        raise RequestError("a named tool_choice needs exactly one name", param="tool_choice")
    if choice.names and (unknown := set(choice.names) - {tool.name for tool in request.tools}):
        raise RequestError(f"tool_choice names {min(unknown)!r}, which is not in tools", param="tool_choice")
    if choice.forced and not isinstance(output, Json | None):
        message = "tool_choice asks for a call, which conflicts with a guided regex, choice or grammar"
        raise RequestError(message, param="tool_choice")
    if isinstance(output, Choices) and not output.options:
        raise RequestError("guided_choice needs at least one option", param="guided_choice")


async def _constraint(request: Request) -> Constraint | None:
    """Agents send the same tools on every turn, so what was built is kept."""
    essence = _essence(request)
    try:
        key = msgspec.json.encode(essence)
    except RecursionError:
        raise RequestError(_TOO_DEEP) from None
    if key in _constraints:
        constraint = _constraints.pop(key)
    elif len(key) <= _FEW_BYTES:
        constraint = _build(essence)
    else:
        constraint = await anyio.to_thread.run_sync(_build, essence, abandon_on_cancel=True)
    _constraints[key] = constraint
    while len(_constraints) > _MOST_CACHED or sum(map(len, _constraints)) > _MOST_CACHED_BYTES:
        del _constraints[next(iter(_constraints))]
    return constraint


def _essence(request: Request) -> Request:
    """Only what the constraint depends on."""
    frame = request.dialect.reasoning
    opened = (
        frame and frame.content_open and request.prompt and request.prompt.text.endswith(frame.content_open)
    )
    return Request(
        id="",
        tools=request.tools,
        tool_choice=request.tool_choice,
        parallel_tool_calls=request.parallel_tool_calls,
        output=request.output,
        thinking=request.thinking,
        reasoning_budget=request.reasoning_budget,
        continue_final_message=request.continue_final_message or bool(opened),
        dialect=request.dialect,
        reasoning_open=request.reasoning_open,
    )


def _build(request: Request) -> Constraint | None:
    if any(too_deep(tool.parameters or {}) for tool in request.tools):
        raise RequestError(f"tools: {_TOO_DEEP}", param="tools")
    if isinstance(request.output, Json) and too_deep(request.output.schema or {}):
        raise RequestError(f"response_format: {_TOO_DEEP}", param="response_format")
    return constraint_for(request)
