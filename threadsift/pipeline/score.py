"""Scores the days of `comments` whose scores are missing or out of date, and commits them to `scores`.

Comments are read in whole threads, with the neighbouring days that the model takes its context from. The model's
horizon says how far those days reach. A closed day, whose text has expired, is never scored again.

A day's slice is its entry in a table's lineage, which is the record of what each day was made from.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from threadsift.analysis.privacy.people import add_people
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.features.context.threads import ContextWindow, choose_context, sort_by_thread
from threadsift.frames import collect_results
from threadsift.log import log
from threadsift.model import Model
from threadsift.model.distributed import by_thread
from threadsift.model.local_rules import score_under_rules
from threadsift.model.scoring import BATCH_ROWS
from threadsift.pipeline.judging.edits import drop_outdated_opinions
from threadsift.pipeline.models import with_gate_for_share
from threadsift.pipeline.rules import days_under_other_rules, rule_stamps
from threadsift.progress import Meter, progress
from threadsift.rules import RuleBook
from threadsift.settings import Days
from threadsift.spark import check_java, task_count
from threadsift.tables.comments.threads import BucketRange, context_days, plan_pieces, read_for_shuffle, read_piece
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import DataFile, SourceDay, TableLayout, group_days, large_days
from threadsift.tables.lineage import Outdated, Slice
from threadsift.tables.reading import RowGroupReader
from threadsift.tables.runs import Run
from threadsift.tables.scores import (
    Scorer,
    commit_scores,
    count_scores,
    drop_days,
    outdated_scores,
    shrunk_closed_days,
    trim_closed_days,
)
from threadsift.tables.writing import write_files

DRIVER_ROWS = 100_000  # Up to this many rows, scoring on the driver is quicker than starting Spark.
ROWS_IN_COMMIT = 8_000_000  # A stopped backfill loses little work, and each bucket of threads fits in memory.


@dataclass(frozen=True)
class ScoreWriter:
    """An instance holds all that a task needs to score its rows and write them. It is sent to the executors."""

    model: Model
    rules: RuleBook
    key: bytes
    run_id: str
    layout: TableLayout
    large_days: frozenset[SourceDay]
    meter: Meter

    def write(self, batches: Iterable[pa.Table]) -> list[DataFile]:
        """Scores rows that are sorted by thread. Returns files that are not yet committed."""
        scored = score_under_rules(self.model, self.rules, batches, ["author", "kind"])
        rows = map(self._as_stored, self.meter.counted(scored))
        return write_files(rows, self.layout, count_scores, self.large_days)

    def _as_stored(self, scored: pa.Table) -> pa.Table:
        """Returns the rows as `scores` holds them: names replaced by keyed hashes, the run's id added, and no text."""
        rows = without_profile_names(add_people(scored, self.key).drop_columns(["text"]))
        return rows.append_column("run_id", pa.repeat(self.run_id, len(rows)))


def scorer_of(model: Model) -> Scorer:
    """Returns the facts about the model that decide whether stored scores still match it."""
    return Scorer(model.model_id, model.thresholds, model.window.horizon)


def score_days(run: Run, model: Model, days: Days, backfill: bool) -> None:
    """Scores the days whose comments have changed. A `backfill` also redoes those of another model or threshold.

    It first removes the scores of comments that are gone. The days that a change of `[[rules]]` touches are always
    redone.
    """
    model = with_gate_for_share(model, run.warehouse, run.settings.gate_share, store=True)
    run.model_id = model.model_id
    scorer = scorer_of(model)
    comments = run.warehouse.table("comments")
    scores = run.warehouse.table("scores")
    outdated: dict[Outdated, set[SourceDay]] = {reason: set() for reason in Outdated}
    for (source, day), reason in outdated_scores(comments, scores, scorer).items():
        if day in days:
            outdated[reason].add((source, day))

    # An opinion is the verdict of the optional language-model judge on a comment. Those on changed comments go first,
    # because once `scores` is up to date, a restarted run could no longer tell which days had changed.
    changed_days = outdated[Outdated.INPUTS] | outdated[Outdated.GONE]
    drop_outdated_opinions(run.warehouse, changed_days, shrunk_closed_days(comments, scores))
    drop_days(run, scores, outdated[Outdated.GONE])
    trim_closed_days(run, comments, scores)

    due_days = set(outdated[Outdated.INPUTS])
    if backfill:
        due_days |= outdated[Outdated.SETTINGS]
    rules = RuleBook(run.settings.rules)
    horizon = model.window.horizon
    if run.settings.has_rules_setting:
        other_open_days = [
            (source, day)
            for (source, day), day_slice in comments.days.items()
            if day in days and not day_slice.closed and (source, day) not in due_days
        ]
        due_days |= days_under_other_rules(run, comments, scores, rules, other_open_days, horizon)
    else:
        _warn_of_dropped_rules(scores, due_days)

    for group in group_days(comments.rows_by_day(due_days), ROWS_IN_COMMIT):
        with run.timed("score"):
            written = _write_scores(run, model, rules, comments, group)
            stamps = rule_stamps(run, comments, rules, group, horizon)
            scored_slices = commit_scores(run, comments, scores, written, scorer, stamps)
        _add_counts(run, scored_slices)

    days_left = len(outdated[Outdated.SETTINGS] - due_days)
    if days_left:
        log.warning(
            "%d day(s) keep scores from another model or threshold. `score --model NAME` redoes them.", days_left
        )
        run.counts.days_of_other_model = days_left


def _warn_of_dropped_rules(scores: StoredTable, due_days: set[SourceDay]) -> None:
    """Warns if a run without rules is about to redo days that were scored under some."""
    days_with_rules = sum(
        1 for source_day, day_slice in scores.days.items() if source_day in due_days and day_slice.local_rules
    )
    if days_with_rules:
        log.warning(
            "%d day(s) were scored under [[rules]], and are now scored without. Pass --conf to keep them.",
            days_with_rules,
        )


def _add_counts(run: Run, scored_slices: list[Slice]) -> None:
    """Adds the totals of the days that were just committed to the run's counts."""
    counts = run.counts
    for day_slice in scored_slices:
        counts.scored += day_slice.scored
        counts.flagged += day_slice.flagged
        counts.unread.update(day_slice.unread)
        counts.without_text += day_slice.rows - day_slice.scored - sum(day_slice.unread.values())
    counts.days_scored += len(scored_slices)


def _write_scores(
    run: Run, model: Model, rules: RuleBook, comments: StoredTable, days: set[SourceDay]
) -> list[DataFile]:
    """Scores the days, in this process if they are small and else on Spark, and returns the uncommitted files.

    The files of `comments` group their threads into hash buckets. Where the files allow it, each task reads its own
    pieces, which are ranges of buckets, straight from them. Otherwise `plan_pieces` returns no pieces, and Spark
    shuffles the rows by thread.
    """
    day_rows = comments.rows_by_day(days)
    total_rows = day_rows.total()
    context = context_days(comments, days, model.window.horizon)
    meter = Meter.of(run.scratch, total_rows)
    writer = ScoreWriter(
        model=model,
        rules=rules,
        key=run.warehouse.key(),
        run_id=run.run_id,
        layout=run.warehouse.layout("scores"),
        large_days=large_days(day_rows),
        meter=meter,
    )
    read_threads = partial(_read_pieces, comments.layout, days, context, model.window)
    with progress(f"Scoring {total_rows:,} rows on {len(days):,} day(s)", meter):
        if total_rows <= DRIVER_ROWS and not run.asks_for_spark:
            pieces_by_task = plan_pieces(comments, days, context, tasks=1)
            if pieces_by_task:
                check_java()  # A larger run will need Java, so its absence is reported now.
                return writer.write(read_threads(pieces_by_task[0]))

        tasks = task_count(run.spark_context, total_rows, run.settings)
        # A broadcast is loaded once in each worker, and shows in no query plan.
        broadcast_writer = run.spark_context.broadcast(writer)
        pieces_by_task = plan_pieces(comments, days, context, tasks)
        if pieces_by_task:
            task_rdd = run.spark_context.parallelize(pieces_by_task, len(pieces_by_task))
            written = task_rdd.flatMap(lambda pieces: broadcast_writer.value.write(read_threads(pieces))).collect()
        else:
            shuffled = by_thread(read_for_shuffle(run.spark, comments, days, context), tasks)
            written = collect_results(shuffled, lambda batches: broadcast_writer.value.write(batches))
        broadcast_writer.destroy()
        return written


def _read_pieces(
    layout: TableLayout, days: set[SourceDay], context: set[SourceDay], window: ContextWindow, pieces: list[BucketRange]
) -> Iterator[pa.Table]:
    """Yields the pieces' comments on `days`, and those that they need from the `context` days, sorted by thread."""
    reader = RowGroupReader(layout)
    choose = partial(choose_context, window=window)
    for piece in pieces:
        yield from _batches_in_thread_order(read_piece(reader, piece, days, context, choose))


def _batches_in_thread_order(rows: pa.Table) -> Iterator[pa.Table]:
    """Yields the rows sorted by thread, in batches of up to `BATCH_ROWS`."""
    order = sort_by_thread(rows)
    rows = rows.combine_chunks()
    return (rows.take(order[start : start + BATCH_ROWS]) for start in range(0, len(order), BATCH_ROWS))


def score_summary(run: Run) -> str:
    """Returns the line that tells the user how many comments were scored and flagged, and how many got no score."""
    counts = run.counts
    if not counts.days_scored:
        return "Nothing to score: the scores are up to date."
    summary = f"Scored {counts.scored:,} comments on {counts.days_scored:,} day(s): {counts.flagged:,} flagged."
    if counts.without_text:
        summary += f" Another {counts.without_text:,} have no text."
    if counts.unread:
        summary += f" {unread_summary(counts.unread)}"
    return summary


def unread_summary(unread: Counter[str]) -> str:
    """Returns a sentence on the comments that the model cannot read, given their counts by language."""
    languages = ", ".join(f"{language} {count:,}" for language, count in unread.most_common())
    return f"{unread.total():,} are in a language that the model does not read, and count in no rate: {languages}."
