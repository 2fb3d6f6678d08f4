import subprocess
import sys

import pytest

from streamkit.core.errors import ConfigError
from streamkit.weights.conversion.tensors import Tensor
from streamkit.weights.locate import locate_gguf
from tests.weights.checkpoints import random_weights, save_weights


def test_a_model_is_converted_once_with_progress_on_stderr(checkpoint, capsys):
    first = locate_gguf(str(checkpoint))
    shown = capsys.readouterr()
    assert "Converting tiny to Q8_0" in shown.err and not shown.out
    assert locate_gguf("tiny", checkpoint.parent) == first
    assert capsys.readouterr() == ("", "")


def test_changed_weights_of_the_same_size_replace_the_old_file(checkpoint, cache):
    before = locate_gguf(str(checkpoint)).read_bytes()
    negated = {name: -values for name, values in random_weights().items()}
    save_weights(checkpoint / "model.safetensors", negated, "BF16")
    after = locate_gguf(str(checkpoint))
    assert after.read_bytes() != before
    assert list(cache.rglob("*.gguf")) == [after]


def test_a_new_template_is_noticed(checkpoint):
    locate_gguf(str(checkpoint))
    (checkpoint / "chat_template.jinja").write_text("a newer template")
    assert b"a newer template" in locate_gguf(str(checkpoint)).read_bytes()


def test_a_damaged_copy_is_made_again(checkpoint):
    path = locate_gguf(str(checkpoint))
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert locate_gguf(str(checkpoint)).read_bytes() == whole


def test_a_full_disk_leaves_nothing_behind(checkpoint, cache, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Tensor, "blocks", full)
    with pytest.raises(ConfigError, match=r"STREAMKIT_CACHE.*No space left"):
        locate_gguf(str(checkpoint))
    assert not [path for path in cache.rglob("*") if path.is_file() and path.name != "lock"]


def test_of_processes_that_start_together_one_converts(checkpoint):
    code = "from streamkit.weights.locate import locate_gguf; print(flush=True); print(locate_gguf(input()))"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(checkpoint, file=process.stdin, flush=True)
    results = [process.communicate(timeout=60) for process in processes]
    assert {out.strip() for out, _ in results} == {str(locate_gguf(str(checkpoint)))}
    assert sum("Converting" in err for _, err in results) == 1
