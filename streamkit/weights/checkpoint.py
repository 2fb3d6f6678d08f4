"""A model in the layout that transformers saves: JSON settings beside safetensors weights."""

from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec

from streamkit.core.errors import ConfigError
from streamkit.weights.repository import Repository

SHARD_INDEX = "model.safetensors.index.json"
SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "modules.json",
    "sentence_bert_config.json",
    "*Pooling/config.json",
    SHARD_INDEX,
)


class Checkpoint:
    """Each file is fetched when it is first needed."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.label = repository.label

    def text(self, name: str) -> str | None:
        if name not in self.repository.names:
            return None
        try:
            return self._fetch([name])[0].read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"cannot read {name} of {self.label}: {error}") from error

    def json(self, name: str, shape: type = dict, *, required: bool = False) -> Any:
        """A missing file counts as empty, unless it is required."""
        text = self.text(name)
        if text is None:
            if required:
                raise self.repository.lacks(name)
            return shape()
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.DecodeError as error:
            raise ConfigError(f"cannot read {name} of {self.label}: {error}") from error

    def special_tokens(self) -> dict[str, str]:
        """The text of each token that has a role, by keys such as `bos_token`."""
        settings = self.json("special_tokens_map.json") | self.json("tokenizer_config.json")
        texts = {
            key: value.get("content") if isinstance(value, dict) else value for key, value in settings.items()
        }
        return {key: text for key, text in texts.items() if key.endswith("_token") and isinstance(text, str)}

    def chat_template(self) -> str | None:
        """Of several templates, the default one."""
        saved = self.json("tokenizer_config.json").get("chat_template")
        if isinstance(saved, list):
            named = {entry.get("name"): entry.get("template") for entry in saved}
            saved = named.get("default")
        return self.text("chat_template.jinja") or saved

    def settings_files(self) -> list[Path]:
        return self._fetch([n for n in self.repository.names if any(fnmatch(n, known) for known in SETTINGS)])

    def weight_files(self) -> list[Path]:
        return self._fetch(self._weight_names())

    def has_weights_on_disk(self) -> bool:
        return all((self.repository.folder / name).exists() for name in self._weight_names())

    def _weight_names(self) -> list[str]:
        shards = self.json(SHARD_INDEX).get("weight_map", {})
        return sorted(set(shards.values())) or ["model.safetensors"]

    def _fetch(self, names: list[str]) -> list[Path]:
        folder = self.repository.fetch(names)
        return [folder / name for name in names]
