"""What all the labels so far say: the raters' agreement, prevalence, and the threshold for a review budget."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.analysis.labelling import prevalence as estimates
from threadsift.analysis.labelling.sampling import KEY
from threadsift.analysis.labelling.votes import agreement, merged, tally
from threadsift.model.evaluation.metrics import Estimate
from threadsift.settings import Days
from threadsift.tables.queries.labelling import read_loop, scan_scores
from threadsift.tables.warehouse import Warehouse


def label_report(warehouse: Warehouse, vote_share: float, reviews_per_day: int | None) -> dict[str, Any]:
    batches, samples, labels = read_loop(warehouse)
    verdicts, populations = merged(labels, vote_share).label, []
    for sample in estimates.pooled_samples(batches, samples, labels, vote_share):
        found = sample.scope | {
            "batches": sample.batch_ids,
            "comments": int(sample.comments.sum()),
            "drawn": sample.drawn,
            "labelled": len(sample.labelled),
            "obstacle": sample.obstacle,
        }
        if not sample.obstacle:
            found["prevalence"] = estimates.prevalence(sample)
            found["review"] = _review(warehouse, sample, reviews_per_day) if reviews_per_day else None
        populations.append(found)
    return {
        "raters": labels.rater.value_counts().sort_index().to_dict(),
        "labels": {"comments": len(verdicts), "harassment": int(verdicts.sum()), "unsure": int(verdicts.isna().sum())},
        "agreement": asdict(agreement(tally(labels).to_numpy())),
        "populations": populations,
        "uncertainty_batches": list(batches.batch_id[batches.method == "uncertainty"].unique()),
    }


def _review(warehouse: Warehouse, sample: estimates.Sample, per_day: int) -> dict[str, Any]:
    """By the scores that are stored now, which a newer model may have given."""
    scope, rows = sample.scope, sample.labelled
    histogram, days, ids, met = np.zeros(len(estimates.THRESHOLDS), int), set(), pa.array(rows.comment_id), []
    for batch in scan_scores(
        warehouse, Days(scope["first_day"], scope["last_day"]), scope["source"], scope["community"]
    ):
        histogram += estimates.score_histogram(batch["score"].to_numpy())
        days.update(batch["day"].unique().to_pylist())
        met.append(batch.select([*KEY, "score"]).filter(pc.is_in(batch["comment_id"], ids)))
    threshold, flagged = estimates.threshold_for(per_day * len(days), histogram)
    scores = rows[KEY].merge(pa.concat_tables(met).to_pandas(), "left", KEY).score.to_numpy()
    precision, recall = estimates.precision_and_recall(sample, scores >= threshold)
    return {
        "threshold": threshold,
        "flagged_per_day": flagged / len(days),
        "labelled_and_flagged": int((scores >= threshold).sum()),
        "precision": precision,
        "recall": recall,
    }


def as_text(report: dict[str, Any]) -> str:
    lines, agreed = [], report["agreement"]
    if report["imported"]:
        lines.append(f"Votes read: {', '.join(f'{n:,} {fate}' for fate, n in report['imported'].items() if n)}.")
    lines.append(
        "Labels: {comments:,} comments, {harassment:,} harassment, {unsure:,} unsure.".format(**report["labels"])
    )
    lines.append(f"Raters: {', '.join(f'{name!r} ({votes:,})' for name, votes in report['raters'].items())}.")
    if agreed["comments"]:
        alpha = "undefined, as all votes are the same" if agreed["alpha"] is None else f"{agreed['alpha']:.3f}"
        lines.append(
            f"Agreement on {agreed['comments']:,} comments: raw {agreed['raw']:.1%}, Krippendorff's alpha {alpha}."
        )
    else:
        lines.append("Agreement: unknown, as no comment has a yes or a no from two raters.")
    for found in report["populations"]:
        where = " ".join(filter(None, (found["source"], found["community"]))) or "All sources"
        lines.append(
            "\n{}, {first_day} to {last_day}: {comments:,} comments, {drawn:,} drawn ({}), "
            "{labelled:,} labelled.".format(where, ", ".join(found["batches"]), **found)
        )
        lines.append(f"  Prevalence: {_share(found.get('prevalence'), found['obstacle'], digits=2)}.")
        if review := found.get("review"):
            lines += [
                "  Threshold {threshold:g} flags {flagged_per_day:,.1f} a day, and {labelled_and_flagged:,} of the "
                "labelled comments.".format(**review),
                f"  Precision: {_share(review['precision'], 'no labelled comment scores that high')}.",
                f"  Recall: {_share(review['recall'], 'no labelled comment is harassment')}.",
            ]
    if report["uncertainty_batches"]:
        lines.append(f"\nDrawn by uncertainty, which gives no estimate: {', '.join(report['uncertainty_batches'])}.")
    return "\n".join(lines)


def _share(estimate: Estimate | None, obstacle: str, digits: int = 0) -> str:
    if estimate is None:
        return f"unknown, as {obstacle}"
    return f"{estimate.value:.{digits}%} (95% interval {estimate.low:.{digits}%} to {estimate.high:.{digits}%})"
