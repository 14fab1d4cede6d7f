import math
from collections import Counter
from statistics import mean

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reference import added, cosine
from support.samples import DAY, comment, post

from threadsift.connectors.batches import to_table
from threadsift.features.context import threads
from threadsift.features.context.columns import thread_context
from threadsift.features.context.similarity import SCALE, Vectors, cosine_to_mean
from threadsift.features.context.threads import ContextWindow, choose_context, slices_with_context, sort_by_thread

NAN = math.nan


def vector(text):
    return Counter(map(ord, text or ""))


def hostility(text):
    return NAN if text is None else len(text) / 10


def in_order(comments):
    return [comments[row] for row in sort_by_thread(to_table(comments))]


def context_of(comments, window, batch_rows=1000):
    """The features and statuses of sorted comments, in which each letter is a term."""
    vectors = [vector(row.text) for row in comments]
    rows = (
        to_table(comments)
        .append_column("text_score", pa.array([hostility(row.text) for row in comments]))
        .append_column("terms", pa.array([list(v) for v in vectors], pa.large_list(pa.int32())))
        .append_column("term_weights", pa.array([list(v.values()) for v in vectors], pa.large_list(pa.int32())))
    )
    batches = (rows.slice(start, batch_rows) for start in range(0, len(rows), batch_rows))
    found = [thread_context(part, span, window) for part, span in slices_with_context(batches, window)]
    return np.vstack([part.features for part in found]), [
        status for part in found for status in part.status.to_pylist()
    ]


def plain_context(row, comments, window, most):
    def day(other):
        return other.created_at // (DAY * 10**6)

    thread = [other for other in comments if other.thread_id == row.thread_id]
    at = thread.index(row)
    before = [other for other in thread[max(0, at - most) : at] if day(other) >= day(row) - 7]
    posts = [other for other in thread[: at + 1] if other.kind == "post" and day(other) >= day(row) - 7]
    opening = posts[-1] if posts else None

    def parent_of(child):
        visible = [other for other in [*before, *posts[-1:]] if thread.index(other) < thread.index(child)]
        return next((other for other in visible if other.comment_id == child.parent_id), None)

    today = [other for other in before if day(other) == day(row)]
    today += [opening] if opening and opening not in today else []
    if window.both_sides:
        after = [other for other in thread[at + 1 : at + most + 1] if day(other) <= day(row) + 1]
        neighbours, whole = before[-window.size :] + after[: window.size], [*before, row, *after]
        opening = opening or whole[0]
    elif row.kind == "post":
        neighbours, whole, opening = [], [], None
    elif row.parent_id:
        chain, whole = [row], today
        while len(chain) <= window.size and (parent := parent_of(chain[-1])):
            chain.append(parent)
        neighbours = chain[1:]
    else:
        neighbours, whole = before[-window.size :], today
    if row.text is None:
        return [NAN] * 5
    own, total = vector(row.text), added(vector(other.text) for other in whole)
    neighbours, parent = [other for other in neighbours if other.text is not None], parent_of(row)
    return [
        mean(cosine(own, vector(other.text)) for other in neighbours) if neighbours else NAN,
        cosine(own, vector(opening.text)) if opening and opening.text is not None else NAN,
        cosine(own, total) if total else NAN,
        hostility(parent.text) if parent else NAN,
        mean(hostility(other.text) for other in neighbours) if neighbours else NAN,
    ]


@st.composite
def conversations(draw):
    rows = []
    for number in range(draw(st.integers(1, 24))):
        is_post = draw(st.integers(0, 7)) == 0
        parent = None if is_post else draw(st.none() | st.integers(max(0, number - 6), number + 1).map(str))
        text, at = draw(st.none() | st.text("abcd", max_size=5)), (number + draw(st.integers(0, 3))) // 2 * DAY
        rows.append(
            comment(str(number), text, parent, at, draw(st.sampled_from("ppq")), "post" if is_post else "comment")
        )
    return in_order(rows)


@settings(max_examples=300)
@given(
    conversations(),
    st.builds(ContextWindow, st.integers(1, 3), st.booleans()),
    st.sampled_from([3, 50]),
    st.integers(1, 25),
)
def test_context_agrees_with_its_plain_definition_however_rows_are_batched(comments, window, most, batch_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "ROWS_IN_REACH", most)
        found, _ = context_of(comments, window, batch_rows)
    np.testing.assert_allclose(found, [plain_context(row, comments, window, most) for row in comments], atol=1e-12)


@settings(max_examples=300)
@given(conversations(), st.builds(ContextWindow, st.integers(1, 3), st.booleans()), st.sampled_from([3, 50]), st.data())
def test_the_chosen_context_gives_the_same_features_as_whole_threads(comments, window, most, data):
    days = data.draw(st.sets(st.sampled_from([row.created_at for row in comments]), min_size=1, max_size=2))
    wanted = np.array([row.created_at in days for row in comments])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "ROWS_IN_REACH", most)
        rows, kept, with_text = to_table(comments), wanted.copy(), wanted.copy()
        kept[~wanted], with_text[~wanted] = choose_context(rows.filter(wanted), rows.filter(~wanted), window)
        chosen = [
            comments[row] if with_text[row] else msgspec.structs.replace(comments[row], text=None)
            for row in np.flatnonzero(kept)
        ]
        (features, statuses), (of_all, statuses_of_all) = context_of(chosen, window), context_of(comments, window)
    np.testing.assert_array_equal(features[wanted[kept]], of_all[wanted])
    assert np.array(statuses)[wanted[kept]].tolist() == np.array(statuses_of_all)[wanted].tolist()


@pytest.mark.parametrize(("parent", "chosen"), [("2", "p12"), (None, "p345")])
def test_earlier_days_lend_only_the_opening_post_and_the_neighbours(parent, chosen):
    rows = [post(), *(comment(str(n), "a", "1" if n == 2 else "p", at=n) for n in range(1, 6))]
    kept, _ = choose_context(to_table([comment("6", "a", parent, at=DAY)]), to_table(rows), ContextWindow())
    assert "".join(rows[row].comment_id for row in np.flatnonzero(kept)) == chosen


def test_status_says_what_context_a_comment_had():
    rows = [
        post(),
        comment("1", None, "p", at=1),
        comment("2", "a", "1", at=2),
        comment("3", "a", "never-seen", at=3),
        comment("4", "a", None, at=4),
        comment("5", "a", "p", at=7 * DAY),
        comment("6", "a", "p", at=8 * DAY),
        comment("7", "a", None, thread="q"),
    ]
    assert context_of(rows, ContextWindow())[1] == [
        *["opening_post", "reply", "parent_without_text", "parent_missing"],
        *["time_order", "reply", "parent_missing", "alone"],
    ]


def test_within_one_second_the_post_comes_first_and_9_before_10():
    assert [row.comment_id for row in in_order([comment("10"), comment("9"), post(thread="p")])] == ["p", "9", "10"]


def test_a_full_reach_of_the_heaviest_weights_does_not_overflow():
    count = 2 * threads.ROWS_IN_REACH + 1
    vectors = Vectors(np.arange(count + 1), np.zeros(count, np.int32), np.full(count, 16 * SCALE - 1, np.int32))
    assert cosine_to_mean(vectors, 0, np.array([0]), np.array([count]), np.array([-1])) == pytest.approx([1])


def test_a_long_thread_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(threads, "ROWS_IN_REACH", 20)
    rows = to_table([post(), *(comment(str(n), at=n) for n in range(1, 500))])
    batches = (rows.slice(start, 10) for start in range(0, 500, 10))
    assert max(len(part) for part, _ in slices_with_context(batches, ContextWindow())) == 1 + 20 + 10
