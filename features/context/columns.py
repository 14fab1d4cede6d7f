"""Computes the thread-context features: how similar a comment is to those around it, and how hostile they are.

A comment's hostility is its text score: the probability of an attack, judged from its text alone. Its neighbours are
the few comments that it is compared with, which `threads.py` chooses.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.features.context.similarity import Vectors, cosine_to_mean, cosines
from threadsift.features.context.threads import NONE, ContextWindow, Places, find_places

# The values of the column `context_status`, which says what context a comment had.
STATUSES = pa.array(["opening_post", "reply", "parent_without_text", "parent_missing", "time_order", "alone"])


@dataclass(frozen=True)
class Context:
    """The thread context of the rows `span` of a table. Row numbers refer to the whole table, and NONE means no row."""

    span: slice
    features: Array  # A column for each of `model_output.CONTEXT_FEATURES`, NaN where there is nothing to look at.
    status: pa.Array  # One of `STATUSES`.
    parent: Array  # The row of the comment or post that each comment replies to.
    opening: Array  # The row of the thread's opening post.
    neighbours: Array  # The rows of the neighbours that have text.

    def given_scores(self, text_scores: Array) -> "Context":
        """Returns the same context with its hostility features computed from another model's text scores."""
        similarities = self.features[:, :3]
        features = np.column_stack([similarities, *_hostility(text_scores, self.parent, self.neighbours)])
        features[np.isnan(text_scores[self.span])] = np.nan
        return replace(self, features=features)


def thread_context(rows: pa.Table, span: slice, window: ContextWindow) -> Context:
    """Returns the context of the rows in `span`.

    `rows` are sorted by thread, and carry their TF-IDF vectors and a `text_score` that is NaN where there is no text.
    """
    places = Places._make(column[span] for column in find_places(rows, window))
    text_scores = rows["text_score"].to_numpy()
    row_numbers = np.arange(span.start, span.stop)
    has_text = np.append(~np.isnan(text_scores), False)  # The extra entry is for the index NONE, which is -1.
    is_post = places.opening == row_numbers
    is_reply = pc.is_valid(rows["parent_id"][span]).to_numpy()
    status = _statuses(places, is_post, is_reply, has_text)

    if window.both_sides:  # The 2009 paper's "first post" is whatever comes first, as in a chat.
        first_post = np.where(places.opening == NONE, places.first, places.opening)
    else:
        first_post = np.where(is_post, NONE, places.opening)
    # Each comment is compared with the first post, in column 0, and with its neighbours, in the other columns.
    compared = np.column_stack([first_post, places.neighbours])
    compared[~has_text[compared]] = NONE

    vectors = Vectors.of(rows)
    similarities = cosines(vectors, span.start, compared)
    # Except with `both_sides`, the thread's mean vector also takes in an opening post from before its range of rows.
    earlier_post = np.where((places.opening < places.mean_from) & (not window.both_sides), places.opening, NONE)
    to_thread = cosine_to_mean(vectors, span.start, places.mean_from, places.last, earlier_post)
    features = np.column_stack(
        [
            _row_means(similarities[:, 1:]),
            similarities[:, 0],
            np.where(is_post & (not window.both_sides), np.nan, to_thread),
            *_hostility(text_scores, places.parent, places.neighbours),
        ]
    )
    features[~has_text[row_numbers]] = np.nan
    return Context(span, features, status, places.parent, places.opening, compared[:, 1:])


def _statuses(places: Places, is_post: Array, is_reply: Array, has_text: Array) -> pa.Array:
    """Returns, for each comment, the first of `STATUSES` whose condition holds, or "alone" if none does."""
    conditions = [
        is_post,  # opening_post
        has_text[places.parent],  # reply
        places.parent != NONE,  # parent_without_text
        is_reply,  # parent_missing
        has_text[places.neighbours].any(axis=1),  # time_order
    ]
    return STATUSES.take(np.select(conditions, range(len(conditions)), default=len(conditions)))


def _hostility(text_scores: Array, parent: Array, neighbours: Array) -> tuple[Array, Array]:
    """Returns the text score of each comment's parent, and the mean text score of its neighbours."""
    scores = np.append(text_scores, np.nan)  # The index NONE, which is -1, gets the NaN.
    return scores[parent], _row_means(scores[neighbours])


def _row_means(values: Array) -> Array:
    """Returns the mean of each row without its NaNs. It is NaN for a row that holds nothing else."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1))
