"""The phase that a user's message asks for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aide_daemon.routing.phases import Phase
from aide_daemon.routing.text_model import LABELS, shipped_model
from aide_daemon.routing.text_words import trimmed, typed, words_of

SURE = 0.5  # under this confidence, a message changes no phase
_VAGUE = 0.15  # from this chance of asking for no work, an unsure message gets no guess at all
PATTERN_CONFIDENCE = 0.95
# On prompts unlike its training set the model is too sure, so its upper range is marked down.
# Certainty is left to the operator's override.
_CHANCES, _CONFIDENCES = (0, SURE, 0.9, 1), (0, SURE, 0.7, 0.995)


@dataclass(frozen=True)
class TextGuess:
    phase: Phase | None  # None where the text has no phase of its own
    confidence: float


def detect_text(text: str, patterns: Mapping[Phase, tuple[str, ...]]) -> TextGuess:
    """`patterns` are the user's regular expressions. They come first, and ignore letter case."""
    text = trimmed(text)
    for phase, expressions in patterns.items():
        if any(re.search(expression, text, re.IGNORECASE) for expression in expressions):
            return TextGuess(phase, PATTERN_CONFIDENCE)
    if not (words := words_of(typed(text))):
        return TextGuess(None, 0.0)
    *chances, no_work = shipped_model().probabilities(words)
    # The confidence is always that of the likeliest phase, so it is under a half where none is meant.
    best = max(chances)
    confidence = int(100 * np.interp(best, _CHANCES, _CONFIDENCES)) / 100
    has_phase = confidence >= SURE or no_work < _VAGUE
    return TextGuess(LABELS[chances.index(best)] if has_phase else None, confidence)
