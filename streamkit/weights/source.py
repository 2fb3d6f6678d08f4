"""Reads a model's `source`: one file, or a repository of files in a folder or on the hub."""

import re
from contextlib import suppress
from pathlib import Path

from streamkit.core.errors import ConfigError
from streamkit.weights.repository import Repository

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def open_source(source: str, folder: Path) -> tuple[Path | Repository, str | None]:
    """The place, and the `:QUANT` after it. What exists on disk wins over a hub repo of the same name."""
    try:
        return _open(source, folder)
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from error


def _open(source: str, folder: Path) -> tuple[Path | Repository, str | None]:
    name, quant = source, None
    if ":" in source and not _path(source, folder).exists():
        name, _, quant = source.rpartition(":")
    path = _path(name, folder)
    if path.is_file():
        if quant:
            raise ConfigError(f"{path} is a single file, so there is no ':{quant}' to choose")
        return path, None
    if name and path.is_dir():
        return Repository.in_folder(path), quant
    if HUB_NAME.fullmatch(name) and not name.lower().endswith(".gguf"):
        from streamkit.weights.hub import open_hub_repository

        return open_hub_repository(name, quant), quant
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        path.stat()  # From Python 3.14, the tests above hide such causes as a denied permission.
    raise ConfigError(
        f"there is no model at {_path(source, folder)}: "
        "give a GGUF file, a safetensors folder or a hub repo (owner/name[:quant])"
    )


def _path(name: str, folder: Path) -> Path:
    return folder / (Path.home() / name[2:] if name.startswith("~/") else name)
