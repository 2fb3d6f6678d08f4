import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import (
    Answer,
    CallArguments,
    CallStart,
    Finish,
    Json,
    Logprobs,
    Reasoning,
    Request,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit import operators as op
from streamkit.testing import check_contract, synthetic


async def test_keeps_the_contract():
    answer = await check_contract(op.stop_at(), synthetic("One.\nObserve.\nObs", stop=["\nObservation:"]))
    assert answer.text == "One.\nObserve.\nObs"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.text("ab", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=4), min_size=1))
async def test_the_earliest_match_wins_however_the_text_is_cut(pieces, stops):
    text = "".join(pieces)
    end = min((text.index(stop) for stop in stops if stop in text), default=None)
    choice = Answer.of(await op.stop_at().collect(synthetic(*pieces, stop=stops, finish="length"))).choices[0]
    assert (choice.text, choice.finish_reason) == (text[:end], "length" if end is None else "stop")


async def test_ends_at_once_with_the_usage_so_far():
    events = await op.stop_at().collect(synthetic("a E", "ND b", AssertionError("read on"), stop=["END"]))
    assert events[1:] == [Text("a "), Finish("stop", "END"), Usage(0, 2)]


async def test_only_free_text_is_matched():
    steps = [Reasoning("END"), Text("E"), CallStart(0, "x", "f"), CallArguments(0, '"END"')]
    assert (await op.stop_at().collect(synthetic(*steps, stop=["END"])))[1:5] == steps
    assert (
        Answer.of(await op.stop_at().collect(synthetic('"END"', stop=["END"], output=Json()))).text == '"END"'
    )


@pytest.mark.parametrize("starts", [[], [Start(Request()), Start(Request(), choice=1)]])
async def test_one_choice_stops_while_another_goes_on(starts):
    events = [Text("x", choice=1), Text("a.b"), Text("c"), Text("y", choice=1), Finish(), Finish(choice=1)]
    answer = Answer.of(await op.stop_at(["."]).collect([*starts, *events]))
    assert [choice.text for choice in answer.choices] == ["a", "xy"]


@pytest.mark.parametrize("together", [1, 2, 3, 7])
@pytest.mark.parametrize(("stop", "kept"), [("END", 4), ("ENDLESS", 7), ("é", 0)])
async def test_logprobs_end_with_the_text_however_many_tokens_travel_together(together, stop, kept):
    tokens = ["é", " E", "h", " E", "ND", " no", " E"]
    steps = []
    for start in range(0, len(tokens), together):
        batch = tokens[start : start + together]
        steps += [Logprobs(tuple(TokenLogprob(token.encode(), -1) for token in batch)), "".join(batch)]
    choice = Answer.of(await op.stop_at().collect(synthetic(*steps, stop=[stop]))).choices[0]
    assert [token.token.decode() for token in choice.logprobs] == tokens[:kept]


async def test_long_stop_strings_that_begin_alike_are_told_apart():
    alike = "ab" * 100
    stream = synthetic(f"{alike}x ab{alike}z!", stop=[f"{alike}y", f"{alike}z"])
    assert (await (op.stop_at() | op.fold()).result(stream)).text == f"{alike}x ab"
