"""Derives two tables from `scores`: `daily_rates`, with counts by day and community, and `attacks`.

`attacks` holds the flagged comments that incidents are made of. A comment is "unread" if the model does not read its
language, and "watched" if it matches one of the user's watched lists.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.compiled import one_array
from threadsift.model_output import CATEGORIES
from threadsift.schemas import ATTACKS, DAILY_RATES, SCORES, conform, unread_language, with_columns

_THRESHOLD_COLUMNS = ["threshold", "own_thresholds"]
_INPUT_COLUMNS = ["source", "day", "community", "score", "flagged", "categories", "language", "stage", "watched"]
# The columns of `scores` that `count_batches` needs.
COUNTED = pa.schema(SCORES.field(name) for name in (*_INPUT_COLUMNS, *CATEGORIES, *_THRESHOLD_COLUMNS))
# `folded` is the community in lower case, because letter case does not tell communities apart.
_GROUP_KEY = ["source", "day", "folded"]
_GROUP_ORDER = [(name, "ascending") for name in _GROUP_KEY]
_COUNT_COLUMNS = ["comments", "scored", "flagged", "unread", "watched", *CATEGORIES]
_BATCHES_HELD = 25  # Beyond this many batches, their counts are added up to bound the memory in use.


def attacks_among(scores: pa.Table) -> pa.Table:
    """Returns the rows of `attacks` for some rows of `scores`: those with both an author and a target, and threats."""
    has_people = pc.and_(pc.is_valid(scores["author_key"]), pc.is_valid(scores["target_key"]))
    return conform(scores.filter(pc.or_(has_people, has_category(scores, "threat"))), ATTACKS)


def count_batches(batches: Iterable[pa.Table]) -> pa.Table:
    """Returns the `_COUNT_COLUMNS` of some scores, with a row for each source, day, community and unread language."""
    counts = [_indicator_rows(COUNTED.empty_table())]
    for batch in batches:
        counts.append(_indicator_rows(batch))
        if len(counts) > _BATCHES_HELD:
            counts = [_merge_counts(counts)]
    return _merge_counts(counts)


def daily_rates(counts: list[pa.Table]) -> pa.Table:
    """Returns the rows of `daily_rates`, from the counts of all the scores of some days."""
    no_counts = count_batches([])  # It supplies the columns if `counts` is empty.
    return _rate_rows(_merge_counts([no_counts, *counts]))


def _merge_counts(counts: list[pa.Table]) -> pa.Table:
    """Merges tables of counts into one, with a row for each source, day, community and unread language."""
    return _sum_by(pa.concat_tables(counts), [*_GROUP_KEY, "language"]).select(counts[0].column_names)


def has_category(scores: pa.Table, name: str) -> pa.Array:
    """Returns whether each row's `categories` include `name`."""
    categories = one_array(scores["categories"])
    is_match = pc.equal(categories.flatten(), name)  # One value for each item of each row's list.
    matching_rows = pc.list_parent_indices(categories).filter(is_match).to_numpy()
    mask = np.zeros(len(scores), bool)
    mask[matching_rows] = True
    return pa.array(mask)


def _indicator_rows(scores: pa.Table) -> pa.Table:
    """Returns a row for each score, with a 1 in each count that the score adds to and a 0 in the others.

    A category's count is NULL where the model does not predict that category.
    """
    language = unread_language(scores)
    is_read = pc.is_null(language)
    indicators = {
        "comments": pa.repeat(True, len(scores)),
        "scored": pc.and_(is_read, pc.is_valid(scores["score"])),
        "flagged": pc.and_(is_read, scores["flagged"].fill_null(False)),
        "unread": pc.invert(is_read),
    }
    for name in CATEGORIES:
        indicators[name] = pc.if_else(pc.is_valid(scores[name]), pc.and_(is_read, has_category(scores, name)), None)
    indicators["watched"] = pc.is_valid(scores["watched"])
    counts = {name: indicators[name].cast(pa.int64()) for name in _COUNT_COLUMNS}
    return with_columns(
        scores.select(["source", "day", "community", *_THRESHOLD_COLUMNS]),
        {"folded": pc.utf8_lower(scores["community"]), "language": language, **counts},
    )


def _sum_by(counts: pa.Table, keys: list[str]) -> pa.Table:
    """Sums the counts by `keys`. Each group keeps the least of its thresholds and of its community's spellings."""
    aggregations = [(name, "min") for name in ("community", *_THRESHOLD_COLUMNS)]
    aggregations += [(name, "sum") for name in _COUNT_COLUMNS]
    sums = counts.group_by(keys, use_threads=False).aggregate(aggregations)
    return sums.rename_columns({f"{name}_{function}": name for name, function in aggregations})


def _rate_rows(by_language: pa.Table) -> pa.Table:
    """Returns the rows of `daily_rates`, from counts that are still split by unread language."""
    rates = _sum_by(by_language, _GROUP_KEY).sort_by(_GROUP_ORDER)
    scored_or_null = pc.if_else(pc.equal(rates["scored"], 0), None, rates["scored"]).cast(pa.float64())
    derived = {
        "flag_rate": pc.divide(rates["flagged"], scored_or_null),
        "unread_languages": _unread_languages(by_language),
    }
    return conform(with_columns(rates, derived), DAILY_RATES)


def _unread_languages(by_language: pa.Table) -> pa.ListArray:
    """Returns each group's unread languages with their counts, commonest first. The groups are in `_GROUP_ORDER`."""
    unread = by_language.filter(pc.field("language").is_valid())
    unread = unread.sort_by([*_GROUP_ORDER, ("comments", "descending"), ("language", "ascending")])
    entries = unread.select(["language", "comments"]).to_struct_array().combine_chunks()
    groups = by_language.group_by(_GROUP_KEY).aggregate([("language", "count")]).sort_by(_GROUP_ORDER)
    # `language_count` is each group's number of entries, so its running total is where each group's list ends.
    offsets = np.append(0, np.cumsum(groups["language_count"])).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries)
