"""Answers a list of prompts with concurrent requests for one each."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from pydantic import PositiveInt

from streamkit.core.errors import RequestError
from streamkit.core.events import Event, Start, Usage
from streamkit.core.merge import Child, merge
from streamkit.core.operator import Operator, configurable
from streamkit.core.prompt_list import PromptList
from streamkit.core.request import Request


@configurable
async def each_prompt(
    requests: AsyncIterator[Request],
    inner: Operator[Request, Event],
    concurrency: PositiveInt = 16,
) -> AsyncIterator[Event]:
    """Run `inner` for each prompt of a `PromptList`, number the choices through, and sum the usage."""
    async for request in requests:
        parts = request.requests() if isinstance(request, PromptList) else [request]
        if len(parts) == 1:
            async with inner.stream(parts[0]) as events:
                async for event in events:
                    yield event
            continue
        if not parts:
            raise RequestError("at least one prompt is needed", param="prompt")
        usages = []
        async with aclosing(merge(inner, [Child(part) for part in parts], concurrency)) as merged:
            async for position, event in merged:
                if isinstance(event, Usage):
                    usages.append(event)
                    continue
                if isinstance(event, Start):
                    event = event.replace(request=event.request.replace(id=request.id))
                yield event.replace(choice=position * request.n + event.choice)
        yield Usage.total(usages)
