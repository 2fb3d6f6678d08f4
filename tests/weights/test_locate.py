import pytest

from streamkit.core.errors import ConfigError
from streamkit.weights.gguf_choice import choose_gguf
from streamkit.weights.locate import locate_gguf
from streamkit.weights.templates import read_chat_template
from tests.weights.checkpoints import TEMPLATE, save_json

NAMES = [
    "README.md",
    "imatrix.gguf",
    "m-BF16.gguf",
    "m-Q4_K.gguf",
    "m-Q4_K_M.gguf",
    "m-UD-Q4_K_M.gguf",
    "m.f16.gguf",
    "mmproj-F32.gguf",
    "Q8_0/m-00001-of-00002.gguf",
    "Q8_0/m-00002-of-00002.gguf",
]


@pytest.fixture
def gguf(checkpoint, tmp_path):
    return locate_gguf(str(checkpoint)).rename(tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        (None, "m-Q4_K_M.gguf"),
        ("q4_k", "m-Q4_K.gguf"),
        ("UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        ("F16", "m.f16.gguf"),
        ("m-BF16.gguf", "m-BF16.gguf"),
        ("Q8_0", "Q8_0/m-00001-of-00002.gguf"),
        ("F32", None),
    ],
)
def test_a_quant_picks_one_model(quant, chosen):
    assert choose_gguf(NAMES, quant) == chosen


def test_a_file_is_found_by_any_path(gguf, monkeypatch):
    monkeypatch.setenv("HOME", str(gguf.parent))
    assert locate_gguf(str(gguf)) == locate_gguf("m.gguf", gguf.parent) == locate_gguf("~/m.gguf") == gguf


def test_a_folder_of_gguf_files_works_like_a_repo(gguf):
    assert locate_gguf(str(gguf.parent)) == gguf
    gguf.with_name("other.gguf").touch()
    with pytest.raises(ConfigError, match=r"choose from m\.gguf, other\.gguf"):
        locate_gguf(str(gguf.parent))
    assert locate_gguf(f"{gguf.parent}:m.gguf") == gguf


@pytest.mark.parametrize("source", ["", "nothing", "models/nothing.gguf", "./a/b", "a/b/c:f16"])
def test_a_missing_path_says_what_a_source_can_be(tmp_path, source):
    with pytest.raises(ConfigError, match="give a GGUF file, a safetensors folder or a hub repo"):
        locate_gguf(source, tmp_path)


def test_a_path_that_the_system_refuses_is_a_config_error():
    with pytest.raises(ConfigError, match="too long"):
        locate_gguf("x" * 5000)


def test_a_folder_without_weights_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="has no GGUF or safetensors weights"):
        locate_gguf(str(tmp_path))


def test_a_file_cut_anywhere_is_refused(gguf):
    whole = gguf.read_bytes()
    for length in [*range(0, 9000, 97), len(whole) // 2, len(whole) - 32]:
        gguf.write_bytes(whole[:length])
        with pytest.raises(ConfigError, match=r"m\.gguf is (cut short|not a GGUF file)"):
            locate_gguf(str(gguf))


@pytest.mark.parametrize("content", [b"version https://git-lfs", b"GGUF\3\0\0\0" + b"\xff" * 99])
def test_other_content_is_refused(gguf, content):
    gguf.write_bytes(content)
    with pytest.raises(ConfigError, match=r"not a GGUF file|corrupt"):
        locate_gguf(str(gguf))


def test_a_missing_part_is_named(gguf):
    first = gguf.rename(gguf.with_name("m-00001-of-00002.gguf"))
    with pytest.raises(ConfigError, match="m-00002-of-00002"):
        locate_gguf(str(first))


def test_the_template_is_the_same_before_and_after_conversion(checkpoint, gguf):
    assert read_chat_template(str(checkpoint)) == read_chat_template(str(gguf)) == (TEMPLATE, "<s>", "</s>")


def test_of_named_templates_the_default_is_read(checkpoint):
    named = [{"name": "rag", "template": "other"}, {"name": "default", "template": "usual"}]
    save_json(checkpoint / "tokenizer_config.json", {"chat_template": named})
    assert read_chat_template(str(checkpoint)) == ("usual", "", "")


def test_a_model_without_a_template_says_so(checkpoint):
    save_json(checkpoint / "tokenizer_config.json", {})
    for source in (checkpoint, locate_gguf(str(checkpoint))):
        with pytest.raises(ConfigError, match="has no chat template"):
            read_chat_template(str(source))
