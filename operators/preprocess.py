"""The first stage: from what the client sent to what the model's backend takes."""

from collections.abc import AsyncIterator

import anyio.to_thread

from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.core.sizes import is_small
from streamkit.models.checks import check_request
from streamkit.models.model import Model
from streamkit.models.preparing import prepare


@configurable
async def preprocess(requests: AsyncIterator[Request], model: Model) -> AsyncIterator[Request]:
    """Check a request, apply the model's chat template, and note the dialect for later stages.

    A raw completion, which has a prompt and no messages, is only checked.
    """
    async for request in requests:
        check_request(request, model)
        if not request.messages:
            yield request
        elif (model.prompter is None and model.dialect.calls is None) or is_small(request):
            yield prepare(request, model)
        else:
            yield await anyio.to_thread.run_sync(prepare, request, model, abandon_on_cancel=True)
