"""Keeps converted models, so that each is converted once."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from streamkit.core.errors import ConfigError
from streamkit.weights.checkpoint import Checkpoint
from streamkit.weights.conversion.architectures import architecture_of
from streamkit.weights.conversion.tensors import precision_named
from streamkit.weights.conversion.writing import Conversion
from streamkit.weights.gguf_header import check_gguf

FORMAT = 1
"""Raise this when the conversion changes what it writes."""


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("STREAMKIT_CACHE") or Path(shared, "streamkit"))


def converted(checkpoint: Checkpoint, quant: str | None) -> Path:
    """The checkpoint as a GGUF file. Of several processes that ask at once, one converts."""
    precision = precision_named(quant or architecture_of(checkpoint).default_precision)
    if not checkpoint.has_weights_on_disk():
        Conversion(checkpoint)  # Refuse what cannot be converted before downloading gigabytes of it.
    entry = cache_folder() / f"{Path(checkpoint.label).name}-{_digest(checkpoint.label)}" / precision.name
    target = entry / f"{_fingerprint(checkpoint)}.gguf"
    if _is_whole(target):
        return target
    try:
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            if not _is_whole(target):
                unfinished = entry / "unfinished"
                try:
                    Conversion(checkpoint).write(unfinished, precision)
                    unfinished.replace(target)
                finally:
                    unfinished.unlink(missing_ok=True)
                for outdated in set(entry.glob("*.gguf")) - {target}:
                    with suppress(PermissionError):  # Windows, while another process has it open.
                        outdated.unlink()
    except OSError as error:
        advice = "STREAMKIT_CACHE chooses another folder"
        raise ConfigError(f"cannot convert {checkpoint.label} into {entry} ({advice}): {error}") from error
    return target


def _fingerprint(checkpoint: Checkpoint) -> str:
    """Sizes and times stand in for content, which would take as long to hash as to convert."""
    files = [(path.name, path.stat()) for path in checkpoint.settings_files() + checkpoint.weight_files()]
    return _digest((FORMAT, sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in files)))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _is_whole(path: Path) -> bool:
    try:
        check_gguf(path)
    except ConfigError:
        return False
    return True
