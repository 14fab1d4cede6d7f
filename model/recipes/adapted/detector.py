"""The `adapted` recipe at work: any other model, with a correction to its log odds that local labels taught."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import Window
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.signals import evidence
from threadsift.features.tfidf.vectors import Terms
from threadsift.model.recipes.registry import new_detector
from threadsift.model.scoring import Detector, describe, embedded
from threadsift.schemas import with_columns

BASE = "base."  # What the names of the base model's arrays start with.
DECISIVE = 1.5  # Local terms that add this much to the log odds are the evidence.


@dataclass
class Adapted:
    """log odds = slope * the base's log odds + TF-IDF @ term weights + intercept"""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> Window:
        return self._base.window

    def describe(self, rows: pa.Table) -> dict[str, Any]:
        described, correction = describe(self._base, rows), self._correction(self.terms(rows["text"]))
        return {name: described[name] for name in described.column_names if name not in rows.column_names} | {
            "text_score": self._corrected(described["text_score"].to_numpy(), correction),
            "base_text_score": described["text_score"],
            "correction": correction,
        }

    def judge(self, rows: pa.Table, context: Context) -> Array:
        # The base learned what a hostile neighbour means on its own scale, so it is shown its own scores.
        as_base = with_columns(rows, {"text_score": rows["base_text_score"]})
        scores = self._base.judge(as_base, context.given_scores(as_base["text_score"].to_numpy()))
        return self._corrected(scores, rows["correction"][context.span].to_numpy())

    def evidence(self, texts: pa.Array) -> pa.Array:
        terms = self.terms(texts)
        local = evidence(terms, self._weights, np.zeros(len(terms.gram_length)))
        return pc.if_else(self._correction(terms) > DECISIVE, local, self._base.evidence(texts).cast(local.type))

    def terms(self, texts: pa.Array | pa.ChunkedArray) -> Terms:
        return Terms(texts, self._lexicon, self._idf)

    def _correction(self, terms: Terms) -> Array:
        return terms.tfidf(terms.tokens.text_starts).dot(self._weights, terms.grams @ self._weights)

    def _corrected(self, scores: Array, correction: Array) -> Array:
        slope, intercept = self.arrays["line"]
        return np.asarray(expit(slope * log_odds(scores) + correction + intercept))

    @cached_property
    def _base(self) -> Detector:
        return new_detector(self.settings["base_recipe"], self.settings["base_settings"], embedded(self.arrays, BASE))

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon.of(self.arrays)

    @cached_property
    def _idf(self) -> Array:
        return self.arrays["idf"].astype(np.float32)

    @cached_property
    def _weights(self) -> Array:
        weights = np.zeros(TERMS, np.float32)
        weights[self.arrays["terms"]] = self.arrays["term_weights"]
        return weights


def log_odds(scores: Array) -> Array:
    """Finite, though a forest can score exactly 0 or 1."""
    return np.asarray(logit(np.clip(scores.astype(np.float64), 1e-6, 1 - 1e-6)))
