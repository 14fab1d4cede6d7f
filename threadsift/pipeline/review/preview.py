"""Scores stored days with a candidate model or rules, in this process, and compares its flags with the stored ones.

A comment's outputs are the names of all that it has been given: "flagged", its categories, and the watched lists that
it matches. In names, `now` means as stored, and `new` means with the candidate.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.review.display import STORED_FIELDS, StoredComment
from threadsift.features.context.threads import ContextWindow, slices_with_context
from threadsift.model import Model
from threadsift.model.local_rules import score_under_rules
from threadsift.model.scoring import BATCH_ROWS, batches_of
from threadsift.model_output import CATEGORIES
from threadsift.parallel import map_on_all_cores
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.rules import RuleBook
from threadsift.schemas import COMMENTS, conform, with_columns
from threadsift.tables.batches import join_small_batches
from threadsift.tables.queries import reporting
from threadsift.tables.queries.scope import Scope

FLAGS = ("flagged", *CATEGORIES)
# The columns that `changes_table` returns. A name that ends in `_now` is as stored, and one in `_new` the candidate's.
CHANGES = pa.schema(
    [
        *((name, pa.string()) for name in ("change", "source", "comment_id", "community")),
        ("day", pa.date32()),
        ("score_now", pa.float64()),
        ("score_new", pa.float64()),
        ("categories_now", pa.list_(pa.string())),
        ("categories_new", pa.list_(pa.string())),
        ("decision", pa.string()),
        ("text", pa.string()),
    ]
)
_CATEGORY_LISTS = ("categories", "watched", "categories_now")
_COMPARED = [*STORED_FIELDS, *_CATEGORY_LISTS, "score", "flagged", "score_now", "flagged_now", "decision"]
_THREAD_ROWS = pa.schema(
    [
        *COMMENTS,
        ("wanted", pa.bool_()),  # True for a row to score. The others are only context.
        ("score_now", pa.float64()),
        ("flagged_now", pa.bool_()),
        ("categories_now", pa.list_(pa.string())),
        ("decision", pa.string()),
    ]
)


class FlagChangeKind(StrEnum):
    """Each member is a way in which the candidate's outputs for a comment can differ from the stored ones."""

    DROPPED = "dropped"  # The comment is flagged now, and would not be.
    ADDED = "added"  # The comment is not flagged now, and would be.
    CATEGORIES = "categories"  # Only its categories or watched lists differ.


@dataclass(frozen=True)
class FlagChange:
    """A flag change is one comment on which the candidate differs from what is stored."""

    kind: FlagChangeKind
    comment: StoredComment  # It has the candidate's score and categories.
    score_now: float | None
    categories_now: list[str] | None
    decision: str | None  # A moderator's yes or no.

    @property
    def size(self) -> float:
        """Returns how far the score has moved."""
        return abs((self.comment.score or 0) - (self.score_now or 0))


@dataclass
class ModelPreview:
    """A preview counts how a candidate's outputs differ from the stored ones, and keeps the largest changes."""

    compared: int = 0
    # These three count comments by output: `flagged`, a category or a watched list.
    now: Counter[str] = field(default_factory=Counter)
    added: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    # This counts the changed comments by the kind of change and the moderator's decision.
    decided: Counter[tuple[FlagChangeKind, str]] = field(default_factory=Counter)
    largest: dict[FlagChangeKind, list[FlagChange]] = field(
        default_factory=lambda: {kind: [] for kind in FlagChangeKind}
    )


def preview_model(reader: ReviewReader, scope: Scope, model: Model, rules: RuleBook, most: int) -> ModelPreview:
    """Scores the scope with the candidate, counts every change, and keeps the `most` largest of each kind."""
    preview = ModelPreview()
    parts = _cut_into_parts(_read_threads(reader, scope, model.window.horizon), model.window)
    for compared, rows_with_outputs in map_on_all_cores(partial(_score_part, model, rules), parts):
        preview.compared += compared
        for row in rows_with_outputs.to_pylist():
            _add_comparison(preview, row)
        for changes in preview.largest.values():
            changes[:] = sorted(changes, key=lambda change: (-change.size, change.comment.key))[:most]
    return preview


def _add_comparison(preview: ModelPreview, row: dict[str, Any]) -> None:
    """Counts one comment's stored and new outputs, and records the change if they differ."""
    categories = (row["categories"] or []) + (row["watched"] or [])
    now = _outputs(row["flagged_now"], row["categories_now"])
    new = _outputs(row["flagged"], categories)
    added = new - now
    dropped = now - new
    preview.now.update(now)
    preview.added.update(added)
    preview.dropped.update(dropped)
    if now == new:
        return
    if "flagged" in added:
        kind = FlagChangeKind.ADDED
    elif "flagged" in dropped:
        kind = FlagChangeKind.DROPPED
    else:
        kind = FlagChangeKind.CATEGORIES
    preview.decided[kind, row["decision"]] += 1
    stored_fields = {name: row[name] for name in STORED_FIELDS}
    comment = StoredComment(**stored_fields, score=row["score"], categories=categories)
    preview.largest[kind].append(FlagChange(kind, comment, row["score_now"], row["categories_now"], row["decision"]))


def _cut_into_parts(batches: Iterator[pa.Table], window: ContextWindow) -> Iterator[pa.Table]:
    """Cuts rows that are sorted by thread into parts that can be scored alone. A part repeats the context it needs."""
    for rows, span in slices_with_context(join_small_batches(batches, BATCH_ROWS, len), window):
        wanted = np.zeros(len(rows), bool)  # The rows outside `span` are context here, and scored in another part.
        wanted[span] = rows["wanted"][span]
        # `take` copies the rows. A slice would be sent to the worker with all of the table that it was cut from.
        yield with_columns(rows, {"wanted": wanted}).take(np.arange(len(rows)))


def _score_part(model: Model, rules: RuleBook, rows: pa.Table) -> tuple[int, pa.Table]:
    """Returns how many rows were compared, and those that have a flag, a category or a match, now or with the model."""
    scored = pa.concat_tables(score_under_rules(model, rules, batches_of(rows)))
    has_output = pc.or_kleene(scored["flagged"], scored["flagged_now"])
    for name in _CATEGORY_LISTS:
        has_output = pc.or_kleene(has_output, pc.greater(pc.list_value_length(scored[name]), 0))
    return len(scored), scored.select(_COMPARED).filter(has_output)


def _outputs(flagged: bool | None, categories: list[str] | None) -> set[str]:
    """Returns those of `FLAGS` that a comment has, and its watched lists."""
    outputs = set(categories or ())
    if flagged:
        outputs.add("flagged")
    return outputs


def _read_threads(reader: ReviewReader, scope: Scope, horizon: range) -> Iterator[pa.Table]:
    """Yields the scope's comments in whole threads, with their stored scores. `horizon` has the days of context."""
    reach = {"reach_first": scope.first + timedelta(min(horizon)), "reach_last": scope.last + timedelta(max(horizon))}
    for batch in reader.stream(reporting.THREADS_TO_SCORE, scope, **reach):
        yield conform(pa.table(batch), _THREAD_ROWS)


def changes_table(reader: ReviewReader, preview: ModelPreview, show_names: bool) -> pa.Table:
    """Returns the largest changes as rows to show. People's names are hidden unless `show_names` is set."""
    changes = list(chain.from_iterable(preview.largest.values()))
    stored = {comment.key: comment for comment in reader.comments([change.comment for change in changes])}
    display = reader.display(list(stored.values()), show_names)
    rows = []
    for change in changes:
        comment = stored[change.comment.key]
        rows.append(
            {
                "change": change.kind.value,
                "source": comment.source,
                "comment_id": display.id(*comment.key),
                "community": display.community(comment.source, comment.community),
                "day": comment.day,
                "score_now": change.score_now,
                "score_new": change.comment.score,
                "categories_now": change.categories_now,
                "categories_new": change.comment.categories,
                "decision": change.decision,
                "text": display.text(comment),
            }
        )
    return pa.Table.from_pylist(rows, CHANGES)


def summary(preview: ModelPreview, model: Model) -> str:
    """Returns lines that say how each output's count would change, and what moderators had made of those flags."""
    lines = [f"Model {model.model_id} on {preview.compared:,} stored comments. Nothing was written to the warehouse."]
    watched_lists = (preview.now.keys() | preview.added.keys()) - set(FLAGS)
    for output in [*FLAGS, *sorted(watched_lists)]:
        now = preview.now[output]
        added = preview.added[output]
        dropped = preview.dropped[output]
        if now or added or output == "flagged":
            lines.append(
                f"  {output}: {now:,} now, {now + added - dropped:,} with it ({added:,} added, {dropped:,} dropped)"
            )
    for kind in (FlagChangeKind.ADDED, FlagChangeKind.DROPPED):
        upheld = preview.decided[kind, "yes"]
        dismissed = preview.decided[kind, "no"]
        if upheld or dismissed:
            lines.append(f"Of the flags {kind}, moderators had upheld {upheld:,} and dismissed {dismissed:,}.")
    return "\n".join(lines)
