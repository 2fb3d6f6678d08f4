import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import (
    Answer,
    BackendError,
    CallArguments,
    CallEnd,
    CallStart,
    ConfigError,
    Finish,
    Json,
    Logprobs,
    Reasoning,
    Text,
)
from streamkit import operators as op
from streamkit.core.events import TokenLogprob
from streamkit.testing import check_contract, synthetic

EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"


def call(*pieces, index=0):
    return [
        CallStart(index, "id", "send"),
        *(CallArguments(index, piece) for piece in pieces),
        CallEnd(index),
    ]


def logprobs(token, *alternatives):
    others = tuple(TokenLogprob(other.encode(), -2) for other in alternatives)
    return Logprobs((TokenLogprob(token.encode(), -1, others),))


async def choice_of(stage, *steps):
    return Answer.of(await stage.collect(synthetic(*steps))).choices[0]


async def test_content_reasoning_and_arguments_are_redacted_for_every_cut():
    steps = [Reasoning("ask a@b.io"), "To c@d.io.", *call(r'{"to": "e\u0040f.io\n", "n": 1}'), "x@y.z"]
    choice = (await check_contract(op.redact(EMAIL), steps)).choices[0]
    assert choice.reasoning == "ask [redacted]"
    assert choice.text == "To [redacted].[redacted]"
    assert choice.calls[0].arguments == r'{"to": "[redacted]\n", "n": 1}'


PATTERNS = [
    r"ab|abc|c",
    r"a+b?",
    r"\bab\b",
    r"(?<=a)b+(?!c)",
    r"a.*?c",
    r"(?m)^a+$",
    r"b$",
    r"(?i)(a)\1",
    r"c\b ",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(PATTERNS), st.lists(st.text("abcA \n", max_size=4), max_size=8))
def test_it_agrees_with_a_substitution_on_the_whole_text(pattern, pieces):
    choice = asyncio.run(choice_of(op.redact(pattern, r"<\g<0>>"), *pieces))
    assert choice.text == re.sub(pattern, r"<\g<0>>", "".join(pieces))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text('sé😀"\\\n/u ', max_size=8), max_size=3), st.booleans(), st.integers(1, 7))
def test_arguments_are_matched_as_they_read_unescaped(values, ascii_only, size):
    pattern, written = 'é😀|s"\n?', json.dumps({"k": values}, ensure_ascii=ascii_only)
    pieces = [written[start : start + size] for start in range(0, len(written), size)]
    choice = asyncio.run(choice_of(op.redact(pattern, '"x"'), *call(*pieces)))
    assert json.loads(choice.calls[0].arguments) == {"k": [re.sub(pattern, '"x"', value) for value in values]}


@pytest.mark.parametrize(
    "written", [r'{"a": "\u00e9\/\ud83d\ude00\ud83d", "b":[1.50, true] }', r'{"a": "\d\u12', "{no: json"]
)
async def test_arguments_without_a_match_stay_as_written(written):
    assert (await check_contract(op.redact(EMAIL), call(written))).choices[0].calls[0].arguments == written


async def test_a_number_that_matches_leaves_valid_json():
    answer = await check_contract(op.redact(r"\d{8}"), call('{"card": 41111111, "n": 2}'))
    assert json.loads(answer.choices[0].calls[0].arguments) == {"card": "[redacted]", "n": 2}


async def test_structured_output_stays_valid_json():
    stream = synthetic(Reasoning('"a@b.io'), r'{"to": "Hi\nc@d.io, e\u0040f.io"}', output=Json())
    choice = (await check_contract(op.redact(EMAIL, "-"), stream)).choices[0]
    assert (choice.reasoning, json.loads(choice.text)) == ('"-', {"to": "Hi\n-, -"})


async def test_interleaved_calls_are_scanned_apart():
    first, second = call('{"a": "x@', 'y.io"}'), call('{"b": "p@', 'q.io"}', index=1)
    choice = await choice_of(
        op.redact(EMAIL, "-"), *(event for pair in zip(first, second, strict=True) for event in pair)
    )
    assert [made.arguments for made in choice.calls] == ['{"a": "-"}', '{"b": "-"}']


async def test_only_what_may_match_is_held():
    events = await op.redact("secret").collect(synthetic("a big ", "sec", "ond"))
    assert [event.text for event in events if isinstance(event, Text)] == ["a big ", "second"]


async def test_held_text_is_dropped_on_an_error():
    seen = []
    with pytest.raises(BackendError):
        await (op.redact("secret") | op.tap(seen.append)).collect(synthetic("a secre", BackendError("lost")))
    assert seen[1:] == [Text("a ")]


async def test_a_choice_with_a_match_has_no_logprobs():
    choice = await choice_of(op.redact("secret"), logprobs("sec"), "sec", logprobs("ret"), "ret")
    assert (choice.text, choice.logprobs) == ("[redacted]", ())


async def test_logprobs_of_text_that_an_earlier_stage_dropped_do_not_leak():
    assert (await choice_of(op.redact("secret"), "a", logprobs(" secret"), Finish())).logprobs == ()


async def test_a_clean_choice_keeps_its_logprobs_without_matching_alternatives():
    choice = await choice_of(op.redact("secret"), logprobs("hi", "ho", "secret"), "hi")
    assert choice.logprobs == logprobs("hi", "ho").tokens


@pytest.mark.parametrize("size", [1, 100, 5000])
async def test_a_long_match_is_replaced_whole_and_a_longer_hold_fails_without_a_leak(size):
    stage, seen = op.redact("(?s)BEGIN.*?END"), []

    def pieces(text):
        return [text[start : start + size] for start in range(0, len(text), size)]

    assert (await choice_of(stage, *pieces(f"a BEGIN{'k' * 4000}END b"))).text == "a [redacted] b"
    with pytest.raises(BackendError, match="max_held"):
        await (stage | op.tap(seen.append)).collect(synthetic(*pieces(f"a BEGIN{'k' * 5000}END b")))
    assert "k" not in "".join(event.text for event in seen if isinstance(event, Text))


async def test_a_huge_delta_lets_other_tasks_run():
    task, turns = asyncio.create_task(choice_of(op.redact(EMAIL), "some words " * 20_000 + "a@b.io")), 0
    while not task.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 20
    assert task.result().text.endswith("words [redacted]")


@pytest.mark.parametrize(
    ("pattern", "replacement"), [("(", ""), ("a", r"\2"), ("a", r"\g<name>"), ("a", "\\")]
)
def test_a_bad_pattern_or_replacement_fails_at_once(pattern, replacement):
    with pytest.raises(ConfigError, match="bad pattern"):
        op.redact(pattern, replacement)


@pytest.mark.parametrize("pattern", ["(?i)A", "(?x) a  # a comment", "a|(?:)", "(?P<name>a)"])
async def test_flags_comments_and_empty_matches(pattern):
    assert (await check_contract(op.redact(pattern, "-"), "banana")).text == "b-n-n-"


async def test_prose_that_comes_in_place_of_json_is_still_covered():
    text = 'Sure: Li, Ann is at https://inside.test/a. {"who": "Li, Ann"}'
    answer = await check_contract(op.redact(r"Li, Ann|https://\S{1,80}", "…"), synthetic(text, output=Json()))
    assert answer.text == 'Sure: … is at … {"who": "…"}'
