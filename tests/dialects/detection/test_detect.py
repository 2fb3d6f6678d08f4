"""Each model here is invented, so only probing can find its dialect."""

import json

import pytest

from streamkit import Request, RequestError, Tool, ToolChoice
from streamkit import operators as op
from streamkit.dialects.parser import Parser, choice_of
from tests.dialects.templates.invented import CALLS, each_argument, each_call, model_with, template

PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer"}, "at": {"type": "array"}}
TOOLS = tuple(
    Tool(name, parameters={"type": "object", "properties": PROPERTIES}) for name in ("tide", "moon")
)
FIRST, SECOND = '{"port": "007", "days": 3}', '{"at": ["noon"]}'
BOTH = [("tide", json.loads(FIRST)), ("moon", json.loads(SECOND))]
ANSWER = "{{ m.content }}"


async def read(model, output, **options):
    request = await op.preprocess(model).result(Request.user("When?", tools=TOOLS, **options))
    parser = Parser(request.dialect, tools=TOOLS, reasoning_open=request.reasoning_open)
    choice = choice_of([event for character in output for event in parser.feed(character)] + parser.flush())
    calls = [(call.name, json.loads(call.arguments)) for call in choice.calls]
    return choice.reasoning.strip(), choice.text.strip(), calls


SPELLINGS = {
    "other keys": (
        each_call('⟦do⟧{"fn": "NAME", "with": ARGS}⟦done⟧'),
        f'⟦do⟧{{"fn": "tide", "with": {FIRST}}}⟦done⟧⟦do⟧{{"fn": "moon", "with": {SECOND}}}⟦done⟧',
    ),
    "arguments first": (
        each_call('<go>{"input": ARGS, "tool": "NAME"}</go>', "\n"),
        f'<go>{{"input": {FIRST}, "tool": "tide"}}</go>\n<go>{{"input": {SECOND}, "tool": "moon"}}</go>',
    ),
    "array with ids": (
        each_call('{"name": "NAME", "arguments": ARGS, "id": "{{ c.id }}"}', ", ", "\n<acts>[", "]</acts>"),
        f'<acts>[{{"name": "tide", "arguments": {FIRST}, "id": "a"}}, '
        f'{{"name": "moon", "arguments": {SECOND}}}]</acts>',
    ),
    "array after a word": (
        each_call('{"name": "NAME", "arguments": ARGS}', ", ", " invoke[", "]"),
        f' invoke[{{"name": "tide", "arguments": {FIRST}}}, {{"name": "moon", "arguments": {SECOND}}}]',
    ),
    "array in an object": (
        each_call('{"name": "NAME", "arguments": ARGS}', ", ", '<a>{"calls": [', "]}</a>"),
        f'<a>{{"calls": [{{"name": "tide", "arguments": {FIRST}}}, '
        f'{{"name": "moon", "arguments": {SECOND}}}]}}</a>',
    ),
    "nested object": (
        each_call('<a>{"type": "function", "function": {"name": "NAME", "arguments": ARGS}}</a>'),
        f'<a>{{"type": "function", "function": {{"name": "tide", "arguments": {FIRST}}}}}</a>'
        f'<a>{{"type": "function", "function": {{"name": "moon", "arguments": {SECOND}}}}}</a>',
    ),
    "labelled lines": (
        each_call("Use: NAME\nInput: ARGS", "\n", "\n"),
        f"Use: tide\nInput: {FIRST}\nUse: moon\nInput: {SECOND}",
    ),
    "code fence": (
        each_call("```tool NAME\nARGS\n```", "\n"),
        f"```tool tide\n{FIRST}\n```\n```tool moon\n{SECOND}\n```",
    ),
    "id, name, JSON": (
        each_call("<|c:go|>{{ c.id }}<|c:name|>NAME<|c:args|>ARGS<|c:done|>", open="<|cs|>"),
        f"<|cs|><|c:go|>x1<|c:name|>tide<|c:args|>{FIRST}<|c:done|>"
        f"<|c:go|>x2<|c:name|>moon<|c:args|>{SECOND}<|c:done|>",
    ),
    "numbered": (
        each_call("[CALL {{ loop.index }}] NAME ARGS", "\n"),
        f"[CALL 1] tide {FIRST}\n[CALL 2] moon {SECOND}",
    ),
    "name as the tag": (
        each_call("<NAME>" + each_argument("<{{ k }}>TEXT</{{ k }}>") + "</NAME>", "", "<use>", "</use>"),
        '<use><tide><port>007</port><days>3</days></tide><moon><at>["noon"]</at></moon></use>',
    ),
    "indented tags": (
        each_call(
            "<run tool='NAME'>\n" + each_argument("{{ '  ' }}<in key='{{ k }}'>TEXT</in>\n") + "</run>", "\n"
        ),
        "<run tool='tide'>\n  <in key='port'>007</in>\n  <in key='days'>3</in>\n</run>\n"
        "<run tool='moon'>\n  <in key='at'>[\"noon\"]</in>\n</run>",
    ),
    "marks around every string": (
        each_call(
            "<f NAME>"
            + each_argument("<p {{ k }}>{{ '<![CDATA[' + v + ']]>' if v is string else v | tojson }}</p>")
            + "</f>"
        ),
        '<f tide><p port><![CDATA[007]]></p><p days>3</p></f><f moon><p at>["noon"]</p></f>',
    ),
    "symbols alone": (each_call("⟪NAME|ARGS⟫"), f"⟪tide|{FIRST}⟫⟪moon|{SECOND}⟫"),
    "typed tags": (
        each_call(
            "<f:NAME>" + each_argument("<p:{{ k }}>({{ 'raw' if v is string else 'json' }})TEXT</p>") + "</f>"
        ),
        '<f:tide><p:port>(raw)007</p><p:days>(json)3</p></f><f:moon><p:at>(json)["noon"]</p></f>',
    ),
    "tags with JSON values": (
        each_call("<f NAME>" + each_argument("<k>{{ k }}</k><v>{{ v | tojson }}</v>", "\n") + "</f>"),
        '<f tide><k>port</k><v>"007"</v>\n<k>days</k><v>3</v></f><f moon><k>at</k><v>["noon"]</v></f>',
    ),
    "marks between values": (
        each_call("<|f|>NAME" + each_argument("<|k|>{{ k }}<|v|>TEXT<|e|>") + "<|/f|>"),
        '<|f|>tide<|k|>port<|v|>007<|e|><|k|>days<|v|>3<|e|><|/f|><|f|>moon<|k|>at<|v|>["noon"]<|e|><|/f|>',
    ),
    "python": (
        each_call(
            "api.NAME(" + each_argument("{{ k }}={{ v | tojson }}", ", ") + ")", "\n", "```run\n", "\n```"
        ),
        '```run\napi.tide(port="007", days=3)\napi.moon(at=["noon"])\n```',
    ),
    "flat calls": (
        each_call("<fn {{ c.name }}>{{ c.arguments | tojson }}</fn>"),
        f"<fn tide>{FIRST}</fn><fn moon>{SECOND}</fn>",
    ),
    "arguments as text": (
        each_call("{{ '<fn>' + c.function.name + '|' + c.function.arguments + '</fn>' }}"),
        f"<fn>tide|{FIRST}</fn><fn>moon|{SECOND}</fn>",
    ),
    "arguments in a JSON string": (
        each_call('<a>{"name": "NAME", "arguments": {{ c.function.arguments | tojson | tojson }}}</a>'),
        f'<a>{{"name": "tide", "arguments": {json.dumps(FIRST)}}}</a>'
        f'<a>{{"name": "moon", "arguments": {SECOND}}}</a>',
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_calls(spelling):
    calls, output = SPELLINGS[spelling]
    model = model_with(template(ANSWER + calls))
    assert await read(model, output) == ("", "", BOTH)
    assert await read(model, "Looking.\n" + output) == ("", "Looking.", BOTH)
    assert await read(model, "At [noon], if 1 < 2.") == ("", "At [noon], if 1 < 2.", [])


def thought(open, close):
    return f"{{% if m.reasoning_content %}}{open}{{{{ m.reasoning_content }}}}{close}{{% endif %}}"


SWITCH = "{{ '<hm>' if enable_thinking is not false else '<hm></hm>' }}"
CUT = "{{ m.content.split('[SO]')[-1] }}"
FRAMES = {
    "own markers": (template(thought("«muse»", "«speak»") + ANSWER + CALLS), "«muse»R«speak»", ""),
    "plain words": (
        template(thought("Thinking: ", "\nAnswer: ") + ANSWER + CALLS),
        "Thinking: R\nAnswer: ",
        "",
    ),
    "opened by the prompt": (template(thought("<hm>", "</hm>") + ANSWER + CALLS, cue="<hm>\n"), "R</hm>", ""),
    "always written": (template("<hm>{{ m.thinking }}</hm>" + ANSWER + CALLS, cue="<hm>"), "R</hm>", ""),
    "only in the prompt": (template(cue=SWITCH), "R</hm>", ""),
    "only when switched off": (
        template(cue="{{ '<hm>\n</hm>' if enable_thinking is false }}"),
        "<hm>R</hm>",
        "",
    ),
    "opened and never closed": (template(cue="<thoughts>\n"), "R</thoughts>", ""),
    "only asked for": (
        template(start="Think between <|begin_thought|> and <|end_thought|>."),
        "<|begin_thought|>R<|end_thought|>",
        "",
    ),
    "only cut out": (template(CUT + CALLS, cue="My steps:\n"), "R[SO]", ""),
    "cued in words": (template(start="Then write [FINAL].", cue="My reasoning:\n"), "R\n[FINAL]\n", ""),
    "closed by a phrase": (
        template(
            thought("My steps:\n", "\n") + "{{ '[FINAL ANSWER]\n' }}" + ANSWER + CALLS, cue="My steps:\n"
        ),
        "R\n[FINAL ANSWER]\n",
        "",
    ),
    "wrapped answer": (
        template(
            thought("<hm>", "</hm>") + "{% if m.content %}<say>{{ m.content }}</say>{% endif %}" + CALLS
        ),
        "<hm>R</hm><say>",
        "</say>",
    ),
    "wrapped only after reasoning": (
        template(thought("<hm>", "</hm>\n<say>") + ANSWER + "{{ '</say>' if m.reasoning_content }}" + CALLS),
        "<hm>R</hm>\n<say>",
        "</say>",
    ),
    "wrapped after an empty block": (
        template("<hm>\n{{ m.reasoning_content }}\n</hm>\n<say>\n{{ m.content }}" + CALLS + "\n</say>"),
        "<hm>\nR\n</hm>\n<say>\n",
        "\n</say>",
    ),
}


@pytest.mark.parametrize("frame", FRAMES)
async def test_reasoning(frame):
    source, before, after = FRAMES[frame]
    model = model_with(source)
    assert await read(model, f"{before}Hello.{after}") == ("R", "Hello.", [])
    assert await read(model, before + model_call(model) + after) == ("R", "", BOTH[:1])


def model_call(model):
    tag = "tool_call" if model.dialect.calls.name == "hermes" else "call"
    return f'<{tag}>{{"name": "tide", "arguments": {FIRST}}}</{tag}>'


async def test_channels():
    restart = "<|over|><|turn|>assistant\n"
    said = (
        "{% if m.content %}<|say|>{{ m.content }}{% if m.tool_calls %}" + restart + "{% endif %}{% endif %}"
    )
    calls = each_call("<|use|>{{ c.id }}<|tool|>NAME<|with|>ARGS", restart)
    model = model_with(template(thought("<|mind|>", restart) + said + calls))
    parts = [
        "<|mind|>R",
        "<|say|>Hi.",
        f"<|use|>a<|tool|>tide<|with|>{FIRST}",
        f"<|use|>b<|tool|>moon<|with|>{SECOND}",
    ]
    assert await read(model, restart.join(parts)) == ("R", "Hi.", BOTH)


async def test_calls_that_cannot_be_understood_leave_only_forced_ones(caplog):
    model = model_with(
        template(ANSWER + each_call("I ran NAME with {{ c.function.arguments.values() | join }}."))
    )
    assert "set tool_parser" in caplog.text
    with pytest.raises(RequestError, match="set tool_parser"):
        await read(model, "")
    forced = Request.user("When?", tools=TOOLS, tool_choice=ToolChoice.named("tide"))
    assert "only its arguments" in (await op.preprocess(model).result(forced)).prompt.text
    assert await read(model, "Hello.", tool_choice=ToolChoice("none")) == ("", "Hello.", [])


async def test_a_lone_call_may_be_spelt_in_its_own_way():
    several = each_call('{"name": "NAME", "arguments": ARGS}', ", ", "<calls>[", "]</calls>")
    model = model_with(
        template(f"{{% if m.tool_calls | length > 1 %}}{several}{{% else %}}{CALLS}{{% endif %}}")
    )
    assert await read(model, model_call(model)) == ("", "", BOTH[:1])


async def test_calls_after_prose_may_open_in_their_own_way():
    model = model_with(template(ANSWER + "{{ '<|next|>' if m.content and m.tool_calls }}" + CALLS))
    assert await read(model, "Looking.<|next|>" + model_call(model)) == ("", "Looking.", BOTH[:1])


def test_a_turn_that_ends_between_prose_and_calls_adds_no_spelling():
    model = model_with(template(ANSWER + "{{ '<|over|><|again|>' if m.content and m.tool_calls }}" + CALLS))
    assert not model.dialect.calls.variants


def test_a_name_after_its_arguments_is_not_understood():
    assert model_with(template(each_call("<go>ARGS</go><tool>NAME</tool>"))).dialect.calls is None


async def test_a_plan_without_markers_does_not_make_answers_reasoning():
    assert await read(model_with(template("{{ m.tool_plan or m.content }}" + CALLS)), "Hi.") == (
        "",
        "Hi.",
        [],
    )


async def test_the_switch_decides_whether_output_starts_in_reasoning():
    assert await read(model_with(template(cue=SWITCH)), "Hello.", thinking=False) == ("", "Hello.", [])


async def test_a_stop_token_for_calls_is_no_part_of_them():
    model = model_with(template(end="{{ '<|wait|>' if m.tool_calls else '<|over|>' }}"))
    assert model.dialect.calls.close == ""
    assert await read(model, model_call(model) + "<|wait|>") == ("", "", BOTH[:1])
    assert await read(model, model_call(model)) == ("", "", BOTH[:1])


@pytest.mark.parametrize("eos", ["", "</s>"])
def test_the_end_of_a_turn_is_found_without_the_right_eos(eos):
    model = model_with(template() + "{{ eos_token if not add_generation_prompt }}", eos_token=eos)
    assert model.dialect == model_with(template()).dialect
    assert model.dialect.reasoning is None


async def test_calls_that_are_only_asked_for():
    start = '{{ tools | tojson }} Reply <act>\n{"name": <name>, "arguments": <object>}\n</act>'
    output = f'<act>\n{{"name": "tide", "arguments": {FIRST}}}\n</act>'
    assert await read(model_with(template(ANSWER, start=start)), output) == ("", "", BOTH[:1])


@pytest.mark.parametrize("start", ["", "{{ tools | tojson }}"])
async def test_a_template_without_calls_gets_hermes_and_the_model_is_told(start):
    request = await op.preprocess(model_with(template(ANSWER, start=start))).result(
        Request.user("?", tools=TOOLS)
    )
    assert request.dialect.calls.name == "hermes"
    assert "<tool_call>" in request.prompt.text
    assert request.prompt.text.count('"moon"') == 1


async def test_the_table_adds_spellings_that_the_template_does_not_show():
    model = model_with(template(each_call("[TOOL_CALLS]NAME[ARGS]ARGS")))
    assert await read(model, f'[TOOL_CALLS][{{"name": "tide", "arguments": {FIRST}}}]') == ("", "", BOTH[:1])


async def test_what_is_rendered_outranks_a_known_marker():
    model = model_with(template(each_call("<tool_call>NAME: ARGS</tool_call>")))
    assert await read(model, f"<tool_call>tide: {FIRST}</tool_call>") == ("", "", BOTH[:1])
