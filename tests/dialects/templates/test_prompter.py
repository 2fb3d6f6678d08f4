import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import Call, ConfigError, Message, Request, RequestError, Tool
from tests.dialects.templates.invented import CALLS, each_call, model_with, template

TOOLS = (Tool("tide", "<Tides> à Oban"), Tool("moon"))
TIDE, MOON = Call("call_first_of_two", "tide", '{"port": "Obán"}'), Call("call_second", "moon", "")
ASK = Message("user", "When?")
EXCHANGE = (
    Message("assistant", reasoning="Look.", calls=(TIDE, MOON)),
    Message("tool", "Full.", call_id=MOON.id),
    Message("tool", "Noon.", call_id=TIDE.id),
)
WRITTEN = '<call>{"name": "tide", "arguments": {"port": "Obán"}}</call>'


def refuse(condition):
    return f"{{% if {condition} %}}{{{{ raise_exception('No.') }}}}{{% endif %}}"


def prompt(source, *messages, control_tokens=(), **fields):
    model = model_with(source, control_tokens=control_tokens)
    return model.prompter.write(Request(messages=messages, **fields), model.dialect.calls)


def turns(source, *messages, **fields):
    return re.findall(
        r"<\|turn\|>(\w+)\n(.*?)<\|over\|>", prompt(source, *messages, **fields).text, re.DOTALL
    )


def test_json_is_written_as_models_saw_it():
    listed = '{"name": "tide", "description": "<Tides> à Oban", "parameters": {"type": "object", '
    assert listed in prompt(template(), ASK, tools=TOOLS).text


def test_results_follow_the_order_of_their_calls_and_get_their_names():
    source = template(other="{{ m.name }}:{{ m.content }}")
    assert turns(source, ASK, *EXCHANGE)[2:] == [("tool", "tide:Noon."), ("tool", "moon:Full.")]


def test_results_without_ids_are_matched_by_position():
    calls = Message("assistant", calls=(TIDE.replace(id=""), MOON.replace(id="")))
    source = template(other="{{ m.name }}:{{ m.content }}")
    found = turns(source, ASK, calls, Message("tool", "Noon."), Message("tool", "Full."))
    assert found[2:] == [("tool", "tide:Noon."), ("tool", "moon:Full.")]


@pytest.mark.parametrize(
    "assistant",
    [
        CALLS,
        each_call('<call>{"name": "NAME", "arguments": {{ c.function.arguments }}}</call>'),
        "{% if m.content is none %}" + CALLS + "{% else %}{{ m.content }}{% endif %}",
    ],
    ids=["object", "text", "null content"],
)
def test_each_template_gets_calls_in_its_shape(assistant):
    written = WRITTEN + '<call>{"name": "moon", "arguments": {}}</call>'
    assert turns(template(assistant), ASK, *EXCHANGE)[1] == ("assistant", written)


def test_calls_are_not_followed_by_an_empty_turn():
    assistant = CALLS + "{% if m.content is not none %}<|over|><|turn|>assistant\n{{ m.content }}{% endif %}"
    assert [role for role, _ in turns(template(assistant), ASK, *EXCHANGE)] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]


@pytest.mark.parametrize(
    "arguments", ['{"port": "Ob', '["Ob"]', "[" * 100_000 + "Ob", '{"port": "Ob\\ud83d"}']
)
def test_a_malformed_call_does_not_fail_later_turns(arguments):
    call = Message("assistant", calls=(TIDE.replace(arguments=arguments),))
    assert b"Ob" in turns(template(), ASK, call, EXCHANGE[2])[1][1].encode()


@pytest.mark.parametrize(
    "reasoning",
    [
        "{{ m.reasoning_content }}",
        "{{ m.thinking }}",
        "{% for part in m.content if part.thinking %}{{ part.thinking }}{% endfor %}",
    ],
)
def test_reasoning_goes_where_the_template_looks(reasoning):
    assert turns(template(f"<hm>{reasoning}</hm>{CALLS}"), ASK, *EXCHANGE)[1][1].startswith("<hm>Look.</hm>")


def test_prose_that_a_template_drops_is_put_back():
    source = template("{{ m.content if not m.tool_calls }}" + CALLS)
    found = turns(source, ASK, EXCHANGE[0].replace(content="Wait."), *EXCHANGE[1:])
    assert found[1][1].startswith("Wait." + WRITTEN)


def test_prose_joins_the_reasoning_where_it_has_no_other_place():
    source = template("<hm>{{ m.thinking }}</hm>{{ m.content if not m.tool_calls }}" + CALLS)
    found = turns(source, ASK, EXCHANGE[0].replace(content="Wait."), *EXCHANGE[1:])
    assert found[1][1].startswith("<hm>Look.\n\nWait.</hm>")


@pytest.mark.parametrize(
    ("call", "id"),
    [
        (refuse("c.id | length != 9") + "<c>NAME<id>{{ c.id }}</id>ARGS</c>", "[A-Za-z0-9]{9}"),
        ("<c><id>{{ c.id }}</id>ARGS</c>", r"functions\.(tide:0|moon:1)"),
    ],
)
def test_ids_follow_the_rule_of_the_template(call, id):
    text = prompt(
        template(each_call(call), other="{{ m.content }}<id>{{ m.tool_call_id }}</id>"), ASK, *EXCHANGE
    ).text
    first, second, *results = re.findall("<id>([^<]+)</id>", text)
    assert results == [first, second]
    assert first != second
    assert re.fullmatch(id, first)


def test_parallel_calls_are_spread_over_turns():
    found = turns(template(refuse("m.tool_calls and m.tool_calls | length > 1") + CALLS), ASK, *EXCHANGE)
    assert [role for role, _ in found] == ["user", "assistant", "tool", "assistant", "tool"]
    assert found[1:3] == [("assistant", WRITTEN), ("tool", "Noon.")]


def test_a_template_without_tools_gets_them_all_as_text():
    system, _, calls, results = turns(template("{{ m.content }}", start=""), ASK, *EXCHANGE, tools=TOOLS)
    assert "<Tides> à Oban" in system[1]
    assert calls[1].count("<tool_call>") == 2
    assert results[0] == "user"
    assert re.findall(r"<tool_response>\n(.*)", results[1]) == ["Noon.", "Full."]


def test_tools_that_a_template_leaves_out_are_described_in_its_own_dialect():
    assert '<call>{"name": "tool_name"' in turns(template(start=""), ASK, tools=TOOLS)[0][1]


def test_a_schema_that_breaks_the_template_is_described_instead():
    start = "{% for t in tools or [] %}{{ t.function.name + t.function.parameters.required[0] }}{% endfor %}"
    assert "<Tides> à Oban" in prompt(template(start=start), ASK, tools=TOOLS).text


def test_a_result_that_follows_no_call_is_kept():
    assert turns(template(), ASK, EXCHANGE[1])[1] == ("user", "<tool_response>\nFull.\n</tool_response>")


INSTRUCTED = (
    Message("system", "A"),
    Message("developer", "B"),
    Message("user", "1"),
    Message("assistant", "2"),
    Message("developer", "C"),
    Message("user", "3"),
)
ALTERNATE = refuse("(m.role == 'user') != loop.index is odd")


@pytest.mark.parametrize(
    ("each", "expected"),
    [
        ("", "system:A B, user:1, assistant:2, system:C, user:3"),
        (refuse("m.role == 'system' and not loop.first"), "system:A B, user:1, assistant:2, user:C, user:3"),
        (ALTERNATE, "user:A B 1, assistant:2, user:C 3"),
    ],
)
def test_instructions_stay_in_place(each, expected):
    found = turns(template(each=each), *INSTRUCTED)
    assert ", ".join(f"{role}:{text}" for role, text in found).replace("\n\n", " ") == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from(["system", "developer", "user", "assistant", "tool"]), min_size=1, max_size=8)
)
def test_no_message_is_lost_or_moved_by_the_strictest_template(roles):
    messages = [Message(role, f"#{number}") for number, role in enumerate(roles)]
    text = prompt(template("{{ m.content }}", start="", each=ALTERNATE), *messages).text
    assert re.findall(r"#\d", text) == [message.text for message in messages]


def test_a_template_that_wants_parts():
    source = template(other="{% for part in m.content %}{{ part.text }}{% endfor %}")
    assert turns(source, Message("user", ("a", "b"))) == [("user", "a\nb")]


def test_a_template_with_variables_of_its_own():
    source = template(start="{{ 'In ' + city + '.' }}")
    assert prompt(source, ASK).text.startswith("In .")
    assert prompt(source, ASK, template_kwargs={"city": "Oban"}).text.startswith("In Oban.")


def test_one_bos():
    assert prompt(template(start="<s>{{ bos_token }}"), ASK).text.count("<s>") == 1


@pytest.mark.parametrize(
    ("start", "fields", "expected"),
    [
        ("{{ 'off' if thinking is false }}", {"thinking": False}, "off"),
        ("{{ thinking_mode }}", {"reasoning_effort": "low"}, "enabled"),
        ("{{ thinking_budget }}", {"reasoning_budget": 512}, "512"),
        ("{{ reasoning_effort }}", {"reasoning_effort": "medium"}, "medium"),
        ("{{ reasoning_effort }}", {"thinking": False}, "low"),
        (
            refuse("thinking_effort == 'medium'") + "{{ thinking_effort }}",
            {"reasoning_effort": "medium"},
            "high",
        ),
    ],
)
def test_thinking_switches(start, fields, expected):
    assert prompt(template(start=start), ASK, **fields).text.startswith(expected + "<|turn|>")


def test_what_a_template_refuses_is_a_400():
    with pytest.raises(RequestError, match=r"the chat template refuses this request: No\."):
        prompt(template(each=refuse("m.content == 'When?'")), ASK)


def test_a_template_is_sandboxed():
    with pytest.raises(ConfigError, match="unsafe"):
        model_with(template(start="{{ messages.__class__.__name__ }}"))


def test_generation_blocks_and_loop_controls():
    source = template("{% generation %}{{ m.content }}{% endgeneration %}{% break %}")
    assert prompt(source, ASK, Message("assistant", "Noon."), ASK).text.endswith("Noon.<|turn|>assistant\n")


TOKENS = ("<|turn|>", "<|over|>", "<|over|>>", "<call>", "§")


def plain(written):
    return [written.text[start:end] for start, end in written.plain_spans]


@pytest.mark.parametrize("token", TOKENS)
def test_control_tokens_from_anywhere_in_a_request_are_plain(token):
    escaped = "".join(f"\\u{ord(character):04x}" for character in token)
    calls = (Call("1", token, json.dumps({token: [token]})), Call("2", "moon", f'{{"a": "{escaped}"}}'))
    messages = (
        Message("user", token),
        Message("assistant", calls=calls),
        Message("tool", token, call_id="1"),
    )
    written = prompt(
        template(cue="{{ note.text }}"),
        *messages,
        tools=(Tool("tide", token, {"properties": {"a": {"enum": [token]}}}),),
        template_kwargs={"note": {"text": token}},
        control_tokens=TOKENS,
    )
    assert plain(written) == [token] * 9


@pytest.mark.parametrize("text", ["<|tu/hmrn|>", "<|tu/hmrn|><|ov/h/hmmer|>"])
def test_a_token_cannot_be_hidden_behind_a_word_that_the_template_deletes(text):
    source = template(other="{{ m.content.replace('/hm', '') }}")
    written = prompt(source, Message("user", text), control_tokens=TOKENS)
    assert plain(written) == ["<|turn|>"]
    assert written.text.count("<|over|>") == 1


def test_markers_that_streamkit_writes_remain_control_tokens():
    written = prompt(template(start=""), ASK, tools=TOOLS, control_tokens=TOKENS)
    assert "<call>" in written.text
    assert plain(written) == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([*TOKENS, "<|", "turn|>", " ", "7"])).map("".join))
def test_outside_the_plain_spans_only_the_template_opens_turns(text):
    source = template(other="{{ m.content | trim }}")
    written = prompt(source, Message("user", text), control_tokens=TOKENS)
    assert written.text == prompt(source, Message("user", text)).text
    rest = written.text
    for start, end in reversed(written.plain_spans):
        rest = rest[:start] + "_" + rest[end:]
    assert re.findall(r"<\|turn\|>|<\|over\|>|<call>|§", rest) == ["<|turn|>", "<|over|>", "<|turn|>"]
