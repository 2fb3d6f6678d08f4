"""Says how long a request's prompt is."""

from collections.abc import AsyncIterator

from streamkit.core.backend import Tokenizer
from streamkit.core.errors import RequestError
from streamkit.core.events import Event, Usage
from streamkit.core.operator import Operator, configurable
from streamkit.core.request import Prompt, Request
from streamkit.models.model import Model


@configurable
async def count_tokens(
    requests: AsyncIterator[Request],
    model: Model,
    prepare: Operator[Request, Request],
    inner: Operator[Request, Event],
) -> AsyncIterator[int]:
    """Tokenize the prompt that `prepare` writes. Nothing is ever estimated.

    A backend with no tokenizer gets the request through `inner`, with no room for output, and counts it.
    """
    async for request in requests:
        if isinstance(model.backend, Tokenizer):
            prepared = await prepare.result(request)
            yield len(await model.backend.tokenize(prepared.prompt or Prompt()))
            continue
        events = await inner.collect(request.replace(max_tokens=0, n=1))
        if not (count := sum(event.prompt_tokens for event in events if isinstance(event, Usage))):
            raise RequestError(
                f"{model.name!r} has no tokenizer here, and reports no token counts", param="model"
            )
        yield count
