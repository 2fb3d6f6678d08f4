"""Call ids. Most are opaque, but some chat templates insist on a form."""

import hashlib
import re

from streamkit.core.dialect import CallDialect
from streamkit.core.request import new_id


def conforming_id(dialect: CallDialect | None, id: str, name: str, position: int) -> str:
    """The id itself if the dialect allows it, or else a stable substitute.

    `position` counts the calls of the whole conversation from 0.
    """
    rule = dialect.ids if dialect else "opaque"
    if rule == "mistral" and not re.fullmatch("[A-Za-z0-9]{9}", id):
        return hashlib.sha256(ascii(id).encode()).hexdigest()[:9]
    if rule == "kimi" and not re.fullmatch(rf"functions\.{re.escape(name)}:\d+", id):
        return f"functions.{name}:{position}"
    return id


def new_call_id(dialect: CallDialect | None = None, name: str = "", position: int = 0) -> str:
    return conforming_id(dialect, new_id("call_"), name, position)
