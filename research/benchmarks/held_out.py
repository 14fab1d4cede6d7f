"""The rows that accuracy is reported on."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from research.labels import as_columns, read_codes
from research.training.rows import ENGLISH_SETS, OTHER_SETS, real_rows
from threadsift.connectors.batches import with_derived_columns
from threadsift.connectors.files.streams import find_files
from threadsift.connectors.reddit.dumps import read_dump
from threadsift.features.context.threads import sort_by_thread
from threadsift.model import Model
from threadsift.model_output import CATEGORIES


@cache
def college_comments(dump: str) -> pa.Table:
    """`dump` is a folder of the student forums' comments and posts."""
    return pa.concat_tables(
        with_derived_columns(rows.comments) for file in find_files(dump) for rows in read_dump(file)
    )


def college_texts(dump: str) -> pd.DataFrame:
    rows = college_comments(dump).select(["comment_id", "thread_id", "text"]).to_pandas().dropna()
    return rows.assign(id=rows.comment_id.str.removeprefix("t1_"))


def scored_in_threads(model: Model, dump: str, rows: pd.DataFrame) -> pd.Series:
    """The scores that the jobs would give these rows of the dump."""
    comments = college_comments(dump).filter(pc.field("thread_id").isin(rows.thread_id.unique()))
    comments = comments.append_column("wanted", pc.is_in(comments["comment_id"], pa.array(rows.comment_id)))
    scored = pa.concat_tables(model.score_batches([comments.take(sort_by_thread(comments))]))
    return rows.comment_id.map(scored.select(["comment_id", "score"]).to_pandas().set_index("comment_id").score)


def college_rows(dump: str, labels: str) -> pd.DataFrame:
    rows = read_codes(labels).astype({"weight": float}).merge(college_texts(dump))
    return rows.join(as_columns(rows.codes))


@cache
def _reported(data: Path) -> pd.DataFrame:
    rows = real_rows(data, [*ENGLISH_SETS, *OTHER_SETS])
    return rows[(rows.part == "reported") & rows.codes.notna()]


def category_sets(data: Path) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Two sets that people labelled, and the held-out part of our own English labels."""
    yield "EDOS dev", "threat", pd.read_csv(data / "edos/dev.csv.gz")
    chat = pd.read_csv(data / "convabuse/valid.csv.gz", keep_default_na=False)
    yield "ConvAbuse valid", "sexual_harassment", chat.assign(sexual_harassment=chat.sexual > 0.5)
    for category in CATEGORIES:
        yield "our labels", category, _reported(data).query("language == 'en'")


def language_sets(data: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """The held-out part of each random draw, by its raters' labels and by ours, and sets that were never trained on."""
    random = read_codes("random.csv.gz").rename(columns={"id": "comment_id"})[["set", "comment_id"]]
    for name, rows in _reported(data).query("language != 'en'").merge(random).groupby("set"):
        yield f"{name}, its own labels", rows.assign(label=rows.own_label)
        yield f"{name}, our labels", rows
    news = pd.read_csv(data / "detoxis/train.csv.gz")
    yield "DETOXIS", news[["text"]].assign(label=news.toxic & news.target_person)
    yield "GermEval 2021", pd.read_csv(data / "germeval2021/train.csv.gz").rename(columns={"toxic": "label"})
    yield "HateBR", pd.read_csv(data / "hatebr/all.csv.gz").rename(columns={"offensive": "label"})
