import json
import os
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from support.samples import DAY, INSULT, START, reddit_comment, write_dump
from support.warehouses import everything_in

from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.writing import writing
from threadsift.settings import Settings
from threadsift.tables import runs, upkeep

SOURCE = '[sources.dumps]\nkind = "files"\npaths = ["inbox"]\n'


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def nightly(cli, warehouse, inbox, tmp_path):
    def run(settings="", code=0):
        (tmp_path / "night.toml").write_text(f"{settings}\n{SOURCE}")
        return cli("nightly", "--conf", tmp_path / "night.toml", "--warehouse", warehouse, code=code)

    return run


@pytest.fixture
def status(cli_without_spark, warehouse):
    return lambda *args, code=0: json.loads(
        cli_without_spark("status", "--warehouse", warehouse, "--format", "json", *args, code=code).out
    )


def test_a_night_catches_up_exports_and_with_nothing_new_needs_no_spark(nightly, inbox, tmp_path, monkeypatch, status):
    export = '[export]\ndestination = "scores.parquet"'
    write_dump(inbox / "1.jsonl", [reddit_comment("a")])
    nightly(export)
    write_dump(inbox / "2.jsonl", [reddit_comment("b", INSULT, at=DAY)])
    write_dump(inbox / "3.jsonl", [reddit_comment("c", at=2 * DAY)])
    assert "Scored 2 comments on 2 day(s)" in nightly(export).out
    assert pq.read_table(tmp_path / "scores.parquet")["flagged"].to_pylist() == [False, True, False]
    monkeypatch.setattr(runs, "session", None)
    assert "Exported" not in nightly(export).out
    assert [(day["day"], day["state"], day["comments"], day["flagged"]) for day in status()["days"]] == [
        ("2024-01-01", "complete", 1, 0),
        ("2024-01-02", "complete", 1, 1),
        ("2024-01-03", "complete", 1, 0),
    ]
    assert "nightly last ran" in status("--max-age-hours", 0, code=1)["problems"][0]
    assert "another model or threshold" in nightly("threshold = 0.9").err
    assert status("--conf", tmp_path / "night.toml")["states"] == {"other_model": 3}


def test_a_source_that_is_unexpectedly_empty_fails_the_night(nightly, inbox, status, cli, warehouse, tmp_path):
    assert "holds no data files" in nightly(code=1).err
    (inbox / "1.csv").write_text("id,text\n")
    assert "new files hold no records" in nightly(code=1).err
    assert "new files hold no records" in nightly(code=1).err  # A scheduler's retry must not hide it.
    assert "Source dumps failed" in status(code=1)["problems"][0]
    assert [(source["name"], source["state"]) for source in status(code=1)["sources"]] == [("dumps", "failed")]
    write_dump(inbox / "2.jsonl", [reddit_comment("a")])
    nightly()
    assert (status()["problems"], status()["sources"][0]["newest_day"]) == ([], "2024-01-01")
    with (tmp_path / "night.toml").open("a") as conf:
        conf.write("quiet_days = 1e-9")
    assert (
        "nothing new since" in cli("nightly", "--conf", tmp_path / "night.toml", "--warehouse", warehouse, code=1).err
    )


def test_a_night_that_brings_a_hundredth_of_the_usual_rows_fails(nightly, inbox):
    write_dump(inbox / "1.jsonl", [reddit_comment(f"c{n}", "[deleted]", at=n % 4 * DAY) for n in range(1200)])
    nightly()
    write_dump(inbox / "2.jsonl", [reddit_comment(f"d{n}", at=4 * DAY) for n in range(3)])
    for _ in range(2):
        assert "3 row(s), where 300 or more are usual" in nightly(code=1).err


def test_an_export_that_cannot_be_written_does_not_hide_a_failed_source(nightly, inbox, tmp_path):
    write_dump(inbox / "1.jsonl", [reddit_comment("a")])
    (tmp_path / "taken").touch()
    said = nightly('[export]\ndestination = "taken/a.csv"\n[sources.lost]\nkind = "files"\npaths = ["no"]', code=1).err
    assert "Source lost failed" in said
    assert "The export failed" in said


def test_old_text_is_dropped_and_its_scores_stay_for_good(nightly, inbox, query, cli, warehouse):
    rows = [reddit_comment("old", INSULT), reddit_comment("new", at=int(time.time()) - START)]
    write_dump(inbox / "1.jsonl", rows)
    nightly("keep_text_days = 30")
    assert "worthless" not in everything_in(warehouse)
    write_dump(inbox / "again.jsonl", rows)
    assert "1 were left out as older than keep_text_days" in nightly().out
    cli("score", "--warehouse", warehouse, "--threshold", 0.99)
    assert query("SELECT text, flagged FROM comments JOIN scores USING (comment_id) ORDER BY comment_id") == [
        {"text": "Sounds fine.", "flagged": False},
        {"text": None, "flagged": True},
    ]


def test_status_tells_stale_days_and_warns_of_drift(cli, warehouse, tmp_path, status):
    rows = [
        reddit_comment(f"{day}x{n}", INSULT if day == 6 and n % 3 == 0 else "Fine.", at=day * DAY)
        for day in range(7)
        for n in range(900 if day == 6 else 300)
    ]
    cli("ingest", write_dump(tmp_path / "dump", rows), "--warehouse", warehouse)
    assert "7 day(s) await scoring" in cli("status", "--warehouse", warehouse, code=1).out
    cli("score", "--warehouse", warehouse)
    volume, rate, mean = status()["warnings"]
    assert volume == {
        "kind": "volume",
        "message": "reddit on 2024-01-07: 900 comments, against 300 to 300 lately.",
        **{"source": "reddit", "day": "2024-01-07", "value": 900, "usual_low": 300, "usual_high": 300},
    }
    assert "a flag rate of 33.33%" in rate["message"]
    assert mean["kind"] == "mean_score"


def test_replaced_files_outlive_a_reader_and_then_go(nightly, inbox, warehouse):
    write_dump(inbox / "1.jsonl", [reddit_comment("a")])
    nightly()
    reader = open_warehouse(str(warehouse)).table("scores").dataset()
    write_dump(inbox / "2.jsonl", [reddit_comment("b")])
    nightly()
    assert reader.to_table()["comment_id"].to_pylist() == ["t1_a"]
    nightly("keep_replaced_hours = 0")
    for files in "comments/source=*/*", "scores/source=*/*", "lineage/comments/*", "lineage/scores/*":
        assert len(list(warehouse.glob(files))) == 1


def test_the_records_of_many_runs_do_not_pile_up_as_files(warehouse, monkeypatch):
    monkeypatch.setattr(upkeep, "MOST_SMALL_FILES", 5)
    for _ in range(20):
        with writing("score", Settings(warehouse=str(warehouse), keep_replaced_hours=0), create=True) as run:
            pass
    assert len(runs.past_runs(run.warehouse)) == 20
    assert len(list(warehouse.glob("runs/*.parquet"))) <= 6


def test_a_killed_runs_leftovers_are_reported_and_then_cleared(nightly, inbox, warehouse, status, query):
    write_dump(inbox / "1.jsonl", [reddit_comment("a")])
    nightly()
    killed = f"{datetime.now(UTC) - timedelta(hours=1):%Y%m%dT%H%M%S}-nightly-0123abcd"
    leftovers = [
        warehouse / f"staging/{killed}/rows/x.parquet",
        warehouse / "scores/source=reddit/0123456789abcdef0123456789abcdef.parquet",
    ]
    for path in leftovers:
        os.makedirs(path.parent, exist_ok=True)
        path.write_text("half a file")
    assert status(code=1)["problems"] == [f"Run {killed} was killed."]
    nightly()
    assert not any(path.exists() for path in leftovers)
    assert query("SELECT run_id, job FROM runs WHERE outcome = 'killed'") == [{"run_id": killed, "job": "nightly"}]


def test_a_file_managers_own_file_is_no_killed_run(warehouse, status):
    with writing("score", Settings(warehouse=str(warehouse)), create=True):
        (warehouse / "staging/.DS_Store").touch()
    assert status()["problems"] == []


def test_a_run_that_starts_while_status_looks_is_not_called_killed(warehouse, status, monkeypatch):
    with ExitStack() as under_way:

        def idle_until_now(_):
            under_way.enter_context(writing("score", Settings(warehouse=str(warehouse))))
            return False

        open_warehouse(str(warehouse), create=True)
        monkeypatch.setattr("threadsift.pipeline.maintenance.status.is_running", idle_until_now)
        assert status()["problems"] == []


def test_a_second_run_waits_its_turn_for_only_so_long(nightly, warehouse, status):
    with writing("score", Settings(warehouse=str(warehouse)), create=True):
        assert "Another run still has" in nightly("wait_minutes = 0", code=1).err
        assert status()["running"]
