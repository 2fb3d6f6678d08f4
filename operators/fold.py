"""From a stream to a whole answer."""

from collections.abc import AsyncIterator

from streamkit.core.answer import Answer, AnswerBuilder
from streamkit.core.events import Event
from streamkit.core.operator import configurable


@configurable
async def fold(events: AsyncIterator[Event]) -> AsyncIterator[Answer]:
    """Yield one `Answer` when the stream ends. An unfinished choice is an error."""
    builder = AnswerBuilder()
    async for event in events:
        builder.add(event)
    yield builder.build()
