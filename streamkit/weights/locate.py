"""Finds the GGUF file that a source stands for, downloading and converting as needed."""

from pathlib import Path

from streamkit.core.errors import ConfigError
from streamkit.weights.cache import converted
from streamkit.weights.checkpoint import Checkpoint
from streamkit.weights.gguf_choice import PREFERRED, choose_gguf, gguf_models, parts_of
from streamkit.weights.gguf_header import check_gguf
from streamkit.weights.repository import Repository
from streamkit.weights.source import open_source


def locate_gguf(source: str, folder: Path = Path()) -> Path:
    """`source` is a GGUF file, a folder or a hub repo; the last two may end in `:QUANT`. This blocks.

    Paths are relative to `folder`. Of a split model, the first part is returned.
    """
    place, quant = open_source(source, folder)
    if isinstance(place, Path):
        return _checked(place.parent, place.name)
    if name := choose_gguf(place.names, quant):
        return _checked(place.fetch(parts_of(name)), name)
    if any(name.endswith(".safetensors") and "/" not in name for name in place.names):
        return converted(Checkpoint(place), quant)
    raise _nothing_to_load(place, quant)


def _checked(folder: Path, name: str) -> Path:
    parts = [folder / part for part in parts_of(name)]
    for part in parts:
        check_gguf(part)
    return parts[0]


def _nothing_to_load(repository: Repository, quant: str | None) -> ConfigError:
    if models := gguf_models(repository.names):
        wanted = quant or " or ".join(PREFERRED)
        return repository.lacks(f"{wanted} file; after a colon, choose from {', '.join(models)}")
    return repository.lacks("GGUF or safetensors weights")
