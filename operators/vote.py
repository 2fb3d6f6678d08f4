"""Keeps the answer that most of a request's choices agree on."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import aclosing

from streamkit.core.answer import Choice
from streamkit.core.events import Event
from streamkit.core.operator import configurable
from streamkit.operators.best_of import highest_rated
from streamkit.operators.hooks import call


def same_answer(choice: Choice) -> Hashable:
    """The text and the calls, apart from reasoning, ids, outer whitespace and the layout of JSON."""
    return _canonical(choice.text), tuple((made.name, _canonical(made.arguments)) for made in choice.calls)


def _canonical(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text.strip()


@configurable
async def vote(
    events: AsyncIterator[Event], key: Callable[[Choice], Hashable] = same_answer
) -> AsyncIterator[Event]:
    """After `fan_out`: pass on, as the only choice, the first with the commonest `key`. None abstains."""

    async def rate(choices: Sequence[Choice]) -> list[float]:
        ballots = [await call(key, choice) for choice in choices]
        counts = Counter(ballot for ballot in ballots if ballot is not None)
        return [counts[ballot] for ballot in ballots]

    async with aclosing(highest_rated(events, rate)) as winner:
        async for event in winner:
            yield event
