"""Takes the model's text out of what a program prints around it."""

import codecs
import re
from collections.abc import Iterable

from streamkit.backends.llama_cli.command import TURN

_END_OF_TEXT = " [end of text]\n"
_CHAT_ENDING = "\n\n[ Prompt: 0.0 t/s | Generation: 0.0 t/s ]\n\nExiting...\n"
_CHAT_ERROR = "Error: "
_NUMBER = re.compile(r"\d+(?:[.,]\d*)?")
_LONGEST_ENDING = 128


class Tails:
    """Finds the end of a text that is, or may yet become, one of some strings."""

    def __init__(self, strings: Iterable[str]) -> None:
        self.whole = frozenset(strings)
        self._prefixes = {string[:end] for string in self.whole for end in range(1, len(string) + 1)}
        self._longest = max(map(len, self.whole), default=0)

    def start(self, text: str) -> int:
        places = range(max(0, len(text) - self._longest), len(text))
        return next((place for place in places if text[place:] in self._prefixes), len(text))


_COMPLETION_ENDINGS = Tails([_END_OF_TEXT + "\n\n", "\n\n"])


class OutputReader:
    """Only the very end of the output is the program's, so text that merely looks like it is kept."""

    def __init__(self, control_tokens: Tails, *, chats: bool) -> None:
        self.stopped = False
        """Whether the model ended its turn. Known after `flush`."""
        self._control_tokens = control_tokens
        self._chats = chats
        self._banner = f"> {TURN}\n\n" if chats else ""
        self._may_be_error = chats
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        text = self._held = self._held + self._decoder.decode(data)
        if self._banner:
            _, found, text = text.partition(self._banner)
            if not found:
                return ""
            self._banner, self._held = "", text
        # The chat program prints its errors where the answer would be.
        if self._may_be_error and _CHAT_ERROR.startswith(text[: len(_CHAT_ERROR)]):
            return ""
        self._may_be_error = False
        end = self._control_tokens.start(text[: self._ending(text)])
        self._held = text[end:]
        return text[:end]

    @property
    def failure(self) -> str | None:
        """At the end of the output: what the chat program printed instead of an answer."""
        if self._banner:
            return "it printed no answer"
        end = self._ending(self._held)
        if self._may_be_error and self._held[end:] == _CHAT_ENDING:  # Its speeds are zero.
            return self._held[:end].removeprefix(_CHAT_ERROR).strip()
        return None

    def flush(self, *, at_limit: bool) -> str:
        """`at_limit` says that every token allowed was written, so that only an end token shows a stop."""
        held = self._held + self._decoder.decode(b"", final=True)
        if self._chats:
            text, announced = held[: self._ending(held)], False
        else:
            held = held.removesuffix("\n\n") if not held.endswith(_END_OF_TEXT) else held
            text, announced = held.removesuffix(_END_OF_TEXT), held.endswith(_END_OF_TEXT)
        end = self._control_tokens.start(text)
        if text[end:] in self._control_tokens.whole and (announced or self._chats):
            self.stopped = True
            return text[:end]
        self.stopped = announced and not at_limit
        return text if self.stopped or self._chats else held

    def _ending(self, text: str) -> int:
        """Where the program's closing words may begin."""
        if not self._chats:
            return _COMPLETION_ENDINGS.start(text)
        places = range(max(0, len(text) - _LONGEST_ENDING), len(text))
        closing = (
            p for p in places if text[p] == "\n" and _CHAT_ENDING.startswith(_NUMBER.sub("0.0", text[p:]))
        )
        return next(closing, len(text))
