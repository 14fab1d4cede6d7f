from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support.tables import delimited, workbook, zipped

from threadsift.connectors.tabular.votes import read_votes
from threadsift.errors import ThreadsiftError


@pytest.fixture
def read(tmp_path):
    def read(content, name="ann.csv", rater=None, date_order=None):
        (tmp_path / name).write_text(content)
        return read_votes([str(tmp_path / name)], rater, None, date_order).to_dict("records")

    return read


def test_decisions_name_comments_and_need_no_rater(read):
    found = read("Comment ID,Source,Verdict\nt1_a,Reddit,removed\n17.0,,Approved\n18,,\n")
    assert [(v["item"], v["source"], v["comment_id"], v["rater"], v["verdict"]) for v in found] == [
        (None, "reddit", "t1_a", "moderator", "yes"),
        (None, None, "17", "moderator", "no"),
    ]


def test_raters_may_mark_categories(read):
    found = read("item,verdict,categories\nb000000-1,y,Identity attack; insult\nb000000-2,n,\n")
    assert [vote["categories"] for vote in found] == [["insult", "identity_attack"], None]
    with pytest.raises(ThreadsiftError, match="line 2: category 'spam' is not one of insult"):
        read("item,verdict,categories\nb000000-1,y,spam\n")


def test_the_models_categories_in_a_queue_are_not_the_moderators(read):
    assert read("comment_id,score,categories,verdict\na,0.9,threat,no\n")[0]["categories"] is None


def test_a_decision_on_a_row_of_the_queue_covers_its_copies(read):
    found = read('comment_id,copy_ids,verdict,decided_at\n\'-a,"[""b"", ""c""]",hide,2024-03-05T10:00Z\n')
    assert [(v["comment_id"], v["verdict"], v["voted_at"].day) for v in found] == [
        (id, "yes", 5) for id in ("-a", "b", "c")
    ]


def test_a_decision_keeps_its_time_however_it_is_spelled(read):
    spellings = "2024-03-15 10:00", "1710496800", "15.03.2024 10:00", "2024-03-15T11:00+01:00"
    found = read("comment_id,verdict,decided_at\n" + "".join(f"a,yes,{time}\n" for time in spellings))
    assert [vote["voted_at"].isoformat() for vote in found] == ["2024-03-15T10:00:00+00:00"] * 4
    with pytest.raises(ThreadsiftError, match=r"3/4/2024 could be day/month or month/day. Pass --date-order"):
        read("comment_id,verdict,decided_at\na,yes,3/4/2024\n")


@pytest.mark.parametrize(("other", "order"), [("25/4/2024", None), ("3/4/2024", "dmy")])
def test_the_order_of_a_decisions_date_is_found_as_a_comments_is(read, other, order):
    found = read(f"comment_id,verdict,decided_at\na,yes,3/4/2024\nb,no,{other}\n", date_order=order)
    assert str(found[0]["voted_at"].date()) == "2024-04-03"


def test_none_is_an_answer_about_categories_and_a_blank_is_not(read):
    assert [v["categories"] for v in read("item,verdict,categories\nb000000-1,y,None\nb000000-2,y,\n")] == [[], None]


def test_every_raters_file_in_a_folder_is_read_whatever_its_format(tmp_path):
    rows = [["item", "verdict"], ["b000000-1", 1]]
    (tmp_path / "ann.txt").write_bytes(delimited(rows, delimiter="\t").encode("utf-16"))
    (tmp_path / "bo.xlsx").write_bytes(workbook(rows))
    (tmp_path / "more.zip").write_bytes(zipped({"cy.csv": delimited(rows)}))
    (tmp_path / "b000000.html").write_text("<html>")
    assert list(read_votes([str(tmp_path)], None, None).rater) == ["ann", "bo", "cy"]
    (tmp_path / "di.numbers").write_bytes(b"%PDF")
    with pytest.raises(ThreadsiftError, match=r"di\.numbers is a PDF"):
        read_votes([str(tmp_path)], None, None)


@pytest.mark.parametrize("features", [None, {"delta.enableDeletionVectors": "true"}])
def test_votes_without_times_in_a_delta_table_date_from_its_last_change(tmp_path, features):
    write_deltalake(tmp_path, pa.table({"comment_id": ["a"], "verdict": ["no"]}), configuration=features)
    (voted_at,) = read_votes([str(tmp_path)], "ann", None).voted_at
    assert abs(datetime.now(UTC) - voted_at) < timedelta(hours=1)
