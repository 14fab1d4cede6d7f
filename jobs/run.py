"""Ingests, scores and analyses comments in one command."""

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.pipeline.analyse import analyse_days, analyse_summary
from threadsift.pipeline.ingest.sources import choose_sources, ingest_sources, ingest_summary, raise_failures
from threadsift.pipeline.judging.opinions import judge_recent_days
from threadsift.pipeline.judging.settings import judge_section
from threadsift.pipeline.models import configured_model
from threadsift.pipeline.score import score_days, score_summary
from threadsift.pipeline.writing import writing
from threadsift.settings import Days, load_settings


def run(
    files: opt.OptionalFiles = None,
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    threshold: opt.Threshold = None,
    gate: opt.Gate = None,
    gate_share: opt.GateShare = None,
    max_reject_share: opt.MaxRejectShare = None,
    source: opt.SourceName = None,
    column: opt.ColumnNames = None,
    sql: opt.Sql = None,
    encoding: opt.Encoding = None,
    date_order: opt.DateOrderName = None,
    partitions: opt.Partitions = None,
    verbose: opt.Verbose = False,
) -> None:
    """Ingest FILES, or without any the sources in the settings file, and score and analyse what has changed.

    With --model, --threshold, --gate or --gate-share, days that were scored with other values are scored again too.
    """
    settings = load_settings(
        conf,
        warehouse=warehouse,
        model=model,
        threshold=threshold,
        gate=gate,
        gate_share=gate_share,
        max_reject_share=max_reject_share,
        partitions=partitions,
    )
    table_options = opt.table_options(source, column, sql, encoding, date_order)
    sources = choose_sources(settings, files, table_options.model_dump())
    classifier = configured_model(settings)
    days = opt.days(day, first, last)
    if settings.judge:
        judge_section(settings)  # Raises if the section is invalid.
    has_scoring_option = any(option is not None for option in (model, threshold, gate, gate_share))

    with writing("run", settings, create=True) as this_run:
        failures = ingest_sources(this_run, sources, days)
        some_source_succeeded = len(failures) < len(sources)
        if some_source_succeeded or this_run.counts.days_changed:
            # New comments are context for the days after them, so scoring is not limited to `days`.
            score_days(this_run, classifier, Days(), backfill=has_scoring_option)
            analyse_days(this_run, settings.incidents, Days())
            print(ingest_summary(this_run), score_summary(this_run), analyse_summary(this_run), sep="\n")
            if settings.judge:
                judge_failure = judge_recent_days(this_run)
                if judge_failure:
                    failures[""] = judge_failure["judge"]  # The empty name marks a failure that is not a source's.
        raise_failures(failures)


if __name__ == "__main__":
    launch(run)
