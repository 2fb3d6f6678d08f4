"""Reads how arguments are spelt off a call with a string, a number and another string."""

import json
import re
from collections.abc import Callable

from streamkit.core.dialect import Arguments, JsonArguments, LiteralArguments, TagArguments
from streamkit.core.value import JsonObject
from streamkit.dialects.detection.atoms import common_prefix, common_suffix, split_joint
from streamkit.dialects.templates.probing import KEY, LAST_KEY, LAST_VALUE, NUMBER, NUMBER_KEY, VALUE

# In alphabetical order, because some templates sort them.
ARGUMENTS = {KEY: VALUE, NUMBER_KEY: int(NUMBER), LAST_KEY: LAST_VALUE}

_JSON = re.compile(r"\s*".join(map(re.escape, re.findall(r'"\w+"|\d+|\S', json.dumps(ARGUMENTS)))))
_JSON_IN_A_STRING = re.compile(re.escape(json.dumps(json.dumps(ARGUMENTS))))
_PIECES = re.compile(
    "(.*?)".join(["", KEY, VALUE, NUMBER_KEY, NUMBER, LAST_KEY, LAST_VALUE]) + "(.*)", re.DOTALL
)


def derive_arguments(
    text: str, write: Callable[[JsonObject], str]
) -> tuple[Arguments, re.Pattern[str]] | None:
    """The style, and a pattern for the whole of `ARGUMENTS` in it. `write` renders other arguments."""
    if found := _JSON.search(text):
        return JsonArguments(compact=" " not in found[0]), _JSON
    if _JSON_IN_A_STRING.search(text):
        return JsonArguments(), _JSON_IN_A_STRING
    pieces = _PIECES.match(text)
    if pieces is None:
        return None
    before, to_string, after_string, to_number, after_number, _, after = pieces.groups()
    quote = to_string.removeprefix(to_number) if to_string.startswith(to_number) else ""

    style: Arguments
    if quote and to_number.strip() in ("=", ":") and after_number.strip() in (",", ";", ""):
        style = LiteralArguments(to_number, after_number, quote, python=_writes_python(write))
        opening, closing = "", quote
    else:
        # Only strings may have marks around them: quotes, or the likes of CDATA.
        unquote = after_string.removesuffix(after_number.replace(NUMBER_KEY, KEY))
        quoted, marks = quote == '"', (quote, unquote) if quote and unquote != after_string else None
        if marks:
            to_string = to_number
            after_string, after = after_string.removeprefix(unquote), after.removeprefix(unquote)
        closing, separator, opening = split_joint(
            before, after_string.replace(KEY, "{key}"), after.replace(LAST_KEY, "{key}")
        )
        middle, string_type, other_type = _with_type(to_string, to_number)
        argument = f"{opening}{{key}}{middle}{{value}}{closing}"
        if not closing.strip():
            return None
        style = TagArguments(argument, separator, string_type, other_type, _writes_python(write), quoted)
        style = style.replace(item=_item(opening, write), verbatim=_verbatim(middle, closing, write))
        closing = (unquote if marks else "") + closing.replace("{key}", LAST_KEY)
    whole = re.escape(opening + KEY) + ".*?" + re.escape(LAST_VALUE + closing)
    return style, re.compile(whole, re.DOTALL)


def _with_type(to_string: str, to_number: str) -> tuple[str, str, str]:
    """Whatever differs before a string and before a number states the type."""
    if to_string == to_number:
        return to_string, "string", ""
    head = common_prefix(to_string, to_number)
    tail = common_suffix(to_string.removeprefix(head), to_number.removeprefix(head))
    string_type, other_type = (text.removeprefix(head).removesuffix(tail) for text in (to_string, to_number))
    return f"{head}{{type}}{tail}", string_type, "" if other_type == "number" else other_type


def _writes_python(write: Callable[[JsonObject], str]) -> bool:
    return "True" in write({KEY: VALUE, NUMBER_KEY: True})


def _item(opening: str, write: Callable[[JsonObject], str]) -> str:
    """The key under which the members of an array nest as elements, if they do."""
    text = write({KEY: [VALUE]}).partition(KEY)[2].partition(VALUE)[0]
    member = re.search(re.escape(opening) + r"(\w+)", text) if opening.strip() else None
    return member[1] if member else ""


def _verbatim(middle: str, closing: str, write: Callable[[JsonObject], str]) -> tuple[str, str] | None:
    awkward = f"{VALUE}<&\n{VALUE}"
    pattern = "(.+)".join(map(re.escape, [KEY + middle, awkward, closing]))
    marks = re.search(pattern, write({KEY: awkward}))
    return (marks[1], marks[2]) if marks and marks[1] != '"' else None
