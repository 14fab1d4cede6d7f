"""Finds each comment's place in its thread: its parent, its neighbours, and its reach (the rows that it may look at).

A reply's neighbours are its ancestors. Those of a comment without a link to a parent are the comments just before it.
A "wanted" row is one that is to be scored, and any other row is there only as context.

Rows come sorted by thread and time. A comment's context depends only on its own day and position, never on where a
batch or a run starts, so its score is the same however the rows are split into batches.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array, kernel
from threadsift.schemas import DAYS_BACK

# A comment looks at most this many rows away, so that no thread need fit in memory. The opening post is exempt.
ROWS_IN_REACH = 50_000
NONE = -1  # The row number that stands for no row.


@dataclass(frozen=True)
class ContextWindow:
    """A model's choice of how many neighbours a comment has, and of which comments they are."""

    size: int = 3  # The number of neighbours, which the papers call k.
    both_sides: bool = False  # The 2009 paper's way: k before and k after in order of time, whatever replies to what.

    @property
    def horizon(self) -> range:
        """Returns the days that a comment's score depends on, as offsets from its own day."""
        return range(-DAYS_BACK, 2 if self.both_sides else 1)


class Places(NamedTuple):
    """The rows that each row of a table may look at, as row numbers or NONE."""

    first: Array  # The rows in reach are first <= row < last.
    last: Array
    mean_from: Array  # The thread's mean TF-IDF vector is taken over the rows from this one up to `last`.
    opening: Array  # The thread's opening post.
    parent: Array
    neighbours: Array  # One row of them for each comment, nearest first.


def sort_by_thread(rows: pa.Table) -> Array:
    """Returns the indices that sort rows by thread and time, just as `model.distributed.by_thread` does in Spark."""
    keys = rows.select(["thread_id", "source", "created_at", "kind", "comment_id"])
    keys = keys.append_column("id_length", pc.utf8_length(rows["comment_id"]))
    order = [
        ("thread_id", "ascending"),
        ("source", "ascending"),
        ("created_at", "ascending"),
        ("kind", "descending"),  # A post comes before a comment of the same time.
        ("id_length", "ascending"),
        ("comment_id", "ascending"),
    ]
    return np.asarray(pc.sort_indices(keys, order), np.int64)


def slices_with_context(batches: Iterable[pa.Table], window: ContextWindow) -> Iterator[tuple[pa.Table, slice]]:
    """Yields tables, each with a slice of rows whose whole reach lies inside it. The slices cover every row once."""
    rows = None
    done = 0  # The rows before this one have been in a slice already.
    for batch in filter(len, batches):
        rows = batch if rows is None else pa.concat_tables([rows, batch])
        last_thread_start = int(np.flatnonzero(_opens_thread(rows))[-1])
        # The last thread may go on in the next batch, so those of its rows that look ahead have to wait.
        ready = max(done, last_thread_start, len(rows) - ROWS_IN_REACH) if window.both_sides else len(rows)
        if ready > done:
            yield rows, slice(done, ready)
        # Only what later rows can look at is carried over: the end of the last thread, and its opening post.
        keep_from = max(last_thread_start, ready - ROWS_IN_REACH)
        out_of_reach = rows.slice(last_thread_start, keep_from - last_thread_start)
        kept_posts = last_thread_start + np.flatnonzero(_is_post(out_of_reach))[-1:]  # One row number, or none.
        rows = pa.concat_tables([*(rows.slice(post, 1) for post in kept_posts), rows.slice(keep_from)])
        done = ready - keep_from + len(kept_posts)
    if rows is not None and done < len(rows):
        yield rows, slice(done, len(rows))


def find_places(rows: pa.Table, window: ContextWindow) -> Places:
    """Returns each row's reach, opening post, parent and neighbours."""
    threads = np.cumsum(_opens_thread(rows))  # A number for each row's thread.
    is_post = _is_post(rows)
    days = rows["day"].cast(pa.int32()).fill_null(0).to_numpy().astype(np.int64)
    first, last, mean_from, opening, parent = np.full((5, len(rows)), NONE)
    neighbour_count = window.size * (2 if window.both_sides else 1)
    neighbours = np.full((len(rows), neighbour_count), NONE)
    places = Places(first, last, mean_from, opening, parent, neighbours)
    _fill_reach(threads, days, is_post, ROWS_IN_REACH, window.both_sides, places)
    is_reply = pc.is_valid(rows["parent_id"]).to_numpy()
    _fill_neighbours(_linked_rows(rows, threads), is_reply, is_post, window.both_sides, places)
    return places


def _linked_rows(rows: pa.Table, threads: Array) -> Array:
    """Returns the row that each row's `parent_id` names within the same thread, or NONE."""
    thread_names = pa.array(threads).cast(pa.string())
    ids = pc.binary_join_element_wise(thread_names, rows["comment_id"], ":")
    parent_ids = pc.binary_join_element_wise(thread_names, rows["parent_id"], ":")
    links = pc.index_in(parent_ids, ids.combine_chunks(), skip_nulls=True)
    return np.asarray(links.fill_null(NONE).to_numpy().astype(np.int64))


def choose_context(wanted: pa.Table, others: pa.Table, window: ContextWindow) -> tuple[Array, Array]:
    """Chooses the context that the `wanted` rows need from `others`, which are the same threads' rows on other days.

    Returns two masks over `others`: the rows that must stay for the scores to be the same, and those of them whose
    text is needed. A thread that is longer than the reach keeps every row, since the reach is counted in rows.
    """
    needs_text = _is_post(others) | window.both_sides

    # A reply looks at its ancestors.
    parent_ids = wanted["parent_id"]
    for _ in range(window.size):
        is_parent = pc.is_in(others["comment_id"], parent_ids.combine_chunks(), skip_nulls=True)
        needs_text = needs_text | is_parent.to_numpy()
        parent_ids = others["parent_id"].filter(is_parent)

    # A comment without a link to a parent looks at the comments just before it, which may end an earlier day.
    unlinked_threads = wanted["thread_id"].filter(wanted["parent_id"].is_null().to_numpy() & ~_is_post(wanted))
    in_unlinked_threads = np.flatnonzero(pc.is_in(others["thread_id"], unlinked_threads.combine_chunks()))
    if len(in_unlinked_threads):
        day_ends = _last_of_each_day(others.take(in_unlinked_threads), window.size)
        needs_text[in_unlinked_threads[day_ends]] = True

    all_thread_ids = pa.chunked_array(wanted["thread_id"].chunks + others["thread_id"].chunks)
    threads, lengths = all_thread_ids.value_counts().flatten()
    in_long_thread = pc.is_in(others["thread_id"], threads.filter(pc.greater(lengths, ROWS_IN_REACH)))
    return needs_text | in_long_thread.to_numpy(), needs_text


def _last_of_each_day(rows: pa.Table, count: int) -> Array:
    """Returns the row numbers of each thread's last `count` rows on each day."""
    order = sort_by_thread(rows)
    days = rows["day"].cast(pa.int32()).to_numpy()[order]
    # The rows of one thread on one day share a group number. A row is among the last of its group if the row
    # `count` places later is in another group. The padding of zeros matches no group.
    groups = np.cumsum(_opens_thread(rows.take(order)) | (np.diff(days, prepend=0) != 0))
    later_groups = np.append(groups, np.zeros(count))[count:]
    return np.asarray(order[later_groups != groups])


def all_wanted(rows: pa.Table) -> bool:
    """Returns whether every row is to be scored, so that none is there only as context."""
    return "wanted" not in rows.column_names or bool(pc.all(rows["wanted"]).as_py())


def is_wanted_or_context(batch: pa.Table, window: ContextWindow) -> Array:
    """Returns a mask of the `wanted` rows and of the rows whose scores they may look at.

    It includes all of the last thread, which may go on with wanted rows in the next batch.
    """
    if all_wanted(batch):
        return np.ones(len(batch), bool)
    wanted = batch["wanted"].to_numpy()
    threads = np.cumsum(_opens_thread(batch))
    is_needed = np.append(wanted | (threads == threads[-1]), False)  # The extra entry is for the index NONE (-1).
    is_needed[find_places(batch, window).neighbours[wanted]] = True
    return np.asarray(is_needed[:-1])


def _opens_thread(rows: pa.Table) -> Array:
    """Returns whether each row is the first of its thread. A row without a thread id is a thread of its own."""
    thread = rows["thread_id"]
    source = rows["source"].fill_null("")
    differs = pc.or_(pc.not_equal(thread[1:], thread[:-1]), pc.not_equal(source[1:], source[:-1]))
    return np.concatenate([[True], differs.fill_null(True).to_numpy().astype(bool)])


def _is_post(rows: pa.Table) -> Array:
    return np.array(pc.equal(rows["kind"], "post").fill_null(False), bool)


@kernel
def _fill_reach(threads: Array, days: Array, is_post: Array, max_rows: int, both_sides: bool, places: Places) -> None:
    """Fills `first`, `last`, `mean_from` and `opening` of `places`, with pointers that only move forward."""
    first = 0
    last = 0
    day_start = 0  # The first row in reach that is of the present row's day.
    post = NONE  # The latest post so far.
    for row in range(len(threads)):
        while threads[first] != threads[row] or days[first] < days[row] - DAYS_BACK or first < row - max_rows:
            first += 1
        last = max(last, row)
        while both_sides and last < min(len(threads), row + max_rows + 1):
            if threads[last] != threads[row] or days[last] > days[row] + 1:
                break
            last += 1
        if is_post[row]:
            post = row
        while day_start < first or days[day_start] < days[row]:
            day_start += 1
        places.first[row] = first
        places.last[row] = last
        places.mean_from[row] = first if both_sides else day_start
        if post != NONE and threads[post] == threads[row] and days[post] >= days[row] - DAYS_BACK:
            places.opening[row] = post


@kernel
def _fill_neighbours(links: Array, is_reply: Array, is_post: Array, both_sides: bool, places: Places) -> None:
    """Fills `parent` and `neighbours` of `places`. `links` comes from `_linked_rows`.

    A linked row is a parent only if it is an earlier row in reach, or the opening post.
    """
    size = places.neighbours.shape[1] // (2 if both_sides else 1)
    for row in range(len(links)):
        first = places.first[row]
        opening = places.opening[row]
        if is_reply[row] and (first <= links[row] < row or links[row] == opening != row):
            places.parent[row] = links[row]
        if is_reply[row] and not both_sides:
            ancestor = places.parent[row]
            for step in range(size):
                if ancestor == NONE or (ancestor < first and ancestor != opening):
                    break
                places.neighbours[row, step] = ancestor
                ancestor = places.parent[ancestor]
        elif both_sides or not is_post[row]:
            for step in range(min(size, row - first)):
                places.neighbours[row, step] = row - step - 1
            for step in range(min(size, places.last[row] - row - 1)):
                places.neighbours[row, size + step] = row + step + 1
