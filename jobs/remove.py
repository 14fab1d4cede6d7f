"""Takes a wrongly read input, or a whole source, out of the warehouse."""

from typing import Annotated

from typer import Argument, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.errors import UsageError
from threadsift.pipeline.analyse import update_analysis
from threadsift.pipeline.maintenance.remove import remove_inputs, remove_source
from threadsift.pipeline.models import configured_model
from threadsift.pipeline.score import score_days
from threadsift.pipeline.writing import writing
from threadsift.settings import Days, load_settings


def remove(
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUTS]...", help="Files, folders, patterns or tables that were ingested.")
    ] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="Instead, every comment of this source.")] = None,
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    model: opt.ModelName = None,
    verbose: opt.Verbose = False,
) -> None:
    """Remove the comments read from INPUTS, with their scores, rates and incidents. They can be ingested again."""
    if bool(inputs) == bool(source):
        raise UsageError("Give either the inputs to remove, or --source NAME.")
    settings = load_settings(conf, warehouse=warehouse, model=model)
    classifier = configured_model(settings)
    kept_count = 0
    with writing("remove", settings) as run:
        if source:
            remove_source(run, source)
        else:
            kept_count = remove_inputs(run, inputs or [])
        score_days(run, classifier, Days(), backfill=False)
        update_analysis(run)
    kept_note = f" Another {kept_count:,} stay, as other inputs gave them too." if kept_count else ""
    print(f"Removed {run.counts.withdrawn:,} comment(s).{kept_note}")


if __name__ == "__main__":
    launch(remove)
