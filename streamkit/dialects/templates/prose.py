"""Puts back what the assistant said before its calls, for templates that leave it out."""

import re
from collections.abc import Sequence

from streamkit.core.dialect import CallDialect
from streamkit.core.request import Message
from streamkit.dialects.templates.control_tokens import random_tag


class DroppedProse:
    """A tag on the name of a turn's first call shows where its calls were rendered."""

    def __init__(self, spelling: CallDialect) -> None:
        # Some templates write the list's opening only for the first calls of a conversation.
        self._openers = (spelling.opener, spelling.opener.removeprefix(spelling.open))
        self._tag = random_tag()
        self._texts: list[str] = []

    def take(self, messages: Sequence[Message]) -> list[Message]:
        return [self._take(message) if message.calls and message.text else message for message in messages]

    def put_back(self, rendered: str) -> str:
        first, *rest = re.split(rf"{self._tag}(\d+)_", rendered)
        pieces = [first]
        for number, following in zip(rest[::2], rest[1::2], strict=True):
            opener = next(filter(pieces[-1].endswith, self._openers), "")
            if opener:
                prose = self._texts[int(number)] + ("\n" if "\n" in opener else "")
                pieces[-1] = pieces[-1].removesuffix(opener) + prose + opener
            pieces.append(following)
        return "".join(pieces)

    def _take(self, message: Message) -> Message:
        first, *others = message.calls
        tagged = first.replace(name=f"{self._tag}{len(self._texts)}_{first.name}")
        self._texts.append(message.text.rstrip())
        return message.replace(content="", calls=(tagged, *others))
