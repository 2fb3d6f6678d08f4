import tomllib

import pytest

from streamkit.core.errors import ConfigError
from streamkit.dialects import table
from streamkit.dialects.known import names
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING
from streamkit.dialects.parser import parse


def test_every_alias_and_sign_names_a_dialect():
    assert {*names.CALL_ALIASES.values(), *(row[0] for row in names.CALL_SIGNS)} <= CALLS.keys()
    assert {*names.REASONING_ALIASES.values(), *(row[0] for row in names.REASONING_SIGNS)} <= REASONING.keys()
    assert not (names.CALL_ALIASES.keys() & CALLS.keys() or names.REASONING_ALIASES.keys() & REASONING.keys())


@pytest.mark.parametrize(("name", "signs"), [(row[0], row[1:]) for row in names.CALL_SIGNS])
def test_no_sign_is_hidden_by_an_earlier_one(name, signs):
    assert table.recognise(" ".join(signs)).calls.name == name


def test_other_servers_names_work():
    assert table.dialect("minimax-m2", "deepseek-r1") == table.dialect("minimax_m2", "think_open")
    assert table.dialect("gpt-oss").reasoning.name == "harmony"


def test_a_dialect_declared_in_toml():
    declared = tomllib.loads("""
        call = "<do {name}>{arguments}</do>"
        arguments = { kind = "tags", argument = "<{key}>{value}</{key}>" }
    """)
    (call,) = parse("<do paint><html><b>bold</b></html><coats>2</coats></do>", declared).calls
    assert (call.name, call.arguments) == ("paint", '{"html": "<b>bold</b>", "coats": 2}')


def test_a_dialect_like_another():
    text = '@calls[{"name": "a", "arguments": {}}]'
    assert parse(text, {"like": "granite", "open": "@calls["}).calls[0].name == "a"


def test_a_nested_object_is_read_in_its_written_order():
    declared = {
        "call": '<c>{"type": "function", "function": {"name": "{name}", "arguments": {arguments}}}</c>'
    }
    choice = parse('<c>{"type":"function","function":{"name":"a","arguments":{"b":1}}}</c>', declared)
    assert (choice.text, choice.calls[0].arguments) == ("", '{"b":1}')


def test_a_dialect_in_a_module():
    assert table.call_dialect("streamkit.dialects.machines.calls:IMMEDIATE").name == "immediate"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hermez", "did you mean 'hermes'"),
        ("json:dumps", "is not a CallDialect"),
        ({"call": "{name}"}, "needs {name} and one {arguments}"),
        ({"call": "{arguments}{name}"}, "before {arguments}"),
        ({"like": "hermes", "opne": "x"}, "unknown field `opne`"),
        ({"like": "glm", "arguments": {"kind": "tags", "argument": "{key}={value}"}}, "closing text"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(ConfigError, match=message):
        table.call_dialect(spec)
