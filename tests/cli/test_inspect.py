import tomllib

from streamkit.cli.inspect import inspect
from streamkit.dialects.table import call_dialect
from tests.dialects.templates.invented import each_argument, each_call, model_with, template
from tests.support import CHAT_MODEL


def report(tmp_path, capsys, source, **options):
    (tmp_path / "t.jinja").write_text(source)
    inspect(str(tmp_path / "t.jinja"), **options)
    return capsys.readouterr().out


def test_a_jinja_file(tmp_path, capsys):
    shown = report(
        tmp_path, capsys, template(cue="<hm>{{ '</hm>' if enable_thinking is false }}"), prompt=True
    )
    assert (
        '<hm>I need the tides.</hm><call>{"name": "tide", "arguments": {"port": "Oban", "days": 3}}</call>'
        in shown
    )
    assert "Thinking switch: enable_thinking" in shown
    assert "When is high tide?" in shown


def test_the_description_is_toml_that_declares_the_same_dialect(tmp_path, capsys):
    source = template(
        "{{ m.content }}" + each_call("<f NAME>" + each_argument("<p {{ k }}>TEXT</p>\n") + "</f>")
    )
    declared = tomllib.loads(
        report(tmp_path, capsys, source).partition("custom\n")[2].partition("Reasoning")[0]
    )
    assert call_dialect(declared) == model_with(source).dialect.calls


def test_calls_that_cannot_be_understood(tmp_path, capsys):
    source = template(each_call("{{ c.function.arguments.values() | join }}"))
    assert "set tool_parser" in report(tmp_path, capsys, source)


def test_a_template_cannot_drive_the_terminal(tmp_path, capsys):
    assert "\x1b" not in report(tmp_path, capsys, template(start="\x1b[2J"), prompt=True)


def test_a_hub_repo(capsys):
    inspect(CHAT_MODEL)
    assert "tools are described in the system prompt" in capsys.readouterr().out
