"""Scores with the `fast` recipe, in three steps.

The first stage scores each text and each sentence with linear models on TF-IDF, called heads. Their scores and a few
counts are a text's signals, which a small second stage turns into log odds. Calibration turns those into
probabilities.

The "outputs" are those probabilities: first `score`, that of an attack, and then one for each category.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from threadsift.features.compiled import Array, kernel
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import ContextWindow
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.text.tokens import Tokens
from threadsift.features.tfidf.pooling import pooled, weight_table
from threadsift.features.tfidf.signals import evidence, signals, word_rudeness
from threadsift.features.tfidf.vectors import Terms
from threadsift.model.detector import TextScores, TokenisedBatch
from threadsift.model.recipes.context_adjustment import adjusted

WEIGHT_STEP = 1 / 64  # Term weights are stored as whole multiples of this, which compress well.
TREE_DEPTH = 3  # `_add_tree` is written out for exactly this depth.


@dataclass
class Fast:
    """An instance is the detector of a `fast` model: the part that computes scores from tokenised texts."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the detector without its cached tables, which are many times the size of the arrays."""
        return Fast, (self.settings, self.arrays)

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments of a thread the detector looks at."""
        return ContextWindow(self.settings["window"])

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Returns each row's probabilities from its text alone, without its thread."""
        scores, _ = self.score_with_sentences(batch)
        return scores

    def score_with_sentences(self, batch: TokenisedBatch) -> tuple[TextScores, Array]:
        """Returns the texts' scores, and what each sentence's words add to the log odds of each head."""
        terms = self.terms(batch.tokens)
        by_text, by_sentence = pooled(terms, self._weight_table, batch.needed)
        logits = second_stage(self.arrays, signals(terms, by_text, by_sentence, self._rudeness(terms)))
        probabilities = calibrated(logits, self.arrays["calibration"][batch.language])
        stage = pa.repeat("fast", len(logits))
        return TextScores(probabilities, terms.word_vectors(), stage, np.empty((len(logits), 0))), by_sentence

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Returns the text scores of the rows in `context.span`, adjusted by the features of their threads."""
        return adjusted(text_scores[context.span], self.arrays, context.features)

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns the spans of each text that weigh most towards one output. `outputs` has its index for each text."""
        terms = self.terms(tokens)
        table_columns = 1 + outputs  # Column 0 of the table holds the IDF.
        return evidence(terms, self._weight_table, table_columns, self._rudeness(terms))

    def terms(self, tokens: Tokens) -> Terms:
        """Returns the texts' hashed TF-IDF terms, under this model's lexicon and IDF."""
        return Terms(tokens, Lexicon.of(self.arrays), self._idf)

    def signals(self, terms: Terms, needed: Array) -> Array:
        """Runs the first stage alone, and returns each text's signals. Only the `needed` rows are valid."""
        by_text, by_sentence = pooled(terms, self._weight_table, needed)
        return signals(terms, by_text, by_sentence, self._rudeness(terms))

    def _rudeness(self, terms: Terms) -> Array:
        """Returns, for each distinct word, the chance that it makes a comment an attack, going by its spelling."""
        return word_rudeness(terms, self._spelling_weights, float(self.arrays["spelling_intercept"][0]))

    @cached_property
    def _idf(self) -> Array:
        return self.arrays["idf"].astype(np.float32)

    @cached_property
    def _weight_table(self) -> Array:
        return weight_table(self._idf, self.arrays["heads"].T * np.float32(WEIGHT_STEP))

    @cached_property
    def _spelling_weights(self) -> Array:
        return self.arrays["spelling_weights"] * np.float32(WEIGHT_STEP)


def calibrated(odds: Array, lines: Array) -> Array:
    """Returns probabilities from the raw log odds in `odds`. `lines` holds a slope and an intercept for each."""
    slopes = lines[..., 0]
    intercepts = lines[..., 1]
    return np.asarray(expit(slopes * odds + intercepts))


def second_stage(arrays: dict[str, Array], signals: Array) -> Array:
    """Returns each output's raw log odds: a linear model of the signals, plus boosted trees for `score`.

    It uses no BLAS, whose rounding depends on a row's position in its batch.
    """
    by_signal = np.ascontiguousarray(signals.T)
    linear = arrays["linear"]  # A row for each output, which ends in its intercept.
    logits = np.repeat(linear[:, -1:], len(signals), axis=1)
    _add_linear(linear, by_signal, logits)
    trees = zip(
        arrays["tree_signals"].tolist(), arrays["tree_cuts"].tolist(), arrays["tree_leaves"].tolist(), strict=True
    )
    for columns, cuts, leaves in trees:
        node_signals = tuple(by_signal[column] for column in columns)
        _add_tree(node_signals, tuple(cuts), tuple(leaves), logits[0])
    return logits.T


@kernel
def _add_linear(slopes: Array, signals: Array, logits: Array) -> None:
    """Adds each signal times its slope to each output's log odds. `signals` and `logits` have a column per text."""
    for output in range(len(logits)):
        for signal in range(len(signals)):
            slope = slopes[output, signal]
            values = signals[signal]
            total = logits[output]
            for row in range(len(total)):
                total[row] += slope * values[row]


@kernel
def _add_tree(signals: tuple[Array, ...], cuts: tuple[float, ...], leaves: tuple[float, ...], logits: Array) -> None:
    """Adds one tree's value to `logits`. `signals` and `cuts` have an entry for each inner node.

    Node n's children are 2n + 1 and 2n + 2. Computing every branch lets the compiler vectorise the loop.
    """
    for row in range(len(logits)):
        node_3 = leaves[1] if signals[3][row] > cuts[3] else leaves[0]
        node_4 = leaves[3] if signals[4][row] > cuts[4] else leaves[2]
        node_5 = leaves[5] if signals[5][row] > cuts[5] else leaves[4]
        node_6 = leaves[7] if signals[6][row] > cuts[6] else leaves[6]
        node_1 = node_4 if signals[1][row] > cuts[1] else node_3
        node_2 = node_6 if signals[2][row] > cuts[2] else node_5
        logits[row] += node_2 if signals[0][row] > cuts[0] else node_1
