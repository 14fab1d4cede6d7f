"""A model, and the one way that it scores rows: in Spark, in evaluation and in `score_texts` alike."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context, thread_context
from threadsift.features.context.threads import NONE, Window, sort_by_thread, with_surroundings
from threadsift.model_output import CONTEXT_FEATURES, MODEL_OUTPUT, SPANS
from threadsift.schemas import COMMENTS, conform, with_columns

BATCH_ROWS = 10_000


class Detector(Protocol):
    """What differs between recipes. It is made of `settings` and `arrays` and nothing else."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> Window: ...

    def describe(self, rows: pa.Table) -> dict[str, Any]:
        """Columns from each row alone: `text_score`, the columns of its `Vectors`, and any that `judge` needs.

        One that has several stages says in `stage` which of them decides the row.
        """

    def judge(self, rows: pa.Table, context: Context) -> Array:
        """The probabilities for the described rows in `context.span`."""

    def evidence(self, texts: pa.Array) -> pa.Array:
        """For each text, the spans that drove its score."""


@dataclass(frozen=True)
class Model:
    recipe: str
    detector: Detector
    threshold: float
    notes: dict[str, Any] = field(default_factory=dict)  # For people: what it was trained on, and how well it did.

    @property
    def window(self) -> Window:
        return self.detector.window

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold of `score`, and of each category that the model has."""
        return {"score": self.threshold}

    @cached_property
    def model_id(self) -> str:
        """A hash of everything that a score depends on."""
        digest = hashlib.sha256(json.dumps([self.recipe, self.detector.settings], sort_keys=True).encode())
        for name, array in sorted(self.detector.arrays.items()):
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def score_texts(self, texts: Iterable[str | None]) -> Array:
        """Probabilities for texts without a thread, NaN where there is no text. Needs no JVM."""
        if isinstance(texts, str):
            raise TypeError("score_texts takes a list of texts, not one string")
        rows = pa.table({"text": texts if isinstance(texts, pa.Array | pa.ChunkedArray) else _as_column(list(texts))})
        batches = (conform(batch, COMMENTS) for batch in batches_of(rows))
        return np.concatenate([[], *(scored["score"].to_numpy() for scored in self.score_batches(batches))])

    def score_table(self, rows: pa.Table) -> pa.Table:
        """Rows of the `comments` schema, in any order, each with its verdict."""
        order = sort_by_thread(rows)
        return pa.concat_tables(self.score_batches(batches_of(rows.take(order)))).take(np.argsort(order))

    def score_batches(self, batches: Iterable[pa.Table], of_others: Sequence[str] = ()) -> Iterator[pa.Table]:
        """Adds `MODEL_OUTPUT` to rows sorted by thread, and `parent_X` and `opening_X` for X in `of_others`.

        Where there is a column `wanted`, the other rows serve as context and are not returned.
        """
        given: list[str] = []

        def described() -> Iterator[pa.Table]:
            for batch in filter(len, batches):
                given[:] = batch.column_names
                yield describe(self.detector, batch)

        for rows, span in with_surroundings(described(), self.window):
            context = thread_context(rows, span, self.window)
            scored = with_columns(rows.select(given)[span], self._verdict(rows, context))
            for role, places in ("parent", context.parent), ("opening", context.opening):
                others = pa.array(places, mask=places == NONE)
                scored = with_columns(scored, {f"{role}_{name}": rows[name].take(others) for name in of_others})
            yield scored.filter(scored["wanted"]) if "wanted" in given else scored

    def _verdict(self, rows: pa.Table, context: Context) -> dict[str, pa.Array]:
        text_score = rows["text_score"][context.span].to_numpy()
        score = np.where(np.isnan(text_score), np.nan, self.detector.judge(rows, context))
        flagged = score >= self.threshold
        spans = self.detector.evidence(rows["text"][context.span].filter(flagged).combine_chunks()).cast(SPANS)
        stage = rows["stage"][context.span].combine_chunks() if "stage" in rows.column_names else self.recipe
        columns = {
            "score": score,
            "flagged": flagged,
            "text_score": text_score,
            **dict(zip(CONTEXT_FEATURES, context.features.T.astype(np.float32), strict=True)),
            "context_status": context.status,
            "evidence": spans.take(pa.array(np.cumsum(flagged) - 1, mask=~flagged)),
            "stage": pc.if_else(np.isnan(score), None, stage),
            "model_id": pa.repeat(self.model_id, len(score)),
        }
        return {
            column.name: pa.array(columns.get(column.name, [None] * len(score)), column.type, from_pandas=True)
            for column in MODEL_OUTPUT
        }


def describe(detector: Detector, rows: pa.Table) -> pa.Table:
    """`rows` with the detector's columns. A text of nothing but white space is no text."""
    columns = detector.describe(rows)
    blank = pc.or_(pc.utf8_is_space(rows["text"]), pc.equal(rows["text"], "")).fill_null(True).to_numpy()
    return with_columns(rows, columns | {"text_score": np.where(blank, np.nan, columns["text_score"])})


def embedded(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays of a model that another holds inside it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _as_column(texts: list[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string(), from_pandas=True)
    except UnicodeEncodeError:  # Half of an emoji's surrogate pair, as a cut-off tweet can end in.
        return _as_column([text.encode(errors="ignore").decode() if isinstance(text, str) else text for text in texts])


def batches_of(rows: pa.Table) -> Iterator[pa.Table]:
    return (rows.slice(start, BATCH_ROWS) for start in range(0, len(rows), BATCH_ROWS))
