from array import array
from collections import Counter

import numpy as np
import pytest

from streamkit import BackendError, Sampling
from streamkit.backends.llama.sampler import Sampler

CHANCES = [0.05, 0.4, 0.1, 0.3, 0.15]
LOGITS = np.log(np.array(CHANCES, np.float32))
NEUTRAL = Sampling(temperature=1, top_p=1)
HISTORY = array("i", [1])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"temperature": 0.5}, [chance**2 for chance in CHANCES]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_k": -1}, CHANCES),
        ({"top_p": 0.8}, [0, 40, 0, 30, 15]),
        ({"top_p": 0}, [0, 1, 0, 0, 0]),
        ({"min_p": 0.2}, [0, 40, 10, 30, 15]),
        ({"top_k": 3, "top_p": 0.8}, [0, 4, 0, 3, 0]),
        ({"logit_bias": {1: -100, 0: np.log(4)}}, [20, 0, 10, 30, 15]),
        ({"repetition_penalty": 2}, [5, 16, 10, 30, 15]),
    ],
)
def test_draws_follow_the_options(options, weights):
    sampler = Sampler(Sampling(seed=0, **options), NEUTRAL)
    counts = Counter(sampler.sample(LOGITS, HISTORY) for _ in range(4000))
    assert set(counts) == {token for token, weight in enumerate(weights) if weight}
    expected = [weight / sum(weights) for weight in weights]
    assert [counts[token] / 4000 for token in range(5)] == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"presence_penalty": 3}, [1, 3, 4, 2, 0, 1, 1]), ({"frequency_penalty": 0.4}, [1, 3, 1, 3, 1, 4, 3])],
)
def test_penalties_count_the_output(options, expected):
    sampler, output = Sampler(Sampling(temperature=0, **options), NEUTRAL), []
    for _ in expected:
        output.append(sampler.sample(LOGITS, HISTORY))
        sampler.count(output[-1])
    assert output == expected


def test_only_allowed_tokens_are_drawn_and_the_logits_are_left_alone():
    sampler = Sampler(Sampling(seed=0, logit_bias={1: 100}, top_k=4), NEUTRAL, suppressed=[4])
    logits = LOGITS.copy()
    assert {sampler.sample(logits, HISTORY, bytes([0b10101])) for _ in range(200)} == {0, 2}
    assert np.array_equal(logits, LOGITS)


def test_broken_logits_are_an_error_and_not_a_token():
    with pytest.raises(BackendError):
        Sampler(Sampling(), NEUTRAL).sample(np.full(5, np.nan, np.float32), HISTORY)
