import json
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [str(Path(sys.executable).with_name("streamkit")), "parse"]
TEXT = "<think>\nHm\n</think>\nSo é\n"
TEXT += "<tool_call>\n<function=f>\n<parameter=a>\n007\n</parameter>\n</function>\n</tool_call>\n"


def run(data, *options):
    return subprocess.run([*COMMAND, *options], input=data, capture_output=True, check=False)


def test_a_file_saved_on_windows(tmp_path):
    tools = tmp_path / "tools.json"
    function = {"name": "f", "parameters": {"properties": {"a": {"type": "string"}}}}
    tools.write_text(json.dumps([{"type": "function", "function": function}]), encoding="utf-8-sig")
    data = TEXT.replace("\n", "\r\n").encode("utf-8-sig")
    printed = json.loads(
        run(data, "--tool-parser=qwen3_coder", "--reasoning-parser=think", f"--tools={tools}").stdout
    )
    assert (printed["reasoning"], printed["content"]) == ("Hm", "So é")
    assert [(call["name"], call["arguments"]) for call in printed["tool_calls"]] == [("f", '{"a": "007"}')]


def test_events_are_printed_before_the_input_ends():
    command = [*COMMAND, "--reasoning-parser=think", "--events"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"<think>Hm")
        assert json.loads(process.stdout.readline()) == {"event": "Reasoning", "text": "Hm"}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", [], "--tool-parser"),
        (b"\xff\xfe", ["--tool-parser=hermes"], "not UTF-8"),
        (b"", ["--tool-parser=hermes", f"--tools={__file__}"], "list of tools"),
    ],
)
def test_bad_input_is_named(data, options, message):
    done = run(data, *options)
    assert done.returncode != 0
    assert message in " ".join(done.stderr.decode().split())
    assert b"Traceback" not in done.stderr
