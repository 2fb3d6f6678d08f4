"""A GGUF file that llama.cpp has loaded, and what its metadata says."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from streamkit.backends.llama import log
from streamkit.core.errors import ConfigError
from streamkit.core.request import Sampling

_STRIP = "tokenizer.ggml.normalizer.strip_accents"
_LLAMA_CPP_SAMPLING = {"temp": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}


class Weights:
    def __init__(self, path: Path, gpu_layers: int) -> None:
        log.capture()
        llama_cpp.llama_backend_init()
        params = llama_cpp.llama_model_default_params()
        params.n_gpu_layers = gpu_layers
        # llama.cpp's way of stripping accents also mangles Korean and Indic text, so `Vocabulary` does it.
        keep_accents = llama_cpp.llama_model_kv_override(
            llama_cpp.LLAMA_KV_OVERRIDE_TYPE_BOOL, _STRIP.encode()
        )
        params.kv_overrides = (llama_cpp.llama_model_kv_override * 2)(keep_accents)  # An empty one ends it.
        pointer = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not pointer:
            raise ConfigError(f"cannot load {path}: {log.cause()}")
        self.pointer = pointer
        self.on_gpu = gpu_layers != 0 and llama_cpp.llama_supports_gpu_offload()
        self.size = llama_cpp.llama_model_size(pointer)
        self.trained_length = llama_cpp.llama_model_n_ctx_train(pointer)
        self.embedding_width = llama_cpp.llama_model_n_embd_out(pointer)
        self.window = llama_cpp.llama_model_n_swa(pointer)
        """How far back its sliding-window layers look; 0 if it has none."""
        self.recurrent = llama_cpp.llama_model_is_recurrent(pointer) or llama_cpp.llama_model_is_hybrid(
            pointer
        )
        self._architecture = self._metadata("general.architecture")

    def close(self) -> None:
        llama_cpp.llama_model_free(self.pointer)

    @property
    def pooling(self) -> int:
        return int(self._metadata(f"{self._architecture}.pooling_type") or llama_cpp.LLAMA_POOLING_TYPE_NONE)

    @property
    def predicts_next_token(self) -> bool:
        return not (
            self._metadata(f"{self._architecture}.attention.causal") == "false"
            or llama_cpp.llama_model_has_encoder(self.pointer)
            or llama_cpp.llama_model_is_diffusion(self.pointer)
        )

    @property
    def chat_template(self) -> str | None:
        return self._metadata("tokenizer.chat_template") or None

    @property
    def strips_accents(self) -> bool:
        asked = self._metadata(_STRIP) or self._metadata("tokenizer.ggml.normalizer.lowercase")
        return self._metadata("tokenizer.ggml.model") == "bert" and asked != "false"

    @property
    def default_sampling(self) -> Sampling:
        """What the model's makers recommend, or else what llama.cpp does."""
        temperature, top_k, top_p, min_p = (
            float(self._metadata(f"general.sampling.{key}") or usual)
            for key, usual in _LLAMA_CPP_SAMPLING.items()
        )
        return Sampling(temperature=temperature, top_k=int(top_k), top_p=top_p, min_p=min_p)

    @property
    def cache_bytes_per_token(self) -> int:
        """An estimate: a 16-bit key and value for each head of each layer."""
        heads = max(llama_cpp.llama_model_n_head(self.pointer), 1)
        width = int(self._metadata(f"{self._architecture}.attention.key_length") or 0)
        width = width or llama_cpp.llama_model_n_embd(self.pointer) // heads
        cached_heads = max(llama_cpp.llama_model_n_head_kv(self.pointer), 1)
        return int(4 * width * cached_heads * llama_cpp.llama_model_n_layer(self.pointer))

    def _metadata(self, key: str) -> str:
        length = llama_cpp.llama_model_meta_val_str(self.pointer, key.encode(), b"", 0)
        buffer = ctypes.create_string_buffer(max(length, 0) + 1)
        llama_cpp.llama_model_meta_val_str(self.pointer, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")
