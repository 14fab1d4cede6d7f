"""Scores the days whose comments, model or settings have changed."""

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.pipeline.analyse import analyse_summary, update_analysis
from threadsift.pipeline.models import configured_model
from threadsift.pipeline.score import score_days, score_summary
from threadsift.pipeline.sections import check_sections
from threadsift.pipeline.writing import writing
from threadsift.settings import load_settings


def score(
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    threshold: opt.Threshold = None,
    gate: opt.Gate = None,
    gate_share: opt.GateShare = None,
    partitions: opt.Partitions = None,
    verbose: opt.Verbose = False,
) -> None:
    """Score and analyse the days that have changed. An interrupted run goes on from where it stopped.

    If an option or the settings name a model, threshold or gate, days scored with a different one are scored again too.
    """
    settings = load_settings(
        conf,
        warehouse=warehouse,
        model=model,
        threshold=threshold,
        gate=gate,
        gate_share=gate_share,
        partitions=partitions,
    )
    check_sections(settings)
    classifier = configured_model(settings)
    days = opt.days(day, first, last)
    with writing("score", settings) as run:
        score_days(run, classifier, days, backfill=settings.names_a_scorer)
        update_analysis(run)
    print(score_summary(run), analyse_summary(run), sep="\n")


if __name__ == "__main__":
    launch(score)
