import inspect

from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import Finish, Json, Request, Start, StreamkitError, Text, Tool, Usage, operator, per_choice
from streamkit import operators as op
from streamkit.core.operator import Pipeline
from streamkit.testing import synthetic

CALL = '<tool_call>{"name": "f", "arguments": {"a": "END"}}</tool_call>'
PIECES = ["<think>", "</think>", "one ", "Two. ", "EN", "D", "{}", "secret", CALL[:20], CALL[20:], CALL]
TOOLS = [Tool("f"), Tool("f", parameters={"required": ["b"]}, strict=True)]


@operator
async def apart(events):
    async for event in events:
        yield event


async def outcome(stages, events):
    """What leaves before the end or an error, without the ids that differ from run to run."""
    seen = []
    try:
        async with Pipeline(*stages).stream(events) as outputs:
            async for event in outputs:
                seen.append(event.replace(id="") if hasattr(event, "id") else event)
    except StreamkitError as error:
        seen.append(error.message)
    return seen


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    pieces=st.lists(st.tuples(st.sampled_from(PIECES), st.integers(0, 1)), max_size=12),
    asked=st.builds(
        Request,
        stop=st.sampled_from([(), ("END",)]),
        tools=st.sampled_from([(), *((tool,) for tool in TOOLS)]),
        output=st.sampled_from([None, None, Json()]),
    ),
    finishes=st.booleans(),
    stages=st.permutations(
        [
            op.parse_reasoning("think"),
            op.tool_call_jail("hermes", hold=True),
            op.stop_at(),
            op.check_output(),
            op.fix_finish_reason(),
            op.redact("secret"),
            op.sentences(),
        ]
    ),
)
async def test_stages_that_share_a_generator_act_as_they_do_apart(pieces, asked, finishes, stages):
    events = [Start(asked), Start(asked, choice=1), *(Text(text, choice=choice) for text, choice in pieces)]
    events += [Finish(), Finish(choice=1), Usage()] if finishes else []
    separated = [each for stage in stages for each in (stage, apart)]
    assert await outcome(stages, events) == await outcome(separated, events)


async def test_a_row_of_push_stages_is_one_generator():
    depths = []

    async def source():
        depths.append(len(inspect.stack(0)))
        yield Usage()

    await op.stop_at().collect(source())
    await (op.parse_reasoning() | op.stop_at() | op.check_output() | op.fix_finish_reason()).collect(source())
    assert depths[0] == depths[1]


async def test_a_stage_may_read_some_events_before_it_hands_over():
    @operator
    async def late(events):
        yield await anext(events)
        async for event in per_choice(events, lambda request: None):
            yield event

    events = await (op.sentences() | late | op.stop_at("c")).collect(synthetic("Yes. No", " c"))
    assert [event.text for event in events if isinstance(event, Text)] == ["Yes. ", "No "]


async def test_a_stage_may_run_an_inner_pipeline_on_the_rest_of_its_input():
    @operator
    async def late(events):
        yield await anext(events)
        yield await anext(events)
        async with op.fix_finish_reason().stream(events) as rest:
            async for event in rest:
                yield event

    answer = await (op.sentences() | late | op.fold()).result(synthetic("One. Two. Three. Four."))
    assert answer.text == "One. Two. Three. Four."
