"""The columns that name a comment's categories, and point at the words behind its scores."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.model.detector import Detector
from threadsift.model.reader import Reader
from threadsift.model_output import CATEGORIES, CATEGORY_SPANS, SPANS


def evidence_columns(
    detector: Detector, reader: Reader, rows: pa.Table, flagged: Array, thresholds: dict[str, float]
) -> dict[str, pa.Array]:
    """`evidence`, `categories` and `category_evidence`, for rows with `text`, `text_score` and each category."""
    reached = np.column_stack(
        [rows[name].to_numpy().astype(float) >= thresholds.get(name, np.inf) for name in CATEGORIES]
    )
    (texts, categories), flags = np.nonzero(reached), np.flatnonzero(flagged)
    tokens = reader.tokens(rows["text"].combine_chunks().take(np.append(flags, texts)))
    spans = detector.evidence(tokens, np.append(np.zeros_like(flags), 1 + categories)).cast(SPANS)

    starts, names = np.append(0, np.cumsum(reached.sum(axis=1))).astype(np.int32), pa.array(CATEGORIES).take(categories)
    lengths = pc.list_value_length(spans[len(flags) :]).fill_null(0).to_numpy()
    named = pa.StructArray.from_arrays(
        [names.take(np.repeat(np.arange(len(names)), lengths)), *spans[len(flags) :].flatten().flatten()],
        fields=list(CATEGORY_SPANS.value_type),
    )
    span_starts = np.append(0, np.cumsum(lengths)).astype(np.int32)[starts]
    return {
        "evidence": spans.take(pa.array(np.cumsum(flagged) - 1, mask=~flagged)),
        "categories": pa.ListArray.from_arrays(starts, names, mask=pa.array(np.isnan(rows["text_score"].to_numpy()))),
        "category_evidence": pa.ListArray.from_arrays(span_starts, named, mask=pa.array(~reached.any(axis=1))),
    }
