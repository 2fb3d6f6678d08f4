"""Keeps the best of a request's choices."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from statistics import fmean

from streamkit.core.answer import AnswerBuilder, Choice
from streamkit.core.errors import RequestError
from streamkit.core.events import NATURAL_ENDS, Event, Start, Usage
from streamkit.core.operator import configurable
from streamkit.operators.hooks import call


def mean_logprob(choice: Choice) -> float:
    if not choice.logprobs:
        raise RequestError("best_of needs logprobs in the request, or a score function", param="logprobs")
    return fmean(token.logprob for token in choice.logprobs)


@configurable
async def best_of(
    events: AsyncIterator[Event], score: Callable[[Choice], float | Awaitable[float]] = mean_logprob
) -> AsyncIterator[Event]:
    """After `fan_out`: wait for every choice, and pass on the one that scores highest as the only one."""

    async def rate(choices: Sequence[Choice]) -> list[float]:
        return [await call(score, choice) for choice in choices]

    async with aclosing(highest_rated(events, rate)) as winner:
        async for event in winner:
            yield event


async def highest_rated(
    events: AsyncIterator[Event], rate: Callable[[Sequence[Choice]], Awaitable[Sequence[float]]]
) -> AsyncGenerator[Event, None]:
    """A choice that was cut off competes only if all were. A tie goes to the first. Usage covers all."""
    builder = AnswerBuilder()
    held: dict[int, list[Event]] = {}
    starts: list[Start] = []
    async for event in events:
        builder.add(event)
        if isinstance(event, Start):
            starts.append(event)
            if len(starts) == 1:
                yield Start(event.request.replace(n=1), lambda: Usage.of_group(s.spent() for s in starts))
        elif not isinstance(event, Usage):
            if len(starts) == 1 and starts[0].request.n == 1 and not event.choice and not held:
                yield event  # With nothing to choose from, nothing needs to wait.
            else:
                held.setdefault(event.choice, []).append(event)
    answer = builder.build()
    if held:
        choices = dict(zip(sorted(held), answer.choices, strict=True))
        whole = [index for index in choices if choices[index].finish_reason in NATURAL_ENDS]
        rivals = whole or list(choices)
        ratings = list(await rate([choices[index] for index in rivals]))
        for event in held[rivals[ratings.index(max(ratings))]]:
            yield event.replace(choice=0)
    yield answer.usage
