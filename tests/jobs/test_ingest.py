import itertools

import pytest
from deltalake import DeltaTable
from support.samples import DAY, START, json_lines, random_dump, reddit_comment, write_dump

from threadsift.connectors.files.streams import zstd
from threadsift.tables.warehouse import Warehouse

COUNTS = "SELECT records_in, stored, duplicates, rejects FROM runs ORDER BY started_at"


@pytest.fixture
def ingest(cli, warehouse):
    return lambda *args, code=0: cli("ingest", *args, "--warehouse", warehouse, code=code)


def test_every_record_is_stored_or_counted_and_a_second_reading_changes_nothing(ingest, query, warehouse, tmp_path):
    rows = [reddit_comment("a"), b"{broken", b"", reddit_comment("a"), reddit_comment("b", at=DAY)]
    dump = write_dump(tmp_path / "dump.jsonl", rows)
    assert "4 records: 2 stored, 1 duplicates, 1 rejects" in ingest(dump).out
    files = DeltaTable(warehouse / "comments").file_uris()
    assert "1 unchanged input" in ingest(dump).err
    dump.touch()
    assert "1 unchanged input" in ingest(dump).err
    assert "Reading" not in ingest(dump).err
    ingest(write_dump(dump, [*rows, b""]))
    assert [tuple(run.values()) for run in query(COUNTS)] == [(4, 2, 1, 1), *[(0, 0, 0, 0)] * 3, (4, 0, 3, 1)]
    assert query("SELECT file, line, reason FROM rejects") == [
        {"file": str(dump), "line": 2, "reason": "not valid JSON"}
    ]
    assert sorted(DeltaTable(warehouse / "comments").file_uris()) == sorted(files)
    assert len(list(warehouse.glob("comments/source=*/*"))) == len(files)
    assert not list(warehouse.glob("staging/*"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (zstd.compress(json_lines(random_dump(0)))[:900], "is truncated"),
        (json_lines([*random_dump(0), *[b"{broken"] * 6]), "6 of 131 records are unusable"),
        (None, "does not exist"),
    ],
    ids=["truncated", "rejects", "missing"],
)
def test_one_bad_dump_holds_back_its_whole_source(ingest, query, tmp_path, content, complaint):
    good = write_dump(tmp_path / "good", [reddit_comment("a"), b"{broken"])
    if content:
        (tmp_path / "bad").write_bytes(content)
    message = ingest(good, tmp_path / "bad", code=1).err.splitlines()[-1].partition("Error: ")[2]
    assert complaint in message
    assert str(tmp_path / "bad") in message
    assert query("SELECT 1 FROM comments UNION ALL SELECT 1 FROM rejects") == []
    assert query("SELECT outcome, error FROM runs") == [{"outcome": "failed", "error": message}]


def test_threads_share_a_large_file_without_spark(cli_without_spark, query, warehouse, tmp_path):
    rows = [reddit_comment(f"c{number}", "word " * 400) for number in range(4000)]
    dump = write_dump(tmp_path / "dump", [*rows[:1200], *[b"{broken"] * 25, *rows[1200:]])
    cli_without_spark("ingest", dump, "--warehouse", warehouse)
    assert [tuple(run.values()) for run in query(COUNTS)] == [(4025, 4000, 0, 25)]
    assert [row["line"] for row in query("SELECT line FROM rejects ORDER BY 1")] == list(range(1201, 1226))


def test_a_file_of_the_same_size_and_other_content_is_read_again(ingest, query, tmp_path):
    dump = write_dump(tmp_path / "dump", [reddit_comment("a")])
    ingest(dump)
    ingest(write_dump(dump, [reddit_comment("b")]))
    assert len(query("FROM comments")) == 2


def test_a_touched_file_is_read_for_days_that_it_has_not_given(ingest, query, tmp_path):
    dump = write_dump(tmp_path / "dump", [reddit_comment("a"), reddit_comment("b", at=DAY)])
    ingest(dump, "--day", "2024-01-02")
    dump.touch()
    ingest(dump)
    assert len(query("FROM comments")) == 2


def test_the_share_of_rejects_and_the_days_are_settings(ingest, query, tmp_path):
    dump = write_dump(tmp_path / "dump", [reddit_comment("a"), reddit_comment("b", at=DAY), *[b"{broken"] * 6])
    ingest(dump, "--max-reject-share", 0.8, "--day", "2024-01-02")
    assert query("SELECT comment_id FROM comments") == [{"comment_id": "t1_b"}]
    ingest(dump, "--max-reject-share", 0.8)
    assert len(query("FROM comments")) == 2


def test_the_newest_version_wins_in_every_order_of_arrival(ingest, query, tmp_path):
    stories = {
        "edited": ([("one", 1), ("three", 3), ("two", 2)], ("visible", "three", "ann")),
        "removed": ([("rude", 1), ("ruder", 2), ("[removed]", 3)], ("removed", "ruder", "ann")),
        "deleted": ([("oops", 1), ("[deleted]", 2), ("[removed]", 3)], ("removed", None, None)),
        "restored": ([("fine", 1), ("[removed]", 2), ("fine", 3)], ("visible", "fine", "ann")),
        "undated": ([("oops", 1), ("[deleted]", None), ("oops", None)], ("deleted", None, None)),
    }
    for night in range(3):
        rows = []
        for name, (versions, _) in stories.items():
            for number, order in enumerate(itertools.permutations(versions)):
                body, seen = order[night]
                author = "[deleted]" if body[0] == "[" else "ann"
                rows.append(
                    reddit_comment(f"{name}{number}", body, name, author=author, retrieved_on=seen and START + seen)
                )
        ingest(write_dump(tmp_path / f"night{night}", rows))
    found = query("SELECT DISTINCT thread_id[4:] AS story, status, text, author FROM comments")
    assert sorted(tuple(row.values()) for row in found) == sorted((name, *end) for name, (_, end) in stories.items())


def test_a_row_whose_time_was_corrected_moves_to_its_new_day(ingest, query, tmp_path):
    for night, date in enumerate(["2024-01-01", "2024-02-01"]):
        (tmp_path / f"{night}.csv").write_text(f"id,text,date\n7,Hello,{date}\n")
        ingest(tmp_path / f"{night}.csv", "--source", "forum")
    assert query("SELECT source, comment_id, day FROM comments") == [
        {"source": "forum", "comment_id": "7", "day": "2024-02-01"}
    ]


def test_a_failing_source_does_not_stop_the_others(ingest, query, tmp_path):
    write_dump(tmp_path / "dump", [reddit_comment("a")])
    conf = tmp_path / "settings.toml"
    conf.write_text(
        '[sources.lost]\nkind = "files"\npaths = ["nowhere"]\n[sources.found]\nkind = "files"\npaths = ["dump"]'
    )
    assert "Source lost failed" in ingest("--conf", conf, code=1).err
    assert len(query("FROM comments")) == 1


def test_files_that_await_a_purge_are_deleted_before_a_commit_forgets_that(ingest, warehouse, tmp_path):
    ingest(write_dump(tmp_path / "first", [reddit_comment("a")]))
    (with_erased_text,) = warehouse.glob("comments/source=*/*")
    comments = Warehouse(str(warehouse)).table("comments")
    comments.lineage.days.clear()
    comments.swap([], comments.files(), purge=True)  # As a run leaves it that is killed before it tidies.
    ingest(write_dump(tmp_path / "second", [reddit_comment("b", at=DAY)]))
    assert not with_erased_text.exists()
