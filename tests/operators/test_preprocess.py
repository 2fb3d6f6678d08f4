import json
import threading

import pytest

from streamkit import (
    Call,
    Image,
    Json,
    Message,
    Model,
    Profile,
    Prompt,
    Request,
    RequestError,
    Sampling,
    Tool,
    ToolChoice,
)
from streamkit import operators as op
from streamkit.core.dialect import Dialect
from streamkit.models.opening import make_model
from streamkit.testing import ScriptedBackend
from tests.dialects.templates.invented import model_with, template

TIDE, MOON = Tool("tide", "Tide times."), Tool("moon")
THINKING = template(cue="{{ '<think>' if enable_thinking is not false else '<think></think>' }}")
HISTORY = (
    Message("user", "When?"),
    Message("assistant", calls=(Call("1", "tide", '{"port": "Oban"}'),)),
    Message("tool", "At noon.", call_id="1"),
)


def upstream(**options):
    return make_model(ScriptedBackend("", profile=Profile(sees_images=True)), **options)


async def prepared(model, **fields):
    return await op.preprocess(model).result(Request.user("Hi").replace(**fields))


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("n", {"n": 0, "messages": ()}),
        ("n", {"n": 129}),
        ("max_tokens", {"max_tokens": -1}),
        ("logprobs", {"logprobs": 21}),
        ("temperature", {"sampling": Sampling(temperature=2.5)}),
        ("temperature", {"sampling": Sampling(temperature=float("nan"))}),
        ("top_p", {"sampling": Sampling(top_p=-0.1)}),
        ("seed", {"sampling": Sampling(seed=2**64)}),
        ("logit_bias", {"sampling": Sampling(logit_bias={1: 101})}),
        ("logit_bias", {"sampling": Sampling(logit_bias={-1: 1})}),
        ("stop", {"stop": ("x",) * 65}),
        ("stop", {"stop": ("x" * 1025,)}),
        ("tools", {"tools": (TIDE, TIDE)}),
        ("tools", {"tools": (Tool(""),)}),
        ("tools", {"tools": tuple(Tool(f"t{number}") for number in range(2049))}),
        ("messages", {"messages": ()}),
        ("messages", {"messages": (Message("user", ("See", Image("data:,"))),)}),
        ("chat_template_kwargs", {"template_kwargs": {"messages": []}}),
        ("chat_template_kwargs", {"template_kwargs": {"chat_template": "{{ 1 }}"}}),
        ("continue_final_message", {"messages": HISTORY[:2], "continue_final_message": True}),
    ],
)
async def test_a_refusal_names_the_parameter(param, fields):
    with pytest.raises(RequestError, match=f"^{param}: ") as refusal:
        await prepared(model_with(template()), **fields)
    assert (refusal.value.status, refusal.value.param) == (400, param)


async def test_the_limits_themselves_are_allowed():
    request = await prepared(model_with(template()), n=128, max_tokens=0, logprobs=20)
    assert request.prompt.text == "<|turn|>user\nHi<|over|><|turn|>assistant\n"


async def test_a_model_that_only_embeds():
    with pytest.raises(RequestError, match="does not generate"):
        await prepared(make_model(ScriptedBackend("", profile=Profile(generates=False))))


async def test_without_a_template_only_raw_completions_work():
    model = Model("base", ScriptedBackend("", profile=Profile(takes_prompt=True)))
    with pytest.raises(RequestError, match="set its chat_template"):
        await prepared(model)
    assert (await prepared(model, messages=(), prompt=Prompt("Once"))).prompt == Prompt("Once")


async def test_a_raw_completion_gets_no_dialect():
    request = await prepared(model_with(THINKING), messages=(), prompt=Prompt("<think>"))
    assert (request.dialect, request.reasoning_open) == (Dialect(), False)


@pytest.mark.parametrize(
    ("fields", "is_open"),
    [
        ({}, True),
        ({"thinking": False}, False),
        ({"reasoning_effort": "none"}, False),
        ({"thinking": True, "template_kwargs": {"enable_thinking": False}}, False),
    ],
)
async def test_whether_reasoning_is_open(fields, is_open):
    assert (await prepared(model_with(THINKING), **fields)).reasoning_open is is_open
    assert (await prepared(upstream(reasoning_parser="think_open"), **fields)).reasoning_open is is_open


@pytest.mark.parametrize(
    ("begun", "is_open"), [("It is ", False), ("<think>So", True), ("<think></think>", False)]
)
async def test_continuing_the_final_message(begun, is_open):
    messages = (HISTORY[0], Message("assistant", begun))
    request = await prepared(model_with(THINKING), messages=messages, continue_final_message=True)
    assert request.prompt.text.endswith("assistant\n" + begun)
    assert request.reasoning_open is is_open


@pytest.mark.parametrize("source", [THINKING, template(start="")])
async def test_a_constraint_does_the_choosing_so_that_the_prompt_stays_the_same(source):
    model = model_with(source)
    free = await prepared(model, tools=(TIDE, MOON))
    forced = await prepared(model, tools=(TIDE, MOON), tool_choice=ToolChoice.named("tide"))
    assert (forced.prompt, forced.dialect) == (free.prompt, model.dialect)


async def test_tool_choice_none_offers_no_tools():
    request = await prepared(model_with(template()), tools=(TIDE,), tool_choice=ToolChoice("none"))
    assert "tide" not in request.prompt.text


@pytest.mark.parametrize("options", [{"enforces_patterns": False}, {"tool_parser": "none"}])
@pytest.mark.parametrize(
    ("choice", "asked"),
    [(ToolChoice.named("tide"), "only its arguments"), (ToolChoice("required"), "JSON array")],
)
async def test_a_forced_call_without_a_dialect_is_asked_for_bare(options, choice, asked):
    request = await prepared(model_with(template(), **options), tools=(TIDE,), tool_choice=choice)
    assert request.dialect.calls is None
    assert asked in request.prompt.text
    assert request.prompt.text.count("Tide times.") == 1


async def test_reasoning_is_closed_for_a_backend_that_constrains_from_the_first_token():
    request = await prepared(model_with(THINKING, enforces_patterns=False), output=Json())
    assert request.prompt.text.endswith("<think></think>")
    assert not request.reasoning_open


@pytest.mark.parametrize("tool_parser", ["auto", "none"])
async def test_an_upstream_that_handles_tools_gets_the_messages_untouched(tool_parser):
    request = await prepared(upstream(tool_parser=tool_parser), messages=HISTORY, tools=(TIDE,))
    assert (request.messages, request.tools, request.dialect) == (HISTORY, (TIDE,), Dialect())


async def test_an_upstream_whose_text_is_parsed_gets_tools_as_text():
    picture = Image("data:,")
    messages = (*HISTORY[:2], HISTORY[2].replace(content=("At noon.", picture)))
    request = await prepared(upstream(tool_parser="hermes"), messages=messages, tools=(TIDE,))
    system, _, call, result = request.messages
    assert "Tide times." in system.text
    assert call == Message(
        "assistant", '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>'
    )
    assert result == Message("user", ("<tool_response>\nAt noon.\n</tool_response>", picture))
    assert (request.tools, request.dialect.calls.name) == ((TIDE,), "hermes")


async def test_only_a_large_conversation_leaves_the_event_loop(monkeypatch):
    model, threads = model_with(template()), []
    write = model.prompter.write

    def watched(*args, **options):
        threads.append(threading.current_thread())
        return write(*args, **options)

    monkeypatch.setattr(model.prompter, "write", watched)
    await prepared(model)
    await prepared(model, messages=(Message("user", "tide " * 200_000),))
    assert [thread is threading.main_thread() for thread in threads] == [True, False]


async def test_deep_nesting_is_refused():
    schema = {}
    for _ in range(5000):
        schema = {"items": schema}
    with pytest.raises(RequestError, match="nested too deeply"):
        await prepared(model_with(template()), tools=(Tool("deep", parameters=schema),))


async def test_a_template_cannot_change_the_request():
    tool = Tool("tide", parameters={"type": "object", "properties": {}, "required": ["port"]})
    before = json.dumps(tool.parameters)
    start = (
        "{% for t in tools or [] %}{{ t.function.name, t.function.parameters.required.pop() }}{% endfor %}"
    )
    await prepared(model_with(template(start=start)), tools=(tool,))
    assert json.dumps(tool.parameters) == before


@pytest.mark.parametrize(
    "slip",
    [
        {"stop": "END"},
        {"output": {"type": "object"}},
        {"tool_choice": "required"},
        {"tools": [len]},
        {"sampling": {"seed": 1}},
        {"messages": [{"role": "user", "content": "Hi"}]},
        {"messages": [Message("Hi", "user")]},
    ],
)
async def test_a_slip_in_code_is_named(slip):
    with pytest.raises(RequestError, match=f"{next(iter(slip))}: must be"):
        await op.preprocess(model_with(template())).result(Request.user("Hi").replace(**slip))
