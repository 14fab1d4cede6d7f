"""Drops the stored opinions of the judge (a language model) on comments whose text has changed.

Each opinion holds a hash of the text that it was about.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

import pyarrow as pa

from threadsift.analysis.privacy.people import keyed_hashes
from threadsift.schemas import OPINIONS, select_fields
from threadsift.tables.batches import is_on_days
from threadsift.tables.delta import StoredTable
from threadsift.tables.layout import SourceDay
from threadsift.tables.opinions import drop_opinions
from threadsift.tables.queries.lookup import DayRange, find_rows
from threadsift.tables.warehouse import Warehouse


def text_keys(texts: Sequence[str | None], secret: bytes) -> list[str]:
    """Returns a keyed hash of each text, in which letter case and spacing do not count."""
    normalised = [" ".join((text or "").casefold().split()) for text in texts]
    return list(keyed_hashes(pa.array(normalised, pa.string()), secret).to_pylist())


def drop_outdated_opinions(warehouse: Warehouse, days: Collection[SourceDay], closed: Collection[SourceDay]) -> None:
    """Drops the opinions on `days` and on `closed` days whose comments have been edited, deleted or removed.

    The text of a closed day has expired, so an opinion there is dropped only if its comment is no longer stored.
    """
    opinions = warehouse.table("opinions")
    judged_keys = _judged_text_keys(opinions, {*days, *closed})
    if not judged_keys:
        return
    comments = warehouse.table("comments")
    secret = warehouse.key()
    outdated: set[tuple[str, str]] = set()
    for source, keys_by_day in judged_keys.items():
        judged_ids = {comment_id for keys in keys_by_day.values() for comment_id in keys}
        unchanged_ids = set()
        day_range = DayRange(source, min(keys_by_day), max(keys_by_day))
        for rows in find_rows(comments, day_range, "comment_id", judged_ids, ["comment_id", "day", "text"]):
            columns = rows.to_pydict()
            current_keys = text_keys(columns["text"], secret)
            for comment_id, day, key in zip(columns["comment_id"], columns["day"], current_keys, strict=True):
                if keys_by_day.get(day, {}).get(comment_id) == key or (source, day) in closed:
                    unchanged_ids.add(comment_id)
        outdated.update((source, comment_id) for comment_id in judged_ids - unchanged_ids)
    drop_opinions(opinions, outdated)


def _judged_text_keys(opinions: StoredTable, days: set[SourceDay]) -> dict[str, dict[date, dict[str, str]]]:
    """Returns the hash of the text that each opinion on these days was about, by source, day and comment id."""
    keys: dict[str, dict[date, dict[str, str]]] = defaultdict(dict)
    if not days:
        return keys
    for rows in opinions.scan(select_fields(OPINIONS, "source", "comment_id", "day", "text_key")):
        for row in rows.filter(is_on_days(rows, days)).to_pylist():
            keys_of_day = keys[row["source"]].setdefault(row["day"], {})
            keys_of_day[row["comment_id"]] = row["text_key"]
    return keys
