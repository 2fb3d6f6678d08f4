import pytest

from streamkit import operators as op
from streamkit.core.answer import Answer
from streamkit.core.constraint import Json
from streamkit.core.errors import BackendError, ConfigError
from streamkit.core.events import CallArguments, CallEnd, CallStart, Finish, Reasoning, Start, Text
from streamkit.core.request import Request, ToolChoice
from streamkit.testing import check_contract, synthetic
from tests.dialects.parsing import tool

TOOLS = (tool("tide", days="integer"), tool("clock"))
CALL = '<tool_call>{"name": "tide", "arguments": {"days": 3}}</tool_call>'
PARSED = [CallStart(0, "theirs", "tide"), CallArguments(0, '{"days": 3}'), CallEnd(0)]
BOTH = op.parse_reasoning() | op.tool_call_jail()


def hermes(*steps, **fields):
    return synthetic(
        *steps, **{"tool_parser": "hermes", "reasoning_parser": "think", "tools": TOOLS} | fields
    )


async def result(stage, source):
    choice = Answer.of(await stage.collect(source)).choices[0]
    return choice.text, [(call.name, call.arguments) for call in choice.calls]


@pytest.mark.parametrize(
    "stage", [op.parse_reasoning(), op.tool_call_jail(), op.tool_call_jail(hold=True), BOTH]
)
async def test_the_contract(stage):
    # The punctuation around a call that was cut off never leaves, by design.
    answer = await check_contract(stage, hermes(f"<think>Hm</think>So {CALL}"), skip=["flush"])
    await check_contract(stage, hermes("<think>Hm </th</think>So <tool_c"))
    assert answer.choices[0].reasoning or answer.choices[0].calls


async def test_a_call_quoted_in_a_json_answer_is_data():
    call = "<tool_call><function=clock></function></tool_call>"
    options = {"tool_parser": "qwen3_coder", "output": Json()}
    assert await result(BOTH, hermes(*(text := f'{{"quote": "{call}"}}'), **options)) == (text, [])
    assert await result(BOTH, hermes(call, **options)) == ("", [("clock", "{}")])


async def test_named_dialects_work_on_a_bare_list():
    stages = op.parse_reasoning("think_open") | op.tool_call_jail("hermes")
    thought, start, *rest = await stages.collect([Text("Hm</thi"), Text("nk>" + CALL)])
    assert (thought, start.name, rest) == (Reasoning("Hm"), "tide", PARSED[1:])


async def test_a_named_channel_format_works_on_a_bare_list():
    text = "<|channel|>commentary to=functions.clock<|message|>{}<|call|>"
    stages = op.parse_reasoning("harmony") | op.tool_call_jail("harmony")
    assert await result(stages, [Text(text), Finish()]) == ("", [("clock", "{}")])


def test_an_unknown_name_fails_when_the_stage_is_made():
    with pytest.raises(ConfigError, match="did you mean 'think'"):
        op.parse_reasoning("thnk")


@pytest.mark.parametrize("fields", [{"tools": ()}, {"tool_choice": ToolChoice("none")}])
async def test_nothing_is_parsed_unless_a_tool_may_be_called(fields):
    assert await result(BOTH, hermes(CALL, **fields)) == (CALL, [])


async def test_calls_parsed_upstream_pass_and_share_the_numbering():
    events = await BOTH.collect(hermes(CALL, *PARSED))
    starts = [event for event in events if isinstance(event, CallStart)]
    assert [start.index for start in starts] == [0, 1]
    assert starts[1].id == "theirs"
    assert [call.arguments for call in Answer.of(events).choices[0].calls] == ['{"days": 3}'] * 2


async def test_reasoning_parsed_upstream_is_not_looked_for_again():
    assert await result(BOTH, hermes(Reasoning("Hm"), "So", reasoning_open=True)) == ("So", [])


@pytest.mark.parametrize(
    "steps", [[CALL * 3], [*PARSED, CALL], [*PARSED, CallStart(1, "b", "clock"), CallEnd(1)]]
)
async def test_one_call_at_most_unless_parallel(steps):
    source = hermes(*steps, "Done", parallel_tool_calls=False)
    assert await result(BOTH, source) == ("Done", [("tide", '{"days": 3}')])


async def test_hold_releases_a_call_whole():
    events = await op.tool_call_jail(hold=True).collect(hermes(*CALL))
    assert events[2:4] == PARSED[1:]


@pytest.mark.parametrize(
    ("text", "cause"), [(CALL.replace("3", '"x"'), "integer"), (CALL[:-14], "not valid JSON")]
)
async def test_hold_fails_on_an_invalid_call(text, cause):
    with pytest.raises(BackendError, match=f"call to 'tide' is invalid.*{cause}"):
        await op.tool_call_jail(hold=True).collect(hermes(text))


async def test_hold_flushes_a_call_that_the_limit_cut_off():
    events = await op.tool_call_jail(hold=True).collect(hermes(CALL[:-14], finish="length"))
    assert events[2:4] == [CallArguments(0, '{"days": 3'), Finish("length")]


async def test_calls_that_end_an_unclosed_block_keep_their_choice():
    source = await op.fix_finish_reason().collect(hermes("<think>Hm\n", CALL))
    events = await BOTH.collect([event.replace(choice=2) for event in source[:-1]])
    assert events[1] == Reasoning("Hm", choice=2)
    assert events[3:5] == [event.replace(choice=2) for event in PARSED[1:]]


async def test_held_text_is_dropped_on_an_error():
    seen = []
    with pytest.raises(BackendError):
        async with BOTH.stream(hermes("So <tool_c", BackendError("lost"))) as events:
            async for event in events:
                seen.append(event)
    assert seen[1:] == [Text("So ")]


def forced(choice, *steps):
    return synthetic(*steps, tools=TOOLS, tool_choice=choice)


async def test_immediate_mode_streams_a_named_tools_arguments():
    events = await BOTH.collect(forced(ToolChoice.named("tide"), "\n", '{"days"', ": 3}", "\n"))
    assert events[1].name == "tide"
    assert events[2:-1] == [CallArguments(0, '{"days"'), CallArguments(0, ": 3}"), CallEnd(0), Finish()]


async def test_immediate_mode_ends_each_required_call_as_it_completes():
    first, second = '[{"name": "tide", "parameters": {"days": 3}', '}, {"name": "clock", "parameters": {}}]'
    source = forced(ToolChoice("required"), first, Reasoning("between"), second)
    assert (await BOTH.collect(source))[2:5] == [*PARSED[1:], Reasoning("between")]
    assert await result(BOTH, source) == ("", [("tide", '{"days": 3}'), ("clock", "{}")])


@pytest.mark.parametrize("choice", [ToolChoice("required"), ToolChoice.named("tide")])
async def test_forced_output_that_is_no_call_is_content(choice):
    assert await result(BOTH, forced(choice, " [I cannot] ", "{}")) == (" [I cannot] {}", [])
    assert await result(BOTH, forced(choice, *PARSED, "{}")) == ("{}", [("tide", '{"days": 3}')])


async def test_a_long_piece_is_read_in_slices():
    text = "<think>" + "a" * 10_000 + "</think>" + CALL
    events = await BOTH.collect(hermes(text))
    assert sum(isinstance(event, Reasoning) for event in events) > 1
    assert Answer.of(events).choices[0].reasoning == "a" * 10_000


@pytest.mark.parametrize("started", [False, True])
async def test_one_choice_is_still_parsed_after_another_has_left_its_block(started):
    first = [Text("<think>a</think>"), Text("b"), Text("<think>c")]
    second = [Text("<think>d", choice=1), Text("</think>e", choice=1)]
    starts = [Start(Request(), choice=choice) for choice in range(2 * started)]
    events = await op.parse_reasoning("think").collect([*starts, *first, *second])
    assert events[len(starts) :] == [
        *(Reasoning("a"), Text("b"), Text("<think>c")),
        *(Reasoning("d", choice=1), Text("e", choice=1)),
    ]
