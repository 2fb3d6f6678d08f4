"""What holds for every dialect in the table."""

import json
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamkit.core.dialect import Dialect, JsonArguments, TagArguments
from streamkit.core.events import CallArguments, CallStart
from streamkit.core.request import Call
from streamkit.dialects import table
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING
from streamkit.dialects.parser import Parser
from streamkit.dialects.writing import write_calls, write_turn
from tests.dialects.parsing import as_json, cut, outcome, parsed, tool
from tests.dialects.soup import DIALECTS, TOOLS, check_soup, soup

seeded = settings(
    derandomize=True, max_examples=15, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
every_call_dialect = pytest.mark.parametrize("name", CALLS)

awkward = st.lists(
    st.sampled_from([*"a1 \n\t\"'\\<>{}[](),:=&é港🌊", "true", "null", "</b>", "<think>", "```", "\\n"]),
    max_size=12,
).map("".join)
arguments = st.fixed_dictionaries(
    {},
    optional={
        "text": awkward,
        "count": st.integers(),
        "ratio": st.floats(allow_nan=False, allow_infinity=False),
        "flag": st.booleans(),
        "maybe": st.none() | st.integers(),
        "rows": st.lists(st.fixed_dictionaries({"label": awkward, "on": st.booleans()}), max_size=2),
    },
)
some_calls = st.lists(
    st.tuples(st.sampled_from([each.name for each in TOOLS]), arguments), min_size=1, max_size=3
)
points = st.lists(st.integers(0, 400), max_size=40)
prose = st.from_regex(r"[A-Z][a-z]{1,8}( [a-z<\[{]{1,5}){1,4}\.", fullmatch=True)


def dialect_of(name):
    found = table.dialect(name)
    return found if found.reasoning else table.dialect(name, "think")


def calls_of(pairs):
    return [Call("a1B2c3D4e", name, json.dumps(values)) for name, values in pairs]


@every_call_dialect
@seeded
@given(reasoning=prose | st.just(""), text=prose | st.just(""), calls=some_calls, points=points)
def test_a_written_turn_is_read_back_exactly_however_it_is_cut(name, reasoning, text, calls, points):
    dialect = dialect_of(name)
    if not (dialect.calls.marked or dialect.reasoning.restart):
        text = ""
    turn = write_turn(dialect, text, reasoning=reasoning, calls=calls_of(calls))
    whole = outcome([turn], dialect, tools=TOOLS)
    assert whole[:2] == (reasoning if dialect.reasoning.close else "", text)
    assert (as_json(whole[2]), whole[3]) == (as_json(calls), len(calls))
    assert outcome(cut(turn, points), dialect, tools=TOOLS) == outcome(turn, dialect, tools=TOOLS) == whole


@every_call_dialect
def test_every_variant_is_read(name):
    calls = [("save", {"text": "a b", "count": 3}), ("get-time.now", {})]
    for variant in CALLS[name].variants:
        _, text, found, _ = parsed(write_calls(variant, calls_of(calls)), name, tools=TOOLS)
        assert (text, as_json(found)) == ("", as_json(calls))


@pytest.mark.parametrize("name", REASONING)
@seeded
@given(reasoning=prose, text=prose, points=points)
def test_reasoning_and_answer_are_read_back(name, reasoning, text, points):
    dialect = Dialect(reasoning=REASONING[name])
    turn = write_turn(dialect, text, reasoning=reasoning)
    assert outcome(cut(turn, points), dialect) == (reasoning if dialect.reasoning.close else "", text, [], 0)


@pytest.mark.parametrize("name", DIALECTS)
@seeded
@given(edits=st.binary(min_size=3, max_size=24), points=points, finish=st.sampled_from(["stop", "length"]))
def test_a_damaged_turn_gives_one_result_and_never_raises(name, edits, points, finish):
    check_soup(name, soup(name, edits), points, finish)


@every_call_dialect
@seeded
@given(text=awkward)
def test_text_without_a_call_is_untouched(name, text):
    opener = CALLS[name].opener.strip()
    text = f"Note, {text} {opener[: len(opener) // 2]} and more{text}"
    assert outcome(text, Dialect(CALLS[name]), tools=TOOLS) == ("", text, [], 0)


@every_call_dialect
def test_a_cut_off_call_keeps_what_was_streamed_and_leaks_nothing(name):
    turn = write_calls(CALLS[name], calls_of([("save", {"text": "one two", "count": 12, "flag": True})]))
    ((_, complete),) = outcome([turn], name, tools=TOOLS)[2]
    for end in range(len(turn)):
        _, text, calls, ended = outcome([turn[:end]], name, tools=TOOLS, finish="length")
        if calls:
            assert text == ""
            assert complete.casefold().startswith(calls[0][1].casefold()), turn[:end]
            assert calls[0][1] == complete or not ended
        elif not table.dialect(name).reasoning:
            assert text == turn[:end]


@every_call_dialect
def test_the_name_leaves_first_and_strings_flow(name):
    turn = write_calls(CALLS[name], calls_of([("save", {"text": "first second third"})]))
    parser = Parser(name, tools=TOOLS)
    before_key = [event for piece in turn[: turn.index("text")] for event in parser.feed(piece)]
    assert [event.name for event in before_key if isinstance(event, CallStart)] == [
        "save"
    ] or name.startswith("glm")
    events = before_key + parser.feed(turn[turn.index("text") : turn.index(" third")])
    assert "".join(event.text for event in events if isinstance(event, CallArguments)).endswith(
        '"first second'
    )


def steps_taken(name, text):
    """Calls made and characters copied: a measure of time that does not depend on the machine."""
    steps = 0

    def count(frame, event, argument):
        nonlocal steps
        steps += 1
        if event == "call" and frame.f_code.co_name == "feed":
            steps += len(getattr(frame.f_locals["self"], "text", "")) / 50

    sys.setprofile(count)
    try:
        outcome(cut(text, range(0, len(text), 7)), dialect_of(name), tools=TOOLS)
    finally:
        sys.setprofile(None)
    return steps


@every_call_dialect
def test_work_grows_linearly_on_near_markers(name):
    call = write_calls(CALLS[name], calls_of([("save", {"text": "@"})]))
    before, after = call.split("@")
    near = (after[:-2] if isinstance(CALLS[name].arguments, JsonArguments) else after[:4]).replace(
        '"', ""
    ) + " x "
    for start, unit in (("Note: ", before[:-12] + "? "), (before, near), ("<think>", before[:-12] + "? ")):
        steps_taken(name, start + unit)
        assert steps_taken(name, start + unit * 80) < 4.6 * steps_taken(name, start + unit * 20)


@every_call_dialect
def test_a_megabyte_argument_is_not_held(name):
    text = "a line of ordinary text, with nothing in it but words " * 20_000
    turn = write_calls(CALLS[name], calls_of([("save", {"text": text})]))
    parser = Parser(name, tools=[tool("save", text="string")])
    batches = [parser.feed(piece) for piece in cut(turn, range(0, len(turn), 10_000))]
    assert all(batches[1:-1])
    pieces = [e.text for batch in [*batches, parser.flush()] for e in batch if isinstance(e, CallArguments)]
    assert json.loads("".join(pieces)) == {"text": text}


@pytest.mark.parametrize("name", [name for name in CALLS if isinstance(CALLS[name].arguments, TagArguments)])
def test_a_closing_tag_in_a_value_is_data(name):
    closer = CALLS[name].arguments.argument.partition("{value}")[2].replace("{key}", "text")
    calls = [("save", {"text": f"it ends in {closer} or in {CALLS[name].call[-12:]} as a rule", "count": 1})]
    assert as_json(parsed(write_calls(CALLS[name], calls_of(calls)), name, tools=TOOLS)[2]) == as_json(calls)
