"""Runs the whole pipeline from a crontab: fetches new comments, scores and analyses them, exports, and sends alerts."""

from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.model import Model
from threadsift.pipeline.analyse import analyse_days, analyse_summary
from threadsift.pipeline.export import Destination, choose_destination, export_changes, export_summary
from threadsift.pipeline.ingest.sources import choose_sources, ingest_summary, raise_failures
from threadsift.pipeline.judging.opinions import judge_recent_days
from threadsift.pipeline.judging.settings import judge_section
from threadsift.pipeline.maintenance.old_text import drop_text
from threadsift.pipeline.models import configured_model
from threadsift.pipeline.night import fetch_source
from threadsift.pipeline.notify import choose_alerts, failure_alerts, send_digest, send_failure
from threadsift.pipeline.score import score_days, score_summary
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.writing import writing
from threadsift.settings import Days, load_settings
from threadsift.spark import describe_failure
from threadsift.tables.health import drift_warnings
from threadsift.tables.runs import Run, record_failure

# The judge is a language model that gives a second opinion. It sees at most this many days of each source, so that a
# backfill cannot use up the budget for new comments.
MOST_DAYS_JUDGED = 31


def nightly(
    conf: Annotated[Path, Option(metavar="FILE", help="A TOML settings file that names the sources.")],
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    model: opt.ModelName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Bring the warehouse up to date, catching up on any missed nights. Exits 1 if any source or step failed."""
    days = opt.days(day, first, last)
    with ExitStack() as stack:
        try:
            settings = load_settings(conf, warehouse=warehouse, model=model)
            sources = choose_sources(settings, None, {})
            classifier = configured_model(settings)
            destination = choose_destination(settings) if settings.export else None
            if settings.judge:
                judge_section(settings)  # Raises if the section is invalid.
            alerts = choose_alerts(settings)
        except Exception as error:
            _report_wrong_settings(conf, warehouse, error)
            raise

        try:
            run = stack.enter_context(writing("nightly", settings, create=True))
        except Exception:
            if alerts:
                send_failure(alerts)
            raise

        source_failures: dict[str, str] = {}  # The error message of each source that failed, by the source's name.
        for name, source in sources.items():
            source_failures |= fetch_source(run, name, source, days)
        print(ingest_summary(run))
        try:
            _score_and_analyse(run, classifier)
        except Exception as error:
            if alerts:
                send_digest(run, alerts, source_failures | {"scoring": describe_failure(error)})
            raise

        # Each of these steps returns its failure instead of raising it, so that the later steps still run.
        step_failures: dict[str, str] = {}
        if settings.judge:
            step_failures |= judge_recent_days(run, MOST_DAYS_JUDGED)
        if destination:
            step_failures |= _export(run, destination)
        if alerts:
            step_failures |= send_digest(run, alerts, source_failures | step_failures)

        failures = dict(source_failures)
        if step_failures:
            failures[""] = "\n".join(step_failures.values())  # The empty name marks a failure that is not a source's.
        raise_failures(failures)


def _report_wrong_settings(conf: Path, warehouse: str | None, error: Exception) -> None:
    """Sends a failure alert and records a failed run, each only if the settings that it needs are valid.

    Nobody watches a nightly run, so wrong settings must reach the alerts and `status`.
    """
    with suppress(ThreadsiftError):
        alerts = failure_alerts(load_settings(conf, only=["alerts"]))
        if alerts:
            send_failure(alerts)
    with suppress(ThreadsiftError, OSError):
        settings = load_settings(conf, only=["warehouse"], warehouse=warehouse)
        record_failure(Run("nightly", settings, open_warehouse(settings.warehouse)), error)


def _score_and_analyse(run: Run, classifier: Model) -> None:
    """Scores and analyses the changed days, drops text that is older than the settings allow, and warns of drift."""
    score_days(run, classifier, Days(), backfill=False)
    print(score_summary(run))
    analyse_days(run, run.settings.incidents, Days())
    print(analyse_summary(run))
    if run.settings.keep_text_days:
        drop_text(run, before=run.started_at.date() - timedelta(run.settings.keep_text_days))
    for warning in drift_warnings(run.warehouse):
        log.warning("%s", warning)


def _export(run: Run, destination: Destination) -> dict[str, str]:
    """Exports the days that have changed. Returns the failure's message under the step's name, or an empty dict."""
    try:
        if export_changes(run, destination):
            print(export_summary(run, destination))
    except (ThreadsiftError, OSError) as error:
        return {"export": f"The export failed: {error}"}
    return {}


if __name__ == "__main__":
    launch(nightly)
