"""Calibrates the bundled models and writes them into the package."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from research.training.rows import as_training
from threadsift.model import Model
from threadsift.model.recipes.careful.encoder import TunedEncoder
from threadsift.model.recipes.careful.fitting import blend
from threadsift.model.recipes.fast.fitting import Fitted
from threadsift.model.store import save_model
from threadsift.model_output import OUTPUTS

FOLDER = Path(__file__).parents[2] / "model/bundled"
# At these, three flags in five are attacks in `college_tuning.csv`. A category must be likelier than not.
SCORE_THRESHOLDS, CATEGORY_THRESHOLD = {"fast": 0.5, "careful": 0.45}, 0.5


def save_bundled(model: Model) -> None:
    """The fitted notes on held-out precision are for the threshold with the best F1, and are left out."""
    notes = {name: note for name, note in model.notes.items() if name in ("base_rate", "encoder")}
    thresholds = dict.fromkeys(model.thresholds, CATEGORY_THRESHOLD) | {"score": SCORE_THRESHOLDS[model.recipe]}
    save_model(replace(model, thresholds=thresholds, notes=notes), FOLDER / model.recipe)


def careful_of(real: pd.DataFrame, tuned: TunedEncoder, fast: Model) -> Model:
    """Blends the two on the English rows that neither was trained on."""
    training = as_training(real[(real.language == "en") & real.part.isin(["natural", "tuning"])])
    scores = fast.predict(training.texts)[list(OUTPUTS)].astype(float)
    is_read = scores.score.notna().to_numpy()
    training = replace(training, given=training.rows.filter(is_read))
    return blend(training, Fitted(fast, scores.to_numpy()[is_read]), tuned)
