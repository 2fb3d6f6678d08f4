"""Chooses a token from logits, without sorting them.

The order is: bias, penalties, the grammar's mask, temperature, min_p, top_k, top_p.
"""

import math
import random
from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamkit.backends.llama.context import Logits
from streamkit.core.errors import BackendError
from streamkit.core.request import Sampling

_REPETITION_WINDOW = 64
_LOWEST_TEMPERATURE = 1e-5
_NEGLIGIBLE = 1e-12
"""A probability, relative to the likeliest token's, that no draw would ever land on."""


class Sampler:
    """The sampling state of one sequence."""

    def __init__(self, asked: Sampling, defaults: Sampling, suppressed: Sequence[int] = ()) -> None:
        def option(name: str) -> float:
            value = getattr(asked, name)
            return float((getattr(defaults, name) if value is None else value) or 0)

        self._temperature = option("temperature")
        self._top_k = int(option("top_k"))
        self._top_p = option("top_p")
        self._min_p = min(max(option("min_p"), _NEGLIGIBLE), 1)
        self._presence, self._frequency = option("presence_penalty"), option("frequency_penalty")
        self._repetition = option("repetition_penalty") or 1
        bias = {**(asked.logit_bias or {}), **dict.fromkeys(suppressed, -math.inf)}
        self._biased, self._biases = np.array(list(bias), np.intp), np.array(list(bias.values()), np.float32)
        self._counts: Counter[int] = Counter()
        # Seeded with text, because an integer seed loses its sign.
        self._random = random.Random(None if asked.seed is None else str(asked.seed))

    def count(self, token: int) -> None:
        """Note a token of the output."""
        self._counts[token] += 1

    def sample(self, logits: Logits, history: "array[int]", allowed: bytes | None = None) -> int:
        """`allowed` has one bit for each token. `logits` is left as it is."""
        scores = self._adjusted(logits, history)
        if allowed is not None:
            bits = np.unpackbits(np.frombuffer(allowed, np.uint8), count=len(scores), bitorder="little")
            scores = np.where(bits.view(np.bool_), scores, np.float32(-np.inf))
        best = int(scores.argmax())
        if not math.isfinite(scores[best]):
            raise BackendError("no token has a finite score")
        if self._temperature < _LOWEST_TEMPERATURE:
            return best
        candidates = np.flatnonzero(scores >= scores[best] + self._temperature * math.log(self._min_p))
        if 0 < self._top_k < len(candidates):
            # In order of id, so that a seed's draws do not depend on how near-ties were ranked.
            candidates = np.sort(candidates[scores[candidates].argpartition(-self._top_k)[-self._top_k :]])
        weights = np.exp((scores[candidates] - scores[best]) / self._temperature, dtype=np.float64)
        return int(candidates[self._draw(weights)])

    def _adjusted(self, logits: Logits, history: "array[int]") -> Logits:
        penalised = self._presence or self._frequency
        if not (len(self._biased) or penalised or self._repetition != 1):
            return logits
        scores = logits.copy()
        scores[self._biased] += self._biases
        if self._repetition != 1:
            recent = np.array(history[-_REPETITION_WINDOW:])
            scores[recent] *= np.where(scores[recent] > 0, 1 / self._repetition, self._repetition)
        if penalised:
            counts = np.fromiter(self._counts.values(), np.float32)
            scores[np.fromiter(self._counts, np.intp)] -= self._presence + self._frequency * counts
        return scores

    def _draw(self, weights: NDArray[np.float64]) -> int:
        """Draw from the top_p nucleus by rejection. A miss rules out every token that is no likelier."""
        nucleus = self._top_p * weights.sum()
        while True:
            bounds = weights.cumsum()
            drawn = int(bounds.searchsorted(self._random.random() * bounds[-1], side="right"))
            if self._top_p >= 1:
                return drawn
            weights = np.where(weights > weights[drawn], weights, 0)
            likelier = weights.sum()
            if likelier < nucleus or likelier == 0:
                return drawn


def log_probabilities(logits: Logits, token: int, alternatives: int) -> list[tuple[int, float]]:
    """The model's own, before any sampling option: the token's, then those of the likeliest in order."""
    shifted = logits - logits.max()
    total = math.log(np.exp(shifted).sum())
    count = min(alternatives, len(logits))
    likeliest = shifted.argpartition(-count)[-count:].tolist() if count else []
    likeliest.sort(key=lambda other: -shifted[other])
    return [(each, float(shifted[each]) - total) for each in (token, *likeliest)]
