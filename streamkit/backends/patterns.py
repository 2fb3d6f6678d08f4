"""What to ask of an engine that enforces constraints itself."""

import json

from streamkit.core.constraint import Choices, Grammar, Json, OutputFormat, Pattern
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.dialects.grammars.calls import bare_calls
from streamkit.protocols.calling.errors import cannot_carry
from streamkit.protocols.calling.options import upstream_parses_calls


def whole_pattern(request: Request) -> Pattern | None:
    """For an engine that enforces any pattern. One that only helps is not worth the risk of a refusal."""
    constraint = request.constraint
    if constraint and (constraint.demanded or request.reasoning_budget is not None):
        return constraint.pattern
    return plain_format(request)


def plain_format(request: Request) -> OutputFormat | None:
    """For an engine that enforces one format from the first token on.

    That leaves no room for calls in a dialect. They go unconstrained, and `check_output` checks them.
    """
    constraint = request.constraint
    if upstream_parses_calls(request):
        return request.output
    if constraint and constraint.demanded and isinstance(constraint.pattern, OutputFormat):
        return constraint.pattern
    if request.callable_tools:
        return bare_calls(request) if request.tool_choice.forced and not request.dialect.calls else None
    if constraint and constraint.demanded and request.output is None:
        raise cannot_carry("constraint", "its engine enforces only a schema, a regex, choices or a grammar")
    return request.output


def schema_of(output: Json) -> JsonObject:
    return {"type": "object"} if output.schema is None else output.schema


def is_gbnf(grammar: Grammar) -> bool:
    return "::=" in grammar.source


def as_gbnf(pattern: Pattern) -> str:
    if isinstance(pattern, Grammar) and is_gbnf(pattern):
        return pattern.source
    if isinstance(pattern, Choices):
        return "root ::= " + " | ".join(json.dumps(option, ensure_ascii=False) for option in pattern.options)
    kind = "a Lark grammar" if isinstance(pattern, Grammar) else f"a {type(pattern).__name__.lower()}"
    raise cannot_carry("response_format", f"its engine cannot enforce {kind}; a GBNF grammar would do")
