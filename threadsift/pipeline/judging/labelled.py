"""Asks the judge (a language model) about labelled rows or a sampled batch, so that it can be compared with people."""

import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from threadsift.analysis.definitions import ATTACKS_ON_A_PERSON
from threadsift.analysis.judging.prompt import Prompt, prompt_for
from threadsift.analysis.labelling.votes import MODEL_RATER
from threadsift.analysis.review.display import STORED_FIELDS, Display, StoredComment
from threadsift.connectors.tabular.votes import Vote
from threadsift.errors import UsageError
from threadsift.log import log
from threadsift.model_output import CATEGORIES
from threadsift.pipeline.judging.asking import Answer, ask_all
from threadsift.pipeline.judging.settings import JudgeSettings
from threadsift.pipeline.review.reader import reading
from threadsift.pipeline.review.votes import store_votes
from threadsift.rules import RuleBook
from threadsift.schemas import with_columns
from threadsift.tables.queries.labelling import read_whole
from threadsift.tables.runs import Run
from threadsift.tables.warehouse import Warehouse

JUDGE_STAGE = "judge"  # The value of the column `stage` in the rows that the judge has scored.


def within_budget(rows: pa.Table, judge: JudgeSettings) -> pa.Table:
    """Returns the rows, of which only a random `max_comments` keep their label. The others stay as context."""
    labelled = np.flatnonzero(np.array(rows["label"].is_valid()) & np.array(rows["text"].is_valid()))
    if len(labelled) > judge.max_comments:
        log.warning("Using %d of %d labelled comments, as judge.max_comments says.", judge.max_comments, len(labelled))
    chosen = np.random.default_rng(0).permutation(labelled)[: judge.max_comments]
    is_chosen = np.zeros(len(rows), bool)
    is_chosen[chosen] = True
    labels = np.array(rows["label"].fill_null(False))
    return with_columns(rows, {"label": pa.array(labels, mask=~is_chosen)})


def judged_with_labels(rows: pa.Table, judge: JudgeSettings, rules: RuleBook) -> tuple[pa.Table, Counter[str]]:
    """Returns the labelled rows with the judge's answers as scores of 0 or 1, and the counts of its requests.

    The columns are those that a model would give. A comment without an opinion counts as harmless.
    """
    comments = [StoredComment(**row) for row in rows.select(STORED_FIELDS).to_pylist()]
    display = Display(comments, {}, secrets.token_bytes(16), show_names=False)
    labelled_indexes = np.flatnonzero(np.array(rows["label"].is_valid()))
    prompts = _prompts([comments[index] for index in labelled_indexes], display, rules)
    counts = Counter[str]()
    categories_by_row: list[list[str]] = [[] for _ in prompts]
    for answers in ask_all(judge, prompts, counts):
        for index, answer in answers.items():
            categories_by_row[index] = _model_categories(answer)

    flagged = np.array([_is_attack(categories) for categories in categories_by_row])
    columns: dict[str, Any] = {}
    for name in CATEGORIES:
        columns[name] = np.array([name in categories for categories in categories_by_row], float)
    columns |= {
        "score": flagged.astype(float),
        "text_score": flagged.astype(float),
        "flagged": flagged,
        "categories": pa.array(categories_by_row, pa.list_(pa.string())),
        "stage": pa.repeat(JUDGE_STAGE, len(categories_by_row)),
    }
    labelled = rows.take(labelled_indexes).rename_columns({name: f"{name}_label" for name in CATEGORIES})
    return with_columns(labelled, columns), counts


def batch_prompts(warehouse: Warehouse, judge: JudgeSettings, rules: RuleBook, batch_id: str) -> dict[str, Prompt]:
    """Returns a prompt for each item that this judge has not voted on, in the batch's order and within the budget."""
    samples = read_whole(warehouse.table("samples"))
    labels = read_whole(warehouse.table("labels"))
    batch = samples[samples.batch_id == batch_id]
    if batch.empty:
        raise UsageError(f"No batch is called {batch_id}. `threadsift sample` draws one, and names its files for it.")
    voted_items = labels["item"][labels.rater == _rater_name(judge)]
    unvoted = batch[~batch["item"].isin(voted_items)]
    if len(unvoted):  # An item is one sampled comment. Its id ends in a hyphen and its number in the batch.
        unvoted = unvoted.sort_values("item", key=lambda items: items.str.partition("-")[2].astype(int))
    chosen = list(unvoted.head(judge.max_comments).itertuples())
    item_by_comment = {(sample.source, sample.comment_id): sample.item for sample in chosen}
    with reading(warehouse) as reader:
        comments = [comment for comment in reader.comments(chosen) if comment.text]
        prompts = _prompts(comments, reader.display(comments, show_names=False), rules)
    return {item_by_comment[comment.key]: prompt for comment, prompt in zip(comments, prompts, strict=True)}


def label_batch(run: Run, judge: JudgeSettings, batch_id: str) -> None:
    """Asks the judge about a sampled batch, and stores its answers as the votes of a rater who is marked as a model."""
    prompts = batch_prompts(run.warehouse, judge, RuleBook(run.settings.rules), batch_id)
    items = list(prompts)
    for answers in ask_all(judge, list(prompts.values()), run.counts.judge):
        votes = [_as_vote(items[index], answer, judge, run) for index, answer in answers.items()]
        run.counts.votes.update(store_votes(run.warehouse, pd.DataFrame(votes)))


def _as_vote(item: str, answer: Answer, judge: JudgeSettings, run: Run) -> Vote:
    """Returns the answer as a vote on the item. An answer without an opinion is `unsure`."""
    categories: list[str] | None = None
    verdict = "unsure"
    if answer.categories is not None:
        categories = _model_categories(answer)
        verdict = "yes" if _is_attack(answer.categories) else "no"
    return Vote(
        item=item,
        source=None,
        comment_id=None,
        rater=_rater_name(judge),
        verdict=verdict,
        categories=categories,
        voted_at=run.started_at,
        file="",
        line=0,
    )


def _prompts(comments: Sequence[StoredComment], display: Display, rules: RuleBook) -> list[Prompt]:
    """Returns a prompt for each comment, with the policy of its community."""
    return [prompt_for(comment, display, rules.local(comment.source, comment.community).policy) for comment in comments]


def _model_categories(answer: Answer) -> list[str]:
    """Returns the answer's categories as the model has them, where doxxing counts as a threat."""
    names = {"threat" if name == "doxxing" else name for name in answer.categories or ()}
    return [name for name in CATEGORIES if name in names]


def _is_attack(categories: list[str]) -> bool:
    return any(name in ATTACKS_ON_A_PERSON for name in categories)


def _rater_name(judge: JudgeSettings) -> str:
    return f"{MODEL_RATER}{judge.model}".casefold()
