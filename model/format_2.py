"""Migrates a model of format 2 as it is loaded. It keeps its weights, and reads texts as it did.

Its languages share their terms, it takes every quotation for somebody else's words, and its encoder reads whole texts
behind one gate for all outputs.
"""

from typing import Any

import numpy as np

from threadsift.features.compiled import Array
from threadsift.model.scoring import READER
from threadsift.model_output import OUTPUTS


def migrate(manifest: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
    settings = _settings(manifest["recipe"], manifest["settings"])
    return manifest | {"settings": settings}, arrays | {f"{READER}keeps_languages_apart": np.array(False)}


def _settings(recipe: str, settings: dict[str, Any]) -> dict[str, Any]:
    if recipe == "careful":
        return settings | {"gate_boosts": [1] * len(OUTPUTS), "gate_lengths": None, "excerpt": None}
    if recipe == "adapted":
        return settings | {"base_settings": _settings(settings["base_recipe"], settings["base_settings"])}
    return settings
