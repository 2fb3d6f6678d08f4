"""Starts each choice with its prompt."""

from collections.abc import AsyncIterator

from streamkit.core.backend import Tokenizer
from streamkit.core.errors import RequestError
from streamkit.core.events import Event, Start, Text
from streamkit.core.operator import Operator, configurable
from streamkit.core.prompt_list import PromptList
from streamkit.core.request import Prompt, Request
from streamkit.models.model import Model


@configurable
async def echo(
    requests: AsyncIterator[Request], model: Model, inner: Operator[Request, Event]
) -> AsyncIterator[Event]:
    """For a `PromptList` that asks for it. It wraps `inner`, so that no stop string matches the prompt."""
    async for request in requests:
        prompts = request.prompts if isinstance(request, PromptList) and request.echo else ()
        if prompts and request.logprobs is not None:
            raise RequestError("echo cannot be used with logprobs: prompts are not scored", param="echo")
        if any(prompt.token_ids for prompt in prompts) and not isinstance(model.backend, Tokenizer):
            raise RequestError(f"echo: {model.name!r} cannot turn token ids into text", param="echo")
        async with inner.stream(request) as events:
            async for event in events:
                yield event
                if prompts and type(event) is Start:
                    yield Text(await _text(prompts[event.choice // request.n], model), choice=event.choice)


async def _text(prompt: Prompt, model: Model) -> str:
    if prompt.token_ids and isinstance(model.backend, Tokenizer):
        return await model.backend.detokenize(list(prompt.token_ids))
    return prompt.text
