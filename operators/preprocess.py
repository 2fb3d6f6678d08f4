"""The first stage: from what the client sent to what the model's backend takes."""

from collections.abc import AsyncIterator

import anyio.to_thread
import msgspec

from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.models.checks import check_request
from streamkit.models.model import Model
from streamkit.models.preparing import prepare

# Up to these sizes, rendering takes about a millisecond at most, and is not worth a thread.
_FEW_ITEMS = 16
_FEW_BYTES = 16_000


@configurable
async def preprocess(requests: AsyncIterator[Request], model: Model) -> AsyncIterator[Request]:
    """Check a request, apply the model's chat template, and note the dialect for later stages.

    A raw completion, which has a prompt and no messages, is only checked.
    """
    async for request in requests:
        check_request(request, model)
        if not request.messages:
            yield request
        elif _is_quick(request, model):
            yield prepare(request, model)
        else:
            yield await anyio.to_thread.run_sync(prepare, request, model, abandon_on_cancel=True)


def _is_quick(request: Request, model: Model) -> bool:
    if model.prompter is None and model.dialect.calls is None:
        return True
    if len(request.messages) + len(request.tools) > _FEW_ITEMS:
        return False
    try:
        return (
            len(msgspec.json.encode((request.messages, request.tools, request.template_kwargs))) <= _FEW_BYTES
        )
    except (TypeError, ValueError, RecursionError):
        return False
