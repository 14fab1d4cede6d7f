import json

from support.forum import said, store
from support.raters import write_sheet
from support.samples import DAY, INSULT, random_dump, write_dump


def test_a_preview_lists_added_and_dropped_flags_and_writes_nothing(warehouse, analyst):
    def files():
        return {path: path.stat().st_mtime_ns for path in warehouse.rglob("*")}

    rows = [said("missed", f"{INSULT} @ann_1", 0.1), said("wrong", "Thanks, that helps.", 0.9), said("calm")]
    store(warehouse, [*rows, said("later", INSULT, 0.1, at=DAY)])
    analyst.run("import-labels", write_sheet(analyst.folder / "d.csv", [{"comment_id": "wrong", "verdict": "no"}]))
    before, args = files(), ["preview", "--model", "fast", "--day", "2024-01-01"]
    assert "flagged: 1 now, 1 with it (1 added, 1 dropped)" in (told := analyst.run(*args))
    assert "Of the flags dropped, moderators had upheld 0 and dismissed 1." in told
    assert "ann_1" not in told
    changes = json.loads(analyst.run(*args, "--format", "json"))
    assert [(row["change"], row["comment_id"]) for row in changes] == [("dropped", "wrong"), ("added", "missed")]
    assert files() == before


def test_a_preview_scores_in_context_exactly_as_score_does(cli, warehouse, analyst, tmp_path):
    cli("run", write_dump(tmp_path / "dump", random_dump(3)), "--warehouse", warehouse)
    args = ["--model", "standard", "--threshold", 0, "--from", "2024-01-05", "--top", 1000, "--format", "json"]
    changes = json.loads(analyst.run("preview", *args))
    assert len(changes) > 20
    assert [row["score_new"] for row in changes] == [row["score_now"] for row in changes]
