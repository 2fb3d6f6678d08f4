"""The architectures that can be converted, and their hyperparameters as GGUF metadata."""

import math
from dataclasses import dataclass

import numpy as np
from gguf import MODEL_ARCH, GGUFWriter, PoolingType, RopeScalingType
from numpy.typing import NDArray

from streamkit.core.errors import ConfigError
from streamkit.core.value import JsonObject
from streamkit.weights.checkpoint import Checkpoint


@dataclass(frozen=True)
class Architecture:
    gguf: MODEL_ARCH
    activations: tuple[str, ...] = ("silu",)
    default_precision: str = "q8_0"


LLAMA = Architecture(MODEL_ARCH.LLAMA)
BERT = Architecture(MODEL_ARCH.BERT, ("gelu", "gelu_new", "gelu_pytorch_tanh"), "f16")
ARCHITECTURES = {
    "llama": LLAMA,
    "mistral": LLAMA,
    "qwen2": Architecture(MODEL_ARCH.QWEN2),
    "qwen3": Architecture(MODEL_ARCH.QWEN3),
    "bert": BERT,
}
HEADS = ("Model", "ForCausalLM", "ForMaskedLM", "ForPreTraining")
POOLING = {
    "mean": PoolingType.MEAN,
    "mean_tokens": PoolingType.MEAN,
    "cls": PoolingType.CLS,
    "cls_token": PoolingType.CLS,
    "lasttoken": PoolingType.LAST,
}


def unsupported(checkpoint: Checkpoint, what: str) -> ConfigError:
    return ConfigError(
        f"cannot convert {checkpoint.label}: {what}. Use a GGUF build of the model "
        "(its hub repo often ends in -GGUF), or make one with llama.cpp's convert_hf_to_gguf.py"
    )


def architecture_of(checkpoint: Checkpoint) -> Architecture:
    config = checkpoint.json("config.json", required=True)
    kind = str(config.get("model_type"))
    if kind not in ARCHITECTURES:
        raise unsupported(checkpoint, f"its architecture is {kind}, not one of {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[kind]


class Hyperparameters:
    """A checkpoint's settings. Any that llama.cpp would not honour is refused."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.architecture = architecture_of(checkpoint)
        self.config = config = checkpoint.json("config.json")
        self.layers: int = config["num_hidden_layers"]
        self.head_size: int = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        self.rope: JsonObject = config.get("rope_parameters") or config.get("rope_scaling") or {}
        self.rope_type: str = self.rope.get("rope_type") or self.rope.get("type") or "default"
        self.rope_base: float = self.rope.get("rope_theta") or config.get("rope_theta", 10_000)
        self.pooling = self._pooling()
        self.context = self._context()
        self._refuse_variants()

    def add_to(self, writer: GGUFWriter) -> None:
        config = self.config
        writer.add_block_count(self.layers)
        writer.add_context_length(self.context)
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        if self.pooling is not None:
            writer.add_pooling_type(self.pooling)
        if self.architecture is BERT:
            writer.add_causal_attention(False)
            writer.add_layer_norm_eps(config.get("layer_norm_eps", 1e-12))
            writer.add_token_type_count(config.get("type_vocab_size", 2))
            return
        writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self.rope_base)
        if self.rope_type in ("linear", "yarn"):
            writer.add_rope_scaling_type(RopeScalingType(self.rope_type))
            writer.add_rope_scaling_factor(self.rope["factor"])
        if self.rope_type == "yarn":
            writer.add_rope_scaling_orig_ctx_len(self._unscaled_context())

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """Llama 3 slows low frequencies by `factor`, keeps high ones, and blends those in between."""
        if self.rope_type != "llama3":
            return None
        frequencies = float(self.rope_base) ** -(np.arange(0, self.head_size, 2) / self.head_size)
        turns = self._unscaled_context() * frequencies / math.tau
        low, high = self.rope["low_freq_factor"], self.rope["high_freq_factor"]
        kept = np.interp(turns, [low, high], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / self.rope["factor"]), np.float32)

    def _unscaled_context(self) -> int:
        return int(
            self.rope.get("original_max_position_embeddings") or self.config["max_position_embeddings"]
        )

    def _context(self) -> int:
        longest = self.config["max_position_embeddings"]
        if self.rope_type == "yarn":
            longest = max(longest, self._unscaled_context() * self.rope["factor"])
        limits = [longest, self.checkpoint.json("sentence_bert_config.json").get("max_seq_length")]
        if self.pooling is not None and not limits[-1]:
            limits.append(self.checkpoint.json("tokenizer_config.json").get("model_max_length"))
        # llama.cpp runs these architectures with full attention, which is exact only within the window.
        if self.config.get("use_sliding_window", self.config["model_type"] == "mistral"):
            limits.append(self.config.get("sliding_window"))
        return int(min(filter(None, limits)))

    def _pooling(self) -> PoolingType | None:
        pooling = PoolingType.MEAN if self.architecture is BERT else None
        for module in self.checkpoint.json("modules.json", list):
            kind = module["type"].rpartition(".")[2]
            if kind == "Pooling":
                settings = self.checkpoint.json(f"{module['path']}/config.json", required=True)
                flags = (key for key, on in settings.items() if on and key.startswith("pooling_mode_"))
                mode = str(settings.get("pooling_mode") or "+".join(flags)).replace("pooling_mode_", "")
                if mode not in POOLING:
                    raise unsupported(self.checkpoint, f"it pools by {mode}")
                pooling = POOLING[mode]
            elif kind not in ("Transformer", "Normalize"):
                raise unsupported(self.checkpoint, f"it has a {kind} module")
        return pooling

    def _refuse_variants(self) -> None:
        config = self.config
        head = (config.get("architectures") or ["Model"])[0]
        activation = config.get("hidden_act", self.architecture.activations[0])
        positions = config.get("position_embedding_type", "absolute")
        rope_types = ["default", "linear", "yarn"] + ["llama3"] * (self.architecture is LLAMA)
        yarn_defaults = {
            "beta_fast": 32,
            "beta_slow": 1,
            "truncate": True,
            "attention_factor": None,
            "mscale": None,
        }
        variants = {
            f"it is a {head}, which neither generates nor embeds": not head.endswith(HEADS),
            "its weights are already quantized": config.get("quantization_config"),
            f"its activation is {activation}": activation not in self.architecture.activations,
            f"its position embeddings are {positions}": positions != "absolute",
            f"its rope scaling is {self.rope_type}": self.rope_type not in rope_types,
            "its YaRN settings are unusual": any(
                self.rope.get(k) not in (v, None) for k, v in yarn_defaults.items()
            ),
        }
        for reason, applies in variants.items():
            if applies:
                raise unsupported(self.checkpoint, reason)
