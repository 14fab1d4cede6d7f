"""The columns that name a comment's categories, and point at the words behind its scores."""

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.model.detector import Detector
from threadsift.model.reader import Reader
from threadsift.model_output import CATEGORIES, CATEGORY_SPANS, OUTPUTS, SPANS


def spans_of(detector: Detector, reader: Reader, texts: pa.ChunkedArray, chosen: Array, output: int) -> pa.Array:
    """The evidence for one of `OUTPUTS` in the `chosen` texts, and NULL for the others."""
    if not chosen.any():
        return pa.nulls(len(texts), SPANS)
    spans = detector.evidence(reader.tokens(texts.filter(chosen)), output).cast(SPANS)
    return spans.take(pa.array(np.cumsum(chosen) - 1, mask=~chosen))


def category_columns(
    detector: Detector, reader: Reader, rows: pa.Table, thresholds: dict[str, float]
) -> dict[str, pa.Array]:
    """`categories` and `category_evidence`, for rows with `text`, `text_score` and each category's probability."""
    reached = np.column_stack(
        [rows[name].to_numpy().astype(float) >= thresholds.get(name, np.inf) for name in CATEGORIES]
    )
    has_any, has_no_score = reached.any(axis=1), np.isnan(rows["text_score"].to_numpy())
    starts = np.append(0, np.cumsum(reached.sum(axis=1))).astype(np.int32)
    names = pa.array(CATEGORIES).take(np.nonzero(reached)[1])

    found: list[list[dict[str, str | int]]] = [[] for _ in range(has_any.sum())]
    places = np.cumsum(has_any) - 1
    for name, chosen in zip(CATEGORIES, reached.T, strict=True):
        spans = spans_of(detector, reader, rows["text"], chosen, OUTPUTS.index(name)).filter(chosen).to_pylist()
        for place, own in zip(places[chosen], spans, strict=True):
            found[place] += [{"category": name, **span} for span in own or []]
    return {
        "categories": pa.ListArray.from_arrays(starts, names, mask=pa.array(has_no_score)),
        "category_evidence": pa.array(found, CATEGORY_SPANS).take(pa.array(places, mask=~has_any)),
    }
