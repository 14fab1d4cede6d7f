import csv
from collections import Counter
from datetime import date

import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable
from support.forum import THREAT, VICTIM, raid, said, store
from support.samples import DAY, comment
from support.warehouses import everything_in, optimize, rows_of, vacuum

from threadsift.connectors.batches import to_table
from threadsift.errors import ThreadsiftError
from threadsift.pipeline.maintenance.old_text import drop_text
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.writing import writing
from threadsift.settings import Settings
from threadsift.tables import writing as files
from threadsift.tables.comments.revisions import revise
from threadsift.tables.rewriting import replace_days, rewrite
from threadsift.tables.runs import Run
from threadsift.tables.scores import trim_closed_days


def test_small_days_share_files_and_replacing_one_leaves_a_large_day_alone(warehouse, monkeypatch):
    monkeypatch.setattr(files, "LARGE_DAY", 4)
    run = Run("test", Settings(), open_warehouse(str(warehouse), create=True))
    table, sizes = run.warehouse.table("comments"), [1, 2, 1, 1, 9, 1, 1]
    rows = [comment(f"{day}x{n}", at=day * DAY) for day, size in enumerate(sizes) for n in range(size)]
    table.swap(files.write_files([to_table(rows[::-1])], table.layout, large={("own", date(2024, 1, 7))}))
    before = table.files()
    assert [(file.first_day.day, file.last_day.day) for file in before] == [(1, 3), (4, 4), (5, 5), (6, 6), (7, 7)]
    replace_days(
        run, table, {("own", date(2024, 1, 2))}, files.write_files([to_table([comment("new", at=DAY)])], table.layout)
    )
    assert table.files()[2:] == before[1:]
    assert [row["comment_id"] for row in rows_of(warehouse, "comments")][:3] == ["0x0", "2x0", "3x0"]
    day = DeltaTable(warehouse / "comments").to_pyarrow_dataset().filter(pc.field("day") == date(2024, 1, 2))
    assert day.to_table()["comment_id"].to_pylist() == ["new"]


def test_forget_old_text_and_exports_are_right_after_optimize_and_vacuum(cli_without_spark, query, warehouse, tmp_path):
    store(warehouse, [*raid(), said("late", "A newer text.", at=20 * DAY)])
    optimize(warehouse)
    vacuum(warehouse)
    assert VICTIM not in everything_in(warehouse / "comments/_delta_log")
    cli_without_spark("status", "--warehouse", warehouse)
    assert query("SELECT source, text FROM flagged_comments WHERE comment_id = 'threat'") == [
        {"source": "own", "text": THREAT}
    ]
    assert (
        "bullet" in cli_without_spark("queue", "--day", "2024-01-02", "--format", "json", "--warehouse", warehouse).out
    )
    cli_without_spark("report", "--warehouse", warehouse, "--out", tmp_path / "report.html")
    cli_without_spark("export", tmp_path / "scores.csv", "--with-text", "--day", "2024-01-21", "--warehouse", warehouse)
    (exported,) = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert (exported["source"], exported["day"], exported["text"]) == ("own", "2024-01-21", "A newer text.")

    with writing("nightly", Settings(warehouse=str(warehouse))) as run:
        drop_text(run, before=date(2024, 1, 10))
    assert "bullet" not in everything_in(warehouse)
    assert [row["text"] for row in rows_of(warehouse, "comments") if row["text"]] == ["A newer text."]
    optimize(warehouse)
    assert "Erased 1 stored" in cli_without_spark("forget", "--author", VICTIM, "--warehouse", warehouse).out
    assert len(rows_of(warehouse, "comments")) == len(rows_of(warehouse, "scores")) == len(raid())
    assert VICTIM not in everything_in(warehouse)


def test_a_comment_that_leaves_a_closed_day_takes_its_score_along(warehouse):
    store(warehouse, [said("a"), said("b"), said("b2", at=DAY)])
    with writing("remove", Settings(warehouse=str(warehouse))) as run:
        drop_text(run, before=date(2024, 1, 2))
        comments = run.warehouse.table("comments")
        edited = rewrite(run, comments, comments.files(), lambda rows: rows.filter(pc.field("comment_id") != "b"))
        revise(comments, edited.days, Counter(edited.days))
        comments.swap(edited.added, edited.removed)
        trim_closed_days(run, comments, run.warehouse.table("scores"))
    assert [row["comment_id"] for row in rows_of(warehouse, "scores")] == ["a", "b2"]


def test_a_commit_fails_if_another_engine_has_compacted_a_file_that_it_replaces(warehouse):
    table = open_warehouse(str(store(warehouse, raid()))).table("comments")
    optimize(warehouse)
    with pytest.raises(ThreadsiftError, match="another run changed it"):
        table.swap(files.write_files(table.scan(), table.layout), table.files())
    assert len(rows_of(warehouse, "comments")) == len(raid())
