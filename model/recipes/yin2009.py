"""The `yin2009` recipe: a linear SVM on local, sentiment and contextual features."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context, thread_context
from threadsift.features.context.threads import Window
from threadsift.features.papers import yin
from threadsift.model.recipes.paper_classifiers import fit_svm
from threadsift.model.scoring import Model
from threadsift.model.training import Training
from threadsift.schemas import with_columns

CALIBRATION_FOLDS = 5


@dataclass
class Yin2009:
    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> Window:
        return Window(self.settings["window"], both_sides=True)

    @cached_property
    def _vocabulary(self) -> yin.Vocabulary:
        terms = pa.array(self.arrays["terms"].tobytes().decode().split(), pa.string())
        return yin.Vocabulary(terms, self.arrays["idf"], tuple(self.settings["profanity"]))

    def describe(self, rows: pa.Table) -> dict[str, Any]:
        local, sentiment = self._vocabulary.tfidf(rows["text"])
        own = (
            local @ self.arrays["local"] + (sentiment * self.arrays["sentiment"]).sum(axis=1) + self.arrays["intercept"]
        )
        # The SVM is linear, so the summed-neighbour vector need not be built: each neighbour brings one number.
        as_neighbour = local @ self.arrays["neighbours"]
        return {"text_score": expit(own), "own": own, "as_neighbour": as_neighbour, **yin.as_vectors(local).columns()}

    def judge(self, rows: pa.Table, context: Context) -> Array:
        around = yin.neighbour_sums(context, len(rows)) @ rows["as_neighbour"].to_numpy()
        own = rows["own"][context.span].to_numpy()
        return np.asarray(expit(own + around + self.arrays["similarity"] * yin.similarity(context)))

    def evidence(self, texts: pa.Array) -> pa.Array:
        return pa.nulls(len(texts))


def feature_blocks(training: Training) -> tuple[yin.Vocabulary, dict[str, sparse.csr_array]]:
    """The vocabulary, and each kind of feature for all the rows."""
    profanity, posts = training.profanity or yin.PROFANITY, training.texts.filter(training.has_text)
    counted = training.count_documents(posts, partial(yin.counted_terms, profanity=profanity))
    vocabulary = yin.Vocabulary.from_frequencies(counted, len(posts), profanity)
    local, sentiment = vocabulary.tfidf(training.texts)
    described = {"text_score": np.where(training.has_text, 0, np.nan), **yin.as_vectors(local).columns()}
    rows = len(training.rows)
    context = thread_context(with_columns(training.rows, described), slice(0, rows), Window(training.window, True))
    return vocabulary, {
        "local": local,
        "sentiment": sparse.csr_array(sentiment),
        "similarity": sparse.csr_array(yin.similarity(context)[:, None]),
        "neighbours": yin.neighbour_sums(context, rows) @ local,
    }


def fit(training: Training) -> Model:
    """The SVM's margin is turned into a probability, and the threshold put where the margin is zero."""
    vocabulary, blocks = feature_blocks(training)
    inputs, labels, labelled = sparse.hstack(list(blocks.values()), "csr"), training.labels, training.weights > 0
    folds, margins = training.folds(CALIBRATION_FOLDS), np.empty(len(labels))
    for fold in range(CALIBRATION_FOLDS):
        weights, bias = fit_svm(inputs[labelled & (folds != fold)], labels[labelled & (folds != fold)])
        margins[folds == fold] = inputs[folds == fold] @ weights + bias
    slope, intercept = training.calibration(margins)
    weights, bias = fit_svm(inputs[labelled], labels[labelled])
    ends = np.cumsum([block.shape[1] for block in blocks.values()])
    arrays = dict(zip(blocks, np.split(slope * weights, ends[:-1]), strict=True)) | {
        "intercept": np.array([slope * bias + intercept]),
        "terms": np.frombuffer(" ".join(vocabulary.terms.to_pylist()).encode(), np.uint8),
        "idf": vocabulary.idf,
    }
    detector = Yin2009({"window": training.window, "profanity": list(vocabulary.profanity)}, arrays)
    return Model("yin2009", detector, *training.operating_point(expit(slope * margins + intercept), expit(intercept)))
