"""The trained phase model: a linear part and a few small convolutional networks, which vote.

scripts/train_phases.py makes the weights.
"""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from math import exp, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aide_daemon.routing.phases import Phase
from aide_daemon.routing.text_features import phrases, places, spelling

WEIGHTS = Path(__file__).with_name("text_weights.npz")
LABELS = (*Phase, None)
DILATIONS = (1, 2)
WORDS_KEPT = 4096

Array = NDArray[Any]


def linear_features(words: list[str]) -> set[int]:
    return phrases(words).union(*map(spelling, words))


def place_numbers(words: list[str]) -> list[int]:
    return [rank + 4 * negated + 8 * first + 16 * last for rank, negated, first, last in places(words)]


def look_up(vocabulary: Array, keys: Iterable[int]) -> tuple[Array, Array]:
    """The row of each key in a sorted vocabulary, and whether it is there at all."""
    wanted = np.fromiter(keys, np.uint32)
    rows = vocabulary.searchsorted(wanted)
    return rows, vocabulary.take(rows, mode="clip") == wanted


class PhaseModel:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._weights = w = {
            name: array.astype(np.float32) if array.dtype == np.float16 else array
            for name, array in weights.items()
        }
        # With the square of the rarity as a last column, one sum gives the scores and their norm.
        w["linear"] = np.column_stack([w["linear"], w["rarity"]]) * w["rarity"][:, None]
        self._vector = lru_cache(WORDS_KEPT)(self._embed)

    def probabilities(self, words: list[str]) -> list[float]:
        """In the order of LABELS. There must be at least one word."""
        logits = (self._weights["trust"] @ self.votes(words)).tolist()
        most = max(logits)
        odds = [exp(logit - most) for logit in logits]
        total = sum(odds)
        return [share / total for share in odds]

    def votes(self, words: list[str]) -> Array:
        return np.array([self._linear(words), self._networks(words)])

    def _linear(self, words: list[str]) -> Array:
        w = self._weights
        rows, known = look_up(w["features"], sorted(linear_features(words)))
        sums = w["linear"].take(rows[known], axis=0).sum(axis=0)
        scores: Array = sums[:-1] / (sqrt(sums[-1]) or 1) + w["linear_bias"]
        return scores

    def _embed(self, word: str) -> Array:
        pieces = spelling(word)
        rows, known = look_up(self._weights["pieces"], pieces)
        vector: Array = self._weights["embedding"][rows[known]].sum(axis=0, dtype=np.float32)
        return vector * (float(self._weights["embedding_scale"]) / sqrt(len(pieces)))

    def _networks(self, words: list[str]) -> Array:
        """Runs all the networks at once: `x` is indexed by network, word and channel."""
        w, edge = self._weights, max(DILATIONS)
        networks, _, channels = w["place"].shape
        padded = np.zeros((networks, len(words) + 2 * edge, channels), np.float32)
        x = padded[:, edge:-edge]
        x += np.array([self._vector(word) for word in words]).transpose(1, 0, 2)
        x += w["place"].take(place_numbers(words), axis=1)
        for layer, step in enumerate(DILATIONS):
            shifted = [padded[:, start : start + len(words)] for start in (edge - step, edge, edge + step)]
            x += np.maximum(np.concatenate(shifted, axis=2) @ w[f"convolution{layer}"] + w[f"bias{layer}"], 0)
        strongest = np.maximum((x @ w["widen"]).max(axis=1, keepdims=True) + w["widen_bias"], 0)
        logits: Array = (strongest @ w["output"] + w["output_bias"]).sum(axis=0)[0] / networks
        return logits


@cache
def shipped_model() -> PhaseModel:
    with np.load(WEIGHTS) as weights:
        return PhaseModel(weights)
