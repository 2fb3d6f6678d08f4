"""Special tokens, for backends that hand their prompt to another program as text."""

import functools
import re

import msgspec

from streamkit.backends.settings import BackendSettings
from streamkit.core.dialect import Dialect
from streamkit.weights.templates import read_chat_template

_TOKEN_SHAPED = re.compile(r"<[^<>\s{}\\\"]{1,64}>|\[/?[A-Z_]{2,64}\]")


@functools.lru_cache(maxsize=64)
def markers(dialect: Dialect) -> tuple[str, ...]:
    """The parts of a dialect that may be special tokens."""
    return tuple(sorted(set(_TOKEN_SHAPED.findall(msgspec.json.encode(dialect).decode()))))


def configured_bos(settings: BackendSettings, default: str = "") -> str:
    """The text that the chat template writes for BOS. It may read a file or ask the hub."""
    if settings.bos_token is not None:
        return settings.bos_token
    if settings.chat_template is None:
        return default
    return read_chat_template(settings.chat_template, settings.folder)[1] or default
