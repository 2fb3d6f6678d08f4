"""The token source."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from streamkit.core.errors import RequestError
from streamkit.core.events import Event
from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.models.model import Model


@configurable
async def generate(requests: AsyncIterator[Request], model: Model) -> AsyncIterator[Event]:
    """Ask the model's backend for one choice."""
    async for request in requests:
        if request.n != 1:
            raise RequestError(f"n={request.n} needs a pipeline with a fan_out stage", param="n")
        if request.prompt is None and model.backend.profile.takes_prompt:
            raise RequestError("the request has no prompt: put a preprocess stage before generate")
        if request.prompt is not None and not (request.messages or model.backend.profile.takes_prompt):
            raise RequestError(f"{model.name!r} takes conversations, not a raw prompt", param="prompt")
        async with aclosing(model.backend.generate(request)) as events:
            async for event in events:
                yield event
                del event  # While it is still in the CPU's caches.
