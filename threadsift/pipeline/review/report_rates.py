"""Gathers the report's figures by source and community, and the estimates that labelled samples give."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta

import msgspec

from threadsift.analysis.labelling.prevalence import pooled_samples
from threadsift.analysis.report import content
from threadsift.analysis.report.filters import MOST_COMMUNITIES, FilterPlace
from threadsift.analysis.report.page import COMMUNITIES_SHOWN
from threadsift.connectors.history.deliveries import UNDATED
from threadsift.connectors.tabular.labelled import VOTE_SHARE
from threadsift.pipeline.label_report import populations
from threadsift.pipeline.review.reader import ReviewReader
from threadsift.tables.queries import reporting
from threadsift.tables.queries.labelling import read_loop
from threadsift.tables.queries.scope import Scope

SAMPLES_SHOWN = 5


@dataclass(frozen=True)
class _CountsOfSource(content.Counts):
    source: str = ""


@dataclass(frozen=True)
class _UrgentCorrection:
    name: str
    dismissed: int
    added: int


def place_of(source: str, community: str | None) -> FilterPlace:
    """Returns the place that stands for a community in the report's filter, whatever the case of its name."""
    return FilterPlace(source, (community or "").lower())


def sources_in(reader: ReviewReader, scope: Scope) -> list[content.SourceFigures]:
    """Returns each source's daily counts and the periods to compare. The sources with the most flags come first."""
    counts_by_source = defaultdict(list)
    for row in reader.rows(_CountsOfSource, reporting.DAYS, scope):
        counts_by_source[row.source].append(content.Counts(row.day, row.comments, row.scored, row.flagged))
    stored = reader.warehouse.table("scores").days
    sources = []
    for source, daily_counts in counts_by_source.items():
        dated = [day for day_source, day in stored if day_source == source and day != UNDATED]
        earliest = min(dated, default=UNDATED)
        periods = _periods_to_compare([counts.day for counts in daily_counts], scope, earliest)
        sources.append(content.SourceFigures(source, daily_counts, periods))
    return sorted(sources, key=lambda figures: (-figures.total.flagged, figures.source))


def _periods_to_compare(days: list[date], scope: Scope, earliest: date) -> content.Periods:
    """Returns the scope's days and as many before them, or the two halves of `days` if nothing earlier is stored.

    `earliest` is the source's first stored day.
    """
    dated = [day for day in days if day != UNDATED] or days
    if earliest < scope.first:
        length = scope.last - scope.first + timedelta(1)
        return content.Periods(max(earliest, scope.first - length), scope.first, scope.last)
    return content.Periods(dated[0], dated[len(dated) // 2], dated[-1])


def communities_in(
    reader: ReviewReader, scope: Scope, sources: list[content.SourceFigures]
) -> tuple[list[content.CommunityFigures], list[content.RateChange]]:
    """Returns the communities with the most flags or the highest rates, and the largest changes of rate in any.

    Only a clear change counts among the largest: one whose confidence interval does not include 0.
    """
    rows = reader.rows(content.CommunityFigures, reporting.COMMUNITIES, scope, most=MOST_COMMUNITIES)
    changes = []
    for source in sources:
        periods = source.periods
        changes += reader.rows(
            content.RateChange,
            reporting.CHANGES,
            replace(scope, first=periods.after_from, last=periods.last, source=source.source),
            before_first=periods.before_from,
            before_last=periods.before_to,
            names=[row.community or "" for row in rows if row.source == source.source],
            most=COMMUNITIES_SHOWN,
        )
    by_place = {place_of(change.source, change.community): change for change in changes}
    for row in rows:
        row.change = by_place.get(place_of(row.source, row.community))
    clear = sorted((change for change in changes if change.clear_size), key=lambda change: -(change.clear_size or 0))
    return rows, clear[:COMMUNITIES_SHOWN]


def urgent_counts(reader: ReviewReader, scope: Scope) -> dict[str, content.Urgent]:
    """Returns the counts of `threat` and `distress`, as corrected by moderators and the judge (a language model)."""
    (by_model,) = reader.rows(dict, reporting.URGENT, scope)
    counts = {name: content.Urgent(count, 0) for name, count in by_model.items()}
    if reader.warehouse.table("labels").rows or reader.warehouse.table("opinions").rows:
        for row in reader.rows(_UrgentCorrection, reporting.URGENT_CORRECTIONS, scope):
            likely = max(0, (by_model[row.name] or 0) - row.dismissed + row.added)
            counts[row.name] = content.Urgent(likely, row.dismissed)
    return counts


def labelled_samples(reader: ReviewReader, scope: Scope) -> list[content.LabelledSample]:
    """Returns the newest samples that give an estimate for any of the report's comments."""
    if not (reader.warehouse.table("batches").rows and reader.warehouse.table("labels").rows):
        return []

    batches, samples, labels = read_loop(reader.warehouse)
    pooled = pooled_samples(batches, samples, labels, VOTE_SHARE)
    relevant = []
    for sample in populations(reader.warehouse, pooled, labels):
        if not sample.prevalence:
            continue
        shares_days = sample.first_day <= scope.last and scope.first <= sample.last_day
        if shares_days and _overlap(sample.source, scope.source) and _overlap(sample.community, scope.community):
            relevant.append(msgspec.convert(sample, content.LabelledSample, from_attributes=True))
    relevant.reverse()
    return relevant[:SAMPLES_SHOWN]


def _overlap(name: str | None, other_name: str | None) -> bool:
    """Returns whether two choices of a source or a community overlap. None stands for all of them."""
    return name is None or other_name is None or name.lower() == other_name.lower()
