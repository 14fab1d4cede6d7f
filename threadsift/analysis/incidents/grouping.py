"""Groups attacks by the people concerned, and turns each group into rows of `incidents`.

A group holds the attacks on one person, or those between two. `group_by_people` and `settled_attacks` assign the
groups, `in_order` or on Spark `shuffled` sorts them, and `find_incidents` searches them for patterns.

`open_from` gives each source's first open day: the first day whose incidents may have changed. Earlier days are
settled, which means that their stored incidents are still right.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from enum import StrEnum
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from threadsift.analysis.daily_rates import has_category
from threadsift.analysis.incidents.patterns import (
    DAY,
    Attack,
    Incident,
    between_two_people,
    fewest_attacks,
    incident_row,
    on_one_person,
)
from threadsift.analysis.incidents.surges import SURGE
from threadsift.features.compiled import Array
from threadsift.fingerprints import fingerprint
from threadsift.schemas import ATTACKS, INCIDENTS, conform, with_columns
from threadsift.settings import IncidentRules

INCIDENTS_IN_BATCH = 5_000
# A row is one attack in one group. `people` names the group: the key of the target, or the keys of both the author
# and the target with a + between them.
GROUPED = pa.schema(
    [
        ("source", pa.string()),
        ("people", pa.string()),
        ("standing", pa.string()),
        ("created_at", pa.int64()),
        *(ATTACKS.field(name) for name in Attack._fields[1:]),
    ]
)
_GROUP_KEY = ["source", "people"]
_ORDER_IN_GROUP = ["created_at", "comment_id"]
_ORDER = [*_GROUP_KEY, *_ORDER_IN_GROUP]
_THREAD = ["source", "thread_id"]


class Standing(StrEnum):
    """A standing says how an attack counts within its group."""

    NEW = "new"  # It counts towards any pattern.
    DOUBTFUL = "doubtful"  # It counts only towards a raid, which is a pile-on by very many people.
    SETTLED = "settled"  # It is already known to be part of an incident.


def group_by_people(
    attacks: pa.Table, bot_keys: list[str], rules: IncidentRules, open_from: dict[str, date]
) -> pa.Table:
    """Returns `GROUPED` rows for the attacks that count. Each is in its target's group, and in that of its two people.

    A threat that does not count towards a pile-on may still join one. Its `people` is NULL until `in_order` or
    `shuffled` chooses its group.
    """
    bots = pa.array(bot_keys, pa.string())
    attacks = attacks.filter(~pc.field("author_key").isin(bots) & ~pc.field("target_key").isin(bots))
    score = attacks["score"].to_numpy()
    is_aimed = _mask(_pair_keys(attacks).is_valid())
    is_threat = _mask(has_category(attacks, "threat"))
    is_distress = _mask(has_category(attacks, "distress"))
    # Comments in distress do not count, since their writers curse at everything, and mostly at themselves.
    is_counted = is_aimed & (score >= rules.min_score) & ~is_distress
    # Attacks on the opening poster need a higher score. Replies to an opening post are often sympathy or banter, in
    # which "you" means the poster but the insult means somebody else.
    targets_poster = _mask(pc.is_in(attacks["target_by"], pa.array(["opening_post", "owner"])))
    is_doubtful = targets_poster & (score < rules.opening_post_score)

    sure = attacks.filter(is_counted & ~is_doubtful)
    doubtful = attacks.filter(is_counted & is_doubtful)
    counted = attacks.filter(is_counted)
    threats = attacks.filter(is_threat & (~is_counted | is_doubtful))
    # A threat from over a day before the first open day is settled, and the attacks around it may not all be read.
    day_after_threat = pc.add(_day_numbers(threats["day"]), 1)
    threats = threats.filter(pc.greater_equal(day_after_threat, _first_open_days(threats, open_from)))
    nobody = pa.nulls(len(threats), pa.string())
    groups = [
        _grouped_rows(sure, sure["target_key"], Standing.NEW),
        _grouped_rows(doubtful, doubtful["target_key"], Standing.DOUBTFUL),
        _grouped_rows(counted, _pair_keys(counted), Standing.NEW),
        _grouped_rows(with_columns(threats, {"target_key": nobody}), nobody, Standing.NEW),
    ]
    return pa.concat_tables(groups)


def _mask(condition: pa.Array | pa.ChunkedArray) -> Array:
    return np.array(condition.fill_null(False), bool)


def settled_attacks(incidents: pa.Table, open_from: dict[str, date]) -> pa.Table:
    """Returns `GROUPED` rows for the attacks of stored incidents that lie before their source's first open day.

    No change can affect those attacks, but new ones may continue their incidents.
    """
    incidents = incidents.filter(pc.field("kind") != SURGE)
    comments = incidents["comments"].combine_chunks()
    # This explodes `comments`: `incident_of_attack` and `attacks` both have one row for each attack.
    incident_of_attack = incidents.select(["source", "kind", "target_key"]).take(pc.list_parent_indices(comments))
    attacks = pa.Table.from_struct_array(comments.flatten()).append_column("source", incident_of_attack["source"])
    is_pile_on = pc.equal(incident_of_attack["kind"], "pile_on")
    people = pc.if_else(is_pile_on, incident_of_attack["target_key"], _pair_keys(attacks))
    is_settled = pc.less(_day_numbers(attacks["created_at"]), _first_open_days(attacks, open_from))
    return _grouped_rows(attacks, people, Standing.SETTLED).filter(is_settled)


def _first_open_days(attacks: pa.Table, open_from: dict[str, date]) -> pa.ChunkedArray:
    """Returns the first open day of each attack's source, as a day number."""
    source_indices = pc.index_in(attacks["source"], pa.array(open_from.keys()))
    return _day_numbers(pa.array(open_from.values()).take(source_indices))


def _day_numbers(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Converts dates or timestamps to days since 1970."""
    return times.cast(pa.date32()).cast(pa.int32())


def _pair_keys(attacks: pa.Table) -> pa.ChunkedArray:
    """Returns a key for each attack's two people that is the same in both directions, or NULL if one is unknown."""
    authors = attacks["author_key"]
    targets = attacks["target_key"]
    lesser = pc.min_element_wise(authors, targets, skip_nulls=False)
    greater = pc.max_element_wise(authors, targets)
    return pc.binary_join_element_wise(lesser, greater, "+")


def _grouped_rows(attacks: pa.Table, people: pa.ChunkedArray, standing: Standing) -> pa.Table:
    rows = attacks.append_column("people", people).append_column("standing", pa.repeat(standing.value, len(attacks)))
    return conform(rows, GROUPED)


def in_order(grouped: pa.Table) -> pa.Table:
    """Sorts `GROUPED` rows by group and time, without Spark.

    A threat without a group joins the target of the nearest attack in its thread.
    It is dropped if there is none within a day.
    """
    threats = grouped.filter(pc.field("people").is_null()).sort_by("created_at")
    # `targets` has the time and target of each unsettled attack in each thread, to match the threats with.
    is_in_target_group = pc.field("people") == pc.field("target_key")
    aimed = grouped.filter(is_in_target_group & (pc.field("standing") != Standing.SETTLED.value))
    targets = aimed.group_by([*_THREAD, "created_at"]).aggregate([("people", "min")]).sort_by("created_at")
    nearest = pd.merge_asof(
        threats.select([*_THREAD, "created_at"]).to_pandas(),
        targets.to_pandas(),
        on="created_at",
        by=_THREAD,
        direction="nearest",
        tolerance=DAY,
    )
    threats = with_columns(threats, {"people": pa.array(nearest["people_min"], pa.string(), from_pandas=True)})
    rows = pa.concat_tables([grouped, threats]).filter(pc.field("people").is_valid())
    return rows.sort_by([(name, "ascending") for name in _ORDER])


def shuffled(grouped: DataFrame, rules: IncidentRules, tasks: int) -> DataFrame:
    """Does on Spark what `in_order` does, with each group in one of `tasks` partitions.

    It also drops the groups that are too small to hold an incident, so that nearly all groups never reach Python.
    """
    grouped = _assign_threats_to_groups(grouped)
    group = Window.partitionBy(*_GROUP_KEY).orderBy(*_ORDER_IN_GROUP)
    size = F.count("*").over(group.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing))
    sized = grouped.repartition(tasks, *_GROUP_KEY).withColumn("size", size)
    return sized.where(F.col("size") >= fewest_attacks(rules)).sortWithinPartitions(*_ORDER)


def _assign_threats_to_groups(grouped: DataFrame) -> DataFrame:
    """Gives each threat without a group the target of the nearest attack in its thread within a day, or drops it."""
    is_aimed = (F.col("people") == F.col("target_key")) & (F.col("standing") != Standing.SETTLED.value)
    time = F.col("created_at")

    def nearest_in(order: Column) -> Column:
        """Returns the distance and target of the last attack up to each row, with the thread sorted by `order`."""
        so_far = Window.partitionBy(*_THREAD).orderBy(order).rangeBetween(Window.unboundedPreceding, Window.currentRow)
        # Structs compare by their first member, so the minimum of the negated order is the last attack so far.
        ranked_attack = F.when(is_aimed, F.struct((-order).alias("rank"), "created_at", "people"))
        last = F.min(ranked_attack).over(so_far)
        return F.struct(F.abs(last["created_at"] - time).alias("distance"), last["people"].alias("people"))

    candidates = grouped.where(is_aimed | F.isnull("people"))
    candidates = candidates.withColumns({"before": nearest_in(time), "after": nearest_in(-time)})
    is_after_nearer = F.isnull("before.distance") | (F.col("after.distance") < F.col("before.distance"))
    nearest = F.when(is_after_nearer, F.col("after")).otherwise(F.col("before"))
    threats = candidates.where(F.isnull("people") & (nearest["distance"] <= DAY))
    threats = threats.withColumn("people", nearest["people"]).drop("before", "after")
    return grouped.where(F.col("people").isNotNull()).unionByName(threats)


def find_incidents(batches: Iterable[pa.Table], rules: IncidentRules) -> Iterator[pa.Table]:
    """Yields tables with rows of `incidents`, from `GROUPED` batches that are sorted by group and time."""
    rows = _incident_rows(batches, rules)
    while chunk := list(islice(rows, INCIDENTS_IN_BATCH)):
        yield pa.Table.from_pylist(chunk, INCIDENTS)


def _incident_rows(batches: Iterable[pa.Table], rules: IncidentRules) -> Iterator[dict[str, Any]]:
    """Yields a row of `incidents` for each pattern in each group."""
    for (source, people), group in groupby(_row_tuples(batches), itemgetter(0, 1)):
        new: list[Attack] = []
        doubtful: list[Attack] = []
        settled: list[Attack] = []
        by_standing = {Standing.NEW: new, Standing.DOUBTFUL: doubtful, Standing.SETTLED: settled}
        for _, _, standing, *attack_fields, categories in group:
            by_standing[standing].append(Attack._make((*attack_fields, tuple(categories or ()))))
        is_pair = "+" in people
        if is_pair:
            incidents = between_two_people(new, settled, rules)
        else:
            incidents = on_one_person(new, doubtful, settled, rules)
        for incident in incidents:
            yield incident_row(_incident_id(source, is_pair, incident), source, incident)


def _row_tuples(batches: Iterable[pa.Table]) -> Iterator[tuple[Any, ...]]:
    """Yields each row's values in the order of `GROUPED`'s columns."""
    for batch in batches:
        columns = [batch[name].to_pylist() for name in GROUPED.names]
        yield from zip(*columns, strict=True)


def _incident_id(source: str, is_pair: bool, incident: Incident) -> str:
    """Derives an id from the first attack, so that an incident keeps it as it grows, even from a pursuit to a feud."""
    first_attack = next(attack for attack in incident.attacks if attack.is_aimed)
    return fingerprint(source, is_pair, first_attack.comment_id)
