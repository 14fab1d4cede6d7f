"""Repairs a damaged warehouse: takes lost files out of each table's log, and has what they held read or made again.

A table can lose data files, its Delta log, or its lineage, which is the record of what each of its days was made from.
Each table is repaired in one commit, which also corrects its lineage. From that, `ingest`, `score` and `analyse` later
see what is left for them to make again.

`comments` is repaired last, because its repair reads the lineage of `scores`. Before it is committed, the day from
which each source resumes is moved back to the first lost day. After the commit no damage shows, so in the other order a
killed run would leave the lost days unread for good.
"""

from collections import Counter

import pyarrow as pa

from threadsift import storage
from threadsift.connectors.history.state import load_state, save_state
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.pipeline.maintenance.erasure_requests import request_check
from threadsift.pipeline.maintenance.lost_log import data_files, finish_recovery, recover_rows
from threadsift.schemas import COMMENTS, select_fields
from threadsift.tables.comments.revisions import revise
from threadsift.tables.damage import Damage
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import ROWS, Damaged, DataFile, SourceDay, files_on, repair_advice
from threadsift.tables.lineage import Lineage, Slice
from threadsift.tables.rewriting import recount
from threadsift.tables.runs import Run
from threadsift.tables.scores import COUNTED, count_scores, scores_slice
from threadsift.tables.warehouse import Warehouse

DERIVED = ("attacks", "incidents", "daily_rates")  # These tables are computed from `scores`.
LOGS = ("runs", "rejects", "alerts")  # No result depends on these tables.


def refuse_losses(warehouse: Warehouse, damage: list[Damage]) -> None:
    """Raises if a repair would give up data that cannot be made again. Only the `repair` job may do that."""
    for table_damage in damage:
        if not _can_be_made_again(warehouse, table_damage):
            raise ThreadsiftError(f"{table_damage} {advice(warehouse, table_damage)}")


def advice(warehouse: Warehouse, damage: Damage) -> str:
    """Returns the sentences that tell the user what to do about the damage."""
    if _can_be_made_again(warehouse, damage):
        return f"{repair_advice(warehouse.root)} Nothing is lost."
    if has_files_without_log(warehouse, damage):
        return f"Restore it from a backup, or recover its rows from its files. {repair_advice(warehouse.root)}"
    return f"Restore what is lost from a backup, or give it up. {repair_advice(warehouse.root)}"


def has_files_without_log(warehouse: Warehouse, damage: Damage) -> bool:
    """Returns whether the table has lost its log but still has data files, from which rows can be recovered."""
    return damage.lost_log and bool(data_files(warehouse.layout(damage.table)))


def is_loss_of_primary_data(damage: Damage) -> bool:
    """Returns whether files or the log are gone from a table that is neither derived from `scores` nor a mere log."""
    return damage.table not in (*DERIVED, *LOGS) and bool(damage.lost_files or damage.lost_log)


def _can_be_made_again(warehouse: Warehouse, damage: Damage) -> bool:
    """Returns whether the damage can be repaired without giving up any data that matters."""
    if not is_loss_of_primary_data(damage):
        return True
    if damage.table != "scores":
        return False
    # Scores can be computed again, except on closed days, whose text has expired.
    try:
        comment_days = warehouse.table("comments").days
    except Damaged:
        return False
    closed_days = [source_day for source_day, day_slice in comment_days.items() if day_slice.closed]
    if damage.lost_log:
        return not closed_days
    return not files_on(damage.lost_files, closed_days)


def repair(run: Run, damage: list[Damage]) -> None:
    """Repairs each damaged table in one commit, and `comments` last."""
    for table_damage in sorted(damage, key=lambda table_damage: table_damage.table == "comments"):
        log.warning("%s Repairing it.", table_damage)
        _repair_table(run, table_damage)
        run.counts.tables_repaired += 1


def _repair_table(run: Run, damage: Damage) -> None:
    """Replaces the table's log if that is lost, and then commits its remaining files with a corrected lineage."""
    layout = run.warehouse.layout(damage.table)
    recovered_files: list[DataFile] = []
    if damage.lost_log:
        if _can_be_made_again(run.warehouse, damage):
            recreate(run.warehouse, damage.table)
        else:
            recovered_files = recover_rows(run, layout)

    table = run.warehouse.table(damage.table)
    kept_files = recovered_files + [file for file in table.files() if file not in damage.lost_files]
    if damage.table in DERIVED:  # The table is emptied, and `analyse` makes all of it again.
        table.lineage = Lineage()
        kept_files = []
    elif damage.table == "scores":
        _recount_scores(run, table, kept_files)
    elif damage.table == "comments":
        _recount_comments(run, table, kept_files)
    elif damage.table == "forgotten" and not recovered_files:
        log.warning("People and comments that were forgotten can now be stored again. Forget them again.")
    removed_files = damage.lost_files if kept_files else table.files()
    if damage.lost_log:
        # Rows recovered from a replaced file may include some that were erased, so all erasures are requested again.
        # That comes before the commit, in case the run is killed.
        request_check(run.warehouse)
    table.swap(recovered_files, removed_files)

    if damage.lost_log:
        finish_recovery(layout, recovered_files)


def recreate(warehouse: Warehouse, name: str) -> None:
    """Deletes the table's folder with all that is in it, and creates the table empty."""
    storage.remove_folder(warehouse.layout(name).place)
    StoredTable.create(warehouse.layout(name))


def lineage_or_empty(table: StoredTable) -> Lineage:
    """Returns the table's lineage. If that is lost, it gives the table an empty one first."""
    try:
        return table.lineage
    except Damaged:
        table.lineage = Lineage()
        return table.lineage


def _recount_scores(run: Run, scores: StoredTable, files: list[DataFile]) -> None:
    """Corrects the lineage of `scores` to what the files hold. A day whose row count has changed is then outdated."""
    lineage = lineage_or_empty(scores)
    counts = recount(run, scores, files, COUNTED, count_scores)
    for source_day in counts.keys() | lineage.slices().keys():
        recorded = lineage.get(source_day) or Slice()
        if source_day not in counts:
            lineage.set_day(source_day, None)
        elif counts[source_day][ROWS] != recorded.rows:
            lineage.set_day(source_day, scores_slice(counts[source_day], None))


def _recount_comments(run: Run, comments: StoredTable, files: list[DataFile]) -> None:
    """Corrects the lineage of `comments` to what the files hold, and has the inputs of any lost rows read again."""
    lineage = lineage_or_empty(comments)
    counts = recount(run, comments, files, select_fields(COMMENTS, "source", "day", "text"), _count_texts)
    recorded_rows = comments.rows_by_day()
    actual_rows = Counter({source_day: day_counts[ROWS] for source_day, day_counts in counts.items()})
    all_days = recorded_rows | actual_rows
    changed_days = {source_day for source_day in all_days if recorded_rows[source_day] != actual_rows[source_day]}
    revise(comments, changed_days, actual_rows)

    # A lost lineage no longer says which days are closed (their text has expired). A day with scores and without any
    # text must be one.
    for source_day, score_slice in run.warehouse.table("scores").days.items():
        was_unrecorded = source_day in actual_rows and source_day not in recorded_rows
        if was_unrecorded and score_slice.scored and not counts[source_day]["texts"]:
            source, day = source_day
            lineage.days[source][day].closed = True

    lost_rows = recorded_rows - actual_rows
    if lost_rows:
        _mark_inputs_unread(run.warehouse, lineage, lost_rows)


def _count_texts(rows: pa.Table) -> Counter[str]:
    return Counter(texts=len(rows) - rows["text"].null_count)


def _mark_inputs_unread(warehouse: Warehouse, lineage: Lineage, lost_rows: Counter[SourceDay]) -> None:
    """Makes the next ingest read again every input that may have given rows on the days with losses."""
    first_day = min(day for _, day in lost_rows)
    last_day = max(day for _, day in lost_rows)
    records = [record for record in lineage.inputs.values() if any(map(record.may_have_rows_on, lost_rows))]
    lineage.incomplete_sources |= {source for source, _ in lost_rows}
    for record in records:
        record.finished_days = []
        record.has_lost_rows = _is_existing_file(record.name)

    # A nightly run goes on from the day that each source has reached, so that day is moved back.
    for section in {record.section for record in records if record.section}:
        state = load_state(warehouse.source_state(section))
        state.reached = {table: min(day, first_day) for table, day in state.reached.items()}
        save_state(warehouse.source_state(section), state)

    names = sorted({record.section or record.name for record in records})
    log.warning(
        "%s comment(s) from %s to %s are lost until those days are ingested again%s.",
        f"{lost_rows.total():,}",
        first_day,
        last_day,
        f" from {', '.join(names[:5])}" if names else "",
    )


def _is_existing_file(input_name: str) -> bool:
    return "/" in input_name and storage.exists(input_name)
