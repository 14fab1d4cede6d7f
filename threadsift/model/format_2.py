"""Migrates a model of format 2 as it is loaded. It keeps its weights, and reads texts as it did.

In such a model, a word is the same TF-IDF term in every language, and every quotation counts as somebody else's words.
Its encoder (the transformer) reads whole texts, not excerpts. The probability that a text must reach to be sent to the
encoder (the gate) is the same for the overall score and for each category.

A recipe is a kind of model, such as `careful`. `OUTPUTS` are its probabilities: `score`, and then one for each
category.
"""

from typing import Any

import numpy as np

from threadsift.features.compiled import Array
from threadsift.model.detector import arrays_under_prefix, prefixed
from threadsift.model.recipes.adapted.correction import sparse_idf
from threadsift.model.recipes.adapted.detector import BASE, correction_prefix
from threadsift.model.scoring import READER
from threadsift.model_output import OUTPUTS


def migrate(manifest: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Returns the model's manifest and arrays in format 3."""
    settings = _migrated_settings(manifest["recipe"], manifest["settings"])
    arrays = _migrated_arrays(manifest["recipe"], manifest["settings"], arrays)
    return manifest | {"settings": settings}, arrays | {f"{READER}keeps_languages_apart": np.array(False)}


def _migrated_settings(recipe: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings in format 3. Those that are new get values that keep the model's behaviour."""
    if recipe == "careful":
        return settings | {"gate_boosts": [1] * len(OUTPUTS), "gate_lengths": None, "excerpt": None}
    if recipe == "adapted":
        base = _migrated_settings(settings["base_recipe"], settings["base_settings"])
        everywhere = [None, None]  # Any source, and any community.
        return settings | {"base_settings": base, "places": [everywhere]}
    return settings


def _migrated_arrays(recipe: str, settings: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Array]:
    """Returns the arrays in format 3. Only those of an adapted model differ.

    An adapted model is a base model plus corrections learned from a user's labels. In format 2 it has a single
    correction, which changes `score` alone and applies to all comments.
    """
    if recipe != "adapted":
        return arrays
    weights = np.zeros((len(OUTPUTS), len(arrays["terms"])), np.float32)
    weights[0] = arrays["term_weights"]
    correction = {name: arrays[name] for name in ("terms", "lines")} | sparse_idf(arrays["idf"])
    correction |= {"term_weights": weights, "category_intercepts": np.zeros(len(OUTPUTS) - 1)}
    base = _migrated_arrays(settings["base_recipe"], settings["base_settings"], arrays_under_prefix(arrays, BASE))
    others = {name: array for name, array in arrays.items() if name not in correction and not name.startswith(BASE)}
    return others | prefixed(base, BASE) | prefixed(correction, correction_prefix(0))
