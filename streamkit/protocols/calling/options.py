"""The parts of a request that OpenAI's protocols have in common."""

import msgspec

from streamkit.core.constraint import Json
from streamkit.core.request import Request, Tool
from streamkit.core.value import JsonObject

MAX_STOP_STRINGS = 4


def without_nulls(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


def unknown_fields(request: Request, protocol: str) -> JsonObject:
    return request.origin.unknown_fields if request.origin.protocol == protocol else {}


def sampling_fields(request: Request) -> JsonObject:
    return without_nulls(**msgspec.structs.asdict(request.sampling))


def upstream_parses_calls(request: Request) -> bool:
    """Otherwise the prompt describes the tools already, and the jail finds the calls."""
    return bool(request.tools) and request.prompt is None and request.dialect.calls is None


def offered_tools(request: Request) -> tuple[Tool, ...]:
    """Few engines know `allowed_tools`, so a subset is sent as the only tools."""
    return request.tools if request.tool_choice.mode in ("named", "none") else request.callable_tools


def forwarded_stops(request: Request, protocol: str) -> tuple[str, ...] | None:
    """Stop strings are for free text, so an upstream gets them only if it will write nothing else.

    It need not say which one it met, and a client of another protocol may have to be told.
    """
    parsed = request.dialect.calls or request.dialect.reasoning or request.callable_tools
    reasons = request.thinking or request.reasoning_effort or request.reasoning_budget
    translated = request.origin.protocol not in ("", protocol)
    if parsed or reasons or translated or request.output or request.constraint:
        return None
    return request.stop[:MAX_STOP_STRINGS] or None


def reasoning_effort(request: Request) -> str | None:
    return request.reasoning_effort or ("none" if request.thinking is False else None)


def function_fields(tool: Tool) -> JsonObject:
    return without_nulls(
        name=tool.name,
        description=tool.description or None,
        parameters=tool.parameters,
        strict=tool.strict or None,
    )


def schema_fields(output: Json) -> JsonObject:
    return {"name": output.name, "schema": output.schema, "strict": output.strict}
