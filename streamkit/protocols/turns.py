"""For protocols that send a conversation as loose parts."""

from collections.abc import Iterable
from itertools import groupby

import msgspec

from streamkit.core.request import Image, Message
from streamkit.core.value import JsonObject


def content_of(parts: Iterable[str | Image]) -> str | tuple[str | Image, ...]:
    content = tuple(part for part in parts if part)
    if not content:
        return ""
    return content[0] if len(content) == 1 and isinstance(content[0], str) else content


def arguments_text(arguments: str | JsonObject) -> str:
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


def joined_turns(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Neighbouring reasoning, text and calls of the assistant's are one turn to a chat template."""
    turns: list[Message] = []
    for role, group in groupby(messages, key=lambda message: message.role):
        pieces = list(group)
        if role != "assistant" or len(pieces) == 1:
            turns += pieces
            continue
        content = content_of(part for piece in pieces for part in piece.parts)
        reasoning = "\n\n".join(piece.reasoning for piece in pieces if piece.reasoning)
        turns.append(
            Message(role, content, reasoning, tuple(call for piece in pieces for call in piece.calls))
        )
    return tuple(turns)
