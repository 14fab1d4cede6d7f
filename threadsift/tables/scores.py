"""Finds the days of `scores` that are out of date, and commits new or edited scores with their lineage.

The lineage is the table's record of its days. It has an entry (a `Slice`) for each day, with the day's counts and what
it was made from. A closed day is one whose text has been dropped, so it cannot be scored again.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.schemas import SCORES, is_foreign, select_fields, unread_language
from threadsift.tables.batches import is_on_days
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import ROWS, DataFile, SourceDay, files_on, total_counts
from threadsift.tables.lineage import MadeFrom, Outdated, Slice, new_revision, outdated
from threadsift.tables.rewriting import Rewritten, recount, replace_days, rewrite
from threadsift.tables.runs import Run

COUNTED = select_fields(SCORES, "source", "day", "score", "flagged", "language", "stage")  # What `count_scores` needs.
_UNREAD_PREFIX = "unread "


@dataclass(frozen=True)
class Scorer:
    """A scorer describes all that scores depend on, apart from the comments: a model and its thresholds."""

    model_id: str
    thresholds: dict[str, float]
    horizon: range  # The days that a day's scores look at, as offsets.

    @property
    def settings(self) -> dict[str, Any]:
        """Returns what the lineage records of this scorer."""
        return {"model_id": self.model_id, "thresholds": self.thresholds, "looks_ahead": max(self.horizon) > 0}


class RuleStamp(NamedTuple):
    """A stamp holds the fields of a `Slice` that say which rules its day was scored under."""

    rule_book: str
    local_rules: str


NO_RULES = RuleStamp("", "")


def outdated_scores(
    comments: StoredTable, scores: StoredTable, scorer: Scorer | None = None
) -> dict[SourceDay, Outdated]:
    """Returns the days whose scores are out of date, each with the reason.

    Without a `scorer`, any model counts as the right one. A closed day keeps the scores that it has, for good.
    """
    lineage = scores.lineage
    comment_days = comments.days
    settings_key = lineage.settings_key(scorer.settings) if scorer else None
    present: dict[SourceDay, MadeFrom] = {}
    for source_day, comments_slice in comment_days.items():
        scored_slice = lineage.get(source_day) or Slice()
        recorded = scored_slice.made_from or MadeFrom(())
        revisions = _input_revisions(comments_slice, lineage.settings_of(source_day))
        present[source_day] = MadeFrom(revisions, settings_key or recorded.settings)
    closed = {source_day for source_day, day_slice in comment_days.items() if day_slice.closed}
    return {source_day: reason for source_day, reason in outdated(lineage, present).items() if source_day not in closed}


def _input_revisions(comments: Slice, settings: dict[str, Any]) -> tuple[str, ...]:
    """Returns the revisions that a day's scores depend on: its own, and the next day's if the model looks ahead."""
    if settings.get("looks_ahead"):
        return (comments.revision, comments.next_day)
    return (comments.revision,)


def count_scores(rows: pa.Table) -> Counter[str]:
    """Returns the totals that a slice records: scored and flagged rows, the sum of scores, and unread languages."""
    language_counts = unread_language(rows).drop_null().value_counts().to_pylist()
    readable = rows.select(["score", "flagged"]).filter(pc.invert(is_foreign(rows)))
    sums = {name: pc.sum(readable[name]).as_py() or 0 for name in ("score", "flagged")}
    unread = {_UNREAD_PREFIX + entry["values"]: entry["counts"] for entry in language_counts}
    scored = len(readable) - readable["score"].null_count
    return Counter({"scored": scored, **sums, **unread})


def scores_slice(counts: Counter[str], made_from: MadeFrom | None) -> Slice:
    """Returns a slice with a new revision, from a day's totals as `count_scores` gives them."""
    unread = {
        name.removeprefix(_UNREAD_PREFIX): count for name, count in counts.items() if name.startswith(_UNREAD_PREFIX)
    }
    return Slice(
        revision=new_revision(),
        made_from=made_from,
        rows=counts[ROWS],
        scored=counts["scored"],
        flagged=counts["flagged"],
        score_sum=counts["score"],
        unread=unread,
    )


def commit_scores(
    run: Run,
    comments: StoredTable,
    scores: StoredTable,
    written: list[DataFile],
    scorer: Scorer,
    rules: Mapping[SourceDay, RuleStamp] | None = None,
) -> list[Slice]:
    """Commits `written` in place of the scores on its days, and returns those days' new slices.

    The files must have been counted with `count_scores`.
    """
    settings_key = scores.lineage.settings_key(scorer.settings)
    comment_days = comments.days
    slices: dict[SourceDay, Slice] = {}
    for source_day, counts in total_counts(file.counts for file in written).items():
        made_from = MadeFrom(_input_revisions(comment_days[source_day], scorer.settings), settings_key)
        slices[source_day] = scores_slice(counts, made_from)
    for source_day, day_slice in slices.items():
        day_slice.rule_book, day_slice.local_rules = (rules or {}).get(source_day, NO_RULES)
        day_slice.scored_at = run.started_at
        scores.lineage.set_day(source_day, day_slice)
    replace_days(run, scores, slices, written)
    return list(slices.values())


def drop_days(run: Run, table: StoredTable, days: Collection[SourceDay]) -> None:
    """Removes these days from the table and from its lineage, in one commit."""
    if days:
        for source_day in days:
            table.lineage.set_day(source_day, None)
        replace_days(run, table, days, [])


def shrunk_closed_days(comments: StoredTable, scores: StoredTable) -> set[SourceDay]:
    """Returns the closed days that have lost comments since they were scored."""
    score_rows = scores.rows_by_day()
    return {
        source_day
        for source_day, day_slice in comments.days.items()
        if day_slice.closed and score_rows[source_day] > day_slice.rows
    }


def trim_closed_days(run: Run, comments: StoredTable, scores: StoredTable) -> None:
    """Removes the scores of comments that have left a closed day, since such a day is not scored again."""
    for source_day in shrunk_closed_days(comments, scores):
        remaining = pa.concat_tables(comments.scan(select_fields(SCORES, "comment_id"), [source_day]))
        edit = partial(_without_lost_comments, source_day, remaining["comment_id"].combine_chunks())
        edited = rewrite(run, scores, scores.files([source_day]), edit)
        commit_edited_scores(run, scores, edited)


def _without_lost_comments(source_day: SourceDay, remaining_ids: pa.Array, rows: pa.Table) -> pa.Table:
    """Returns the rows that are on another day, or whose ids are among `remaining_ids`."""
    is_on_other_day = pc.invert(is_on_days(rows, [source_day]))
    return rows.filter(pc.or_(is_on_other_day, pc.is_in(rows["comment_id"], remaining_ids)))


def commit_edited_scores(run: Run, scores: StoredTable, edited: Rewritten) -> None:
    """Commits edited files. Their days get new counts and revisions, so that what is derived from them is redone."""
    files = files_on(edited.applied_to(scores.files()), edited.days)
    counts = recount(run, scores, files, COUNTED, count_scores)
    old_slices = scores.days
    for source_day in edited.days:
        if source_day in counts:
            old_slice = old_slices[source_day]
            new_slice = scores_slice(counts[source_day], old_slice.made_from)
            new_slice.rule_book = old_slice.rule_book
            new_slice.local_rules = old_slice.local_rules
            scores.lineage.set_day(source_day, new_slice)
        else:
            scores.lineage.set_day(source_day, None)
    if edited.removed:
        scores.swap(edited.added, edited.removed)
