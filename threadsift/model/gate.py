"""Sets the gate of a `standard` or `careful` model.

Such a model scores every text with the cheap `fast` model first. The gate is the probability that a text must reach
there to be read by the slow transformer encoder as well.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from threadsift.errors import UsageError
from threadsift.model.recipes.careful.suspicion import suspicion
from threadsift.model.recipes.registry import new_detector
from threadsift.model.scoring import Model
from threadsift.model_output import OUTPUTS


def with_gate(model: Model, gate: float) -> Model:
    """Returns the model with a gate that is the same for texts of any length."""
    detector = model.detector
    if "gate" not in detector.settings:
        raise UsageError(f"A gate is for a standard or careful model, and this one is {model.recipe}.")
    settings = detector.settings | {"gate": gate, "gate_lengths": None}
    return replace(model, detector=new_detector(model.recipe, settings, detector.arrays))


def gate_for_share(model: Model, texts: Iterable[str | None], share: float) -> float:
    """Returns the lowest gate, to four decimals, that lets at most this share of the readable `texts` through."""
    without_encoder = with_gate(model, math.inf)
    fast_probabilities = without_encoder.predict(texts)[list(OUTPUTS)].dropna(subset="score")
    # A text's suspicion is what the gate is compared with: its highest probability, after boosting some categories.
    suspicions = suspicion(fast_probabilities.to_numpy(float), model.detector.settings["gate_boosts"])
    most_let_through = math.floor(share * len(suspicions))
    held_back = np.sort(suspicions)[: len(suspicions) - most_let_through]
    if len(held_back) == 0:
        return 0.0
    # The gate is the next multiple of 0.0001 above the highest suspicion that must be held back.
    return min(1, math.floor(held_back[-1] * 10_000 + 1) / 10_000)
