"""Adjusts the score of a comment's text by what its thread says. The `fast` and `careful` recipes share this."""

import numpy as np
from scipy.special import expit, logit

from threadsift.features.compiled import Array


def context_inputs(features: Array, centre: Array) -> Array:
    """Returns the context features as inputs of the linear adjustment.

    `features` has a row for each comment: three cosine similarities to other comments of its thread, and two
    "hostilities", which are the text scores of its parent and of its neighbours. The hostilities are mostly near 0, so
    their square roots are used to spread them out. All are centred, so that a missing one (NaN), which becomes 0, does
    not change a score.
    """
    similarities = features[:, :3]
    hostilities = features[:, 3:]
    centred = np.column_stack([similarities, np.sqrt(hostilities)]) - centre
    return np.asarray(np.nan_to_num(centred))


def adjusted(text_scores: Array, arrays: dict[str, Array], features: Array) -> Array:
    """Returns the scores with a weighted sum of the context features added to their log odds."""
    change = (context_inputs(features, arrays["context_centre"]) * arrays["context_weights"]).sum(axis=1)
    return np.where(change == 0, text_scores, expit(logit(text_scores) + change))
