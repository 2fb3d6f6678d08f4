"""A custom tool takes free text, which the model writes as the one argument of a function."""

import json
import re

from streamkit.core.value import JsonObject

INPUT = "input"

_OPENING = re.compile(rf'\s*\{{\s*"{INPUT}"\s*:\s*"')
_LONGEST_OPENING = 64
_CLOSING = re.compile(r'"\s*\}?\s*')
_HEX = "[0-9a-fA-F]"
# Only whole escapes, and a surrogate only with its other half.
_CHARACTERS = re.compile(
    rf"""(?: [^"\\]++ | \\["\\/bfnrt] | \\u(?![dD][89a-fA-F]){_HEX}{{4}}
           | \\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}} )*+""",
    re.VERBOSE,
)
_LONGEST_ESCAPE = 12
_decode = json.JSONDecoder(strict=False).decode


def _unescaped(characters: str) -> str:
    return str(_decode(f'"{characters}"'))


class InputReader:
    """Takes the text out of `{"input": "..."}` while that is still being written."""

    def __init__(self) -> None:
        self._held = ""
        self._inside = False
        self._stopped = False

    def feed(self, arguments: str) -> str:
        if self._stopped:
            return ""
        held = self._held + arguments
        if not self._inside:
            if not (opening := _OPENING.match(held, endpos=_LONGEST_OPENING)):
                self._held, self._stopped = held, len(held) >= _LONGEST_OPENING
                return ""
            self._inside, held = True, held[opening.end() :]
        if "\\" not in held and '"' not in held:
            self._held = ""
            return held
        end = match.end() if (match := _CHARACTERS.match(held)) else 0
        self._held = held[end:]
        self._stopped = len(self._held) >= _LONGEST_ESCAPE
        return _unescaped(held[:end])


def whole_input(arguments: str, parsed: JsonObject | None) -> str:
    """Arguments of any other shape are handed over as they are, so that the tool can complain."""
    if parsed is not None:
        values = list(parsed.values())
        text = parsed.get(INPUT, values[0] if len(values) == 1 else None)
        return text if isinstance(text, str) else arguments
    opening = _OPENING.match(arguments, endpos=_LONGEST_OPENING)
    if opening and (inside := _CHARACTERS.match(arguments, opening.end())):
        rest = arguments[inside.end() :]
        if _CLOSING.fullmatch(rest) or re.fullmatch(rf"(?:\\u?{_HEX}{{0,4}}){{0,2}}", rest):
            return _unescaped(inside[0])
    return arguments
