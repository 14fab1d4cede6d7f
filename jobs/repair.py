"""Makes a warehouse usable again after files have been lost or damaged."""

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.pipeline.analyse import update_analysis
from threadsift.pipeline.models import configured_model
from threadsift.pipeline.score import score_days, score_summary
from threadsift.pipeline.writing import locked_run, prepare_warehouse
from threadsift.settings import Days, load_settings
from threadsift.tables.damage import find_all_damage


def repair(
    conf: opt.Conf = None, warehouse: opt.WarehouseDir = None, model: opt.ModelName = None, verbose: opt.Verbose = False
) -> None:
    """Check every file, drop the lost ones from their tables, and rebuild what can be. Restore any backup first."""
    settings = load_settings(conf, warehouse=warehouse, model=model)
    classifier = configured_model(settings)
    with locked_run("repair", settings) as run:
        prepare_warehouse(run, find_all_damage(run))
        score_days(run, classifier, Days(), backfill=False)
        update_analysis(run)
    repaired_count = run.counts.tables_repaired
    outcome = f"Repaired {repaired_count} table(s)." if repaired_count else "Found no damage."
    print(outcome, score_summary(run))


if __name__ == "__main__":
    launch(repair)
