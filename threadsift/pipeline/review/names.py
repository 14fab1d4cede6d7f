"""Finds the stored accounts whose names appear in some comments, ids and communities, so that they can be hidden."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.privacy.accounts import spellings_in_id
from threadsift.analysis.privacy.people import person_keys
from threadsift.analysis.privacy.pseudonyms import spellings_in
from threadsift.analysis.review.display import SourceAndId, StoredComment
from threadsift.tables.queries.accounts import authors_among
from threadsift.tables.warehouse import Warehouse


def stored_names(
    warehouse: Warehouse, comments: Iterable[StoredComment], labels: Iterable[SourceAndId] = ()
) -> dict[str, set[str]]:
    """Returns the authors of each source whose names appear anywhere in the comments or labels.

    A label is any other string that will be shown, such as an id or a community's name, with its source.
    """
    spellings: dict[str, set[str]] = defaultdict(set)
    days: dict[str, set[date]] = defaultdict(set)
    labels = set(labels)
    distinct_comments = {comment.key: comment for comment in comments}
    for comment in distinct_comments.values():
        spellings[comment.source] |= spellings_in(comment.text or "")
        days[comment.source].add(comment.day)
        comment_labels = (comment.comment_id, comment.thread_id, comment.parent_id, comment.community, comment.url)
        labels.update((comment.source, label) for label in comment_labels if label)
    for source, label in labels:
        spellings[source] |= spellings_in_id(label)
    for source in spellings:
        spellings[source] |= spellings_in(source)
    table = warehouse.table("comments")
    names = {source: authors_among(table, source, days[source], wanted) for source, wanted in spellings.items()}
    for source, name in _attacked_channels(warehouse, labels):
        names[source].add(name)
    return names


def _attacked_channels(warehouse: Warehouse, labels: set[SourceAndId]) -> list[SourceAndId]:
    """Returns the source and name of each `#name` channel that is named for somebody who was attacked.

    A search of the authors would miss a streamer who never writes in their own chat.
    """
    channels = [(source, label[1:]) for source, label in labels if label.startswith("#")]
    if not channels:
        return []
    sources = pa.array([source for source, _ in channels])
    names = pa.array([name for _, name in channels])
    keys = person_keys(sources, names, warehouse.key()).to_pylist()
    attacks = warehouse.table("attacks").dataset()
    targets = attacks.to_table(["target_key"], pc.field("target_key").isin(keys))
    attacked = set(targets["target_key"].to_pylist())
    return [channel for channel, key in zip(channels, keys, strict=True) if key in attacked]
