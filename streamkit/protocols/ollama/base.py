"""What all of Ollama's routes have in common."""

from typing import Any

from streamkit.core.errors import StreamkitError
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Incoming, ModelCard, WireProtocol, unknown_model
from streamkit.protocols.framing import json_line

_DEFAULT_TAG = ":latest"


class OllamaProtocol(WireProtocol):
    stream_type = "application/x-ndjson"

    def error(self, error: StreamkitError) -> JsonObject:
        return {"error": error.message}

    def stream_error(self, request: Any, error: StreamkitError) -> bytes:
        return json_line(self.error(error)) + b"\n"

    def keep_alive(self, request: Any) -> bytes:
        """There are no comments, and a blank line breaks clients: a streaming route sends an empty piece."""
        return b""


def served_name(name: str, incoming: Incoming) -> str:
    """The model that an Ollama client means: a name without a tag is the same as one with `:latest`."""
    served = {card.name for card in incoming.models}
    spellings = (name, name.removesuffix(_DEFAULT_TAG), name + _DEFAULT_TAG)
    return next((spelling for spelling in spellings if spelling in served), name)


def served_card(name: str, incoming: Incoming) -> ModelCard:
    """For a reply that runs no pipeline, so that the server never looks the model up."""
    cards = {card.name: card for card in incoming.models}
    if card := cards.get(served_name(name, incoming)):
        return card
    raise unknown_model(name, cards)
