import csv
from datetime import date

import pyarrow.parquet as pq
import pytest
from support.samples import DAY, comment, reddit_comment, write_dump
from support.scored import scored_warehouse

from threadsift.connectors.bigquery import export as bigquery_export
from threadsift.tables.queries import export as reading

THREE_DAYS = [comment("a", "=1+1"), comment("b", at=DAY), comment("c", None, at=DAY), comment("d", at=2 * DAY)]


@pytest.fixture
def table(dataset):
    return f"{dataset}.scores"


@pytest.fixture
def export(bigquery, table, cli_without_spark, tmp_path):
    """Exports a warehouse that holds just these comments, all with one score."""
    conf = tmp_path / "settings.toml"
    conf.write_text(f'[export]\ndestination = "bq://{table}"\n{bigquery.toml}')

    def run(comments, score, *args, code=0):
        folder = tmp_path / f"warehouse {len(list(tmp_path.iterdir()))}"
        warehouse = scored_warehouse(folder, comments, [score] * len(comments))
        return cli_without_spark("export", "--conf", conf, "--warehouse", warehouse, *args, code=code)

    return run


@pytest.fixture
def held(bigquery, table):
    return lambda: [
        tuple(row.values()) for row in bigquery.query(f"SELECT comment_id, score FROM `{table}` ORDER BY 1")
    ]


def test_scores_arrive_whole_in_a_partitioned_table_and_a_rerun_changes_nothing(bigquery, dataset, table, export):
    assert "4 rows on 3 day(s)" in export(THREE_DAYS, 0.25).out
    rows = bigquery.query(f"SELECT * FROM `{table}` ORDER BY comment_id")
    assert [row["score"] for row in rows] == [0.25, 0.25, None, 0.25]
    assert (rows[0]["day"], rows[0]["created_at"].isoformat()) == (date(2024, 1, 1), "2024-01-01T00:00:00+00:00")
    assert rows[0]["evidence"] == [{"start": 0, "end": 2}]
    assert not {"text", "author"} & rows[0].keys()
    assert bigquery.client.get_table(table).time_partitioning.field == "day"
    export(THREE_DAYS, 0.25)
    assert bigquery.query(f"SELECT * FROM `{table}` ORDER BY comment_id") == rows
    assert [found.table_id for found in bigquery.client.list_tables(dataset)] == ["scores"]


def test_exactly_the_chosen_days_are_replaced(export, held):
    export(THREE_DAYS, 0.25)
    export([comment("a"), comment("new", at=DAY), comment("d", at=2 * DAY)], 0.5, "--day", "2024-01-02")
    assert held() == [("a", 0.25), ("d", 0.25), ("new", 0.5)]
    export([comment("a"), comment("d", at=2 * DAY)], 0.75)
    assert held() == [("a", 0.75), ("d", 0.75), ("new", 0.5)]
    export([], 1, "--from", "2024-01-02")
    assert len(held()) == 3
    export([], 1, "--from", "2024-01-02", "--to", "2024-01-09")
    assert held() == [("a", 0.75)]


@pytest.fixture
def days_in_jobs(bigquery, table, monkeypatch):
    """How many days each MERGE changed. The emulator has no limit on that, so we compare the table."""
    counts, query = [], bigquery_export._query

    def state():
        return {(row["day"], row["score"]) for row in bigquery.query(f"SELECT day, score FROM `{table}`")}

    def watched(client, service, sql, *parameters):
        before, job = state(), query(client, service, sql, *parameters)
        if sql.startswith("MERGE"):
            counts.append(len({day for day, _ in before ^ state()}))
        return job

    monkeypatch.setattr(bigquery_export, "_query", watched)
    return counts


def test_no_job_changes_more_than_4000_partitions(bigquery, table, export, held, days_in_jobs):
    history = [comment(f"c{day:04}", at=-day * DAY) for day in range(4100)]
    assert "4,100 rows on 4,100 day(s)" in export(history, 0.25).out
    assert held() == [(row.comment_id, 0.25) for row in history]
    assert (days_in_jobs, bigquery.client.get_table(table).time_partitioning.type_) == ([4000, 100], "DAY")
    export(history[:1], 0.5, "--from", "0001-01-01", "--to", "9999-12-31")
    assert (days_in_jobs[2:], held()) == ([4000, 100], [("c0000", 0.5)])


def test_more_days_than_a_table_has_partitions_go_by_month(bigquery, dataset, table, export, held, monkeypatch):
    export(THREE_DAYS, 0.25)
    monkeypatch.setattr(bigquery_export, "PARTITIONS_IN_TABLE", 2)
    assert "can hold 2 days and not 3" in export(THREE_DAYS, 0.5, code=1).err
    assert held()[0] == ("a", 0.25)
    export(THREE_DAYS, 0.5, f"bq://{dataset}.long")
    assert bigquery.client.get_table(f"{dataset}.long").time_partitioning.type_ == "MONTH"


def test_line_breaks_and_half_a_surrogate_pair_go_from_a_dump_to_each_destination(
    bigquery, table, cli, warehouse, tmp_path
):
    texts = ['One,\n"two"\r\nthree\rfour\u2028five\0', "Cut in half \ud83d here, whole \U0001f600"]
    dump = write_dump(tmp_path / "dump", [reddit_comment(f"c{at}", text) for at, text in enumerate(texts)])
    cli("run", dump, "--warehouse", warehouse)
    (conf := tmp_path / "settings.toml").write_text(f"[export]\nwith_text = true\n{bigquery.toml}")
    for place in f"bq://{table}", tmp_path / "scores.parquet", tmp_path / "scores.csv":
        cli("export", place, "--conf", conf, "--warehouse", warehouse)
    with (tmp_path / "scores.csv").open(newline="", encoding="utf-8-sig") as file:
        from_csv = list(csv.DictReader(file))
    expected = {"t1_c0": texts[0], "t1_c1": "Cut in half \ufffd here, whole \U0001f600"}
    for rows in bigquery.query(f"SELECT * FROM `{table}`"), pq.read_table(tmp_path / "scores.parquet").to_pylist():
        assert {row["comment_id"]: row["text"] for row in rows} == expected
    # In CSV, characters that drive a terminal become spaces.
    expected["t1_c0"] = 'One,\n"two"\r\nthree four\u2028five '
    assert {row["comment_id"]: row["text"] for row in from_csv} == expected


def test_text_is_added_only_to_the_days_exported_with_it(bigquery, table, export):
    export(THREE_DAYS, 0.25)
    export(THREE_DAYS, 0.25, "--with-text", "--to", "2024-01-02")
    export(THREE_DAYS, 0.25, "--day", "2024-01-02")
    texts = bigquery.query(f"SELECT text FROM `{table}` ORDER BY comment_id")
    assert [row["text"] for row in texts] == ["=1+1", None, None, None]


def test_every_part_is_kept_and_a_failed_upload_changes_nothing(bigquery, dataset, export, held, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 1)
    monkeypatch.setattr("threadsift.tables.reading.BATCH_ROWS", 1)
    monkeypatch.setattr(bigquery_export, "PART_BYTES", 1)
    assert export(THREE_DAYS, 0.25).err.count("Uploading") == 4
    whole = bigquery_export._parts

    def cut_short(rows):
        parts = whole(rows)
        yield next(parts)
        raise OSError("No space left on device")

    monkeypatch.setattr(bigquery_export, "_parts", cut_short)
    assert "No space left" in export(THREE_DAYS, 0.5, code=1).err
    assert held() == [("a", 0.25), ("b", 0.25), ("c", None), ("d", 0.25)]
    assert [found.table_id for found in bigquery.client.list_tables(dataset)] == ["scores"]


def test_a_swap_that_fails_deletes_nothing(bigquery, table, export, held):
    columns = "source STRING, comment_id STRING, score FLOAT64, day DATE, kind INT64"
    bigquery.query(f"CREATE TABLE `{table}` ({columns}) PARTITION BY day")
    bigquery.query(f"INSERT `{table}` VALUES ('own', 'old', 0.5, DATE '2024-01-01', 1)")
    assert "Cannot export to" in export(THREE_DAYS, 0.25, code=1).err
    assert held() == [("old", 0.5)]


def test_a_table_of_something_else_is_left_alone(bigquery, table, export):
    bigquery.load(table, [{"day": date(2024, 1, 1), "sales": 3}])
    assert "is not a table of scores" in export(THREE_DAYS, 0.25, code=1).err
    assert bigquery.query(f"SELECT * FROM `{table}`") == [{"day": date(2024, 1, 1), "sales": 3}]


def test_a_missing_dataset_is_explained(export):
    assert "Check the names" in export(THREE_DAYS, 0.25, "bq://testing.typo.scores", code=1).err
