"""The gate of a `careful` model: how suspect `fast` must find a text for it to be read again."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from threadsift.errors import UsageError
from threadsift.model.recipes.registry import new_detector
from threadsift.model.scoring import Model
from threadsift.model_output import OUTPUTS


def with_gate(model: Model, gate: float) -> Model:
    detector = model.detector
    if "gate" not in detector.settings:
        raise UsageError(f"A gate is for a careful model, and this one is {model.recipe}. Give --model careful.")
    return replace(model, detector=new_detector(model.recipe, detector.settings | {"gate": gate}, detector.arrays))


def gate_for_share(model: Model, texts: Iterable[str | None], share: float) -> float:
    """The lowest gate, to four decimals, that lets at most this share of the readable `texts` through."""
    highest = with_gate(model, math.inf).predict(texts)[list(OUTPUTS)].max(axis=1).dropna()
    held_back = np.sort(highest)[: len(highest) - math.floor(share * len(highest))]
    return min(1, math.floor(held_back[-1] * 10_000 + 1) / 10_000) if len(held_back) else 0.0
