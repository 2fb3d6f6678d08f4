import asyncio
import json
import math
import subprocess
import sys
import threading

import pytest

from streamkit import (
    Choices,
    ConfigError,
    ContextLengthError,
    Grammar,
    Json,
    Prompt,
    Regex,
    Request,
    RequestError,
    Sampling,
    Tool,
    ToolChoice,
    Usage,
    open_model,
)
from streamkit import operators as op
from streamkit.core.backend import Monitored, Tokenizer
from streamkit.core.constraint import Constraint
from tests.backends.llama.driving import (
    answer,
    answers,
    asking,
    assert_same_greedy_output,
    context,
    continuing,
    noise,
    opened,
)
from tests.backends.llama.tiny_models import ID, write_model
from tests.support import CHAT_MODEL

FORM = {
    "type": "object",
    "properties": {"requires_human_escalation": {"type": "boolean"}, "mood": {"enum": ["happy", "angry"]}},
    "required": ["requires_human_escalation", "mood"],
    "additionalProperties": False,
}


@pytest.fixture
async def real():
    async with opened(CHAT_MODEL, context_length=512) as backend:
        yield backend


@pytest.fixture
async def tiny(tmp_path):
    async with opened(write_model(tmp_path), context_length=64) as backend:
        yield backend


async def test_the_real_model_answers_and_describes_itself(real):
    request = asking("What is the capital of France? Answer briefly.", max_tokens=100)
    found = await answer(real, request)
    assert "Paris" in found.text and "<|im_end|>" not in found.text
    assert found.choices[0].finish_reason == "stop"
    assert found.usage.prompt_tokens == len(await real.tokenize(request.prompt))
    assert isinstance(real, Tokenizer) and isinstance(real, Monitored)
    assert real.profile.eos_token == "<|im_end|>" and "<|im_start|>" in real.profile.control_tokens
    assert "add_generation_prompt" in real.profile.chat_template


async def test_greedy_output_is_the_same_with_sharing_on_and_off(real):
    story = "Ada keeps bees in Lisbon, and her brother Tom repairs clocks in Oslo. " * 3
    questions = ["Where does Ada live?", "What does Tom repair?", "Where does Ada live?", "Who keeps bees?"]
    requests = [asking(story + question, logprobs=2) for question in questions]
    shared = await answers(real, requests)
    async with opened(CHAT_MODEL, context_length=512, share_prefixes=False) as backend:
        apart = await answers(backend, requests)
    assert [each.usage.cached_tokens > 40 for each in shared] == [False, True, True, True]
    assert not any(each.usage.cached_tokens for each in apart)
    for ours, theirs in zip(shared, apart, strict=True):
        assert_same_greedy_output(ours, theirs, tolerance=0.25)


async def test_a_seed_repeats_its_answer(real):
    seeds = (7, 8, 7)
    requests = [asking("Invent a word.", sampling=Sampling(temperature=1.5, seed=seed)) for seed in seeds]
    first, other, again = [(await answer(real, request)).text for request in requests]
    assert first == again != other


async def test_forced_tokens_need_no_steps_and_keep_true_logprobs(real):
    request = asking("Classify: it broke.", constraint=Constraint(Json(FORM)), max_tokens=60)
    skipped = await answer(real, request)
    assert set(json.loads(skipped.text)) == set(FORM["properties"])
    assert context(real).steps <= skipped.usage.completion_tokens // 3

    scored = (await answer(real, request.replace(logprobs=1))).choices[0]
    assert b"".join(token.token for token in scored.logprobs).decode() == scored.text == skipped.text
    free = (await answer(real, request.replace(constraint=None, logprobs=1, max_tokens=1))).choices[0]
    assert scored.logprobs[0].alternatives[0].token == free.logprobs[0].token
    assert scored.logprobs[0].logprob < free.logprobs[0].logprob < 0


@pytest.mark.parametrize("logprobs", [None, 0])
async def test_a_limit_cuts_forced_text_only_if_some_is_left(tiny, logprobs):
    async def run(limit):
        constraint = Constraint(Choices(("xyz",)))
        request = continuing([1], constraint=constraint, max_tokens=limit, logprobs=logprobs)
        choice = (await answer(tiny, request)).choices[0]
        return choice.text, choice.finish_reason

    assert [await run(limit) for limit in (0, 2, 4)] == [("", "length"), ("xy", "length"), ("xyz", "stop")]


async def test_a_character_split_over_tokens_arrives_whole(tiny):
    found = await answer(tiny, continuing([1], constraint=Constraint(Regex("[😀-😎]{3}")), logprobs=0))
    assert len(found.text) == 3 and "\ufffd" not in found.text
    assert len(found.choices[0].logprobs) == 12


async def test_special_tokens_stay_in_the_text_but_end_tokens_do_not(tiny):
    def favouring(token):
        return continuing([1], max_tokens=2, sampling=Sampling(logit_bias={ID[token]: 100}))

    assert (await answer(tiny, favouring("<turn>"))).text == "<turn><turn>"
    ended = (await answer(tiny, favouring("</s>"))).choices[0]
    assert (ended.text, ended.finish_reason) == ("", "stop")


async def test_logprobs_are_the_models_own(tiny):
    request = continuing([1], max_tokens=1, logprobs=1000, sampling=Sampling(logit_bias={9: 100}))
    (token,) = (await answer(tiny, request)).choices[0].logprobs
    values = [other.logprob for other in token.alternatives]
    assert sum(map(math.exp, values)) == pytest.approx(1, abs=1e-4)
    assert values == sorted(values, reverse=True) and token.logprob < -1


@pytest.mark.parametrize(("asked", "given"), [(0, 0), (3, 3), (10**9, 4), (None, 4)])
async def test_the_output_limit_is_clamped_to_the_context(tiny, asked, given):
    found = await answer(tiny, continuing(noise(60), max_tokens=asked))
    assert found.usage == Usage(60, given, shared_prompt=True)
    assert found.choices[0].finish_reason == "length"
    assert context(tiny).evaluated_tokens >= 60


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        (continuing(noise(64)), ContextLengthError, "64 tokens > 63"),
        (continuing([1, 2**40]), RequestError, "prompt: token id 1099511627776"),
        (continuing([-1]), RequestError, "token id -1"),
        (continuing([1], sampling=Sampling(logit_bias={9999: 1})), RequestError, "logit_bias"),
        (continuing([1], constraint=Constraint(Regex("("))), RequestError, "cannot be enforced"),
    ],
)
async def test_bad_requests_are_refused_before_start(tiny, request_, error, message):
    with pytest.raises(error, match=message):
        await anext(tiny.generate(request_))


async def test_a_huge_prompt_is_refused_without_tokenizing_all_of_it(real):
    lengths, encode = [], real._vocabulary.encode
    real._vocabulary.encode = lambda text, **options: lengths.append(len(text)) or encode(text, **options)
    with pytest.raises(ContextLengthError, match=r"400\d{4} tokens > 511"):
        await anext(real.generate(Request(prompt=Prompt(" word" * 4_000_100))))
    assert sum(lengths) < 2_000_000


async def test_an_empty_prompt_is_refused(real):
    with pytest.raises(RequestError, match="empty"):
        await anext(real.generate(Request(prompt=Prompt())))


async def test_a_large_prompt_is_tokenized_once_and_off_the_event_loop(tiny):
    threads, encode = [], tiny._vocabulary.encode
    tiny._vocabulary.encode = lambda *a, **k: threads.append(threading.current_thread()) or encode(*a, **k)
    prompt = Prompt("a b " * 5000)
    await asyncio.gather(*(tiny.tokenize(prompt) for _ in range(8)))
    assert len(threads) == 1 and threading.current_thread() not in threads


async def test_a_file_that_llama_cpp_refuses_is_explained_quietly(tmp_path, capfd):
    path = write_model(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"))
    with pytest.raises(ConfigError, match=r"cannot load .*blk\.1\.ffn_up"):
        async with opened(path):
            pass
    assert capfd.readouterr() == ("", "")


async def test_closing_leaves_no_engine_thread(tmp_path):
    before = set(threading.enumerate())
    async with opened(write_model(tmp_path)) as backend:
        await answer(backend, continuing(noise(2000), max_tokens=1))
    assert {thread.name for thread in set(threading.enumerate()) - before}.isdisjoint(
        {"streamkit-worker", "streamkit-engine", "streamkit-tokenize_0"}
    )


def test_without_the_extra_the_settings_import_and_say_what_to_install():
    script = """
import asyncio, sys
sys.modules["llama_cpp"] = None
from streamkit.backends.llama.settings import LlamaSettings
asyncio.run(LlamaSettings(name="m", source="m.gguf").open().__aenter__())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ConfigError: a local model needs the llama extra" in result.stderr


async def test_no_request_waits_for_a_tokenizer_of_the_models_own_markers(tmp_path, monkeypatch):
    spelling = {"call": "<turn>{name}:{arguments}"}
    async with open_model(write_model(tmp_path), tool_parser=spelling, context_length=2048) as model:
        monkeypatch.delattr("llguidance.LLTokenizer")  # Making one would stall the event loop.
        pipeline = op.preprocess(model) | op.guided_decoding() | op.generate(model) | op.fold()
        request = Request.user("a", tools=(Tool("f"),), tool_choice=ToolChoice("required"), max_tokens=6)
        assert (await pipeline.result(request)).text.lstrip().startswith("<turn>f:")


async def test_a_long_list_of_choices_is_enforced(tiny):
    options = tuple(f"c{number}" for number in range(25_000))
    found = await answer(tiny, continuing(noise(3), max_tokens=20, constraint=Constraint(Choices(options))))
    assert found.text in options


async def test_a_grammar_past_the_limits_of_llguidance_is_the_requests_fault(tiny):
    wide = Grammar("start: " + " | ".join(f'"c{number}"' for number in range(25_000)))
    with pytest.raises(RequestError, match="too many ways"):
        await answer(tiny, continuing(noise(3), max_tokens=20, constraint=Constraint(wide)))
