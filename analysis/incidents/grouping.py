"""From attacks to the rows of `incidents`, grouped by the people concerned."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby, islice
from operator import itemgetter
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from threadsift.analysis.incidents.patterns import (
    ATTACKS_AROUND_THREAT,
    DAY,
    Attack,
    Incident,
    between_two_people,
    fewest_attacks,
    on_one_person,
)
from threadsift.model_output import CATEGORIES
from threadsift.schemas import ATTACKS, INCIDENTS, conform
from threadsift.settings import IncidentRules, fingerprint

INCIDENTS_IN_BATCH = 5_000
# An attack in a group of `people`: the key of its target, or the keys of both its people with a + between them.
GROUPED = pa.schema(
    [
        ("source", pa.string()),
        ("people", pa.string()),
        ("settled", pa.bool_()),
        ("created_at", pa.int64()),
        *(ATTACKS.field(name) for name in Attack._fields[1:]),
    ]
)
_ORDER = ["source", "people", "created_at", "comment_id"]
_IN_THREAD = ["source", "thread_id", "people"]


def by_people(attacks: pa.Table, bot_keys: list[str], min_score: float) -> pa.Table:
    """Rows of `attacks`, each twice: among those on its target, and among those between its two people.

    A threat that lacks either person comes once, with NULL `people`, for `in_order` or `shuffled` to place.
    """
    bots = pa.array(bot_keys, pa.string())
    has_bot = pc.or_(*(pc.is_in(attacks[name], bots) for name in ("author_key", "target_key")))
    is_aimed = pc.field("author_key").is_valid() & pc.field("target_key").is_valid()
    attacks = attacks.filter(pc.invert(has_bot))
    kept, threats = attacks.filter(is_aimed & (pc.field("score") >= min_score)), attacks.filter(~is_aimed)
    groups = (kept, kept["target_key"]), (kept, _pair(kept)), (threats, pa.nulls(len(threats), pa.string()))
    return pa.concat_tables(_grouped(rows, people, settled=False) for rows, people in groups)


def settled_attacks(incidents: pa.Table, open_from: dict[str, date]) -> pa.Table:
    """The attacks of stored incidents that are too early, on their source, for a change to bear on them."""
    comments = incidents["comments"].combine_chunks()
    owners = incidents.select(["source", "kind", "target_key"]).take(pc.list_parent_indices(comments))
    attacks = pa.Table.from_struct_array(comments.flatten()).append_column("source", owners["source"])
    people = pc.if_else(pc.equal(owners["kind"], "pile_on"), owners["target_key"], _pair(attacks))
    limits = pa.array(open_from.values()).take(pc.index_in(attacks["source"], pa.array(open_from.keys())))
    return _grouped(attacks, people, settled=True).filter(pc.less(attacks["created_at"].cast(pa.date32()), limits))


def _pair(attacks: pa.Table) -> pa.ChunkedArray:
    both = attacks["author_key"], attacks["target_key"]
    return pc.binary_join_element_wise(pc.min_element_wise(*both), pc.max_element_wise(*both), "+")


def _grouped(attacks: pa.Table, people: pa.ChunkedArray, settled: bool) -> pa.Table:
    rows = attacks.append_column("people", people).append_column("settled", pa.repeat(settled, len(attacks)))
    return conform(rows, GROUPED)


def in_order(grouped: pa.Table) -> pa.Table:
    """Sorted by group. A threat without a group goes to each person who is attacked repeatedly in its thread."""
    targets = grouped.filter(pc.field("people") == pc.field("target_key")).group_by(_IN_THREAD)
    attacked = targets.aggregate([([], "count_all")]).filter(pc.field("count_all") >= ATTACKS_AROUND_THREAT)
    threats = grouped.filter(pc.field("people").is_null()).drop_columns("people")
    numbered = threats.select(_IN_THREAD[:2]).append_column("row", pa.array(range(len(threats)), pa.int64()))
    placed = numbered.join(attacked, _IN_THREAD[:2], join_type="inner")
    threats = conform(threats.take(placed["row"]).append_column("people", placed["people"]), GROUPED)
    rows = pa.concat_tables([grouped.filter(pc.field("people").is_valid()), threats])
    return rows.sort_by([(name, "ascending") for name in _ORDER])


def shuffled(grouped: DataFrame, rules: IncidentRules, tasks: int) -> DataFrame:
    """`in_order` on Spark. Nearly all groups are too small to hold an incident, and those never reach Python."""
    targets = grouped.where(F.col("people") == F.col("target_key")).groupBy(*_IN_THREAD)
    attacked = targets.count().where(F.col("count") >= ATTACKS_AROUND_THREAT).drop("count")
    threats = grouped.where(F.col("people").isNull()).drop("people").join(attacked, _IN_THREAD[:2], "inner")
    grouped = grouped.where(F.col("people").isNotNull()).unionByName(threats)
    group = Window.partitionBy(*_ORDER[:2]).orderBy(*_ORDER[2:])
    size = F.count("*").over(group.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing))
    sized = grouped.repartition(tasks, *_ORDER[:2]).withColumn("size", size)
    return sized.where(F.col("size") >= fewest_attacks(rules)).sortWithinPartitions(*_ORDER)


def find_incidents(batches: Iterable[pa.Table], rules: IncidentRules) -> Iterator[pa.Table]:
    """Rows of `incidents`, from `GROUPED` batches that are in order."""
    rows = _incident_rows(batches, rules)
    while some := list(islice(rows, INCIDENTS_IN_BATCH)):
        yield pa.Table.from_pylist(some, INCIDENTS)


def _incident_rows(batches: Iterable[pa.Table], rules: IncidentRules) -> Iterator[dict[str, Any]]:
    rows = (row for batch in batches for row in zip(*(batch[name].to_pylist() for name in GROUPED.names), strict=True))
    for (source, people), group in groupby(rows, itemgetter(0, 1)):
        fresh: list[Attack] = []
        settled: list[Attack] = []
        for row in group:
            (settled if row[2] else fresh).append(Attack._make((*row[3:-1], tuple(row[-1] or ()))))
        find = between_two_people if "+" in people else on_one_person
        yield from (_row(source, people, incident) for incident in find(fresh, settled, rules))


def _row(source: str, people: str, incident: Incident) -> dict[str, Any]:
    attacks = incident.attacks
    return {
        # It keeps its id as it grows, even from a pursuit into a feud.
        "incident_id": fingerprint(source, "+" in people, next(one for one in attacks if one.is_aimed).comment_id),
        "source": source,
        "kind": incident.kind,
        "target_key": incident.target_key,
        "author_keys": incident.author_keys,
        "attacks": len(attacks),
        "threads": len({attack.thread_id for attack in attacks}),
        "mean_score": fmean(attack.score for attack in attacks),
        "started_at": attacks[0].created_at,
        "ended_at": attacks[-1].created_at,
        "day": attacks[-1].created_at // DAY,
        "categories": [name for name in CATEGORIES if any(name in attack.categories for attack in attacks)],
        "confidence": incident.confidence,
        "comments": [attack._asdict() for attack in attacks],
    }
