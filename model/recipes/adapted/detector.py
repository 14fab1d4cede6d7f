"""Scores with the `adapted` recipe: any other model, with a correction to its log odds that local labels taught."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import Window
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.text.tokens import Tokens
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.signals import evidence
from threadsift.features.tfidf.vectors import Terms
from threadsift.model.detector import Batch, Detector, TextScores, embedded, log_odds
from threadsift.model.recipes.registry import new_detector

BASE = "base."  # What the names of the base model's arrays start with.
MARGIN = 1e-6  # A forest can score exactly 0 or 1, which would outweigh any correction.
DECISIVE = 1.5  # Local terms that add this much to the log odds are the evidence.


@dataclass
class Adapted:
    """log odds = slope * the base's log odds + TF-IDF @ term weights + intercept

    `lines` holds each language's slope and intercept, NaN for one without local labels, whose scores stay the base's.
    The categories are the base's too. A language that the base does not read has none, and a slope of 0.
    """

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> Window:
        return self._base.window

    def score_text(self, batch: Batch) -> TextScores:
        is_new = batch.language >= self.arrays["base_languages"][0]
        base = self._base.score_text(
            replace(batch, language=np.where(is_new, 0, batch.language), needed=batch.needed & ~is_new)
        )
        base.probabilities[is_new] = [0.0, *[np.nan] * (base.probabilities.shape[1] - 1)]
        slopes, intercepts = self.arrays["lines"][batch.language].T
        own = np.column_stack(
            [base.probabilities[:, 0], slopes, intercepts + self._correction(self.terms(batch.tokens))]
        )
        base.probabilities[:, 0] = _corrected(*own.T)
        return replace(
            base, stage=pc.if_else(is_new, "adapted", base.stage), carried=np.column_stack([own, base.carried])
        )

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        # The base learned what a hostile neighbour means on its own scale, so it is shown its own scores.
        as_base = np.where(np.isnan(text_scores), np.nan, carried[:, 0])
        scores = self._base.score_in_context(as_base, carried[:, 3:], context.given_scores(as_base))
        return _corrected(scores, *carried[context.span, 1:3].T)

    def evidence(self, tokens: Tokens, outputs: Array) -> pa.Array:
        terms, of_base = self.terms(tokens), self._base.evidence(tokens, outputs)
        table = (self._weights * self._idf)[:, None]
        local = evidence(terms, table, np.zeros_like(outputs), np.zeros(len(terms.gram_length)))
        return pc.if_else((outputs == 0) & (self._correction(terms) > DECISIVE), local, of_base.cast(local.type))

    def terms(self, tokens: Tokens) -> Terms:
        return Terms(tokens, Lexicon.of(self.arrays), self._idf)

    def _correction(self, terms: Terms) -> Array:
        return terms.tfidf(terms.tokens.text_starts).dot(self._weights, terms.grams @ self._weights)

    @cached_property
    def _base(self) -> Detector:
        return new_detector(self.settings["base_recipe"], self.settings["base_settings"], embedded(self.arrays, BASE))

    @cached_property
    def _idf(self) -> Array:
        return self.arrays["idf"].astype(np.float32)

    @cached_property
    def _weights(self) -> Array:
        weights = np.zeros(TERMS, np.float32)
        weights[self.arrays["terms"]] = self.arrays["term_weights"]
        return weights


def _corrected(scores: Array, slopes: Array, shifts: Array) -> Array:
    return np.where(np.isnan(slopes), scores, expit(slopes * log_odds(scores, MARGIN) + shifts))
