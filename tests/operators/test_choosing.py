"""`best_of` and `vote`."""

import pytest

from streamkit import Answer, BackendError, Finish, Logprobs, Request, RequestError
from streamkit import operators as op
from streamkit.core.events import TokenLogprob
from streamkit.pipelines import prebuilt
from streamkit.testing import check_contract, scripted_model, synthetic


async def chosen(stage, *scripts):
    pipeline = prebuilt(scripted_model(*scripts)) | stage
    answer = Answer.of(await pipeline.collect(Request.user("Hi", n=len(scripts))))
    assert len(answer.choices) == answer.request.n == 1
    return answer


async def longest(choice):
    return len(choice.text)


async def test_the_highest_score_wins_and_all_choices_are_paid_for():
    answer = await chosen(op.best_of(longest), "a", ["b", "bb"], "ccc")
    assert (answer.text, answer.usage.completion_tokens) == ("bbb", 4)


async def test_a_choice_that_was_cut_off_wins_only_if_all_were():
    cut = ["long", Finish("length")]
    assert (await chosen(op.best_of(longest), cut, "a")).text == "a"
    assert (await chosen(op.best_of(longest), cut, cut)).choices[0].finish_reason == "length"


async def test_the_default_score_is_the_mean_logprob():
    scripts = [[Logprobs((TokenLogprob(b"", logprob),)), text] for text, logprob in [("a", -3), ("b", -1)]]
    assert (await chosen(op.best_of(), *scripts)).text == "b"
    with pytest.raises(RequestError, match="logprobs"):
        await chosen(op.best_of(), "a", "b")


async def test_the_commonest_answer_wins_whatever_its_layout_and_reasoning():
    scripts = ['{"a": 2}', '<think>x</think>{"a": 1, "b": 2}', '{"b":2,"a":1}\n']
    assert (await chosen(op.vote(), *scripts)).text == '{"a": 1, "b": 2}'


async def test_a_key_of_none_abstains():
    stage = op.vote(lambda choice: choice.text.partition("=")[2] or None)
    assert (await chosen(stage, "no idea", "none", "x=4")).text == "x=4"


@pytest.mark.parametrize("stage", [op.best_of(longest), op.vote()])
async def test_a_single_choice_streams_through(stage):
    assert (await check_contract(stage, "Hello", skip=["choices"])).text == "Hello"


async def test_an_unfinished_choice_is_an_error():
    with pytest.raises(BackendError, match="ended before"):
        await chosen(op.vote(), "a", synthetic("b", finish=None))
