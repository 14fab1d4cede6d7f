"""Fits `careful` and `standard`: `fast` and an encoder, blended and calibrated on threads that neither has seen.

The encoder is a small transformer, and the blend is a weighted sum of its log odds and `fast`'s. The "outputs" are a
model's probabilities: output 0 is `score`, and the others are the categories'. `fast` is the model on TF-IDF.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from threadsift.features.compiled import Array
from threadsift.model.calibration import calibration_line, operating_point
from threadsift.model.detector import log_odds, prefixed
from threadsift.model.recipes.careful.detector import ENCODER_LANGUAGE, FAST, Careful, blended, excerpts
from threadsift.model.recipes.careful.encoder import Encoder, TunedEncoder
from threadsift.model.recipes.careful.tuning import BASE, tune
from threadsift.model.recipes.context_adjustment_fit import FOLDS, fit_context
from threadsift.model.recipes.fast.detector import Fast
from threadsift.model.recipes.fast.fitting import FittedFast, fit_with_held_out
from threadsift.model.recipes.fast.second_stage import soft_logistic
from threadsift.model.scoring import Model
from threadsift.model.training import Training, weight_scale
from threadsift.model_output import OUTPUTS

# These settings decide which texts the encoder reads (see `suspicion.py`), and how much of each (see `excerpts.py`).
# They were chosen on the comments that the bundled models are calibrated on.
GATE_BOOSTS = {"score": 1, "insult": 1, "threat": 8, "identity_attack": 4, "sexual_harassment": 2, "distress": 8}
EXCERPT = {"most_tokens": 70, "always_from": 4.0}  # Reading more gains nothing.
GATES: dict[str, dict[str, Any]] = {
    "standard": {"gate": 0.28, "gate_lengths": [8, 70]},
    "careful": {"gate": 0.0, "gate_lengths": None},
}


def fit_standard(training: Training) -> Model:
    """Fits a `standard` model, which is a `careful` one whose encoder reads only the more suspect texts."""
    return as_standard(fit(training))


def as_standard(careful: Model) -> Model:
    """Returns a model with the same arrays, whose encoder reads fewer texts."""
    detector = Careful(careful.detector.settings | GATES["standard"], careful.detector.arrays)
    return replace(careful, recipe="standard", detector=detector)


def fit(training: Training) -> Model:
    """Fits a `careful` model. The encoder never sees a quarter of the threads, which serve to blend and calibrate."""
    in_encoder_language = training.language == ENCODER_LANGUAGE
    for_blending = training.with_unseen((training.folds(FOLDS) == 0) & in_encoder_language)
    # Too few labels are refused now, and not after the slow fine-tuning.
    for_blending.require_both_labels(for_blending.natural, "held-out texts")
    fast = fit_with_held_out(training)
    # A row has weight 0 in the fine-tuning if it is in another language, or held out for blending.
    weights = training.target_weights.max(axis=1) * in_encoder_language * ~for_blending.unseen
    weights /= weight_scale(weights[weights > 0])
    tuned = tune(training.encoder or BASE, training.texts, training.targets, weights, training.source_numbers)
    return blend(for_blending, fast, tuned)


def blend(training: Training, fast: FittedFast, tuned: TunedEncoder) -> Model:
    """Returns a `careful` model that combines `fast` with the encoder, fitted on the rows in `training.unseen`."""
    rows = training.unseen & (training.language == ENCODER_LANGUAGE)
    fast_detector = Fast(fast.model.detector.settings, fast.model.detector.arrays)
    batch, _ = fast.model.reader.read(training.rows, needed=rows)
    fast_scores, by_sentence = fast_detector.score_with_sentences(batch)
    texts = excerpts(batch, by_sentence, rows, EXCERPT)
    encoder_logits = np.zeros_like(fast.held_out)
    encoder_logits[rows] = Encoder(tuned, pa.cpu_count()).log_odds(texts)

    both_logits = np.stack([encoder_logits, log_odds(fast.held_out)], axis=2)  # Shape: (rows, outputs, 2).
    slopes = _blend_slopes(training, both_logits[:, 0], rows)
    lines = np.array(
        [_calibrated_blend(training, both_logits[:, output], slopes, rows, output) for output in range(len(OUTPUTS))]
    )
    held_out = np.where(rows[:, None], expit(blended(lines, encoder_logits, fast.held_out)), fast.held_out)
    context_arrays, in_context = fit_context(training, fast_scores.vectors, held_out)
    thresholds, notes = operating_point(training, in_context)

    arrays = prefixed(fast_detector.arrays, FAST) | tuned._asdict() | context_arrays | {"blend": lines}
    settings = {
        "window": training.window,
        "gate_boosts": [GATE_BOOSTS[name] for name in OUTPUTS],
        "excerpt": EXCERPT,
        **GATES["careful"],
    }
    detector = Careful(settings, arrays)
    return Model("careful", detector, fast.model.reader, thresholds, notes | {"encoder": training.encoder or BASE})


def _blend_slopes(training: Training, both_logits: Array, rows: Array) -> Array:
    """Returns the weights of the encoder's and of `fast`'s log odds of `score`. With too few labels, both are 0.5.

    The categories take the same weights. Their own labels are few, and the labelled comments were often found by the
    words that `fast` relies on.
    """
    used = rows & (training.weights > 0)
    if not training.has_both_labels(used):
        return np.array([0.5, 0.5])
    fitted = soft_logistic(LogisticRegression(), both_logits[used], training.targets[used, 0], np.ones(used.sum()))
    return np.asarray(fitted.coef_[0].clip(0.01))


def _calibrated_blend(training: Training, both_logits: Array, slopes: Array, rows: Array, output: int) -> Array:
    """Returns one output's calibrated slopes for the encoder and for `fast`, and its intercept."""
    fast_logits = both_logits[:, 1]
    rows = rows & ~np.isnan(fast_logits)
    if not rows.any():  # `fast` lacks this output.
        return np.full(3, np.nan)
    if not (training.target_weights[rows, output] > 0).any():  # There is no label to calibrate on.
        return np.append(slopes, 0)
    slope, intercept = calibration_line(training, both_logits @ slopes, output, rows)
    return np.append(slope * slopes, intercept)
