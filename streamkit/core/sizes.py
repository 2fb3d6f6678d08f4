"""Tells the requests that are not worth a thread from those that would hold up the event loop."""

import msgspec

from streamkit.core.request import Message, Request

_FEW_ITEMS = 16
_FEW_BYTES = 16_000


def is_small(request: Request) -> bool:
    """Whether writing it out, as a prompt or as JSON, takes about a millisecond at most."""
    if len(request.messages) + len(request.tools) > _FEW_ITEMS:
        return False
    prompt = request.prompt
    if (len(prompt.text) if prompt else sum(map(_length, request.messages))) > _FEW_BYTES:
        return False  # Encoding megabytes only to measure them would itself hold up the loop.
    options = request.template_kwargs, request.output, request.sampling, request.origin.unknown_fields
    try:
        return len(msgspec.json.encode((prompt or request.messages, request.tools, options))) <= _FEW_BYTES
    except (TypeError, ValueError, RecursionError):
        return False


def _length(message: Message) -> int:
    parts = (part if isinstance(part, str) else part.url for part in message.parts)
    return sum(map(len, (*parts, message.reasoning, *(call.arguments for call in message.calls))))
