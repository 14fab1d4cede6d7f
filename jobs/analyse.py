"""Updates the tables `daily_rates`, `attacks` and `incidents` from the table `scores`.

An incident is a pattern of attacks, such as a pile-on (several people attack one), a pursuit (one person attacks
another in several threads) or a feud (two people attack each other).
"""

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.pipeline.analyse import analyse_days, analyse_summary
from threadsift.pipeline.sections import check_sections
from threadsift.pipeline.writing import writing
from threadsift.settings import load_settings


def analyse(
    conf: opt.Conf = None,
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    partitions: opt.Partitions = None,
    verbose: opt.Verbose = False,
) -> None:
    """Find pile-ons, pursuits and feuds, and count flags by day and community, where scores or rules have changed."""
    settings = load_settings(conf, warehouse=warehouse, partitions=partitions)
    days = opt.days(day, first, last)
    check_sections(settings)
    with writing("analyse", settings) as run:
        analyse_days(run, settings.incidents, days)
    print(analyse_summary(run))


if __name__ == "__main__":
    launch(analyse)
