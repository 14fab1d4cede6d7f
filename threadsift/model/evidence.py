"""Builds the columns that name a comment's categories, and locate the words behind its scores (its evidence).

A model gives each comment several probabilities, called its outputs. Output 0 is `score`, the probability of an attack,
and the others are those of the `CATEGORIES`. A span is a start and an end offset into the comment's text.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.model.detector import Detector
from threadsift.model.reader import TextReader
from threadsift.model_output import CATEGORIES, CATEGORY_SPANS, SPANS


def evidence_columns(
    detector: Detector, reader: TextReader, scored: pa.Table, reached: Array, by_quotation: Array, has_no_score: Array
) -> dict[str, pa.Array]:
    """Returns three columns, each with an entry for every row of `scored`.

    - `evidence`: the spans behind the score of a flagged comment. NULL if the comment is not flagged.
    - `categories`: the names of the categories that reached their thresholds. NULL where the mask `has_no_score` is
      true, which is for a blank text or one in a language that the model does not read.
    - `category_evidence`: the spans behind those categories, each with its category's name. NULL if there is no such
      category.

    `reached` and `by_quotation` are boolean matrices with a row for each comment and a column for each output.
    `reached` says whether the probability reached its threshold. `by_quotation` says whether it came from the lines
    that the comment quotes, in which case the evidence is looked for in those lines.
    """
    flagged = reached[:, 0]
    has_category = reached[:, 1:]
    flagged_rows = np.flatnonzero(flagged)
    # A "hit" is one category that one comment reached. These arrays have an entry for each hit, in order of rows.
    row_of_hit, category_of_hit = np.nonzero(has_category)

    # One call to the detector finds a list of spans for each flagged comment, followed by a list for each hit.
    rows = np.append(flagged_rows, row_of_hit)
    outputs = np.append(np.zeros_like(flagged_rows), 1 + category_of_hit)  # Output 0 is `score`.
    needed_columns = [name for name in ("source", "community", "text") if name in scored.column_names]
    to_explain = scored.select(needed_columns).take(rows)
    tokens = reader.tokens(to_explain["text"].combine_chunks(), quoted=by_quotation[rows, outputs])
    span_lists = detector.evidence(tokens, outputs, to_explain).cast(SPANS)
    spans_of_hit = span_lists[len(flagged_rows) :]

    # The nth flagged comment gets the nth list of spans. The masked indices give NULL for the other comments.
    index_among_flagged = np.cumsum(flagged) - 1
    evidence = span_lists.take(pa.array(index_among_flagged, mask=~flagged))

    name_of_hit = pa.array(CATEGORIES).take(category_of_hit)
    first_hit_of_row = _list_offsets(has_category.sum(axis=1))
    categories = pa.ListArray.from_arrays(first_hit_of_row, name_of_hit, mask=pa.array(has_no_score))

    # A comment's hits are adjacent, so their spans together are one slice of `named_spans`.
    span_count_of_hit = pc.list_value_length(spans_of_hit).fill_null(0).to_numpy()
    named_spans = _named_spans(spans_of_hit, name_of_hit, span_count_of_hit)
    first_span_of_row = _list_offsets(span_count_of_hit)[first_hit_of_row]
    has_no_category = ~has_category.any(axis=1)
    category_evidence = pa.ListArray.from_arrays(first_span_of_row, named_spans, mask=pa.array(has_no_category))
    return {"evidence": evidence, "categories": categories, "category_evidence": category_evidence}


def _list_offsets(lengths: Array) -> Array:
    """Returns the offsets of an Arrow list column whose lists have these lengths. [2, 0, 1] gives [0, 2, 2, 3]."""
    return np.asarray(np.append(0, np.cumsum(lengths)), np.int32)


def _named_spans(span_lists: pa.Array, names: pa.Array, span_counts: Array) -> pa.Array:
    """Returns all the spans in one flat array of (category, start, end). `names` has the category of each list."""
    name_of_span = names.take(np.repeat(np.arange(len(names)), span_counts))
    spans = span_lists.flatten()
    starts, ends = spans.flatten()
    return pa.StructArray.from_arrays([name_of_span, starts, ends], fields=list(CATEGORY_SPANS.value_type))
