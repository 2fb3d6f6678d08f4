"""Repositories on the Hugging Face hub, kept in that library's own cache."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.file_download import repo_folder_name
from tqdm import tqdm

from streamkit.core.errors import ConfigError
from streamkit.weights.gguf_choice import choose_gguf, parts_of
from streamkit.weights.repository import Repository

PATIENCE = 30.0
PATIENCE_WITH_A_COPY = 2.0


class HubRepository(Repository):
    """One commit, so that all files belong together, and those in the cache need no request."""

    def _download(self, names: Sequence[str]) -> None:
        for name in names:
            # The client's own bar hides when stderr is a log, where a long download would look like a hang.
            bar = tqdm if name.endswith((".gguf", ".safetensors")) else None
            try:
                hf_hub_download(self.label, name, revision=self.folder.name, tqdm_class=bar)
            except Exception as error:  # The client's errors share no base class.
                raise ConfigError(f"cannot download {name} of {self.label}: {_cause(error)}") from error


def open_hub_repository(name: str, quant: str | None) -> Repository:
    """The latest commit, or what is in the cache if the hub does not give it."""
    snapshots = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"), "snapshots")
    copy = max(snapshots.glob("*/"), key=lambda snapshot: _usefulness(snapshot, quant), default=None)
    try:
        found = HfApi().model_info(name, timeout=PATIENCE_WITH_A_COPY if copy else PATIENCE)
    except Exception as error:
        if copy is None:
            raise ConfigError(f"{name} is not on disk, and cannot be downloaded: {_cause(error)}") from error
        return Repository.in_folder(copy, name, f" (only the cache was searched: {_cause(error)})")
    names = [file.rfilename for file in found.siblings or ()]
    header = found.gguf or {}
    template, bos, eos = (header.get(key) or "" for key in ("chat_template", "bos_token", "eos_token"))
    folder = snapshots / str(found.sha)
    return HubRepository(name, names, folder, gguf_template=(template, bos, eos) if template else None)


def _usefulness(snapshot: Path, quant: str | None) -> tuple[int, float]:
    """The newest commit may have been fetched only in part, or for another quant."""
    names = Repository.in_folder(snapshot).names
    chosen = choose_gguf(names, quant)
    weights = (
        set(parts_of(chosen)) & set(names) if chosen else [n for n in names if n.endswith(".safetensors")]
    )
    return len(weights), snapshot.stat().st_mtime


def _cause(error: Exception) -> str:
    if isinstance(error, GatedRepoError):
        return "the repo is gated; accept its terms on the hub, then run `hf auth login` or set HF_TOKEN"
    if isinstance(error, RepositoryNotFoundError):
        return "the hub has no such repo; if it is private, run `hf auth login` or set HF_TOKEN"
    detail = " ".join(str(error.__cause__ or error).split())
    return f"{detail or type(error).__name__} ({constants.ENDPOINT})"
