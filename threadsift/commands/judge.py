"""Asks the judge, a language model, for a second opinion on the comments at the top of the review queue."""

from pathlib import Path
from typing import Annotated

from typer import Option

from threadsift.analysis.judging.prompt import Prompt
from threadsift.cli import options as opt
from threadsift.errors import UsageError
from threadsift.pipeline.judging.labelled import batch_prompts, label_batch
from threadsift.pipeline.judging.opinions import judge_days, judge_summary
from threadsift.pipeline.judging.planning import plan_questions
from threadsift.pipeline.judging.settings import choose_judge, judge_section
from threadsift.pipeline.review.reader import choose_scope, reading
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.pipeline.writing import writing
from threadsift.rules import RuleBook
from threadsift.settings import Days, Settings, load_settings
from threadsift.tables.layout import SourceDay
from threadsift.tables.warehouse import Warehouse


def judge(
    conf: Annotated[Path, Option(metavar="FILE", help="A TOML settings file that has a judge section.")],
    warehouse: opt.WarehouseDir = None,
    day: opt.Day = None,
    first: opt.From = None,
    last: opt.To = None,
    batch: Annotated[
        str | None, Option(metavar="ID", help="Instead, label this batch of `sample` as one of its raters.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the comments and tokens, and send nothing.")] = False,
    verbose: opt.Verbose = False,
) -> None:
    """Ask a language model about the top of the queue, on all days or those given. Starts no JVM."""
    settings = load_settings(conf, warehouse=warehouse)
    days = opt.days(day, first, last)
    if batch and days != Days():
        raise UsageError("Give either --batch or days.")
    if dry_run:
        prompts = _planned_prompts(settings, days, batch)
        tokens = sum(prompt.tokens for prompt in prompts)
        print(f"Would send {len(prompts):,} comment(s), in about {tokens:,} tokens. Nothing was sent.")
        return
    chosen_judge = choose_judge(settings)
    with writing("judge", settings) as run:
        if batch:
            label_batch(run, chosen_judge, batch)
        else:
            judge_days(run, chosen_judge, _scored_days(run.warehouse, days))
    print(judge_summary(run))


def _planned_prompts(settings: Settings, days: Days, batch: str | None) -> list[Prompt]:
    """Returns the prompts that the command would send, for the batch if one is given and otherwise for the days.

    `batch` is the id of a set of comments that the command `sample` drew for raters to label.
    """
    judge_settings = judge_section(settings)
    rules = RuleBook(settings.rules)
    warehouse = open_warehouse(settings.warehouse)
    if batch:
        return list(batch_prompts(warehouse, judge_settings, rules, batch).values())
    with reading(warehouse) as reader:
        return plan_questions(reader, judge_settings, rules, _scored_days(warehouse, days)).prompts


def _scored_days(warehouse: Warehouse, days: Days) -> list[SourceDay]:
    """Returns the source and date of each of the chosen days that has scores."""
    with reading(warehouse) as reader:
        choose_scope(reader, days)  # Raises if none of them has scores.
    return [(source, day) for source, day in warehouse.table("scores").days if day in days]
