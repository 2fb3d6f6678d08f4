import llama_cpp
import pytest

from streamkit.core.errors import ConfigError
from streamkit.weights.gguf_header import read_metadata
from streamkit.weights.locate import locate_gguf
from tests.weights.checkpoints import (
    byte_pairs,
    random_weights,
    save_checkpoint,
    save_json,
    sentencepiece,
)

# The first logits that transformers computes for these checkpoints after the tokens 10 to 69.
FROM_TRANSFORMERS = [
    pytest.param("llama", {}, [1.008, -0.791, 0.525, -0.222, 1.235], id="llama"),
    pytest.param(
        "llama", {"tie_word_embeddings": True}, [0.786, 0.138, 0.052, 0.303, 1.007], id="llama tied"
    ),
    pytest.param(
        "llama",
        {"rope_scaling": {"type": "linear", "factor": 2.0}},
        [0.852, 0.141, 2.212, -0.628, 1.382],
        id="llama linear",
    ),
    pytest.param(
        "llama",
        {
            "rope_theta": 500.0,
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            },
        },
        [0.153, -1.63, 0.046, -1.092, 0.466],
        id="llama llama3",
    ),
    pytest.param("qwen2", {}, [0.083, -0.151, -1.412, 0.685, 0.917], id="qwen2"),
    pytest.param("qwen3", {"head_dim": 16}, [-3.707, -1.096, -2.194, -1.204, 1.072], id="qwen3"),
    pytest.param(
        "qwen3",
        {
            "head_dim": 16,
            "rope_parameters": {
                "rope_type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 64,
                "rope_theta": 1000000.0,
            },
        },
        [-1.45, -1.031, -1.398, 1.641, -1.342],
        id="qwen3 yarn",
    ),
]


def load(source):
    path = str(locate_gguf(str(source)))
    return llama_cpp.Llama(path, n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)


def logits(source):
    model = load(source)
    model.eval(range(10, 70))
    return model.scores[59, :5].tolist()


def pieces(folder, text):
    names = read_metadata(locate_gguf(str(folder)))["tokenizer.ggml.tokens"]
    return [names[token].decode() for token in load(folder).tokenize(text.encode(), special=True)]


@pytest.mark.parametrize(("kind", "config", "expected"), FROM_TRANSFORMERS)
def test_llama_cpp_computes_what_transformers_does(tmp_path, kind, config, expected):
    folder = save_checkpoint(tmp_path / "m", kind, **config)
    assert logits(f"{folder}:f32") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("quant", "file_type"), [("", 7), (":Q8_0", 7), (":f16", 1), (":bf16", 32)])
def test_each_precision_stays_close(checkpoint, quant, file_type):
    assert read_metadata(locate_gguf(f"{checkpoint}{quant}"))["general.file_type"] == file_type
    assert logits(f"{checkpoint}{quant}") == pytest.approx(logits(f"{checkpoint}:f32"), abs=0.15)


@pytest.mark.parametrize("saving", [{"dtype": "F16"}, {"dtype": "F32"}, {"shards": 3}])
def test_the_way_of_saving_changes_nothing(tmp_path, checkpoint, saving):
    assert logits(save_checkpoint(tmp_path / "other", **saving)) == logits(checkpoint)


def test_settings_may_have_a_byte_order_mark(tmp_path, checkpoint):
    marked = save_checkpoint(tmp_path / "marked" / checkpoint.name)
    for path in marked.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes() + b"\r\n")
    assert locate_gguf(str(marked)).read_bytes() == locate_gguf(str(checkpoint)).read_bytes()


def test_byte_pairs_follow_their_merges_and_splitter(checkpoint):
    assert pieces(checkpoint, "abc a12</s>") == ["a", "bc", "Ġa", "1", "2", "</s>"]


def test_sentencepiece_has_bos_a_leading_space_and_bytes(tmp_path):
    folder = save_checkpoint(tmp_path / "m", vocabulary=sentencepiece())
    assert pieces(folder, "abcab é") == ["<s>", "▁a", "bc", "ab", "▁", "<0xC3>", "<0xA9>"]


def test_every_end_token_is_kept(checkpoint):
    save_json(checkpoint / "generation_config.json", {"eos_token_id": [7, 2, 9]})
    metadata = read_metadata(locate_gguf(str(checkpoint)))
    assert [metadata[f"tokenizer.ggml.{role}_token_id"] for role in ("eos", "eot", "eom")] == [2, 7, 9]


def test_a_sliding_window_bounds_the_context(tmp_path):
    folder = save_checkpoint(tmp_path / "m", "mistral", sliding_window=64)
    assert read_metadata(locate_gguf(str(folder)))["llama.context_length"] == 64


def add_modules(folder, pooling, *more):
    kinds = {"Transformer": "", "Pooling": "1_Pooling"} | dict.fromkeys(more, "2")
    save_json(
        folder / "modules.json", [{"type": f"models.{kind}", "path": path} for kind, path in kinds.items()]
    )
    save_json(folder / "1_Pooling" / "config.json", pooling)


def test_a_decoder_saved_for_embedding_keeps_its_pooling_and_limit(tmp_path):
    bare = {
        name.removeprefix("model."): values for name, values in random_weights("qwen3", tied=True).items()
    }
    folder = save_checkpoint(tmp_path / "m", "qwen3", weights=bare, architectures=["Qwen3Model"])
    add_modules(folder, {"pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True})
    save_json(folder / "sentence_bert_config.json", {"max_seq_length": 100})
    metadata = read_metadata(locate_gguf(str(folder)))
    assert metadata["qwen3.pooling_type"] == llama_cpp.LLAMA_POOLING_TYPE_LAST
    assert metadata["qwen3.context_length"] == 100


@pytest.mark.parametrize(
    ("pooling", "more", "cause"),
    [({"pooling_mode_max_tokens": True}, [], "pools by max"), ({"pooling_mode": "mean"}, ["Dense"], "Dense")],
)
def test_modules_that_would_change_the_vectors_are_refused(checkpoint, pooling, more, cause):
    add_modules(checkpoint, pooling, *more)
    with pytest.raises(ConfigError, match=cause):
        locate_gguf(str(checkpoint))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_type": "gpt2"}, "architecture is gpt2.*GGUF build.*convert_hf_to_gguf"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "neither generates nor embeds"),
        ({"quantization_config": {"quant_method": "awq"}}, "already quantized"),
        ({"hidden_act": "relu"}, "activation is relu"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope scaling is dynamic"),
        ({"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 8}}, "YaRN"),
        ({"rope_scaling": {"type": "linear"}}, "lack 'factor'"),
        ({"hidden_size": "wide"}, "malformed"),
        ({"vocab_size": 100}, "more tokens than"),
        ({"vocabulary": byte_pairs(r"\w+")}, "splits words in an unknown way"),
        ({"weights": random_weights(tied=True)}, "no lm_head.weight"),
        ({"weights": {"mystery": random_weights()["model.norm.weight"]}}, "unknown tensor, mystery"),
    ],
)
def test_what_would_run_wrongly_is_refused(tmp_path, cache, options, cause):
    with pytest.raises(ConfigError, match=cause):
        locate_gguf(str(save_checkpoint(tmp_path / "m", **options)))
    assert not list(cache.rglob("*.gguf"))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model-00002-of-00002.safetensors"])
@pytest.mark.parametrize("kept", [None, 0, 0.01, 0.99])
def test_a_missing_or_cut_file_is_named(tmp_path, name, kept):
    path = save_checkpoint(tmp_path / "m", shards=2) / name
    content = path.read_bytes()
    path.unlink()
    if kept is not None:
        path.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(ConfigError, match=name):
        locate_gguf(str(path.parent))


def test_an_unknown_precision_lists_the_known(checkpoint):
    with pytest.raises(ConfigError, match="Q8_0, F16, BF16, F32, not to Q4_K_M"):
        locate_gguf(f"{checkpoint}:Q4_K_M")
