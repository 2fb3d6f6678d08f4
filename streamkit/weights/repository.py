"""A model's files, known by name before they are fetched."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streamkit.core.errors import ConfigError


@dataclass(frozen=True)
class Repository:
    label: str
    """The hub name or absolute path."""
    names: Sequence[str]
    folder: Path
    """Where the files lie once they have been fetched."""
    caveat: str = ""
    """Why `names` may be incomplete."""
    gguf_template: tuple[str, str, str] | None = None
    """The chat template, BOS and EOS inside its GGUF files, where the hub reports them."""

    @classmethod
    def in_folder(cls, folder: Path, label: str | None = None, caveat: str = "") -> Self:
        files = (path for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
        names = sorted(path.relative_to(folder).as_posix() for path in files)
        return cls(label or str(folder.resolve()), names, folder, caveat)

    def fetch(self, names: Sequence[str]) -> Path:
        """Make sure that these files are in the folder, and return it."""
        if missing := [name for name in names if name not in self.names]:
            raise self.lacks(", ".join(missing))
        self._download(names)
        return self.folder

    def lacks(self, what: str) -> ConfigError:
        return ConfigError(f"{self.label} has no {what}{self.caveat}")

    def _download(self, names: Sequence[str]) -> None:
        """A folder's files are there already."""
