"""Lets the model call Python functions, and asks it again with their results."""

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import anyio.to_thread
from pydantic import PositiveInt, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from streamkit.core.answer import AnswerBuilder, Choice
from streamkit.core.errors import BackendError, ConfigError, RequestError
from streamkit.core.events import CALL_EVENTS, CUT_SHORT, CallStart, Event, Finish, Start, Usage
from streamkit.core.lookup import explain, unknown
from streamkit.core.operator import Operator
from streamkit.core.request import Call, Message, Request, Tool, ToolChoice
from streamkit.operators.fan_out import fan_out


class ToolResult(Event, frozen=True):
    """A function has run. Its call is no `CallStart`, which would ask the client to run it too."""

    call: Call
    text: str


def tool_from(function: Callable[..., Any]) -> Tool:
    """Describe a function by its name, its docstring and the types of its parameters."""
    return _Function(function).tool


class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        name = getattr(function, "__name__", "")
        if not name.isidentifier() or not inspect.isroutine(function):
            raise ConfigError(f"a tool must be a named function or method, not {function!r}")
        try:
            # Validating against a function calls it.
            self._adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, function))
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise ConfigError(f"cannot describe the tool {name!r}: {error.message}") from None
        if schema.get("type") != "object":
            raise ConfigError(f"every parameter of the tool {name!r} must be one that can be passed by name")
        self.tool = Tool(name, inspect.getdoc(function) or "", schema)
        self._is_async = inspect.iscoroutinefunction(function)

    async def run(self, arguments: str) -> str:
        start = partial(self._adapter.validate_json, arguments or "{}")
        try:
            result = (
                start() if self._is_async else await anyio.to_thread.run_sync(start, abandon_on_cancel=True)
            )
            result = await result if inspect.isawaitable(result) else result
        except ValidationError as error:
            return f"Error: {explain(error)[1]}"
        except ValueError as error:
            return f"Error: {error}"
        return result if isinstance(result, str) else to_json(result, serialize_unknown=True).decode()


def run_tools(
    inner: Operator[Request, Event], functions: Sequence[Callable[..., Any]], max_rounds: PositiveInt = 8
) -> Operator[Request, Event]:
    """Offer `functions` to the model and run its calls, asking `inner` at most `max_rounds` times.

    The rounds appear as one choice, which finishes with `length` if they run out. Bad arguments and
    a function's `ValueError` are told to the model; any other exception fails the request. A call of
    one of the request's own tools ends the loop and goes to the caller.
    """
    by_name = {function.tool.name: function for function in map(_Function, functions)}
    if len(by_name) < len(functions) or max_rounds < 1:
        raise ConfigError("run_tools needs functions with different names, and at least one round")
    one_choice = Operator(_Loop(inner, by_name, max_rounds).run, "rounds")
    return Operator(fan_out(one_choice).function, "run_tools")


@dataclass(frozen=True)
class _Loop:
    inner: Operator[Request, Event]
    functions: dict[str, _Function]
    max_rounds: int

    async def run(self, requests: AsyncIterator[Request]) -> AsyncIterator[Event]:
        asked = await anext(requests)
        request, theirs = self._offer(asked), {tool.name for tool in asked.tools}
        meters: list[Callable[[], Usage]] = []
        for round_ in range(1, self.max_rounds + 1):
            builder = AnswerBuilder()
            passed_on: dict[int, int] = {}
            async with self.inner.stream(request) as events:
                async for event in events:
                    builder.add(event)
                    if isinstance(event, Start):
                        meters.append(event.spent)
                        if round_ == 1:
                            yield Start(event.request, lambda: Usage.total(spent() for spent in meters))
                    elif isinstance(event, CALL_EVENTS):
                        if isinstance(event, CallStart) and event.name in theirs:
                            passed_on[event.index] = len(passed_on)
                        if event.index in passed_on:
                            yield event.replace(index=passed_on[event.index])
                    elif not isinstance(event, Finish | Usage):
                        yield event
            answer = builder.build()
            choice = answer.choices[0]
            meters[round_ - 1 :] = [answer.usage.replace]
            finish = Finish(choice.finish_reason, choice.stop)
            if passed_on or not choice.calls or choice.finish_reason in CUT_SHORT:
                break
            left = None if request.max_tokens is None else request.max_tokens - answer.usage.completion_tokens
            if round_ == self.max_rounds or (left is not None and left <= 0):
                finish = Finish("length")
                break
            results = await self._run_calls(choice.calls, request)
            for result in results:
                yield result
            request = _next_request(request, choice, results).replace(max_tokens=left)
        yield finish
        yield Usage.total(spent() for spent in meters)

    def _offer(self, request: Request) -> Request:
        if request.prompt is not None:
            if request.messages:
                raise ConfigError("run_tools must wrap preprocess, since every round needs a new prompt")
            return request  # A raw completion has no place for tools.
        for tool in request.tools:
            if tool.name in self.functions:
                raise RequestError(f"the tool name {tool.name!r} is taken by the server", param="tools")
        return request.replace(
            tools=(*request.tools, *(function.tool for function in self.functions.values()))
        )

    async def _run_calls(self, calls: Sequence[Call], request: Request) -> list[ToolResult]:
        allowed = self.functions.keys() & {tool.name for tool in request.callable_tools}

        texts: dict[int, str] = {}

        async def run(place: int, call: Call) -> None:
            if call.name in allowed:
                texts[place] = await self.functions[call.name].run(call.arguments)
            else:
                texts[place] = f"Error: {unknown('tool', call.name, allowed)}"

        try:
            # After a failure, asyncio's own group leaves the caller's task marked as cancelled.
            async with anyio.create_task_group() as group:
                for place, call in enumerate(calls):
                    group.start_soon(run, place, call)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        if len(texts) < len(calls):
            raise BackendError("a tool was cancelled")
        return [ToolResult(call, texts[place]) for place, call in enumerate(calls)]


def _next_request(request: Request, choice: Choice, results: Sequence[ToolResult]) -> Request:
    turn = Message("assistant", choice.text, choice.reasoning, choice.calls)
    replies = [Message("tool", each.text, call_id=each.call.id, name=each.call.name) for each in results]
    # A choice that stayed forced would never let the model answer.
    tool_choice = request.tool_choice
    if tool_choice.forced:
        tool_choice = ToolChoice("auto", tool_choice.names if tool_choice.mode == "required" else ())
    return request.replace(
        messages=(*request.messages, turn, *replies), tool_choice=tool_choice, continue_final_message=False
    )
