"""Tools, calls and results as plain text, for where no template writes them."""

import itertools
import json
from collections.abc import Sequence

from streamkit.core.dialect import CallDialect
from streamkit.core.request import Call, Message, Tool, ToolChoice
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.templates.conversation import join
from streamkit.dialects.templates.variables import arguments_of, tool_definition
from streamkit.dialects.writing import write_calls

FALLBACK_SPELLING = CALLS["hermes"]
"""Asked of a model that has no spelling of its own."""

_EXAMPLE = Call("example00", "tool_name", '{"argument_name": "value"}')


def describe_tools(tools: Sequence[Tool], choice: ToolChoice, dialect: CallDialect | None) -> str:
    """With no dialect, a forced call is asked for as bare JSON."""
    definitions = "\n".join(json.dumps(tool_definition(tool), ensure_ascii=False) for tool in tools)
    return f"# Tools\n\nYou have these tools:\n\n{definitions}\n\n{_how_to_call(choice, dialect)}"


def _demand_call(choice: ToolChoice) -> str:
    return (
        f"You must call {' or '.join(choice.names) if choice.mode == 'named' else 'at least one tool'} now."
    )


def calls_as_text(messages: Sequence[Message], dialect: CallDialect) -> list[Message]:
    return [_with_written_calls(message, dialect) if message.calls else message for message in messages]


def results_as_text(messages: Sequence[Message], *, only_strays: bool = False) -> list[Message]:
    """The results of one turn's calls become one user message. A stray one follows no call."""
    written: list[Message] = []
    for are_results, group in itertools.groupby(messages, key=lambda message: message.role == "tool"):
        run = list(group)
        if are_results and not (only_strays and written and written[-1].calls):
            run = [join([_written_result(result) for result in run])]
        written += run
    return written


def _how_to_call(choice: ToolChoice, dialect: CallDialect | None) -> str:
    if dialect is not None:
        advice = _demand_call(choice) if choice.forced else "If no tool is needed, answer as usual."
        # With the example last, a small model stops after its call rather than repeating it.
        return f"{advice} To call a tool, reply with only:\n{write_calls(dialect, [_EXAMPLE]).strip()}"
    if choice.mode == "named":
        return f"{_demand_call(choice)} Reply with only its arguments, as one JSON object."
    example = f'[{{"name": "{_EXAMPLE.name}", "parameters": {_EXAMPLE.arguments}}}]'
    return f"{_demand_call(choice)} Reply with only a JSON array of calls, in this form:\n\n{example}"


def _with_written_calls(message: Message, dialect: CallDialect) -> Message:
    calls = (call.replace(arguments=json.dumps(arguments_of(call))) for call in message.calls)
    text = "\n".join(filter(None, [message.text, write_calls(dialect, calls)]))
    return message.replace(content=text, calls=())


def _written_result(result: Message) -> Message:
    images = (part for part in result.parts if not isinstance(part, str))
    return Message("user", (f"<tool_response>\n{result.text}\n</tool_response>", *images))
