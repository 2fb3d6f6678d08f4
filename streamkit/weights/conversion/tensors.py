"""Renames, reorders and quantizes tensors, a few megabytes at a time."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Precision
from gguf import get_tensor_name_map, quant_shape_to_byte_shape, quantize
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from streamkit.core.errors import ConfigError
from streamkit.weights.conversion.architectures import BERT, LLAMA, Hyperparameters, unsupported

PRECISIONS = (Precision.Q8_0, Precision.F16, Precision.BF16, Precision.F32)
STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
UNUSED = re.compile(r"^(pooler|cls)\.|\.(position_ids|inv_freq)$")
KEPT_EXACT = ("position_embd.weight", "token_types.weight")
VALUES_AT_ONCE = 1 << 20


def precision_named(name: str) -> Precision:
    known = {precision.name: precision for precision in PRECISIONS}
    if name.upper() not in known:
        raise ConfigError(
            f"safetensors weights convert to {', '.join(known)}, not to {name}: use a GGUF repo for that"
        )
    return known[name.upper()]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    precision: Precision
    stored: LocalTensor
    rotary_head: int | None
    """The size of a head whose halves are interleaved: llama.cpp rotates neighbouring rows of a Llama."""

    @property
    def size(self) -> int:
        return math.prod(quant_shape_to_byte_shape(self.shape, self.precision))

    def blocks(self) -> Iterator[bytes]:
        rows, width = self.shape[0], math.prod(self.shape[1:])
        step = self.rotary_head or max(1, VALUES_AT_ONCE // width)
        with self.stored.data_range.filename.open("rb") as file:
            file.seek(self.stored.data_range.offset)
            for start in range(0, rows, step):
                count = min(step, rows - start) * width
                values = _as_float32(np.fromfile(file, STORED_AS[self.stored.dtype], count))
                if self.rotary_head:
                    values = values.reshape(2, -1, width).swapaxes(0, 1)
                yield quantize(values.reshape(-1, *self.shape[1:]), self.precision).tobytes()


def plan_tensors(model: Hyperparameters, precision: Precision) -> list[Tensor]:
    names = get_tensor_name_map(model.architecture.gguf, model.layers)
    tied = model.config.get("tie_word_embeddings", False)
    tensors = []
    for path in model.checkpoint.weight_files():
        for saved_name, stored in _read_index(path).items():
            key = _usual_name(saved_name, model)
            if UNUSED.search(key) or (tied and key == "lm_head.weight"):
                continue
            name = names.get_name(key, try_suffixes=(".weight", ".bias"))
            if name is None or stored.dtype not in STORED_AS:
                raise unsupported(
                    model.checkpoint, f"it has an unknown tensor, {saved_name} ({stored.dtype})"
                )
            shape = (model.context, *stored.shape[1:]) if name == "position_embd.weight" else stored.shape
            rotary = model.architecture is LLAMA and re.search(r"\.attn_[qk]\.", name)
            kind = _precision_for(name, shape, precision)
            tensors.append(Tensor(name, shape, kind, stored, model.head_size if rotary else None))
    # llama.cpp would take the input embeddings in its place, and generate nonsense.
    if model.pooling is None and not tied and all(tensor.name != "output.weight" for tensor in tensors):
        raise model.checkpoint.repository.lacks("lm_head.weight, and its embeddings are not tied")
    return tensors


def _usual_name(name: str, model: Hyperparameters) -> str:
    """Checkpoints differ in their prefix, by whether they were saved with a head."""
    if model.architecture is BERT:
        return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
    return name if name.startswith(("model.", "lm_head.")) else f"model.{name}"


def _precision_for(name: str, shape: tuple[int, ...], wanted: Precision) -> Precision:
    if len(shape) == 1 or name in KEPT_EXACT:
        return Precision.F32
    return Precision.F16 if wanted is Precision.Q8_0 and shape[-1] % 32 else wanted


def _as_float32(values: NDArray[np.generic]) -> NDArray[np.float32]:
    if values.dtype.kind == "u":  # A bfloat16 is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32, copy=False)


def _read_index(path: Path) -> dict[str, LocalTensor]:
    damaged = ConfigError(f"{path} is cut short or is not a safetensors file: download it again")
    try:
        tensors = SafetensorsLocal(path).tensors
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged from error
    ends = (tensor.data_range.offset + tensor.data_range.size for tensor in tensors.values())
    if max(ends, default=0) > path.stat().st_size:
        raise damaged
    return tensors
