"""Turns the share of comments that `careful` may read into a gate."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from threadsift.errors import UsageError
from threadsift.model.recipes.registry import new_detector
from threadsift.model.scoring import Model
from threadsift.model_output import OUTPUTS


def with_gate(model: Model, gate: float) -> Model:
    if "gate" not in model.detector.settings:
        raise UsageError(f"A gate is for a careful model, and this one is {model.recipe}.")
    settings = model.detector.settings | {"gate": gate}
    return replace(model, detector=new_detector(model.recipe, settings, model.detector.arrays))


def gate_for_share(model: Model, texts: pa.Array, share: float) -> float:
    """The gate that about that share of these texts would pass, to two significant digits."""
    highest = with_gate(model, np.inf).predict(texts)[list(OUTPUTS)].max(axis=1).dropna()
    if highest.empty:
        raise UsageError("None of the comments has a text that the model reads, so no gate can be worked out.")
    return 0.0 if share >= 1 else float(f"{highest.quantile(1 - share):.2g}")
