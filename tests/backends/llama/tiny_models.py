"""Models with random weights, one for each kind of memory. Their nonsense depends on every token."""

from pathlib import Path

import gguf
import numpy as np

KINDS = {"attention": "llama", "sliding window": "gemma3", "recurrent": "mamba", "hybrid": "lfm2"}
WIDTH, HEADS, LAYERS = 64, 2, 2
TEMPLATE = "{% for m in messages %}<turn>{{ m.content }}<tool_call>{% endfor %}"
TOKENS = {
    "<unk>": gguf.TokenType.UNKNOWN,
    **dict.fromkeys(["<s>", "</s>", "<turn>"], gguf.TokenType.CONTROL),
    **dict.fromkeys(["<tool_call>", "<table>"], gguf.TokenType.USER_DEFINED),
    **{f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)},
    **dict.fromkeys(["▁", "▁a", "ab"], gguf.TokenType.NORMAL),
}
ID = {text: index for index, text in enumerate(TOKENS)}

SQUARE, NORM, HEAD_NORM = (WIDTH, WIDTH), (WIDTH,), (WIDTH // HEADS,)
FEED_FORWARD = {"ffn_norm": NORM, "ffn_gate": SQUARE, "ffn_up": SQUARE, "ffn_down": SQUARE}
ATTENTION = {"attn_q": SQUARE, "attn_k": SQUARE, "attn_v": SQUARE, "attn_output": SQUARE, **FEED_FORWARD}
NORMED_ATTENTION = {**ATTENTION, "attn_q_norm": HEAD_NORM, "attn_k_norm": HEAD_NORM}
CONVOLUTION = {
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": SQUARE,
    **FEED_FORWARD,
}
MAMBA = {
    "ssm_in": (4 * WIDTH, WIDTH),
    "ssm_conv1d": (2 * WIDTH, 4),
    "ssm_conv1d.bias": (2 * WIDTH,),
    "ssm_x": (4 + 2 * 16, 2 * WIDTH),
    "ssm_dt": (2 * WIDTH, 4),
    "ssm_dt.bias": (2 * WIDTH,),
    "ssm_a": (2 * WIDTH, 16),
    "ssm_d": (2 * WIDTH,),
    "ssm_out": (WIDTH, 2 * WIDTH),
}
BLOCKS = {
    "llama": [ATTENTION] * LAYERS,
    "gemma3": [{**NORMED_ATTENTION, "post_attention_norm": NORM, "post_ffw_norm": NORM}] * LAYERS,
    "mamba": [MAMBA] * LAYERS,
    "lfm2": [CONVOLUTION, NORMED_ATTENTION],
}


def write_model(folder: Path, kind: str = "attention", pooling: gguf.PoolingType | None = None) -> Path:
    architecture = KINDS[kind]
    path = folder / f"{architecture}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    _describe(writer, architecture)
    if pooling:
        writer.add_pooling_type(pooling)
    shapes = {"token_embd": (len(TOKENS), WIDTH), "output": (len(TOKENS), WIDTH)}
    shapes["token_embd_norm" if architecture == "lfm2" else "output_norm"] = NORM
    for index, block in enumerate(BLOCKS[architecture]):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in {"attn_norm": NORM, **block}.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(size=shape) / np.sqrt(shape[-1]) if len(shape) == 2 else np.ones(shape)
        if name.endswith("ssm_a"):
            values = -abs(values) / 10
        suffix = "" if name.endswith(("bias", "ssm_a", "ssm_d")) else ".weight"
        writer.add_tensor(name + suffix, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _describe(writer, architecture):
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_head_count(0 if architecture == "mamba" else HEADS)
    if architecture == "gemma3":
        writer.add_sliding_window(16)
    if architecture == "lfm2":
        writer.add_head_count_kv([0, HEADS])
        writer.add_shortconv_l_cache(3)
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * WIDTH)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(TOKENS))
    writer.add_token_types(list(TOKENS.values()))
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_chat_template(TEMPLATE)
