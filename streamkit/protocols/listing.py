"""Serves `/v1/models`, which OpenAI's and Anthropic's clients share."""

from datetime import UTC, datetime

from streamkit.core.value import JsonObject
from streamkit.protocols.base import Incoming, ModelCard, Reply, WireProtocol, unknown_model


class ModelListing(WireProtocol):
    def decode(self, incoming: Incoming) -> Reply:
        entries = {card.name: _entry(card) for card in incoming.models}
        if name := incoming.path_parameters.get("model"):
            if name not in entries:
                raise unknown_model(name, entries)
            return Reply(entries[name])
        names = list(entries) or [""]
        page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
        return Reply({"object": "list", "data": list(entries.values()), **page})


def _entry(card: ModelCard) -> JsonObject:
    """The two APIs' fields do not clash, so one entry serves both."""
    openai = {"id": card.name, "object": "model", "created": card.created, "owned_by": "streamkit"}
    created_at = datetime.fromtimestamp(card.created, UTC)
    return {
        **openai,
        "type": "model",
        "display_name": card.name,
        "created_at": created_at,
        "lifecycle": "active",
    }
