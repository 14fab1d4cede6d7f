"""Asks the judge (a language model) about stored comments, and commits its answers to the table `opinions`."""

from collections.abc import Collection
from typing import Any

from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.pipeline.judging.asking import Answer, JudgeOutcome, ask_all
from threadsift.pipeline.judging.planning import Question, plan_questions, recent_days
from threadsift.pipeline.judging.settings import JudgeSettings, choose_judge
from threadsift.pipeline.review.reader import reading
from threadsift.rules import RuleBook
from threadsift.spark import describe_failure
from threadsift.tables.layout import SourceDay
from threadsift.tables.opinions import OpinionWriter
from threadsift.tables.runs import Run


def judge_days(run: Run, judge: JudgeSettings, days: Collection[SourceDay]) -> None:
    """Gets and commits the judge's opinions on the comments of these days that need one most.

    Raises `JudgeFailed` if the server is down. Answers are committed as they come, so the earlier ones are kept.
    """
    with run.timed("judge"):
        with reading(run.warehouse) as reader:
            plan = plan_questions(reader, judge, RuleBook(run.settings.rules), days)
        writer = OpinionWriter(run.warehouse.table("opinions"), plan.to_replace)

        copied_rows: list[dict[str, Any]] = []
        for question in plan.answered:
            if question.known_answer:
                copied_rows += _opinion_rows(run, judge, question, question.known_answer)
        if copied_rows:
            writer.commit(copied_rows)
            run.counts.judge["copies"] += len(copied_rows)

        if not plan.to_ask:
            return
        log.info("Asking the judge about %s comment(s)", f"{len(plan.to_ask):,}")
        for answers in ask_all(judge, plan.prompts, run.counts.judge):
            new_rows: list[dict[str, Any]] = []
            for index, answer in answers.items():
                new_rows += _opinion_rows(run, judge, plan.to_ask[index], answer)
            writer.commit(new_rows)
            run.counts.judge["copies"] += len(new_rows) - len(answers)


def _opinion_rows(run: Run, judge: JudgeSettings, question: Question, answer: Answer) -> list[dict[str, Any]]:
    """Returns a row of `opinions` for each copy of the comment that the question is about."""
    shared_columns = {
        "text_key": question.text_key,
        "prompt_hash": question.prompt_hash,
        "judge": judge.model,
        "asked_at": run.started_at,
        "run_id": run.run_id,
    }
    return [vars(comment) | vars(answer) | shared_columns for comment in question.comments]


def judge_recent_days(run: Run, most_of_source: int | None = None) -> dict[str, str]:
    """Judges the days that were scored lately, and prints a summary.

    A failure is returned under the key "judge" and not raised, so that the steps after this one still run.
    """
    try:
        judge_days(run, choose_judge(run.settings), recent_days(run.warehouse, most_of_source))
    except ThreadsiftError as error:
        return {"judge": str(error)}
    except Exception as error:
        return {"judge": f"The judge's step failed: {describe_failure(error)}"}
    print(judge_summary(run))
    return {}


def judge_summary(run: Run) -> str:
    """Returns the line that tells the user how the judge answered, and how many tokens that took."""
    counts = run.counts.judge
    if not counts["answered"]:
        return "Nothing to ask the judge: its opinions are up to date."
    outcomes = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in JudgeOutcome if counts[outcome])
    tokens = f"It took {counts['tokens_in']:,} tokens in and {counts['tokens_out']:,} out."
    return f"The judge answered on {counts['answered']:,} comment(s): {outcomes}. {tokens}"
