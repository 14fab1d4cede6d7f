import random

import pytest
from deltalake import DeltaTable
from support.samples import DAY, reddit_comment, write_dump
from support.warehouses import rows_of

from threadsift.tables.comments.store import UnmergedDays
from threadsift.tables.warehouse import Warehouse
from threadsift.tables.writing import write_files

COUNTS = "SELECT records_in, stored, duplicates, (details ->> 'days_changed')::INT FROM runs ORDER BY started_at"


@pytest.fixture
def ingest(cli_without_spark, warehouse):
    return lambda *args: cli_without_spark("ingest", *args, "--warehouse", warehouse)


def test_a_late_comment_and_exact_copies_need_no_spark(ingest, query, tmp_path):
    ingest(write_dump(tmp_path / "first", [reddit_comment("a"), reddit_comment("a"), reddit_comment("b")]))
    ingest(write_dump(tmp_path / "second", map(reddit_comment, "bcc")))
    assert query("SELECT comment_id FROM comments ORDER BY 1") == [{"comment_id": f"t1_{id}"} for id in "abc"]
    assert [tuple(run.values()) for run in query(COUNTS)] == [(3, 2, 1, 1), (3, 1, 2, 1)]


def test_a_table_that_has_grown_changes_only_its_new_days_and_lists_each_comment_once(
    ingest, query, warehouse, tmp_path
):
    table = tmp_path / "forum.csv"
    table.write_text("id,date,text\n1,2024-01-01,First\n2,2024-01-02,Second\n3,2024-01-02,Third\n")
    ingest(table)
    table.write_text(table.read_text() + "4,2024-01-03,Fourth\n")
    ingest(table)
    assert [tuple(run.values()) for run in query(COUNTS)] == [(3, 3, 0, 2), (4, 1, 3, 1)]
    assert query("SELECT DISTINCT observed_at FROM comments") == [{"observed_at": "2024-01-03T00:00:00Z"}]
    entries = rows_of(warehouse, "input_rows")
    assert sorted(entry["comment_id"] for entry in entries) == ["1", "2", "3", "4"]
    assert len({entry["reading_id"] for entry in entries}) == 1


def test_a_large_day_from_many_small_files_is_stored_in_one(ingest, query, warehouse, tmp_path, monkeypatch):
    for module in "tables.layout", "tables.writing", "pipeline.ingest.unmerged_days":
        monkeypatch.setattr(f"threadsift.{module}.LARGE_DAY", 4)
    ingest(*(write_dump(tmp_path / id, [reddit_comment(id)]) for id in "abcde"))
    assert len(query("FROM comments")) == 5
    assert len(DeltaTable(warehouse / "comments").file_uris()) == 1
    assert len(list(warehouse.glob("comments/source=*/*"))) == 1


def test_edits_among_many_unchanged_rows_of_other_days_are_no_clash(cli, query, warehouse, tmp_path):
    unchanged = "".join(f"{id},2024-01-01,Text {id}\n" for id in range(3, 9))
    for name, word in ("first", "Old"), ("second", "Edited"):
        edited = f"1,2024-01-02,{word} one\n2,2024-01-02,{word} two\n"
        (tmp_path / f"{name}.csv").write_text(f"id,date,text\n{unchanged}{edited}")
        cli("ingest", tmp_path / f"{name}.csv", "--source", "forum", "--warehouse", warehouse)
    assert query("SELECT text FROM comments WHERE comment_id = '1'") == [{"text": "Edited one"}]


@pytest.mark.parametrize("seed", range(2))
def test_the_tables_and_counts_are_those_that_merging_every_day_gives(cli, query, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)

    def some_comments():
        for number in rng.choices(range(40), k=30):
            version = {"body": "Edited", "edited": 2_000_000_000} if rng.random() < 0.05 else {}
            version["retrieved_on"] = rng.choice([1_900_000_000, 1_900_000_001])
            yield reddit_comment(f"c{number}", at=number % 8 * DAY) | version

    dumps = [write_dump(tmp_path / f"dump {night}", some_comments()) for night in range(2)]

    def outcome(warehouse):
        for dump in dumps:
            cli("ingest", dump, "--warehouse", warehouse)
        return rows_of(warehouse, "comments"), query(COUNTS, on=warehouse)

    without_needless_merges = outcome(tmp_path / "default")
    monkeypatch.setattr("threadsift.pipeline.ingest.storing.prepare_unmerged_days", lambda *_: UnmergedDays())
    assert without_needless_merges == outcome(tmp_path / "merged")


def test_an_edit_is_no_copy_even_where_duckdb_hashes_both_texts_alike(cli, query, warehouse, tmp_path):
    for text in "Order 01 costs 02 dollars", "Order 06 costs 72 dollars":
        (tmp_path / "forum.csv").write_text(f"id,author,date,text\n1,ann,2024-01-01,{text}\n")
        cli("ingest", tmp_path / "forum.csv", "--warehouse", warehouse)
    assert query("SELECT text FROM comments") == [{"text": "Order 06 costs 72 dollars"}]


def test_a_comment_that_is_stored_twice_hides_no_new_one(cli, query, warehouse, tmp_path):
    cli("ingest", write_dump(tmp_path / "first", [reddit_comment("a")]), "--warehouse", warehouse)
    comments = Warehouse(str(warehouse)).table("comments")
    (day,) = comments.days.values()
    day.rows = 2
    comments.swap(write_files(comments.scan(), comments.layout))
    cli("ingest", write_dump(tmp_path / "second", [reddit_comment("b")]), "--warehouse", warehouse)
    assert query("SELECT comment_id FROM comments ORDER BY 1") == [{"comment_id": "t1_a"}, {"comment_id": "t1_b"}]


def test_days_that_were_compared_apart_are_copied_apart(ingest, query, tmp_path, monkeypatch):
    monkeypatch.setattr("threadsift.pipeline.ingest.repeated_ids.DRIVER_ROWS", 2)
    ingest(write_dump(tmp_path / "dump", [reddit_comment("a", at=at) for at in (0, 0, DAY, DAY)]))
    assert query(COUNTS)[0]["stored"] == len(query("FROM comments")) == 2


def test_exports_with_blanks_give_the_rows_that_merging_every_day_gives(cli, query, tmp_path, monkeypatch):
    cells = ["ann,Text", ",No author", "bob,", "[deleted],Account gone", "cat,[deleted]", "dan,[removed]"]
    rows = "".join(f"{id},2024-01-0{id + 1},{row}\n" for id, row in enumerate(cells))
    exports = []
    for newest in 20, 25, 22:
        exports.append(tmp_path / f"{newest}.csv")
        exports[-1].write_text(f"id,date,author,text\n{rows}{newest},2024-01-{newest},eve,Newest\n")

    def outcome(warehouse):
        for export in exports:
            cli("ingest", export, "--source", "forum", "--warehouse", warehouse)
        return rows_of(warehouse, "comments"), query(COUNTS, on=warehouse)

    without_needless_merges = outcome(tmp_path / "default")
    monkeypatch.setattr("threadsift.pipeline.ingest.storing.prepare_unmerged_days", lambda *_: UnmergedDays())
    assert without_needless_merges == outcome(tmp_path / "merged")
