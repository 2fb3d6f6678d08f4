"""Tiny checkpoints with random weights, saved as transformers saves them."""

import json
import struct

import numpy as np

WIDTH, HEADS, KV_HEADS, HEAD, HIDDEN, LAYERS, TOKENS = 64, 4, 2, 16, 96, 2, 288
TEMPLATE = "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}"
SPECIAL = ["<unk>", "<s>", "</s>"]
QWEN_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501


def tokenizer(pieces, merges, **stages):
    vocab = {text: index for index, text in enumerate(SPECIAL + pieces + ["".join(pair) for pair in merges])}
    added = [{"id": index, "content": text, "special": True} for index, text in enumerate(SPECIAL)]
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": "<0x00>" in vocab}
    return {"added_tokens": added, "model": model, **stages}


def byte_pairs(words=QWEN_WORDS):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = [chr(code) for code in [*printable, *range(256, 512 - len(printable))]]
    steps = [{"type": "Split", "pattern": {"Regex": words}}, {"type": "ByteLevel", "use_regex": False}]
    merges = [["b", "c"], ["a", "b"], ["Ġ", "a"], ["1", "2"]]
    return tokenizer(pieces, merges, pre_tokenizer={"type": "Sequence", "pretokenizers": steps})


def sentencepiece():
    pieces = [f"<0x{byte:02X}>" for byte in range(256)] + list("▁abc")
    frame = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    return tokenizer(
        pieces,
        [["b", "c"], ["a", "b"], ["▁", "a"]],
        pre_tokenizer={"type": "Metaspace", "prepend_scheme": "always"},
        post_processor={"type": "TemplateProcessing", "single": frame},
    )


def random_weights(kind="llama", tied=False):
    """Every value is exact in float16 and bfloat16 too."""
    shapes = {"model.embed_tokens.weight": (TOKENS, WIDTH), "model.norm.weight": (WIDTH,)}
    layer = {"input_layernorm.weight": (WIDTH,), "post_attention_layernorm.weight": (WIDTH,)}
    for name, rows in {"q": WIDTH, "k": KV_HEADS * HEAD, "v": KV_HEADS * HEAD, "o": WIDTH}.items():
        layer[f"self_attn.{name}_proj.weight"] = (rows, WIDTH)
        if kind == "qwen2" and name != "o":
            layer[f"self_attn.{name}_proj.bias"] = (rows,)
        if kind == "qwen3" and name in "qk":
            layer[f"self_attn.{name}_norm.weight"] = (HEAD,)
    layer |= {f"mlp.{name}_proj.weight": (HIDDEN, WIDTH) for name in ("gate", "up")}
    layer["mlp.down_proj.weight"] = (WIDTH, HIDDEN)
    shapes |= {f"model.layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    if not tied:
        shapes["lm_head.weight"] = (TOKENS, WIDTH)
    random = np.random.default_rng(0)
    return {
        name: (random.integers(-32, 32, shape) / 128 + ("norm" in name)).astype("<f4")
        for name, shape in shapes.items()
    }


def save_weights(path, weights, dtype):
    header, data = {}, b""
    for name, values in weights.items():
        stored = {"F32": values, "F16": values.astype("<f2"), "BF16": values.view("<u2")[..., 1::2]}[dtype]
        header[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + stored.nbytes],
        }
        data += stored.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def save_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def save_checkpoint(folder, kind="llama", *, vocabulary=None, weights=None, dtype="BF16", shards=1, **config):
    usual = {
        "model_type": kind,
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": 256,
        "vocab_size": TOKENS,
    }
    save_json(folder / "config.json", usual | config)
    save_json(folder / "tokenizer.json", vocabulary or byte_pairs())
    roles = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "unk_token": "<unk>"}
    save_json(folder / "tokenizer_config.json", roles | {"chat_template": TEMPLATE})
    weights = weights or random_weights(kind, config.get("tie_word_embeddings", False))
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    places = {
        name: files[n % shards] if shards > 1 else "model.safetensors" for n, name in enumerate(weights)
    }
    for file in set(places.values()):
        save_weights(folder / file, {name: weights[name] for name in weights if places[name] == file}, dtype)
    if shards > 1:
        save_json(folder / "model.safetensors.index.json", {"weight_map": places})
    return folder
