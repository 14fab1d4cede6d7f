import pytest

from threadsift.errors import ThreadsiftError

RECORD = '{"n": 17, "said": {"Body Text": "hi"}, "path": "0.5.17", "who": [{"nick": "bo"}], "text": "SECRET"}'


@pytest.mark.parametrize(
    ("field", "expression", "expected"),
    [
        ("parent_id", "split_part(path, '.', -2)", "5"),
        ("comment_id", "n::INT + 1", "18"),
        ("text", 'upper(said."body text")', "HI"),
        ("text", '"said.Body Text"', "hi"),
        ("author", "who ->> '$[0].nick'", "bo"),
        ("author", "list_transform(who::STRUCT(nick VARCHAR)[], lambda one: one.nick)[1]", "bo"),
        ("community", "file.name", "table"),
        ("created_at", "TIMESTAMPTZ '1971-01-01 01:00:00+01'", 365 * 86_400 * 10**6),
    ],
)
def test_a_field_is_whatever_its_expression_gives(read, field, expression, expected):
    assert getattr(read(RECORD, sql={field: expression})[0], field) == expected


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("lower(", "is not valid SQL"),
        ("nick", "has no column 'nick' to read author from"),
        ("n + 1", "Every column is text"),
        ("no_such(n)", "no_such does not exist"),
        ("text::INT", "fails on a record from line 1"),
        ("unnest([n, n])", "one value for each record"),
        ("lag(n) OVER ()", "not one expression on one record"),
        ("n, path", "not one expression"),
        ("n; SELECT 1", "not one expression"),
        ("content FROM read_text('table')", "not one expression"),
        ("(SELECT content FROM read_text('table'))", "not one expression"),
    ],
)
def test_a_wrong_expression_is_refused_with_its_cause_and_without_any_cell(read, expression, complaint):
    with pytest.raises(ThreadsiftError, match=complaint) as refusal:
        read(RECORD, sql={"author": expression})
    assert "SECRET" not in str(refusal.value)


def test_replies_can_name_a_row_by_another_key_and_records_can_be_skipped(read):
    table = "id,nr,re,text\n90,1,,a\n91,2,1,b\n92,3,2,joined"
    found = read(table, sql={"reply_key": "nr", "parent_id": "re", "skip": "text = 'joined'"})
    assert [(row.comment_id, row.parent_id, row.thread_id) for row in found] == [("90", None, "90"), ("91", "90", "90")]


def test_a_key_that_rows_share_means_the_nearest_earlier_one(read):
    found = read("id,depth,text\na,0,x\nb,1,x\nc,0,x\nd,1,x", sql={"reply_key": "depth", "parent_id": "depth::INT - 1"})
    assert [row.parent_id for row in found] == [None, "a", None, "c"]


def test_a_columns_exact_name_needs_no_quotation_marks(read):
    (row,) = read(
        "at,room-id,my text\n2024-03-05,7,hi", sql={"created_at": "at", "thread_id": "room-id", "text": "my text"}
    )
    assert (row.thread_id, row.text, row.created_at) == ("7", "hi", 1_709_596_800 * 10**6)


def test_records_of_several_sorts_are_read_with_one_expression_for_their_texts(read):
    issue = (
        '{"id": 1, "description": "a", "notes": [{"id": 5, "kind": "label"}, {"id": 6, "note": "b", "author": "bo"}]}'
    )
    found = read(issue, sql={"text": "coalesce(note, description)"})
    assert [(row.text, row.parent_id) for row in found] == [("a", None), (None, "1"), ("b", "1")]
