import shutil

import pytest
from support.samples import ROOT
from support.warehouses import rows_of

from threadsift.tables.delta import StoredTable

CASES = ROOT / "tests/cases/tables"


@pytest.fixture
def job(cli, warehouse):
    return lambda *args, code=0: cli(*args, "--warehouse", warehouse, code=code)


def test_reading_an_input_again_with_other_options_replaces_what_it_gave(job, query, tmp_path):
    table = shutil.copy(CASES / "corrected-options.csv", tmp_path)
    job("ingest", table, "--date-order", "mdy", "--encoding", "windows-1252", "--column", "comment_id=author")
    assert "They replace 3 row(s)" in job("ingest", table, "--date-order", "dmy").out
    assert [tuple(row.values()) for row in query("SELECT comment_id, day, text FROM comments ORDER BY 1")] == [
        ("1", "2024-04-03", "Café déjà vu"),
        ("2", "2024-03-04", "That’s rude"),
        ("3", "2024-12-01", "SECRETONE hello"),
    ]
    assert [row["comment_id"] for row in query("FROM input_rows ORDER BY comment_id")] == ["1", "2", "3"]


def test_a_file_that_is_overwritten_each_night_keeps_its_history_when_an_option_changes(job, query, tmp_path):
    table = tmp_path / "latest.csv"
    table.write_text("id,date,text\n1,2024-01-01,Old\n2,2024-01-02,Café\n")
    job("ingest", table, "--encoding", "windows-1252")
    table.write_text("id,date,text\n2,2024-01-02,Café\n3,2024-01-03,Newest\n")
    job("ingest", table)
    assert [row["text"] for row in query("FROM comments ORDER BY day")] == ["Old", "Café", "Newest"]


def test_an_input_or_a_source_can_be_removed_and_read_again(job, warehouse, tmp_path):
    files = {"a": "1,ann,First\n2,bob,Shared", "b": "2,bob,Shared\n3,cat,Third", "clash": "1,dan,Another first"}
    for name, rows in files.items():
        (tmp_path / f"{name}.csv").write_text(f"id,author,text\n{rows}\n")
    job("ingest", tmp_path / "a.csv", tmp_path / "b.csv", "--source", "forum")
    assert "Id 1 of source forum names two" in job("ingest", tmp_path / "clash.csv", "--source", "forum", code=1).err
    (tmp_path / "a.csv").unlink()
    assert "Removed 1 comment(s). Another 1 stay" in job("remove", tmp_path / "a.csv").out
    assert [[row["comment_id"] for row in rows_of(warehouse, name)] for name in ("comments", "scores")] == [
        ["2", "3"]
    ] * 2
    assert "No stored input" in job("remove", tmp_path / "a.csv", code=2).err
    assert "Removed 2" in job("remove", "--source", "forum").out
    assert not any(rows_of(warehouse, name) for name in ("comments", "scores", "daily_rates", "input_rows"))
    job("status", code=1)  # The ingest that clashed is still the last.
    assert "2 stored" in job("ingest", tmp_path / "b.csv", "--source", "forum").out


def test_the_removal_of_a_source_is_finished_after_a_stop_between_its_commits(job, warehouse, tmp_path, monkeypatch):
    (table := tmp_path / "forum.csv").write_text("id,text\n1,First\n")
    job("ingest", table)
    swap = StoredTable.swap

    def swap_all_but_input_rows(self, *args, **options):
        if self.layout.name == "input_rows":
            raise OSError("stopped")
        swap(self, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(StoredTable, "swap", swap_all_but_input_rows)
        job("remove", "--source", "forum", code=1)
    assert [len(rows_of(warehouse, name)) for name in ("comments", "input_rows")] == [0, 1]
    job("remove", "--source", "forum")
    assert rows_of(warehouse, "input_rows") == []
    assert "No source forum" in job("remove", "--source", "forum", code=2).err
