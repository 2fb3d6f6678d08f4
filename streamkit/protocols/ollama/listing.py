"""Serves what Ollama's clients ask before they generate."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import AliasChoices, Field

from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Incoming, ModelCard, Reply, read_body
from streamkit.protocols.ollama.base import OllamaProtocol, served_card

_FAMILY = "streamkit"
_NEVER = datetime(2999, 1, 1, tzinfo=UTC)
_DETAILS = {
    "parent_model": "",
    "format": "",
    "family": _FAMILY,
    "families": [_FAMILY],
    "parameter_size": "",
    "quantization_level": "",
}


@dataclass(frozen=True)
class OllamaVersion(OllamaProtocol):
    version: str = "0.13.4"
    """Clients compare it with Ollama's releases to learn what they may ask, so it is not streamkit's."""

    def decode(self, incoming: Incoming) -> Reply:
        return Reply({"version": self.version})


class OllamaTags(OllamaProtocol):
    def decode(self, incoming: Incoming) -> Reply:
        return Reply({"models": [_entry(card) | _description(card) for card in incoming.models]})


class OllamaPs(OllamaProtocol):
    """Every served model stays loaded."""

    def decode(self, incoming: Incoming) -> Reply:
        loaded = {"details": _DETAILS, "expires_at": _NEVER, "size_vram": 0}
        return Reply(
            {
                "models": [
                    _entry(card) | loaded | {"context_length": card.profile.context_length or 0}
                    for card in incoming.models
                ]
            }
        )


class ShowBody(Body):
    model: str = Field(validation_alias=AliasChoices("model", "name"))


class OllamaShow(OllamaProtocol):
    def decode(self, incoming: Incoming) -> Reply:
        card = served_card(read_body(ShowBody, incoming.body).model, incoming)
        sizes = {
            "context_length": card.profile.context_length,
            "embedding_length": card.profile.embedding_width,
        }
        facts: JsonObject = {"general.architecture": _FAMILY, "general.basename": card.name}
        facts |= {f"{_FAMILY}.{name}": size for name, size in sizes.items() if size}
        return Reply(
            {**_description(card), "template": card.profile.chat_template or "", "model_info": facts}
        )


def _entry(card: ModelCard) -> JsonObject:
    digest = hashlib.sha256(card.name.encode()).hexdigest()
    return {"name": card.name, "model": card.name, "size": 0, "digest": digest}


def _description(card: ModelCard) -> JsonObject:
    able = {
        "completion": card.profile.generates,
        "tools": card.calls_tools,
        "thinking": card.reasons,
        "vision": card.profile.sees_images,
        "embedding": card.profile.embeds,
    }
    return {
        "modified_at": datetime.fromtimestamp(card.created, UTC),
        "details": _DETAILS,
        "capabilities": [name for name, has in able.items() if has],
    }
