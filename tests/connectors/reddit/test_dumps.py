import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.samples import START, json_lines, read_file, reddit_comment, reddit_post, write_dump

from threadsift.connectors.batches import to_table
from threadsift.connectors.records import Comment, Reject

GOOD = reddit_comment("ok")


@pytest.fixture
def read(tmp_path):
    """What becomes of one record that follows a good one."""
    return lambda row: read_file(write_dump(tmp_path / "dump", [GOOD, row]))[1]


def test_a_comment_and_a_post_may_share_an_id(read):
    at = START * 10**6
    assert read(reddit_comment("x", "Hi", thread="x")) == Comment(
        *("reddit", "t1_x", "t3_x", "t3_x", "comment", "testing", at, "visible", "writer_x", "Hi"),
        "https://www.reddit.com/comments/x/_/x/",
    )
    assert read(reddit_post("x", "Title", "Body")) == Comment(
        *("reddit", "t3_x", "t3_x", None, "post", "testing", at, "visible", "poster_x", "Title\n\nBody"),
        "https://www.reddit.com/comments/x/",
    )


@pytest.mark.parametrize("spelled", [1706745600, "1706745600", 1706745600.0, "1706745600.0"])
def test_every_spelling_of_a_time_is_the_same_time(read, spelled):
    assert read(reddit_comment("a", created_utc=spelled)).created_at == 1706745600 * 10**6


@pytest.mark.parametrize(
    ("parent", "expected"), [("t1_abc", "t1_abc"), (45568804275, "t1_kxmhmer"), (None, "t3_p"), (25, "t3_p")]
)
def test_a_parent_may_be_a_bare_integer_or_null(read, parent, expected):
    assert read(reddit_comment("a", parent_id=parent)).parent_id == expected


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"edited": True, "retrieved_on": None, "score": None}, None),
        ({"edited": False, "retrieved_utc": START + 5}, START + 5),
        ({"edited": START + 9.0, "retrieved_on": START + 5}, START + 9),
        ({"retrieved_on": START + 5, "_meta": {"retrieved_2nd_on": START + 7}}, START + 7),
    ],
)
def test_a_version_dates_from_its_last_fetch_or_edit(read, fields, seconds):
    assert read(reddit_comment("a", **fields)).observed_at == (seconds and seconds * 10**6)


@pytest.mark.parametrize(
    ("row", "status", "text"),
    [
        (reddit_comment("a", "[deleted]"), "deleted", None),
        (reddit_comment("a", "[removed]"), "removed", None),
        (reddit_comment("a", "[ Removed by Reddit ]"), "removed", None),
        (reddit_comment("a", "[ Removed by Reddit in response to a copyright notice. ]"), "removed", None),
        (reddit_comment("a", "[ Removed by Reddit ] Now run."), "visible", "[ Removed by Reddit ] Now run."),
        (reddit_comment("a", "[ Removed by Reddit so run ]"), "visible", "[ Removed by Reddit so run ]"),
        (reddit_comment("a", "Still here"), "visible", "Still here"),
        (reddit_comment("a", "[deleted] said so"), "visible", "[deleted] said so"),
        (reddit_comment("a", "Oops", _meta={"was_deleted_later": True, "removal_type": "deleted"}), "deleted", None),
        (reddit_comment("a", "Rude", _meta={"was_deleted_later": True, "removal_type": "removed"}), "removed", "Rude"),
        (reddit_comment("a", "Back", _meta={"was_initially_deleted": True}), "visible", "Back"),
        *[
            (reddit_post("a", "Rude", "Very", _meta={"was_deleted_later": True, "removal_type": remover}), status, text)
            for removers, status, text in [
                (["moderator", "automod_filtered", "reddit", "content_takedown"], "removed", "Rude\n\nVery"),
                (["deleted", "author"], "deleted", None),
            ]
            for remover in removers
        ],
        (reddit_post("a", "A link", ""), "visible", "A link"),
        (reddit_post("a", "Title", "[removed]"), "removed", "Title"),
        (reddit_post("a", "Title", "", removed_by_category="moderator"), "removed", "Title"),
        (reddit_post("a", "Title", "[deleted]"), "deleted", None),
    ],
)
def test_the_body_and_not_the_author_tells_what_was_taken_down(read, row, status, text):
    found = read(row | {"author": "[deleted]"})
    assert (found.status, found.text, found.author) == (status, text, None)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("&gt; a &lt;b&amp;c", "> a <b&c"),
        ("&amp;gt; ?x=1&copy=2", "&gt; ?x=1&copy=2"),
        ("a\0b\u2028c\x85d", "a\0b\u2028c\x85d"),
        ("a\ud83d b \ud83d\ude00", "a\ufffd b 😀"),
    ],
)
def test_text_is_kept_as_written(read, body, text):
    assert read(reddit_comment("a", body)).text == text


def test_raw_line_separators_and_nul_padding_split_nothing(read):
    assert (
        read(b"\0\0\0" + json.dumps(reddit_comment("a", "x\u2028y\x85z"), ensure_ascii=False).encode()).text
        == "x\u2028y\x85z"
    )


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"{broken", "not valid JSON"),
        (b'{"id": "a"} and so on', "not valid JSON"),
        (b'{"id": "a"}{"id": "b"}', "several records on one line"),
        (b'{"id": "a"}\r{"id": "b"}\r', "several records on one line"),
        (b"[1, 2]", "wrong type"),
        (b'{"id": "a", "body": "\xff"}', "not UTF-8"),
        (b'{"x":' + b"[" * 100_000, "nested too deeply"),
        (reddit_comment("a", ["x"]), "wrong type"),
        (reddit_comment("a", None), "body is missing"),
        (reddit_comment(None), "id is missing"),
        (reddit_comment("a", created_utc="soon"), "created_utc"),
        (reddit_comment("a", created_utc=START * 1000), "created_utc"),
        (reddit_comment("a", "x" * 100_001), "longer than 100,000"),
        ({"id": "a", "created_utc": START}, "neither"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_rejected_with_its_number_and_reason(read, row, reason):
    found = read(row)
    assert found.line == 2
    assert reason in found.reason


def test_an_array_of_records_reads_like_lines(tmp_path):
    rows = [reddit_post(), GOOD]
    (tmp_path / "array.json").write_text(json.dumps(rows, indent=2))
    assert read_file(tmp_path / "array.json") == read_file(write_dump(tmp_path / "lines", rows))


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.lists(st.none())
KEYS = st.sampled_from([*GOOD, "title", "selftext", "edited", "retrieved_on", "removed_by_category", "_meta"])
LINES = st.dictionaries(KEYS, VALUES, max_size=3).map(GOOD.__or__) | st.binary().map(
    lambda b: b"?" + b.replace(b"\n", b"")
)


@settings(max_examples=300)
@given(st.lists(LINES, max_size=4))
def test_any_line_becomes_one_storable_comment_or_one_reject(tmp_path, lines):
    (tmp_path / "dump").write_bytes(json_lines([GOOD, *lines]))
    found = read_file(tmp_path / "dump")
    stored = to_table([record for record in found if isinstance(record, Comment)])
    assert len(stored) + sum(isinstance(record, Reject) for record in found) == 1 + len(lines)
