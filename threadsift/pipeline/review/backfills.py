"""Separates a source's recent days ("news") from a backfill of older days, for the digest: the message of alerts.

A digest lists the alerts of recent days one by one, and sums up a backfill in one line. A backfill is found by
comparing each day's counts of urgent items with those that were saved at the last digest.
"""

from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import msgspec

from threadsift import storage
from threadsift.analysis.review.digest import USUAL_TOPICS, Alert, counted
from threadsift.model_output import CATEGORIES, JUDGED_CATEGORIES
from threadsift.schemas import DAILY_RATES, INCIDENTS, select_fields
from threadsift.tables.warehouse import Warehouse

BackfillCounts = dict[str, dict[date, dict[str, int]]]  # By source, day and kind of alert.
_COUNTED = (*CATEGORIES, "watched")


def present_counts(warehouse: Warehouse) -> BackfillCounts:
    """Returns each scored day's counts of categories, watched matches and incidents.

    Days after tomorrow are left out, so that one row with a wrong year does not make all the rest count as backfill.
    """
    tomorrow = datetime.now(UTC).date() + timedelta(1)
    counts = {(source, day): Counter[str]() for source, day in warehouse.table("scores").days if day <= tomorrow}
    for rows in warehouse.table("daily_rates").scan(select_fields(DAILY_RATES, "source", "day", *_COUNTED)):
        for row in rows.group_by(["source", "day"]).aggregate([(name, "sum") for name in _COUNTED]).to_pylist():
            source_day = (row["source"], row["day"])
            if source_day in counts:
                counts[source_day].update({name: row[f"{name}_sum"] or 0 for name in _COUNTED})
    for rows in warehouse.table("incidents").scan(select_fields(INCIDENTS, "source", "day")):
        for row in rows.group_by(["source", "day"]).aggregate([([], "count_all")]).to_pylist():
            source_day = (row["source"], row["day"])
            if source_day in counts:
                counts[source_day].update(incident=row["count_all"])
    by_source: BackfillCounts = {}
    for (source, day), day_counts in counts.items():
        by_source.setdefault(source, {})[day] = {kind: count for kind, count in day_counts.items() if count > 0}
    return by_source


def known_counts(warehouse: Warehouse) -> BackfillCounts:
    """Returns the counts that were saved at the last digest. They are empty if their file is missing or damaged."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(storage.read_bytes(warehouse.alerts_lineage), type=BackfillCounts)
    return {}


def save_counts(warehouse: Warehouse, counts: BackfillCounts) -> None:
    """Saves the counts that the next digest will compare with, and that `known_counts` returns."""
    storage.write_bytes(warehouse.alerts_lineage, msgspec.json.encode(counts))


def count_as_known(warehouse: Warehouse) -> None:
    """Saves the present counts if digests were sent but no counts are saved, so stored days are no backfill."""
    if warehouse.table("alerts").rows and not known_counts(warehouse):
        save_counts(warehouse, present_counts(warehouse))


def first_days_of_news(present: BackfillCounts, known: BackfillCounts, days: int) -> dict[str, date]:
    """Returns each source's first day that counts as news. Anything earlier is backfill.

    News covers the `days` days up to the newest day that the last digest knew, and every day since. For a new source,
    it covers the newest `days` days.
    """
    first_days = {}
    for source, present_days in present.items():
        newest_known = max(known.get(source) or present_days)
        newest = min(max(present_days), newest_known)
        first_days[source] = newest - timedelta(days - 1)
    return first_days


def backfill_alerts(
    present: BackfillCounts, known: BackfillCounts, first_days: dict[str, date], kinds: set[str]
) -> list[Alert]:
    """Returns an alert for each source that has gained urgent items on days before its news."""
    if kinds - {*USUAL_TOPICS, *JUDGED_CATEGORIES}:  # The rates count all watched lists together.
        kinds = kinds | {"watched"}
    alerts = []
    for source, days in present.items():
        known_days = known.get(source, {})
        gained: dict[date, Counter[str]] = {}
        for day, day_counts in days.items():
            if day < first_days[source]:
                now = Counter({kind: day_counts[kind] for kind in kinds & day_counts.keys()})
                gained[day] = now - Counter(known_days.get(day))
        changed = sorted(day for day, counts in gained.items() if counts)
        if changed:
            totals = sum(gained.values(), Counter())
            subject = f"{counted(totals)} from {changed[0]} to {changed[-1]}"
            alerts.append(Alert("backfill", source, subject, changed[0]))
    return alerts
