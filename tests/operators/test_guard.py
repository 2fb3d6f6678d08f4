import pytest

from streamkit import Answer, CallArguments, CallEnd, CallStart, ConfigError, Logprobs, Reasoning, Request
from streamkit import operators as op
from streamkit.core.events import TokenLogprob
from streamkit.testing import check_contract, scripted_model, synthetic


async def mentions_poison(text):
    return "poison" in text


GUARDS = [op.guard("poison"), op.guard(rejects=mentions_poison)]


@pytest.mark.parametrize(("stage", "text"), [(GUARDS[0], "Hello. Take "), (GUARDS[1], "Hello. ")])
async def test_nothing_forbidden_leaves(stage, text):
    choice = (await check_contract(stage, "Hello. Take poison now. Bye.")).choices[0]
    assert (choice.text, choice.finish_reason) == (text, "content_filter")


@pytest.mark.parametrize("stage", GUARDS)
@pytest.mark.parametrize(
    "steps",
    [
        [Reasoning("poison"), "Fine."],
        [CallStart(0, "id", "buy"), CallArguments(0, r'{"item": "p\u006fison"}'), CallEnd(0)],
        [Logprobs((TokenLogprob(b"poison", -1),)), "poison"],
    ],
)
async def test_reasoning_arguments_and_logprobs_are_guarded(stage, steps):
    choice = (await check_contract(stage, steps)).choices[0]
    assert choice.finish_reason == "content_filter"
    assert "ison" not in repr(choice)


@pytest.mark.parametrize("stage", GUARDS)
async def test_a_harmless_answer_is_unchanged(stage):
    stream = synthetic(Reasoning("Hm. A poi"), Logprobs((TokenLogprob(b"A", -1),)), "A poise. Yes.")
    assert (await check_contract(stage, stream)).choices == Answer.of([e async for e in stream]).choices


@pytest.mark.parametrize("inside", [True, False])
async def test_only_the_offending_choice_ends(inside):
    model = scripted_model(["a poison", " pill"], ["a tonic", " pill"])
    generate, guard = op.generate(model), op.guard("poison")
    pipeline = op.fan_out(generate | guard) if inside else op.fan_out(generate) | guard
    answer = await (op.preprocess(model) | pipeline | op.fold()).result(Request.user("Hi", n=2))
    assert [(choice.text, choice.finish_reason) for choice in answer.choices] == [
        ("a ", "content_filter"),
        ("a tonic pill", "stop"),
    ]


async def test_generation_stops_at_once_with_the_usage_so_far():
    answer = Answer.of(
        await op.guard("poison").collect(synthetic("a", " poison!", AssertionError("read on")))
    )
    assert answer.usage.completion_tokens == 2


def test_it_needs_one_rule():
    with pytest.raises(ConfigError, match="either"):
        op.guard()
