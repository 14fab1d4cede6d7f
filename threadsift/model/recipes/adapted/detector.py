"""Scores with the `adapted` recipe: any other model (the base), plus corrections learned from a user's own labels.

A correction multiplies the base's log odds by a slope and adds a shift. It applies in one "place": a source, a
community, both, or everywhere. The "outputs" are the probabilities: first `score`, and then one for each category.

A detector is the part of a model that computes scores. `carried` is a matrix, with a row for each text, that
`score_text` passes on to `score_in_context`. Evidence is the spans of a text that drove a probability.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import ContextWindow
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.text.tokens import Tokens
from threadsift.features.tfidf.signals import evidence
from threadsift.model.detector import Detector, TextScores, TokenisedBatch, arrays_under_prefix, log_odds
from threadsift.model.recipes.adapted.correction import AdaptedPlace, ScoreCorrection, rows_in
from threadsift.model.recipes.registry import new_detector
from threadsift.model_output import OUTPUTS, SPANS

BASE = "base."  # The prefix of the base model's arrays among those that an adapted model stores.
# Scores are clipped this far from 0 and 1. A random forest can give exactly 0 or 1, which no correction could move.
MARGIN = 1e-6
DECISIVE = 1.5  # If a correction's terms add more than this to the log odds, they replace the base's evidence.


@dataclass
class Adapted:
    """An instance is a detector that scores with a base detector, and then corrects the scores.

    It has a `ScoreCorrection` for each of `settings["places"]`, the broadest first. A comment gets those of all the
    places that it is in. A language that the base does not read has no categories, and a slope of 0.
    """

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments of a thread the base looks at."""
        return self._base.window

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Scores each text with the base, and applies the corrections.

        `carried` holds the base's score, the slope and the shift that correct it, and then the base's own `carried`.
        """
        base_language_count = self.arrays["base_languages"][0]  # Added languages are numbered after the base's.
        in_new_language = batch.language >= base_language_count
        base_batch = replace(
            batch, language=np.where(in_new_language, 0, batch.language), needed=batch.needed & ~in_new_language
        )
        base = self._base.score_text(base_batch)
        probabilities = base.probabilities  # These are corrected in place.
        probabilities[in_new_language, 0] = 0.0
        probabilities[in_new_language, 1:] = np.nan

        slopes, shifts = self._slopes_and_shifts(batch)
        score_inputs = np.column_stack([probabilities[:, 0], slopes, shifts[:, 0]])
        probabilities[:, 0] = _corrected(*score_inputs.T)
        category_shifts = shifts[:, 1:]
        category_slopes = np.where(category_shifts == 0, np.nan, 1)  # NaN leaves a probability unchanged.
        probabilities[:, 1:] = _corrected(probabilities[:, 1:], category_slopes, category_shifts)
        stage = pc.if_else(in_new_language, "adapted", base.stage)
        return replace(base, stage=stage, carried=np.column_stack([score_inputs, base.carried]))

    def _slopes_and_shifts(self, batch: TokenisedBatch) -> tuple[Array, Array]:
        """Returns each row's slope for `score`, which is NaN if nothing corrects it, and its shift for each output.

        Where several corrections apply, each works on the result of the one before.
        """
        slopes = np.full(len(batch.rows), np.nan)
        shifts = np.zeros((len(batch.rows), len(OUTPUTS)))
        for number, in_place in rows_in(self._places, batch.rows):
            correction = self._corrections[number]
            chosen = in_place & ~np.isnan(correction.lines[batch.language, 0])
            if not chosen.any():
                continue
            slope, intercept = correction.lines[batch.language[chosen]].T
            tokens = batch.tokens if chosen.all() else batch.tokens.of_texts(chosen)
            sums = correction.sums(correction.terms_of(tokens, self._lexicon))
            slopes[chosen] = slope * np.nan_to_num(slopes[chosen], nan=1)
            shifts[chosen, 0] = slope * shifts[chosen, 0] + intercept + sums[:, 0]
            shifts[chosen, 1:] += correction.category_intercepts + sums[:, 1:]
        return slopes, shifts

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Returns the base's scores of the rows in `context.span` given their threads, with the corrections applied."""
        # The base learned what a hostile neighbour means on its own scale, so it is shown its own scores.
        base_scores = np.where(np.isnan(text_scores), np.nan, carried[:, 0])
        in_context = self._base.score_in_context(base_scores, carried[:, 3:], context.given_scores(base_scores))
        slopes, shifts = carried[context.span, 1:3].T
        return _corrected(in_context, slopes, shifts)

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns the base's evidence, except where a correction's terms are `DECISIVE` for a text's `score`."""
        candidates = [self._base.evidence(tokens, outputs, rows).cast(SPANS)]
        # For each text, the index of its evidence once `candidates` are concatenated. It starts as the base's.
        picks = np.arange(len(outputs))
        if rows is None:
            rows = pa.table({"output": outputs})  # Any table of the right length gives rows without a source.
        for number, in_place in rows_in(self._places, rows):
            chosen = in_place & (outputs == 0)
            if not chosen.any():
                continue
            correction = self._corrections[number]
            terms = correction.terms_of(tokens.of_texts(chosen), self._lexicon)
            is_decisive = correction.sums(terms)[:, 0] > DECISIVE
            first_new = sum(map(len, candidates))
            picks[np.flatnonzero(chosen)[is_decisive]] = first_new + np.flatnonzero(is_decisive)
            weight_table = (correction.weights(0) * terms.idf)[:, None]
            no_rudeness = np.zeros(len(terms.gram_length))
            candidates.append(evidence(terms, weight_table, outputs[chosen], no_rudeness).cast(SPANS))
        return pa.concat_arrays(candidates).take(picks)

    @cached_property
    def _base(self) -> Detector:
        """Returns the base model's detector, rebuilt from the settings and arrays that this model stores for it."""
        return new_detector(
            self.settings["base_recipe"], self.settings["base_settings"], arrays_under_prefix(self.arrays, BASE)
        )

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon.of(self.arrays)

    @cached_property
    def _places(self) -> list[AdaptedPlace]:
        return [AdaptedPlace(*place) for place in self.settings["places"]]

    @cached_property
    def _corrections(self) -> list[ScoreCorrection]:
        """Returns the stored correction of each place, in the order of `_places`."""
        corrections = []
        for number in range(len(self._places)):
            prefix = correction_prefix(number)
            corrections.append(ScoreCorrection._make(self.arrays[prefix + name] for name in ScoreCorrection._fields))
        return corrections


def correction_prefix(number: int) -> str:
    """Returns the prefix of one correction's arrays among those that an adapted model stores."""
    return f"correction.{number}."


def _corrected(scores: Array, slopes: Array, shifts: Array) -> Array:
    """Returns the scores with their log odds scaled and shifted. A slope of NaN leaves a score exactly as it is."""
    return np.where(np.isnan(slopes), scores, expit(slopes * log_odds(scores, MARGIN) + shifts))
