"""Computes a text's suspicion: one number that sums up the probabilities that the cheap `fast` model gave it.

The slow transformer encoder reads only the texts whose suspicion reaches a threshold, called the gate.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.model.detector import log_odds


def suspicion(probabilities: Array, boosts: Sequence[float] | Array) -> Array:
    """Returns each text's highest probability, once the odds of each output are multiplied by its boost.

    `probabilities` has a row for each text, and a column for each output: the overall score, then each category. A
    boost lets a kind of comment that is rare, or costly to miss, through the gate at a lower probability.
    """
    boosted_logits = log_odds(probabilities) + np.log(boosts)
    # Unlike `max`, this skips the NaN of an output that a model lacks.
    highest = np.fmax.reduce(boosted_logits, axis=1)
    return np.asarray(expit(highest))


def length_boosts(token_counts: Array, shortest: int, longest: int) -> Array:
    """Returns a boost for each text: how many times cheaper it is to read than a text of `longest` tokens.

    Short texts thus pass the gate more easily, so the encoder's time goes where it finds the most attacks per token.
    """
    return np.asarray(longest / token_counts.clip(shortest, longest))
