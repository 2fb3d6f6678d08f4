"""Lets a model that takes only conversations answer a raw prompt."""

from collections.abc import AsyncIterator

from streamkit.core.errors import RequestError
from streamkit.core.operator import configurable
from streamkit.core.request import Message, Request
from streamkit.models.model import Model


@configurable
async def prompt_as_message(requests: AsyncIterator[Request], model: Model) -> AsyncIterator[Request]:
    """Send the prompt as a user's message, which the model answers rather than continues."""
    async for request in requests:
        prompt = request.prompt
        if prompt is None or request.messages or model.backend.profile.takes_prompt:
            yield request
        elif prompt.token_ids:
            raise RequestError(f"prompt: {model.name!r} takes conversations, not token ids", param="prompt")
        else:
            yield request.replace(prompt=None, messages=(Message("user", prompt.text),))
