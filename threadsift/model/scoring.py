"""Defines `Model`, which scores comments. Spark jobs, evaluation and `predict` all go through its `score_batches`.

A model's "outputs" (`OUTPUTS`) are its probabilities: first `score`, that of an attack, and then one for each category.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context, thread_context
from threadsift.features.context.threads import (
    NONE,
    ContextWindow,
    all_wanted,
    is_wanted_or_context,
    slices_with_context,
    sort_by_thread,
)
from threadsift.model.detector import Detector, prefixed
from threadsift.model.evidence import evidence_columns
from threadsift.model.quotations import score_quotations
from threadsift.model.reader import TextReader
from threadsift.model.text_scores import score_alone
from threadsift.model_output import CATEGORIES, CONTEXT_FEATURES, MODEL_OUTPUT, OUTPUTS, PREDICTED
from threadsift.schemas import COMMENTS, conform, with_columns, without_lone_surrogates

if TYPE_CHECKING:
    import pandas as pd

# Raise this with any change of code that changes a score. `tests/model/test_pinned_scores.py` tells when.
SCORING_VERSION = 5
BATCH_ROWS = 30_000  # Each distinct word is processed once a batch, so large batches save work.
THRESHOLDS = "thresholds"  # An optional column, with each row's own threshold for each of `OUTPUTS`.
READER = "reader."  # The prefix of the reader's arrays among those that a model stores.


@dataclass(frozen=True)
class Model:
    """A model is a trained classifier: a reader that tokenises texts, a detector that scores them, and thresholds."""

    recipe: str  # The kind of model, such as "fast".
    detector: Detector
    reader: TextReader
    thresholds: dict[str, float]  # For `score`, and for each category that the model has.
    notes: dict[str, Any] = field(default_factory=dict)  # For people: what it was trained on, and how well it did.

    @property
    def threshold(self) -> float:
        """Returns the `score` at or above which a comment is flagged, unless its row brings its own threshold."""
        return self.thresholds["score"]

    @property
    def languages(self) -> tuple[str, ...]:
        """Returns the codes of the languages that the model reads. A model that lists none reads every text."""
        return self.reader.vocabulary.languages

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments of a thread a score depends on."""
        return self.detector.window

    @property
    def arrays(self) -> dict[str, Array]:
        """Returns all the arrays that the model stores, by name: the detector's, and the reader's under `READER`."""
        return self.detector.arrays | prefixed(self.reader.arrays(), READER)

    @cached_property
    def model_id(self) -> str:
        """Returns a hash of all that a score depends on: the model's content, and the version of the scoring code."""
        content = content_hash(self.recipe, self.detector.settings, self.arrays)
        return hashlib.sha256(f"{content} {SCORING_VERSION}".encode()).hexdigest()[:16]

    def predict(self, texts: Iterable[str | None]) -> "pd.DataFrame":
        """Returns `language`, `score`, `flagged` and the categories for each text, scored without a thread.

        It needs no JVM. A probability is NaN where there is no text, or none that the model reads. A Series keeps its
        index.
        """
        if isinstance(texts, str):
            raise TypeError("Give a list of texts, not one string")
        column = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else _as_column(list(texts))
        predicted = self.predict_column(column).to_pandas()
        return predicted.set_axis(texts.index) if hasattr(texts, "iloc") else predicted  # type: ignore[attr-defined]

    def predict_column(self, texts: pa.Array | pa.ChunkedArray) -> pa.Table:
        """Does the work of `predict` on Arrow's types."""
        scored = self.score_batches(conform(batch, COMMENTS) for batch in batches_of(pa.table({"text": texts})))
        return pa.concat_tables([PREDICTED.empty_table(), *(batch.select(PREDICTED.names) for batch in scored)])

    def score_texts(self, texts: Iterable[str | None]) -> Array:
        """Returns the column `score` of `predict`: each text's probability of being an attack."""
        return np.array(self.predict(texts)["score"])

    def score_table(self, rows: pa.Table) -> pa.Table:
        """Adds the columns of `MODEL_OUTPUT` to rows of the `comments` schema, in whatever order the rows are."""
        order = sort_by_thread(rows)
        scored = pa.concat_tables(self.score_batches(batches_of(rows.take(order))))
        return scored.take(np.argsort(order))

    def score_batches(self, batches: Iterable[pa.Table], of_others: Sequence[str] = ()) -> Iterator[pa.Table]:
        """Yields the rows, which must be sorted by thread, with the columns of `MODEL_OUTPUT` added.

        For each column X in `of_others`, `parent_X` and `opening_X` hold its value in the comment's parent and in the
        thread's opening post. If there is a column `wanted`, rows where it is false are only context, and are left out.
        """
        input_columns: list[str] = []

        def with_text_scores() -> Iterator[pa.Table]:
            for batch in filter(len, batches):
                input_columns[:] = batch.column_names
                yield with_columns(batch, self._text_columns(batch))

        for rows, span in slices_with_context(with_text_scores(), self.window):
            context = thread_context(rows, span, self.window)
            scored = with_columns(rows.select(input_columns)[span], self._output_columns(rows, context))
            for role, row_numbers in ("parent", context.parent), ("opening", context.opening):
                related = pa.array(row_numbers, mask=row_numbers == NONE)
                scored = with_columns(scored, {f"{role}_{name}": rows[name].take(related) for name in of_others})
            yield scored if all_wanted(scored) else scored.filter(scored["wanted"])

    def _text_columns(self, rows: pa.Table) -> dict[str, Array | pa.Array]:
        """Scores each text alone, and returns the results as columns.

        As columns, they stay with their rows while a thread is carried from one batch to the next.
        """
        batch, languages = self.reader.read(rows, is_wanted_or_context(rows, self.window))
        scores = score_alone(self.detector, batch, languages.unread)
        is_wanted = True if all_wanted(rows) else rows["wanted"].to_numpy()
        count, width = scores.carried.shape
        return {
            "text_score": scores.probabilities[:, 0],
            **_float32_columns(CATEGORIES, scores.probabilities[:, 1:]),
            "language": languages.codes,
            "stage": scores.stage,
            "may_quote": batch.tokens.may_quote & is_wanted,
            # What the detector passes on to `score_in_context`, as a list of `width` numbers in each row.
            "carried": pa.LargeListArray.from_arrays(np.arange(count + 1) * width, scores.carried.ravel()),
            **scores.vectors.columns(),
        }

    def _thresholds_of(self, rows: pa.Table) -> Array:
        """Returns each output's threshold: for each row if the rows bring their own, or else the model's."""
        if THRESHOLDS in rows.column_names:
            return np.array(pc.list_flatten(rows[THRESHOLDS])).reshape(len(rows), len(OUTPUTS))
        return np.array([self.thresholds.get(name, np.inf) for name in OUTPUTS])

    def _output_columns(self, rows: pa.Table, context: Context) -> dict[str, pa.Array]:
        """Returns the columns of `MODEL_OUTPUT` for the rows in `context.span`. `rows` have their `_text_columns`."""
        span_rows = rows[context.span]
        text_scores = rows["text_score"].to_numpy()
        carried = np.array(pc.list_flatten(rows["carried"])).reshape(len(rows), -1)
        in_context = self.detector.score_in_context(text_scores, carried, context)
        score = np.where(np.isnan(text_scores[context.span]), np.nan, in_context)
        probabilities = np.column_stack([score, *(span_rows[name].to_numpy() for name in CATEGORIES)])

        quotations = score_quotations(self.detector, self.reader, rows, context)
        by_quotation = quotations.outweigh(probabilities)
        probabilities = np.where(by_quotation, quotations.probabilities, probabilities)
        quotation_stage = pa.array(quotations.stage, pa.string())
        stage = pc.if_else(by_quotation[:, 0], quotation_stage, span_rows["stage"].combine_chunks())

        columns = {"score": probabilities[:, 0]}
        columns |= _float32_columns(CATEGORIES, probabilities[:, 1:])
        # The probabilities are compared in the precision that they are stored in, so that a SQL query of the stored
        # values finds the same rows at or above a threshold.
        reached = np.column_stack([columns[name] for name in OUTPUTS]) >= self._thresholds_of(span_rows)
        if not all_wanted(span_rows):  # A row that is only context needs no evidence.
            reached &= span_rows["wanted"].to_numpy()[:, None]
        has_no_score = np.isnan(columns["score"])
        columns |= {
            "flagged": reached[:, 0],
            "text_score": text_scores[context.span],
            "language": span_rows["language"].combine_chunks(),
            "stage": stage,
            **_float32_columns(CONTEXT_FEATURES, context.features),
            **evidence_columns(self.detector, self.reader, span_rows, reached, by_quotation, has_no_score),
            "context_status": context.status,
            "model_id": pa.repeat(self.model_id, len(score)),
        }
        return {column.name: pa.array(columns[column.name], column.type, from_pandas=True) for column in MODEL_OUTPUT}


def content_hash(recipe: str, settings: dict[str, Any], arrays: dict[str, Array]) -> str:
    """Returns a hash of a model's recipe, settings and arrays. Its thresholds and notes are no part of it."""
    digest = hashlib.sha256(json.dumps([recipe, settings], sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _float32_columns(names: Sequence[str], matrix: Array) -> dict[str, Array]:
    return dict(zip(names, matrix.T.astype(np.float32), strict=True))


def _as_column(texts: list[str | None]) -> pa.Array:
    """Returns the texts as an Arrow array. Halves of surrogate pairs, which Arrow refuses, are replaced."""
    try:
        return pa.array(texts, pa.string(), from_pandas=True)
    except UnicodeEncodeError:
        return _as_column([without_lone_surrogates(text) if isinstance(text, str) else text for text in texts])


def batches_of(rows: pa.Table) -> Iterator[pa.Table]:
    """Yields the table in slices of `BATCH_ROWS` rows."""
    return (rows.slice(start, BATCH_ROWS) for start in range(0, len(rows), BATCH_ROWS))
