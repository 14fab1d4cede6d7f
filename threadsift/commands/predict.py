"""Scores the texts in a user's own table, and writes the table back with the scores as new columns."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from threadsift import storage
from threadsift.cli import options as opt
from threadsift.connectors.files.streams import find_files
from threadsift.errors import UsageError
from threadsift.log import log
from threadsift.pipeline.predict import ModelChoice, Prediction, load_chosen_model
from threadsift.progress import LocalMeter, progress
from threadsift.settings import load_settings
from threadsift.tables.queries.output import FORMAT_BY_SUFFIX, OutputFormat, check_output, open_output


def predict(
    file: Annotated[str, Argument(metavar="FILE", help="CSV, Excel, JSON or Parquet, with a column of texts.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    format: Annotated[
        OutputFormat | None, Option(help="Default: by the name of --out, or else CSV, or JSON Lines for JSON.")
    ] = None,
    model: opt.ModelName = None,
    threshold: opt.Threshold = None,
    prefix: Annotated[str, Option(metavar="TEXT", help="Goes before the name of each new column.")] = "",
    column: opt.ColumnNames = None,
    sql: opt.Sql = None,
    encoding: opt.Encoding = None,
    verbose: opt.Verbose = False,
) -> None:
    """Write a copy of FILE with scores added, and all its columns and rows in order. Needs no warehouse and no JVM."""
    settings = load_settings(model=model, threshold=threshold)
    options = opt.table_options(columns=column, sql=sql, encoding=encoding)
    format = format or _default_format(out)
    check_output(out, None, format)
    files = find_files(storage.absolute(file), options.encoding)
    if out and any(str(out.resolve()) == input_file.place for input_file in files):
        raise UsageError(f"{out} is the input. Give --out another file.")
    choice = ModelChoice(settings.model, settings.threshold)
    load_chosen_model(choice)  # Loading the model now reports a wrong name before any input is read.
    meter = LocalMeter(sum(input_file.size for input_file in files))
    prediction = Prediction(files, options, choice, prefix, meter)
    with progress(f"Scoring with {settings.model}", prediction.meter), open_output(out) as sink:
        prediction.write(sink, format)
    rows = prediction.meter.so_far.rows
    summary = f"Scored {rows - prediction.unscored:,} of {rows:,} rows: {prediction.flagged:,} flagged."
    if prediction.unscored:
        summary += " The others have no text, one that is too long, or one in a language that the model does not read."
    log.info("%s", summary)


def _default_format(out: Path | None) -> OutputFormat | None:
    """Returns the format that the output's suffix or a terminal calls for, or None to let the input decide."""
    if not out:
        return OutputFormat.table if sys.stdout.isatty() else None
    if not out.suffix:
        return None
    suffix = out.suffix.lower()
    if suffix not in FORMAT_BY_SUFFIX:
        known_suffixes = ", ".join(FORMAT_BY_SUFFIX)
        raise UsageError(f"Cannot write a {out.suffix} file. End its name in {known_suffixes}, or pass --format.")
    return FORMAT_BY_SUFFIX[suffix]
