"""Puts metadata and tensors together in one GGUF file."""

import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_VERSION, MODEL_ARCH_NAMES, GGUFWriter, LlamaFileType
from gguf import GGMLQuantizationType as Precision
from tqdm import tqdm

from streamkit.core.errors import ConfigError
from streamkit.weights.checkpoint import Checkpoint
from streamkit.weights.conversion.architectures import Hyperparameters
from streamkit.weights.conversion.tensors import plan_tensors
from streamkit.weights.conversion.vocabulary import Vocabulary


class Conversion:
    """Making one checks all that can be checked without the weights. It is written once."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.label = checkpoint.label
        self.name = Path(self.label).name
        with self._blaming_the_settings():
            self.model = Hyperparameters(checkpoint)
            self.writer = GGUFWriter(None, MODEL_ARCH_NAMES[self.model.architecture.gguf])
            self.writer.add_name(self.name)
            self.model.add_to(self.writer)
            Vocabulary(checkpoint).add_to(self.writer)

    def write(self, path: Path, precision: Precision) -> None:
        writer = self.writer
        with self._blaming_the_settings(), closing(writer):
            tensors = plan_tensors(self.model, precision)
            writer.add_file_type(
                LlamaFileType["ALL_F32" if precision is Precision.F32 else f"MOSTLY_{precision.name}"]
            )
            writer.add_quantization_version(GGML_QUANT_VERSION)
            if (divisors := self.model.rope_divisors()) is not None:
                writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
            for tensor in tensors:
                writer.add_tensor_info(
                    tensor.name, tensor.shape, np.dtype("f4"), tensor.size, tensor.precision
                )
            writer.write_header_to_file(path)
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            if divisors is not None:
                writer.write_tensor_data(divisors)
        # The writer takes only whole tensors, and one embedding table can be gigabytes.
        total = sum(tensor.size for tensor in tensors)
        title = f"Converting {self.name} to {precision.name}"
        with path.open("ab") as file, tqdm(desc=title, total=total, unit="B", unit_scale=True) as progress:
            for tensor in tensors:
                writer.write_padding(file, file.tell())
                for block in tensor.blocks():
                    progress.update(file.write(block))
            writer.write_padding(file, file.tell())
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _blaming_the_settings(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise ConfigError(f"cannot convert {self.label}: its settings lack {error}") from error
        except (TypeError, ValueError, AttributeError, ArithmeticError, IndexError, struct.error) as error:
            raise ConfigError(f"cannot convert {self.label}: its settings are malformed ({error})") from error
