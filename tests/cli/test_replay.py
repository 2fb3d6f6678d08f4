import asyncio
from contextlib import suppress
from html.parser import HTMLParser

import pytest

from streamkit import BackendError, ConfigError, Request, Tool
from streamkit.cli.replay import replay
from streamkit.models.opening import make_model
from streamkit.pipelines import prebuilt
from streamkit.recording import record
from streamkit.testing import ScriptedBackend

CALL = ["Look. <tool", '_call>\n{"name": "f", ', '"arguments": {"a": 1}}\n</tool_call>']
MARKUP = "</code></pre><script>alert(1)</script>\x1b[2J\u202e"


@pytest.fixture
def saved(tmp_path):
    def save(script, text="Hi", **fields):
        model = make_model(record(ScriptedBackend(script), tmp_path / "saved"), "m")
        with suppress(BackendError):
            asyncio.run(prebuilt(model).collect(Request.user(text, model="m", tools=(Tool("f"),), **fields)))
        return next((tmp_path / "saved").iterdir())

    return save


def test_it_shows_what_each_stage_received_held_and_emitted(saved, capsys):
    replay(saved(CALL))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "tool_call_jail received Text 'Look. <tool' emitted Text 'Look. ' holds '<tool'" in lines
    assert "fix_finish_reason received Finish stop emitted Finish tool_calls" in lines
    assert lines[-2:] == ["""call: 'f' '{"a": 1}'""", "finish: tool_calls"]


def test_a_stream_that_was_stopped_early_replays_the_same(saved, capsys):
    replay(saved(["a EN", "D b", "c"], stop=("END",)))
    assert capsys.readouterr().out.endswith("text: 'a '\nfinish: stop\n")


@pytest.mark.parametrize("script", [["a", BackendError("lost")], BackendError("lost")])
def test_a_failure_is_shown(saved, capsys, script):
    replay(saved(script))
    assert capsys.readouterr().out.endswith("error: 'lost'\n")


def test_a_config_brings_its_stages_and_parsers_and_opens_no_model(saved, tmp_path, capsys):
    config = tmp_path / "streamkit.toml"
    config.write_text("""
        models.m = { source = "absent.gguf", tool_parser = "none" }
        insert = [{ stage = { use = "redact", pattern = "Look" }, after = "fan_out" }]
    """)
    replay(saved(CALL), config)
    assert "text: '[redacted]. <tool_call>" in capsys.readouterr().out


def test_model_text_stays_text(saved, tmp_path, capsys):
    path, page, tags = saved([MARKUP, BackendError(MARKUP)], MARKUP), tmp_path / "page.html", set()
    replay(path)
    assert capsys.readouterr().out.replace("\n", "").isprintable()
    replay(path, html=page)
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(page.read_text())
    assert "table" in tags
    assert not tags & {"script", "src", "href"}
    assert page.stat().st_mode & 0o777 == 0o600


def test_mistakes_get_a_message(saved, tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        replay(tmp_path / "absent.jsonl")
    path = saved("a")
    with pytest.raises(ConfigError, match="did you mean 'chat'"):
        replay(path, endpoint="chats")
    with pytest.raises(ConfigError, match="No such file"):
        replay(path, html=tmp_path / "absent" / "page.html")
