"""Reports what a warehouse's labels say, as data and as text.

The report has the raters' agreement, the prevalence of harassment, the threshold that fits a budget of reviews, and the
precision of the flags that moderators have decided on.

A batch is a sample of comments that was drawn for raters to vote on, and its population is all the comments that it was
drawn from. A decision is a moderator's verdict on a comment in the review queue.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from threadsift.analysis.labelling import prevalence as estimates
from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.labelling.votes import (
    MODEL_RATER,
    Agreement,
    agreement,
    by_model,
    counting_votes,
    decisions,
    merged,
    tally,
)
from threadsift.model.evaluation.metrics import Estimate
from threadsift.settings import Days
from threadsift.tables.queries.labelling import read_loop, scan_scores, stored_verdicts
from threadsift.tables.warehouse import Warehouse


@dataclass(frozen=True)
class Review:
    """An instance is the threshold that fits a budget of reviews a day, and how well its flags would do."""

    threshold: float
    flagged_per_day: float
    labelled_and_flagged: int
    precision: Estimate | None
    recall: Estimate | None


class PopulationEstimate(Struct, omit_defaults=True):
    """An instance is what the random samples from one source, community and range of days say of all its comments."""

    source: str | None
    community: str | None
    first_day: date
    last_day: date
    batches: list[str]
    comments: int  # In the whole population.
    drawn: int  # How many of them were sampled.
    labelled: int  # How many of the sampled ones have a label.
    obstacle: str | None  # Why nothing can be estimated, if so.
    prevalence: Estimate | None = None
    review: Review | None = None
    labelled_by_model: int = 0  # Those of `labelled` on which only a language model voted.
    recall: Estimate | None = None  # The share of the harassment that the scores stored now flag.


class LabelCounts(Struct, omit_defaults=True):
    """An instance counts the comments that raters have voted on, by their merged verdict."""

    comments: int
    harassment: int
    unsure: int
    by_model: int = 0  # Those on which only a language model voted.


@dataclass(frozen=True)
class Decisions:
    """An instance counts the comments that moderators have decided on."""

    comments: int
    upheld: int
    flagged: int  # How many of those comments the scores stored now flag.
    precision: Estimate | None  # The share of the flagged that moderators upheld.


@dataclass(frozen=True)
class LabelReport:
    """An instance is the whole report on a warehouse's labels."""

    imported: Counter[str] | None  # The votes that this run has read, by what became of them.
    raters: dict[str, int]  # Each rater's number of votes.
    labels: LabelCounts
    agreement: Agreement
    populations: list[PopulationEstimate]
    uncertainty_batches: list[str]  # These were not drawn at random, and so give no estimate.
    decisions: Decisions


def label_report(
    warehouse: Warehouse, imported: Counter[str] | None, vote_share: float, reviews_per_day: int | None
) -> LabelReport:
    """Returns the report on all of the warehouse's labels."""
    batches, samples, labels = read_loop(warehouse)
    verdicts = merged(labels, vote_share).label
    rater_of_each_vote = labels.rater[labels["item"].notna()]  # A moderator's decision has no item.
    label_counts = LabelCounts(
        comments=len(verdicts),
        harassment=int(verdicts.sum()),
        unsure=int(verdicts.isna().sum()),
        by_model=len(_labelled_only_by_model(labels)),
    )
    pooled = estimates.pooled_samples(batches, samples, labels, vote_share)
    return LabelReport(
        imported=imported,
        raters=rater_of_each_vote.value_counts().sort_index().to_dict(),
        labels=label_counts,
        agreement=agreement(tally(labels).to_numpy()),
        populations=populations(warehouse, pooled, labels, reviews_per_day),
        uncertainty_batches=list(batches.batch_id[batches.method == "uncertainty"].unique()),
        decisions=_count_decisions(warehouse, decisions(labels)),
    )


def populations(
    warehouse: Warehouse,
    pooled: Iterable[estimates.PooledSample],
    labels: pd.DataFrame,
    reviews_per_day: int | None = None,
) -> list[PopulationEstimate]:
    """Returns what the stratified batches say of the comments that they were drawn from."""
    only_by_model = _labelled_only_by_model(labels)
    results = []
    for sample in pooled:
        population = PopulationEstimate(
            source=sample.scope.source,
            community=sample.scope.community,
            first_day=sample.scope.first_day,
            last_day=sample.scope.last_day,
            batches=sample.batch_ids,
            comments=int(sample.comments.sum()),
            drawn=sample.drawn,
            labelled=len(sample.labelled),
            obstacle=sample.obstacle,
            labelled_by_model=len(sample.labelled.merge(only_by_model, on=KEY)),
        )
        if not sample.obstacle:
            population.prevalence = estimates.prevalence(sample)
            verdicts = sample.labelled[KEY].merge(stored_verdicts(warehouse, sample.labelled), "left", KEY)
            is_flagged = verdicts.flagged.eq(True).to_numpy()
            _, population.recall = estimates.precision_and_recall(sample, is_flagged)
            if reviews_per_day:
                population.review = _review_within_budget(warehouse, sample, reviews_per_day)
        results.append(population)
    return results


def _labelled_only_by_model(labels: pd.DataFrame) -> pd.DataFrame:
    """Returns the keys of the comments on which a language model voted and no person did."""
    votes = counting_votes(labels)
    return votes[by_model(votes)][KEY].drop_duplicates()


def _count_decisions(warehouse: Warehouse, decided: pd.DataFrame) -> Decisions:
    """Counts the comments that moderators decided on, and measures the precision of the flags among them."""
    flagged_keys = stored_verdicts(warehouse, decided).query("flagged == True")[KEY]
    flagged = decided.merge(flagged_keys, on=KEY)
    precision = estimates.share(int(flagged.label.sum()), len(flagged)) if len(flagged) else None
    return Decisions(len(decided), int(decided.label.sum()), len(flagged), precision)


def _review_within_budget(warehouse: Warehouse, sample: estimates.PooledSample, reviews_per_day: int) -> Review:
    """Returns the threshold that flags about `reviews_per_day` of the sampled population, and its precision and recall.

    It goes by the scores that are stored now, which a newer model may have given since the sample was drawn.
    """
    scope = sample.scope
    labelled_ids = pa.array(sample.labelled.comment_id)
    histogram = np.zeros(len(estimates.THRESHOLDS), int)
    days: set[date] = set()
    labelled_batches = []
    for batch in scan_scores(warehouse, Days(scope.first_day, scope.last_day), scope.source, scope.community):
        histogram += estimates.score_histogram(batch["score"].to_numpy())
        days.update(batch["day"].unique().to_pylist())
        labelled_batches.append(batch.select([*KEY, "score"]).filter(pc.is_in(batch["comment_id"], labelled_ids)))

    threshold, flagged = estimates.threshold_for(reviews_per_day * len(days), histogram)
    labelled_scores = sample.labelled[KEY].merge(pa.concat_tables(labelled_batches).to_pandas(), "left", KEY).score
    is_flagged = labelled_scores.to_numpy() >= threshold
    precision, recall = estimates.precision_and_recall(sample, is_flagged)
    return Review(threshold, flagged / len(days), int(is_flagged.sum()), precision, recall)


def as_text(report: LabelReport) -> str:
    """Returns the report as it is printed for people."""
    lines = []
    if report.imported:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in report.imported.items() if count)
        lines.append(f"Votes read: {outcomes}.")
    if report.raters:
        lines += _rater_lines(report)
    decided = report.decisions
    if decided.comments:
        precision = _format_share(decided.precision, "none is")
        lines += [
            f"Decisions: {decided.comments:,} comments, {decided.upheld:,} upheld.",
            f"  Precision on the {decided.flagged:,} of them that are flagged: {precision}.",
            "  They were picked by score, so they say nothing of prevalence or of the flags that nobody reviewed.",
        ]
    for population in report.populations:
        lines += _population_lines(population)
    if report.uncertainty_batches:
        lines.append(f"\nDrawn by uncertainty, which gives no estimate: {', '.join(report.uncertainty_batches)}.")
    return "\n".join(lines)


def _rater_lines(report: LabelReport) -> list[str]:
    """Returns the lines on the counts of labels, each rater's number of votes, and the raters' agreement."""
    labels = report.labels
    model_note = f" {labels.by_model:,} are model-labelled." if labels.by_model else ""
    counts = f"{labels.comments:,} comments, {labels.harassment:,} harassment, {labels.unsure:,} unsure"
    raters = ", ".join(f"{name!r} ({votes:,})" for name, votes in report.raters.items())
    return [f"Labels: {counts}.{model_note}", f"Raters: {raters}.", _agreement_line(report)]


def _agreement_line(report: LabelReport) -> str:
    """Returns the line with the raters' raw agreement and Krippendorff's alpha, or with why they are unknown."""
    agreed = report.agreement
    if not agreed.comments:
        return "Agreement: unknown, as no comment has a yes or a no from two raters."
    alpha = "undefined, as all votes are the same" if agreed.alpha is None else f"{agreed.alpha:.3f}"
    has_model_rater = any(name.startswith(MODEL_RATER) for name in report.raters)
    model_note = ", with a model among the raters" if has_model_rater else ""
    return f"Agreement on {agreed.comments:,} comments{model_note}: raw {agreed.raw:.1%}, Krippendorff's alpha {alpha}."


def _population_lines(population: PopulationEstimate) -> list[str]:
    """Returns the lines on one population: its sample, its prevalence, and any threshold for the review budget."""
    where = " ".join(filter(None, (population.source, population.community))) or "All sources"
    model_note = f", {population.labelled_by_model:,} of them by a model" if population.labelled_by_model else ""
    lines = [
        f"\n{where}, {population.first_day} to {population.last_day}: {population.comments:,} comments, "
        f"{population.drawn:,} drawn ({', '.join(population.batches)}), {population.labelled:,} labelled{model_note}.",
        f"  Prevalence: {_format_share(population.prevalence, population.obstacle, digits=2)}.",
    ]
    review = population.review
    if review:
        lines += [
            f"  Threshold {review.threshold:g} flags {review.flagged_per_day:,.1f} a day, "
            f"and {review.labelled_and_flagged:,} of the labelled comments.",
            f"  Precision: {_format_share(review.precision, 'no labelled comment scores that high')}.",
            f"  Recall: {_format_share(review.recall, 'no labelled comment is harassment')}.",
        ]
    return lines


def _format_share(estimate: Estimate | None, why_unknown: str | None, digits: int = 0) -> str:
    """Returns the estimate as a percentage with its interval, or else says why there is none."""
    if estimate is None:
        return f"unknown, as {why_unknown}"
    return f"{estimate.value:.{digits}%} (95% interval {estimate.low:.{digits}%} to {estimate.high:.{digits}%})"
