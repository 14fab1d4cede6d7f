"""The `fast` recipe at work: linear models on TF-IDF, a small second stage, and a nudge from the thread."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from threadsift.features.compiled import Array, kernel
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import Window, bears_on_wanted
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.tfidf.pooling import weight_table
from threadsift.features.tfidf.signals import bluntness, evidence, only_about_self, signals, word_rudeness
from threadsift.features.tfidf.vectors import Terms
from threadsift.model.recipes.context_adjustment import nudge

WEIGHT_STEP = 1 / 64  # Term weights are stored as whole multiples of this, which compress well.
TREE_DEPTH = 3  # As `_add_tree` spells out.
CHANCE_AT_CUT = 0.5


@dataclass
class Fast:
    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> Window:
        return Window(self.settings["window"])

    def describe(self, rows: pa.Table) -> dict[str, Any]:
        # Most rows from earlier days only lend their words to the thread's mean, and nothing reads their scores.
        terms, needed = self.terms(rows["text"]), bears_on_wanted(rows, self.window)
        found = self.signals(terms, needed)
        odds, past_cut = second_stage(self.arrays, found), bluntness(found) - self.arrays["blunt_cut"]
        least = floor(past_cut)
        return {
            "text_score": expit(np.maximum(odds, least)),
            "log_odds": odds,
            "needed": needed,
            "floor": least,
            "past_blunt_cut": past_cut,
            "only_about_self": only_about_self(found),
            **terms.word_vectors().columns(),
        }

    def judge(self, rows: pa.Table, context: Context) -> Array:
        odds, least = (rows[name][context.span].to_numpy() for name in ("log_odds", "floor"))
        return np.asarray(expit(np.maximum(odds + nudge(self.arrays, context.features), least)))

    def evidence(self, texts: pa.Array) -> pa.Array:
        terms = self.terms(texts)
        return evidence(terms, self._evidence_weights, self._rudeness(terms))

    def terms(self, texts: pa.Array | pa.ChunkedArray) -> Terms:
        return Terms(texts, self.lexicon, self._idf)

    def signals(self, terms: Terms, needed: Array | None = None) -> Array:
        return signals(terms, self._table, self._rudeness(terms), needed)

    def _rudeness(self, terms: Terms) -> Array:
        return word_rudeness(terms, self._spelling_weights, float(self.arrays["spelling_intercept"][0]))

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.of(self.arrays)

    @cached_property
    def _idf(self) -> Array:
        return self.arrays["idf"].astype(np.float32)

    @cached_property
    def _table(self) -> Array:
        return weight_table(self._idf, self.arrays["heads"].T * np.float32(WEIGHT_STEP))

    @cached_property
    def _spelling_weights(self) -> Array:
        return self.arrays["spelling_weights"] * np.float32(WEIGHT_STEP)

    @cached_property
    def _evidence_weights(self) -> Array:
        return np.asarray(self.arrays["heads"].sum(axis=0, dtype=np.float32) * np.float32(WEIGHT_STEP))


def floor(beyond: Array) -> Array:
    """The least log odds of a comment so far beyond a cut. One blunt sentence is an attack, whatever surrounds it."""
    return np.asarray(logit(CHANCE_AT_CUT) + np.where(beyond < 0, 3 * beyond, 0.1 * beyond))


def second_stage(arrays: dict[str, Array], signals: Array) -> Array:
    """Log odds: a linear model plus boosted trees. No BLAS, whose rounding depends on a row's place in its batch."""
    by_signal, odds = np.ascontiguousarray(signals.T), np.full(len(signals), arrays["linear"][-1])
    for slope, signal in zip(arrays["linear"], by_signal, strict=False):
        odds += slope * signal
    trees = (arrays[name].tolist() for name in ("tree_signals", "tree_cuts", "tree_leaves"))
    for columns, cuts, leaves in zip(*trees, strict=True):
        _add_tree(tuple(by_signal[column] for column in columns), tuple(cuts), tuple(leaves), odds)
    return odds


@kernel
def _add_tree(signals: tuple[Array, ...], cuts: tuple[float, ...], leaves: tuple[float, ...], odds: Array) -> None:
    """Node n's children are 2n + 1 and 2n + 2. Working out every branch lets the processor take many rows at once."""
    for row in range(len(odds)):
        third = leaves[1] if signals[3][row] > cuts[3] else leaves[0]
        fourth = leaves[3] if signals[4][row] > cuts[4] else leaves[2]
        fifth = leaves[5] if signals[5][row] > cuts[5] else leaves[4]
        sixth = leaves[7] if signals[6][row] > cuts[6] else leaves[6]
        first = fourth if signals[1][row] > cuts[1] else third
        second = sixth if signals[2][row] > cuts[2] else fifth
        odds[row] += second if signals[0][row] > cuts[0] else first
