import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import delimited, micros

from threadsift.connectors.records import Reject
from threadsift.connectors.tabular import input_rows
from threadsift.connectors.tabular.formats import delimited as delimited_format

ROWS = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from(["ann", "bo", ""]), st.sampled_from("123")), min_size=1
)


@given(ROWS, st.randoms())
def test_rows_without_ids_get_the_same_ids_in_any_order(read, rows, rng):
    def ids(rows):
        return {row.comment_id: (row.text, row.author) for row in read(delimited([["text", "author", "likes"], *rows]))}

    assert ids(rows) == ids(rng.sample(rows, len(rows)))
    assert len(ids(rows)) == len({row for row in rows if row[1]}) + sum(not row[1] for row in rows)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=12), st.randoms(), st.sampled_from(["", ",date"]))
def test_replies_join_their_roots_and_follow_their_parents_in_any_order_of_rows(read, picks, rng, date):
    """Ids fall as time goes on, and the only time is a date."""
    parents = {99 - at: 99 - pick % at if at and pick % 4 else "" for at, pick in enumerate(picks)}
    lines = [f"{id},{parent},hi{date and ',2024-03-05'}" for id, parent in parents.items()]
    found = {
        row.comment_id: row for row in read("\n".join([f"id,parent_id,text{date}", *rng.sample(lines, len(lines))]))
    }
    for id, row in found.items():
        root = int(id)
        while parents[root]:
            root = parents[root]
        assert row.thread_id == str(root)
        if parent := found.get(row.parent_id):
            assert (parent.created_at, parent.kind != "post") < (row.created_at, True)


def test_a_reply_with_only_a_date_comes_after_a_parent_of_that_day(read):
    _, reply, earlier = read(
        "id,thread,parent,date,text\n1,1,,2024-03-05 10:00,a\n2,1,1,2024-03-05,b\n3,1,1,2024-03-04,c"
    )
    assert (reply.created_at, earlier.created_at) == (micros(2024, 3, 5, 10) + 1, micros(2024, 3, 4))


def test_a_loop_of_replies_and_a_long_chain_both_end(read):
    assert len({row.thread_id for row in read("id,parent,text\n1,2,a\n2,1,b\n3,3,c")}) == 2
    chain = delimited([["id", "parent", "text"], *([at, at - 1, "a"] for at in range(3000, 0, -1))])
    assert {row.thread_id for row in read(chain)} == {"1"}


@pytest.mark.parametrize(
    ("own", "parent"), [("123", "123.0"), ("abc", "t1_abc"), ("1", "t1_1"), ("abc", "t3_abc"), ("t1_abc", "t1_abc")]
)
def test_a_parent_joins_however_it_is_spelled(read, own, parent):
    first, reply = read(f"id,parent_id,text\n{own},,a\nx,{parent},b")
    assert (reply.parent_id, reply.thread_id) == (first.comment_id, first.thread_id)


def test_a_column_that_different_comments_share_is_not_their_id(read):
    found = read("post_id,author,text\n7,ann,a\n7,bo,b\n8,bo,c")
    assert len({row.comment_id for row in found}) == 3
    assert [row.thread_id for row in found] == ["7", "7", "8"]


def test_ids_that_each_thread_counts_anew_stay_apart(read):
    found = read("thread,id,reply_to,text\na,1,,x\na,2,1,y\nb,1,,z\nb,2,1,w")
    assert [(row.comment_id, row.parent_id) for row in found] == [
        ("a/1", None),
        ("a/2", "a/1"),
        ("b/1", None),
        ("b/2", "b/1"),
    ]


def test_one_id_for_two_comments_rejects_the_later_but_an_edit_is_a_version(read):
    rows = [[at, "ann", "first"] for at in range(30)]
    *_, edit, other = read(delimited([["id", "author", "text"], *rows, [1, "ann", "edited"], [2, "bo", "other"]]))
    assert (edit.comment_id, edit.text) == ("1", "edited")
    assert isinstance(other, Reject)
    assert "id belongs to a different comment" in other.reason


def test_nested_replies_need_no_ids_or_times(read):
    video = {"title": "Kites", "id": "v1", "comments": [{"text": "a", "time": 1.7e9, "replies": [{"text": "b"}]}]}
    post, comment, reply = read(json.dumps(video))
    assert (post.kind, post.text, comment.parent_id, reply.parent_id) == ("post", "Kites", "v1", comment.comment_id)
    assert {row.thread_id for row in (post, comment, reply)} == {"v1"}
    assert post.created_at <= comment.created_at < reply.created_at


def test_a_reply_with_only_a_date_comes_after_any_parent_of_that_day_in_another_file(read):
    reply, answer = read("id,thread,parent,date,text\nb,1,1,2024-03-05,b\na,1,b,2024-03-05,c")
    assert micros(2024, 3, 5, 23, 59, 59) == reply.created_at < answer.created_at < micros(2024, 3, 6)


def test_a_record_with_only_a_text_is_kept_with_its_replies(read):
    parent, reply = read('[{"text": "a", "replies": [{"text": "b"}]}]')
    assert (parent.text, reply.text, reply.parent_id) == ("a", "b", parent.comment_id)


def test_replies_to_equal_records_keep_their_own_parents(read):
    found = read(json.dumps([{"text": "a", "replies": [{"text": text}]} for text in "bc"]))
    assert [row.parent_id for row in found] == [None, found[0].comment_id, None, found[2].comment_id]
    assert len({row.thread_id for row in found}) == 2


def test_comments_under_any_name_are_found_and_an_apis_own_message_is_none(read):
    inner = [{"text": "b", "user": "bo"}]
    assert [row.text for row in read(json.dumps({"id": 1, "text": "a", "reviews": inner}))] == ["a", "b"]
    assert [row.text for row in read(json.dumps({"status": 200, "message": "ok", "tweets": inner}))] == ["b"]


def test_links_and_clashes_are_found_across_batches_and_on_disk(read, monkeypatch):
    rows = [[at, at - 1, f"u{at}", "a" * 500] for at in range(5000, 0, -1)]
    table = delimited([["id", "parent", "author", "text"], *rows, [5000, 1, "other", "b"]])
    whole = read(table)
    monkeypatch.setattr(delimited_format, "BLOCK_BYTES", 1)
    monkeypatch.setattr(input_rows, "_ROWS_IN_MEMORY", 1)
    monkeypatch.setattr(input_rows, "_BYTES_IN_MEMORY", 1)
    assert read(table) == whole
    assert ({row.thread_id for row in whole[:-1]}, whole[-1].line) == ({"1"}, 5002)
