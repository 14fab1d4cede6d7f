"""The one line in a crontab: fetch what is new, score what changed, refresh what depends on it, and export."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.model import load_model
from threadsift.pipeline.analyse import analyse_days, analyse_summary
from threadsift.pipeline.export import choose_destination
from threadsift.pipeline.ingest import choose_sources, ingest_summary, raise_failures
from threadsift.pipeline.night import export_changes, fetch_source
from threadsift.pipeline.score import score_days, score_summary
from threadsift.settings import Days, load_settings
from threadsift.tables.health import drift_warnings
from threadsift.tables.locking import writing
from threadsift.tables.rewriting import drop_text


def nightly(
    conf: Annotated[Path, Option(metavar="FILE", help="A TOML settings file that names the sources.")],
    warehouse: opt.Warehouse = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Bring the warehouse up to date, catching up on any missed nights. Exits 1 if any source or step failed."""
    settings, days = load_settings(conf, warehouse=warehouse, model=model), opt.days(day, first, last)
    sources = choose_sources(settings, None, {})
    classifier = load_model(settings.model, settings.threshold, settings.gate)
    destination = choose_destination(settings) if settings.export else None
    with writing("nightly", settings, create=True) as run:
        failures: dict[str, str] = {}
        for name, source in sources.items():
            failures |= fetch_source(run, name, source, days)
        print(ingest_summary(run))
        score_days(run, classifier, Days(), backfill=False)
        print(score_summary(run))
        analyse_days(run, settings.incidents, Days())
        print(analyse_summary(run))
        if settings.keep_text_days:
            drop_text(run, before=run.started_at.date() - timedelta(settings.keep_text_days))
        for warning in drift_warnings(run.warehouse):
            log.warning("%s", warning)
        try:
            if destination:
                export_changes(run, destination)
        except (ThreadsiftError, OSError) as error:
            failures[""] = f"The export failed: {error}"
        raise_failures(failures)


if __name__ == "__main__":
    launch(nightly)
