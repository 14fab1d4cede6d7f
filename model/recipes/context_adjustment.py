"""The last stage of `fast` and `careful`: the thread moves a text's log odds a little."""

import numpy as np

from threadsift.features.compiled import Array


def nudge_inputs(features: Array, centre: Array) -> Array:
    """Centred, so that missing context moves a score neither way. Hostility spreads out under a square root."""
    return np.asarray(np.nan_to_num(np.column_stack([features[:, :3], np.sqrt(features[:, 3:])]) - centre))


def nudge(arrays: dict[str, Array], features: Array) -> Array:
    return np.asarray((nudge_inputs(features, arrays["context_centre"]) * arrays["context_weights"]).sum(axis=1))
