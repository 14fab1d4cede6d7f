import pytest

from threadsift.connectors.tabular.votes import read_votes
from threadsift.errors import ThreadsiftError


@pytest.fixture
def read(tmp_path):
    def read(content, name="ann.csv", rater=None):
        (tmp_path / name).write_text(content)
        return read_votes([str(tmp_path / name)], rater, "utf-8").to_dict("records")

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
