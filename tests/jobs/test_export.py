import csv
import json
import sys

import pyarrow.parquet as pq
import pytest
from support.samples import DAY, comment
from support.scored import scored_warehouse

from threadsift.pipeline import export as job
from threadsift.settings import load_settings
from threadsift.tables.queries import export as reading

COMMENTS = [
    comment("a", '=HYPERLINK("x")\nand more'),
    comment("b", None, at=DAY),
    comment("c", "Second day.", at=DAY),
    comment("c", "Same id, other source.", at=DAY, source="other"),
]


@pytest.fixture
def export(cli_without_spark, warehouse):
    scored_warehouse(warehouse, COMMENTS, [0.25] * len(COMMENTS))
    return lambda *args, code=0: cli_without_spark("export", *args, "--warehouse", warehouse, code=code)


def test_an_export_holds_no_text_name_or_key_and_is_recorded(export, warehouse, query, tmp_path):
    assert "Exported 4 rows on 2 day(s)" in export(tmp_path / "new folder/scores.csv").out
    written = (tmp_path / "new folder/scores.csv").read_text()
    assert len(written.splitlines()) == 5
    for private in ("writer_", "Second day", (warehouse / "secret.key").read_text()):
        assert private not in written
    (run,) = query("SELECT job, outcome, details, settings FROM runs")
    assert (run["job"], run["outcome"], json.loads(run["details"])["exported"]) == ("export", "done", 4)
    assert "export" not in json.loads(run["settings"])


def test_a_formula_stays_text_in_csv_and_unchanged_in_parquet(export, tmp_path):
    export(tmp_path / "scores.csv", "--with-text", "--day", "2024-01-01")
    export(tmp_path / "scores.parquet", "--with-text", "--day", "2024-01-01")
    with (tmp_path / "scores.csv").open(newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == ["'" + COMMENTS[0].text]
    assert pq.read_table(tmp_path / "scores.parquet")["text"].to_pylist() == [COMMENTS[0].text]


@pytest.mark.parametrize("rows_at_once", [1, 100])
def test_each_score_gets_its_own_text(export, tmp_path, monkeypatch, rows_at_once):
    monkeypatch.setattr(reading, "BATCH_ROWS", rows_at_once)
    monkeypatch.setattr(reading, "JOIN_ROWS", 2 * rows_at_once)
    export(tmp_path / "scores.parquet", "--with-text")
    rows = pq.read_table(tmp_path / "scores.parquet").to_pylist()
    assert {(row["source"], row["comment_id"]): (row["text"], row["score"]) for row in rows} == {
        (row.source, row.comment_id): (row.text, 0.25 if row.text else None) for row in COMMENTS
    }
    assert "author" not in rows[0]


def test_days_without_scores_give_an_empty_file_with_its_columns(export, tmp_path):
    export(tmp_path / "scores.parquet", "--from", "2030-01-01")
    written = pq.read_table(tmp_path / "scores.parquet")
    assert (len(written), "score" in written.column_names) == (0, True)


def test_a_failed_export_leaves_the_earlier_file(export, query, tmp_path, monkeypatch):
    def full_disk(reader, sink):
        sink.write(b"half")
        raise OSError("No space left on device")

    (earlier := tmp_path / "scores.csv").write_text("earlier")
    monkeypatch.setitem(job.FILE_WRITERS, ".csv", full_disk)
    export(earlier, code=1)
    assert [file.read_text() for file in tmp_path.glob("scores*")] == ["earlier"]
    assert query("SELECT outcome FROM runs") == [{"outcome": "failed"}]


def test_flags_win_over_the_section_whose_paths_start_at_its_file(tmp_path):
    (conf := tmp_path / "settings.toml").write_text('[export]\ndestination = "out/scores.csv"\nwith_text = true')
    settings = load_settings(conf)
    assert job.choose_destination(settings) == job.Destination(f"{tmp_path}/out/scores.csv", with_text=True)
    chosen = job.choose_destination(settings, "bq://example.com:owner.data.scores", with_text=False)
    assert (chosen.with_text, chosen.service.project) == (False, "example.com:owner")
    assert job.choose_destination(settings, "bq://owner.data.scores", project="payer").service.project == "payer"


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("", "Name where to export to"),
        ('destination = "scores.xlsx"', "FILE.parquet, FILE.csv or bq://"),
        ('destination = "bq://scores"', "export.destination: must be PROJECT.DATASET.TABLE"),
        ('destination = "bq://p.d.scores$20240101"', "must be PROJECT.DATASET.TABLE"),
        ('destination = "a.csv"\npassword = "hunter2"', "Wrong settings. export.password: no such setting.\n"),
    ],
)
def test_wrong_settings_exit_2(export, tmp_path, section, complaint):
    (conf := tmp_path / "settings.toml").write_text(f"[export]\n{section}")
    assert complaint in export("--conf", conf, code=2).err


def test_bigquery_without_its_extra_says_what_to_install(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "threadsift.connectors.bigquery.export", None)
    assert "pip install '.[bigquery]'" in export("bq://p.d.scores", code=2).err
