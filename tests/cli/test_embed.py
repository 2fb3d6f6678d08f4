import json
import subprocess
import sys

import pytest

from tests.protocols.embeddings.reference import LONG, SHORT, agrees
from tests.support import EMBEDDING_MODEL


def embed(*arguments, stdin=b""):
    command = [sys.executable, "-c", "from streamkit.cli import main; main()", "embed", EMBEDDING_MODEL]
    return subprocess.run(
        [*command, "--threads", "1", *arguments], input=stdin, capture_output=True, timeout=300
    )


def test_each_line_of_a_windows_file_gets_its_vector(tmp_path):
    cases = [SHORT[0], SHORT[1], LONG]
    path = tmp_path / "lines.txt"
    path.write_bytes("\r\n \r\n".join(case["text"] for case in cases).encode("utf-8-sig"))
    lines = map(json.loads, embed(path, "--truncate", "--dimensions", "64").stdout.splitlines())
    for line, case in zip(lines, cases, strict=True):
        assert (line["text"], len(line["embedding"])) == (case["text"].rstrip(), 64) and agrees(
            line["embedding"], case
        )


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([], f"a\n\n{LONG['text']}\n".encode(), "line 3 is too long"),
        ([], b"caf\xe9", "not UTF-8"),
        ([], b"\n \n", "holds no text"),
        (["missing.txt"], b"", "cannot read missing.txt"),
    ],
    ids=["long", "latin-1", "blank", "missing"],
)
def test_bad_input_gets_one_message(arguments, stdin, cause):
    result = embed(*arguments, stdin=stdin)
    assert result.returncode != 0 and not result.stdout
    assert cause in result.stderr.decode() and b"Traceback" not in result.stderr
