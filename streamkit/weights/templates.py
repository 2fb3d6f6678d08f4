"""Reads a model's chat template without loading the model."""

from pathlib import Path

from streamkit.core.errors import ConfigError
from streamkit.weights.checkpoint import Checkpoint
from streamkit.weights.gguf_choice import choose_gguf, gguf_models
from streamkit.weights.gguf_header import read_metadata
from streamkit.weights.source import open_source


def read_chat_template(source: str, folder: Path = Path()) -> tuple[str, str, str]:
    """The Jinja source, BOS text and EOS text of a GGUF file, a folder or a hub repo. This blocks.

    Weights are fetched only if the template is nowhere but inside them.
    """
    place, quant = open_source(source, folder)
    if isinstance(place, Path):
        return _from_gguf(place)
    checkpoint = Checkpoint(place)
    if template := checkpoint.chat_template():
        tokens = checkpoint.special_tokens()
        return template, tokens.get("bos_token", ""), tokens.get("eos_token", "")
    if name := choose_gguf(place.names, quant) or next(iter(gguf_models(place.names)), None):
        return place.gguf_template or _from_gguf(place.fetch([name]) / name)
    raise place.lacks("chat template")


def _from_gguf(path: Path) -> tuple[str, str, str]:
    metadata = read_metadata(path)
    if not (template := metadata.get("tokenizer.chat_template")):
        raise ConfigError(f"{path} has no chat template")
    tokens = metadata.get("tokenizer.ggml.tokens", ())

    def text(role: str) -> str:
        index = metadata.get(f"tokenizer.ggml.{role}_token_id", len(tokens))
        return tokens[index].decode(errors="replace") if index < len(tokens) else ""

    return template, text("bos"), text("eos")
