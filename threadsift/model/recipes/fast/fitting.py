"""Fits the `fast` recipe. Each stage learns from scores that the stage before gave to threads it had not seen.

The first stage is linear models on TF-IDF. Their scores and a few counts are a text's "signals", which the second stage
turns into log odds.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.signals import SIGNALS
from threadsift.features.tfidf.vectors import distinct_terms, inverse_frequencies
from threadsift.log import log
from threadsift.model.calibration import calibration_lines, operating_point
from threadsift.model.recipes.context_adjustment_fit import FOLDS, fit_context
from threadsift.model.recipes.fast.detector import Fast, calibrated, second_stage
from threadsift.model.recipes.fast.first_stage import FirstStage
from threadsift.model.recipes.fast.second_stage import fit_second_stage
from threadsift.model.scoring import Model
from threadsift.model.store import load_model
from threadsift.model.training import Training
from threadsift.model_output import OUTPUTS

# With this many texts or more, a term that only one text holds is noise, and is left out to keep the model small.
MANY_TEXTS = 5_000


@dataclass(frozen=True)
class FittedFast:
    """An instance is a fitted `fast` model with its held-out probabilities, which `careful` is blended with."""

    model: Model
    held_out: Array  # For each row, its text's probabilities from stages that had not seen its thread.


def fit(training: Training) -> Model:
    """Fits a `fast` model, and returns it without its held-out probabilities."""
    fitted: FittedFast = fit_with_held_out(training)
    return fitted.model


# On one thread, sums round the same way on any machine, and a busy one is not slowed by threads that spin.
@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def fit_with_held_out(training: Training) -> FittedFast:
    """Fits the two stages, the calibration, the context adjustment and the thresholds, in that order."""
    training.require_sample()
    lexicon = new_lexicon()
    text_count = int(training.has_text.sum())
    settings = {"window": training.window}
    disowning = training.disowning or load_model("fast").reader.disowning
    reader = replace(training.reader, keeps_languages_apart=True, disowning=disowning)
    frequencies = training.frequencies(partial(distinct_terms, tokenise=reader.tokens, lexicon=lexicon), TERMS)
    arrays = lexicon._asdict() | {"idf": inverse_frequencies(frequencies, text_count).astype(np.float16)}
    terms = Fast(settings, arrays).terms(reader.tokens(training.texts))
    least_frequency = 2 if text_count >= MANY_TEXTS else 1
    first_stage = FirstStage(training, terms, np.flatnonzero(frequencies >= least_frequency))

    # Each round overwrites the arrays of the one before, so the model keeps those of the last split.
    splits = _splits(training)
    signals = np.empty((len(training.rows), len(SIGNALS)))
    for number, (fitted_on, scored) in enumerate(splits, 1):
        log.info("Fitting term weights, round %d of %d", number, len(splits))
        arrays |= first_stage.fit(fitted_on)
        signals[scored] = Fast(settings, arrays).signals(terms, scored)[scored]
    log.info("Fitting the later stages")
    raw_logits = np.empty((len(training.rows), len(OUTPUTS)))
    for fitted_on, scored in splits:
        arrays |= fit_second_stage(training, signals, fitted_on & ~training.made_up)
        raw_logits[scored] = second_stage(arrays, signals[scored])

    arrays["calibration"] = calibration_lines(training, raw_logits)
    held_out = calibrated(raw_logits, arrays["calibration"][training.language])
    context_arrays, in_context = fit_context(training, terms.word_vectors(), held_out)
    detector = Fast(settings, arrays | context_arrays)
    thresholds, notes = operating_point(training, in_context)
    return FittedFast(Model("fast", detector, reader, thresholds, notes), held_out)


def _splits(training: Training) -> list[tuple[Array, Array]]:
    """Returns pairs of masks: the rows to fit on, and the rows to score with that fit. Each row is scored once.

    There is a pair for each fold. The last pair fits on all the folds, and scores the rows in `training.unseen`.
    """
    seen = ~training.unseen
    folds = training.folds(FOLDS)
    splits: list[tuple[Array, Array]] = [(seen & (folds != fold), seen & (folds == fold)) for fold in range(FOLDS)]
    splits.append((seen, ~seen))
    return splits
