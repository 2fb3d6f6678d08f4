"""Tells the requests that are not worth a thread from those that would hold up the event loop."""

import msgspec

from streamkit.core.request import Request

_FEW_ITEMS = 16
_FEW_BYTES = 16_000


def is_small(request: Request) -> bool:
    """Whether writing it out, as a prompt or as JSON, takes about a millisecond at most."""
    if len(request.messages) + len(request.tools) > _FEW_ITEMS:
        return False
    prompt = request.prompt
    texts = [prompt.text] if prompt else (part for message in request.messages for part in message.parts)
    if sum(len(text) for text in texts if isinstance(text, str)) > _FEW_BYTES:
        return False  # Encoding megabytes only to measure them would itself hold up the loop.
    options = request.template_kwargs, request.output, request.sampling, request.origin.unknown_fields
    try:
        return len(msgspec.json.encode((prompt or request.messages, request.tools, options))) <= _FEW_BYTES
    except (TypeError, ValueError, RecursionError):
        return False
