import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.raters import read_sheet, write_sheet
from support.samples import DAY, comment, post
from support.scored import scored_warehouse

from threadsift.connectors.tabular.options import TableOptions
from threadsift.pipeline.labelled_rows import labelled_rows

# Each score has so many comments, all harassment or none. So any fair sample gives the exact prevalence.
GROUPS = [(0.01, 800, "calm"), (0.3, 150, "tense"), (0.45, 30, "rude"), (0.9, 20, "rude")]


def is_rude(text):
    return text.startswith("rude")


@pytest.fixture
def ready(analyst):
    rows = [(score, word) for score, count, word in GROUPS for _ in range(count)]
    comments = [comment(f"c{n}", f"{word} {n}", at=n % 2 * DAY, thread=f"t{n}") for n, (_, word) in enumerate(rows)]
    scored_warehouse(analyst.warehouse, comments, [score for score, _ in rows])
    return analyst


def test_a_batch_records_each_chance_and_comes_in_no_order_of_score(ready, query):
    sheet = read_sheet(ready.draw("--size", 100))
    drawn = {row["item"]: row for row in query("FROM samples")}
    scores = [drawn[row["item"]]["score"] for row in sheet]
    assert len(sheet) == 100
    assert len(set(scores[:25])) == len(set(scores[-25:])) == 4
    for score, count, _ in GROUPS:
        chances = [row["chance"] for row in drawn.values() if row["score"] == score]
        assert chances == [len(chances) / count] * len(chances)


def test_raters_see_the_thread_but_no_score_id_or_name(analyst):
    comments = [
        replace(post("Ask u/Far\\_Away7 or @Jo Bloggs."), author="the"),
        replace(comment("t1_parent", "=1+1, said the Alice", "p", at=1), author="Jo Bloggs"),
        replace(comment("t1_reply", "jo bloggs, far off: x.com/Other SLY_FOX", "t1_parent", at=2), author="Alice"),
        replace(comment("t1_aside", "Elsewhere.", "p", at=3), author="sly_fox"),
    ]
    scored_warehouse(analyst.warehouse, comments, [None, 0.123456, 0.654321, None])
    path = Path(analyst.draw())
    parent, reply = sorted(read_sheet(path), key=lambda row: row["text"])
    assert parent["text"] == "'=1+1, said the [Person 4]"
    assert (reply["author"], reply["text"]) == ("Person 4", "[Person 3], far off: x.com/[Person 5] [Person 6]")
    assert reply["context"] == (
        "Opening post, by Person 1: Ask u/[Person 2] or @[Person 3].\n\nParent, by Person 3: =1+1, said the [Person 4]"
    )
    shown = (path.read_text() + path.with_suffix(".html").read_text()).lower()
    assert not [word for word in ("away7", "bloggs", "alice", "fox", "t1_", "0.12", "0.65", "chance") if word in shown]


def test_prevalence_is_corrected_for_the_sampling_through_unfinished_and_further_batches(ready):
    first = ready.draw("--size", 60)
    (found,) = ready.label(first, is_rude, first=2)["populations"]
    assert "has a yes or a no yet" in found["obstacle"]
    assert "Prevalence: unknown, as none of the" in ready.run("import-labels")

    (half,) = ready.label(first, is_rude, first=30)["populations"]
    ready.label(ready.draw("--size", 25, "--method", "uncertainty"), lambda text: True)
    assert ready.report()["populations"] == [half]

    (both,) = ready.label(ready.draw("--size", 60), lambda text: is_rude(text))["populations"]
    assert (both["drawn"], both["labelled"], both["comments"]) == (120, 90, 1000)
    assert half["prevalence"]["value"] == pytest.approx(0.05)
    assert both["prevalence"]["low"] <= 0.05 <= both["prevalence"]["high"] < half["prevalence"]["high"]


def test_batches_from_other_days_get_an_estimate_of_their_own(ready):
    ready.label(ready.draw("--size", 40), is_rude)
    found = ready.label(ready.draw("--size", 40, "--day", "2024-01-02"), is_rude)["populations"]
    assert [(at["first_day"], at["comments"], at["labelled"]) for at in found] == [
        ("2024-01-01", 1000, 40),
        ("2024-01-02", 500, 40),
    ]


def test_uncertainty_draws_new_texts_nearest_the_threshold_and_gives_no_estimate(analyst, query):
    texts = {"bot": 0.5, "bot ": 0.5, "near": 0.52, "next": 0.45, "far": 0.1}
    scored_warehouse(analyst.warehouse, [comment(text, text.strip()) for text in texts], texts.values())
    sheet = analyst.draw("--size", 3, "--method", "uncertainty")
    assert {row["text"] for row in read_sheet(sheet)} == {"bot", "near", "next"}
    assert analyst.label(sheet, bool)["populations"] == []
    assert "gives no estimate" in analyst.run("import-labels")
    assert query("SELECT DISTINCT chance FROM labels") == [{"chance": None}]
    assert "near" not in {row["text"] for row in read_sheet(analyst.draw("--method", "uncertainty"))}


def test_a_review_budget_gives_a_threshold_with_its_precision_and_recall(ready):
    ready.label(ready.draw("--size", 100), is_rude)
    for per_day, expected in (12, (0.4501, 10, 1, 20 / 50)), (100, (0.0101, 100, 50 / 200, 1)):
        review = ready.report("--reviews-per-day", per_day)["populations"][0]["review"]
        found = review["threshold"], review["flagged_per_day"], review["precision"]["value"], review["recall"]["value"]
        assert found == pytest.approx(expected)
    assert "Precision: unknown, as no labelled" in ready.run("import-labels", "--reviews-per-day", 1)


@dataclass
class Desk:
    folder: Path
    items: list[str]

    def votes(self, name, verdicts, modified=None, **more):
        rows = [{"item": item, "verdict": said} | more for item, said in zip(self.items, verdicts, strict=False)]
        path = write_sheet(self.folder / f"{name}.csv", rows)
        if modified:
            os.utime(path, (modified, modified))
        return path


@pytest.fixture
def desk(ready):
    return Desk(ready.folder, [row["item"] for row in read_sheet(ready.draw("--size", 4))])


def test_two_raters_in_five_make_harassment_and_the_unsure_abstain(ready, desk):
    files = [desk.votes(f"rater{n}", said) for n, said in enumerate(["yyyu", "ynnu", "nnuu", "nnuu", "nnuu"])]
    report = ready.report(*files)
    assert report["labels"] == {"comments": 4, "harassment": 2, "unsure": 1}
    assert report["agreement"]["raw"] == pytest.approx((0.4 + 0.6 + 0) / 3)
    assert ready.report("--vote-share", 0.5)["labels"]["harassment"] == 1


def test_importing_again_changes_nothing_and_a_newer_vote_replaces_an_older(ready, desk, query):
    old, new = desk.votes("ann", "yn", modified=1e9), desk.votes("Ann (1)", "nny", modified=1.1e9)
    ready.report(old)
    commits = sorted((ready.warehouse / "labels/_delta_log").iterdir())
    assert "Votes read: 2 unchanged." in ready.run("import-labels", old)
    assert sorted((ready.warehouse / "labels/_delta_log").iterdir()) == commits
    assert "1 new, 1 changed, 1 unchanged" in ready.run("import-labels", new, old)
    assert "1 unchanged, 1 outdated" in ready.run("import-labels", old)
    assert "1 outdated" in ready.run("import-labels", desk.votes("x", "y", rater="ann", voted_at="2001-01-01T00:00Z"))
    assert [row["verdict"] for row in query("FROM labels ORDER BY item")] == ["no", "no", "yes"]


def test_a_vote_that_was_repeated_is_not_beaten_by_a_contrary_one_from_in_between(ready, desk, query):
    for verdict, year in ("y", 2001), ("y", 2003), ("n", 2002):
        ready.report(desk.votes("ann", verdict, voted_at=f"{year}-01-01T00:00Z"))
    assert query("SELECT verdict FROM labels") == [{"verdict": "yes"}]


def test_categories_count_only_from_raters_who_mark_them(ready, desk, query):
    marks = [("y", "threat insult"), ("n", ""), ("y", ""), ("n", "distress")]
    rows = [
        {"item": item, "verdict": said, "categories": some}
        for item, (said, some) in zip(desk.items, marks, strict=True)
    ]
    ready.report(write_sheet(ready.folder / "ann.csv", rows), desk.votes("bo", "nnnn"), desk.votes("cy", "nnnn"))
    found = labelled_rows(None, str(ready.warehouse), TableOptions(), 0.4, looks_ahead=False).to_pylist()
    by_id = {row["comment_id"]: (row["threat"], row["distress"]) for row in found}
    assert [by_id[row["comment_id"]] for row in query("FROM samples ORDER BY item")] == [
        *((True, False), (False, False), (None, None), (False, True))
    ]


def test_votes_are_read_as_a_spreadsheet_saves_them(ready, desk, query):
    a, b, c, d = desk.items
    text = f'Batch one;;\r\n\r\nRater; Item ;Verdict\r\nZoë;{a};YES \r\n;{b.upper()};0\r\n;"{c}";?\r\n;{d};\r\n;;\r\n'
    (path := ready.folder / "saved.csv").write_bytes(text.encode("cp1252"))
    assert ready.report(path, "--encoding", "windows-1252")["raters"] == {"zoë": 3}
    assert [row["verdict"] for row in query("FROM labels ORDER BY item")] == ["yes", "no", "unsure"]


@pytest.mark.parametrize(
    ("name", "content", "code", "complaint"),
    [
        ("bo", "item,verdict\n{item},maybe", 1, "line 2: verdict 'maybe' is not"),
        ("bo", "item,verdict\n,yes", 1, "line 2: the item is missing"),
        ("bo", "item,verdict\nb000000-1,yes", 1, "not drawn from this warehouse"),
        ("bo", "item,verdict\n{item}00,yes", 1, "not drawn from this warehouse"),
        ("bo", "text,label\nhello,1", 1, "lacks the column item or verdict"),
        ("bo", "item,verdict,rater\n{item},y,a\n{item},y,b\n{item},y,", 1, "line 4: the rater is blank"),
        ("b12cd34", "item,verdict\n{item},yes", 2, "names no rater"),
        ("inbox/ann", "item,verdict\n{item},no", 2, "Two folders hold a file named for ann"),
    ],
)
def test_one_bad_file_stores_no_vote(ready, desk, name, content, code, complaint):
    (path := ready.folder / f"{name}.csv").parent.mkdir(exist_ok=True)
    path.write_text(content.format(item=desk.items[0]))
    assert complaint in ready.run("import-labels", desk.votes("ann", "yn"), path, code=code)
    assert "has no labels" in ready.run("import-labels", code=1)


def test_sample_says_when_there_is_nothing_to_draw(ready):
    assert "No scored comment" in ready.run("sample", "--community", "nowhere", code=1)
    assert len(read_sheet(ready.draw("--size", 5000))) == 1000
    assert "in an earlier batch" in ready.run("sample", "--out", ready.folder, code=1)


def test_a_forgotten_persons_comments_leave_the_labels_and_cannot_be_imported_again(ready, cli, query):
    ready.label(ready.draw("--size", 20), is_rude)
    gone = query("FROM labels LIMIT 1")[0]["comment_id"]
    cli("forget", "--author", f"writer_{gone}", "--warehouse", ready.warehouse)
    assert "19 unchanged, 1 forgotten" in ready.run("import-labels", ready.folder / "ann.csv")
    for table in "labels", "samples":
        assert len(list((ready.warehouse / table).glob("*.parquet"))) == 1
        assert query(f"SELECT count(*) AS n FROM {table} WHERE comment_id != '{gone}'") == [{"n": 19}]
        assert len(query(f"FROM {table}")) == 19
