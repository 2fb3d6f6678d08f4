"""Fails an answer that breaks the schema or format that was demanded of it."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, field

import anyio.to_thread

from streamkit.core.constraint import Choices, Json, OutputFormat, Regex
from streamkit.core.errors import BackendError
from streamkit.core.events import NATURAL_ENDS, CallArguments, CallStart, Event, Finish, Start, Text
from streamkit.core.operator import configurable
from streamkit.core.push import PushStage, Several
from streamkit.core.request import Request
from streamkit.core.schemas import matches, violation


@configurable
def check_output(events: AsyncIterator[Event]) -> AsyncIterator[Event]:
    """Raise in place of the `Finish` of an invalid answer. One that was cut off is not checked.

    Grammars only approximate some keywords, and an upstream may ignore what it was asked. This covers
    the output format, forced calls, and calls of strict tools. It holds nothing back.
    """
    return _Checker().over(events)


class _Checker(PushStage[Event, Event]):
    def __init__(self) -> None:
        self._answers: dict[int, _Answer] = {}

    def feed(self, event: Event) -> Event | Several[Event]:
        if type(event) is Start:
            request = event.request
            if request.output or request.tool_choice.forced or any(tool.strict for tool in request.tools):
                self._answers[event.choice] = _Answer(request)
        elif answer := self._answers.get(event.choice):
            if type(event) is not Finish:
                answer.note(event)
            elif event.reason in NATURAL_ENDS:
                return Several(_if_valid(answer, event))
        return event

    def is_idle(self) -> bool:
        return not self._answers


async def _if_valid(answer: "_Answer", finish: Finish) -> AsyncGenerator[Event, None]:
    # Even a short answer can keep a schema busy, and the first check imports jsonschema.
    if fault := await anyio.to_thread.run_sync(answer.fault, abandon_on_cancel=True):
        raise BackendError(f"the model's output is not valid: {fault}", status=502, code="invalid_output")
    yield finish


@dataclass
class _Answer:
    request: Request
    text: list[str] = field(default_factory=list)
    calls: dict[int, tuple[str, list[str]]] = field(default_factory=dict)

    def note(self, event: Event) -> None:
        if type(event) is Text:
            self.text.append(event.text)
        elif type(event) is CallStart:
            self.calls[event.index] = event.name, []
        elif type(event) is CallArguments:
            self.calls[event.index][1].append(event.text)

    def fault(self) -> str | None:
        output = self.request.output
        if output is None or self.calls or self.request.tool_choice.forced:
            return next(self._faults_of_calls(), None)
        return _fault(output, "".join(self.text))

    def _faults_of_calls(self) -> Iterator[str]:
        forced = self.request.tool_choice.forced
        tools = {tool.name: tool for tool in self.request.callable_tools}
        for name, pieces in self.calls.values():
            if (tool := tools.get(name)) is None:
                if forced:
                    yield f"tool_choice does not allow a call of {name!r}"
            elif (forced or tool.strict) and (
                fault := _fault(Json(tool.parameters), "".join(pieces) or "{}")
            ):
                yield f"in the arguments of {name!r}, {fault}"


def _fault(output: OutputFormat, text: str) -> str | None:
    match output:
        case Json(schema):
            try:
                value = json.loads(text, parse_constant=_refuse)
            except (ValueError, RecursionError) as error:
                return f"the JSON is broken: {error}"
            return violation({"type": "object"} if schema is None else schema, value)
        case Choices(options) if text not in options:
            return "it is none of the choices"
        case Regex(pattern) if not matches(pattern, text):
            return "it does not match the regex"
    return None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
