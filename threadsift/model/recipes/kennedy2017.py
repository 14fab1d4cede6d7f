"""The `kennedy2017` recipe: a random forest on hashed n-grams and sentiment. Its score is the forest's vote."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from threadsift.features.compiled import Array, kernel
from threadsift.features.context.columns import Context
from threadsift.features.context.similarity import SCALE, Vectors
from threadsift.features.context.threads import ContextWindow
from threadsift.features.papers import kennedy
from threadsift.features.text.tokens import Tokens
from threadsift.features.tfidf.vectors import inverse_frequencies
from threadsift.model.calibration import operating_point
from threadsift.model.detector import TextScores, TokenisedBatch, with_empty_categories
from threadsift.model.recipes.paper_classifiers import fit_forest
from threadsift.model.scoring import Model
from threadsift.model.training import Training

_FOREST = ["roots", "left", "right", "column", "cut", "vote"]  # The names of the arrays that store the forest.


@dataclass
class Kennedy2017:
    """An instance is a detector that scores with a stored random forest, as in Kennedy et al. 2017."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments the similarity columns compare with. The score ignores them."""
        return ContextWindow(self.settings["window"])

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Returns the forest's vote on each text, and a word vector for measuring its similarity to its thread."""
        inputs = kennedy.features(batch.rows, self.arrays["idf"])
        words = inputs[:, : kennedy.BUCKETS]  # The first columns are the hashed word n-grams.
        vectors = Vectors(words.indptr, words.indices, np.rint(words.data * SCALE))  # `Vectors` holds whole numbers.
        probabilities = with_empty_categories(forest_votes(self.arrays, inputs))
        stage = pa.repeat("kennedy2017", len(probabilities))
        nothing_for_context = np.empty((len(probabilities), 0))
        return TextScores(probabilities, vectors, stage, nothing_for_context)

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Returns the text scores of the rows being scored, as they are, since the paper uses no context."""
        return text_scores[context.span]

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns NULL for each text, since a forest does not say which words drove its vote."""
        return pa.nulls(len(tokens.text_starts) - 1)


def fitted_idf(training: Training) -> Array:
    """Returns the inverse document frequency of each hashed term in the training texts."""
    buckets = 2 * kennedy.BUCKETS  # One set for word n-grams, and one for character n-grams.
    frequencies = training.frequencies(kennedy.hashed_terms, buckets)
    return inverse_frequencies(frequencies, training.has_text.sum()).astype(np.float32)


def fit(training: Training) -> Model:
    """Fits a `kennedy2017` model. The forest's out-of-bag votes serve as the held-out scores."""
    idf = fitted_idf(training)
    labelled = training.weights > 0
    inputs = kennedy.features(training.rows.filter(labelled), idf)
    forest = fit_forest(inputs, training.labels[labelled], out_of_bag=True)
    held_out = np.zeros(len(labelled))
    held_out[labelled] = forest.oob_decision_function_[:, 1]
    detector = Kennedy2017({"window": training.window}, {"idf": idf, **forest_arrays(forest)})
    reader = training.reader
    thresholds, notes = operating_point(training, with_empty_categories(held_out), usual=0.5)
    return Model("kennedy2017", detector, reader, thresholds, notes)


def forest_arrays(forest: RandomForestClassifier) -> dict[str, Array]:
    """Returns the forest as arrays that hold all the trees' nodes, end to end.

    `roots` says where each tree starts. Children are numbered from their tree's root, and are -1 at a leaf.
    """
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return {
        "roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        "left": np.concatenate([tree.children_left for tree in trees]),
        "right": np.concatenate([tree.children_right for tree in trees]),
        "column": np.concatenate([tree.feature for tree in trees]),
        "cut": np.concatenate([tree.threshold for tree in trees]),
        "vote": np.concatenate([tree.value[:, 0, 1] for tree in trees]),
    }


def forest_votes(arrays: dict[str, Array], inputs: sparse.csr_array) -> Array:
    """Returns the mean of the trees' votes for each row of `inputs`."""
    votes = np.zeros(inputs.shape[0])
    dense_row = np.zeros(inputs.shape[1], np.float32)
    forest = tuple(arrays[name] for name in _FOREST)
    _add_votes(forest, inputs.indptr, inputs.indices, inputs.data, dense_row, votes)
    return votes / len(arrays["roots"])


@kernel
def _add_votes(
    forest: tuple[Array, ...], starts: Array, columns: Array, values: Array, dense_row: Array, votes: Array
) -> None:
    """Adds every tree's vote to `votes`, for each row of a CSR matrix. `dense_row` is scratch space, all zeros."""
    roots, left, right, column, cut, vote = forest
    for text in range(len(votes)):
        for entry in range(starts[text], starts[text + 1]):
            dense_row[columns[entry]] = values[entry]
        for root in roots:
            node = root
            while left[node] >= 0:
                node = root + (left[node] if dense_row[column[node]] <= cut[node] else right[node])
            votes[text] += vote[node]
        for entry in range(starts[text], starts[text + 1]):
            dense_row[columns[entry]] = 0
