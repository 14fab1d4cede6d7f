"""The `yin2009` recipe: a linear SVM on local, sentiment and contextual features.

These are the paper's names. Local features are the TF-IDF of a comment's stems, sentiment features that of its pronouns
and profanity, and contextual features come from its neighbours in the thread.

A recipe is a kind of model, and its detector is the part that computes scores.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context, thread_context
from threadsift.features.context.threads import ContextWindow
from threadsift.features.papers import yin
from threadsift.features.text.tokens import Tokens
from threadsift.model.calibration import calibration_line, operating_point
from threadsift.model.detector import TextScores, TokenisedBatch, with_empty_categories
from threadsift.model.recipes.paper_classifiers import fit_svm
from threadsift.model.scoring import Model
from threadsift.model.training import Training
from threadsift.schemas import with_columns

CALIBRATION_FOLDS = 5


@dataclass
class Yin2009:
    """An instance is a detector that scores with a stored, calibrated linear SVM, as in Yin et al. 2009."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> ContextWindow:
        """Returns which comments count as a comment's neighbours: some before it and as many after it, by time."""
        return ContextWindow(self.settings["window"], both_sides=True)

    @cached_property
    def _vocabulary(self) -> yin.YinVocabulary:
        terms = pa.array(self.arrays["terms"].tobytes().decode().split(), pa.string())
        return yin.YinVocabulary(terms, self.arrays["idf"], tuple(self.settings["profanity"]))

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Returns each row's probability of an attack from its local and sentiment features. Categories are NaN."""
        local, sentiment = self._vocabulary.tfidf(batch.rows["text"])
        from_terms = local @ self.arrays["local"]
        from_sentiment = (sentiment * self.arrays["sentiment"]).sum(axis=1)
        text_logits = from_terms + from_sentiment + self.arrays["intercept"]
        # The SVM is linear, so the summed-neighbour vector need not be built. `carried` passes two numbers for each
        # comment to `score_in_context`: its own log odds, and what it adds to those of a comment that it is next to.
        carried = np.column_stack([text_logits, local @ self.arrays["neighbours"]])
        probabilities = with_empty_categories(expit(text_logits))
        return TextScores(probabilities, yin.as_vectors(local), pa.repeat("yin2009", len(text_logits)), carried)

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Returns the probability of an attack for the rows in `context.span`, with the contextual features added."""
        text_logits = carried[context.span, 0]
        from_neighbours = yin.neighbour_sums(context, len(carried)) @ carried[:, 1]
        from_similarity = self.arrays["similarity"] * yin.similarity(context)
        return np.asarray(expit(text_logits + from_neighbours + from_similarity))

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns NULL for each text, since this recipe does not say which words drove a score."""
        return pa.nulls(len(tokens.text_starts) - 1)


def feature_blocks(training: Training) -> tuple[yin.YinVocabulary, dict[str, sparse.csr_array]]:
    """Returns the vocabulary of the training texts, and a matrix over all the rows for each kind of feature."""
    profanity = training.profanity or yin.PROFANITY
    posts = training.texts.filter(training.has_text)
    frequencies = training.count_documents(posts, partial(yin.counted_terms, profanity=profanity))
    vocabulary = yin.YinVocabulary.from_frequencies(frequencies, len(posts), profanity)
    local, sentiment = vocabulary.tfidf(training.texts)
    # `thread_context` tells the rows with text by their `text_score`. This recipe does not use the value itself.
    columns = {"text_score": np.where(training.has_text, 0, np.nan), **yin.as_vectors(local).columns()}
    row_count = len(training.rows)
    window = ContextWindow(training.window, both_sides=True)
    context = thread_context(with_columns(training.rows, columns), slice(0, row_count), window)
    return vocabulary, {
        "local": local,
        "sentiment": sparse.csr_array(sentiment),
        "similarity": sparse.csr_array(yin.similarity(context)[:, None]),
        "neighbours": yin.neighbour_sums(context, row_count) @ local,
    }


def fit(training: Training) -> Model:
    """Fits a `yin2009` model. The SVM's margin is calibrated to a probability, and the threshold is at margin 0."""
    vocabulary, blocks = feature_blocks(training)
    inputs = sparse.hstack(list(blocks.values()), "csr")
    margins = _held_out_margins(training, inputs)
    slope, intercept = calibration_line(training, margins)

    labelled = training.weights > 0
    weights, bias = fit_svm(inputs[labelled], training.labels[labelled])
    block_ends = np.cumsum([block.shape[1] for block in blocks.values()])
    block_weights = np.split(slope * weights, block_ends[:-1])
    arrays = dict(zip(blocks, block_weights, strict=True)) | {
        "intercept": np.array([slope * bias + intercept]),
        "terms": np.frombuffer(" ".join(vocabulary.terms.to_pylist()).encode(), np.uint8),
        "idf": vocabulary.idf,
    }
    detector = Yin2009({"window": training.window, "profanity": list(vocabulary.profanity)}, arrays)
    held_out = with_empty_categories(expit(slope * margins + intercept))
    return Model("yin2009", detector, training.reader, *operating_point(training, held_out, expit(intercept)))


def _held_out_margins(training: Training, inputs: sparse.csr_array) -> Array:
    """Returns each row's margin under an SVM that was fitted without the row's fold."""
    labelled = training.weights > 0
    folds = training.folds(CALIBRATION_FOLDS)
    margins = np.empty(len(training.labels))
    for fold in range(CALIBRATION_FOLDS):
        in_fold = folds == fold
        fitted_on = labelled & ~in_fold
        weights, bias = fit_svm(inputs[fitted_on], training.labels[fitted_on])
        margins[in_fold] = inputs[in_fold] @ weights + bias
    return margins
