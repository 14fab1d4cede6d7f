"""The rows that the bundled models are trained, calibrated and measured on."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from research.corpora import read_corpus
from research.labels import CODES, as_columns, codes_of
from research.splits import TRAINED_ON, is_reported
from research.training.made_up import made_up_rows
from threadsift.model.training import Training
from threadsift.model_output import CATEGORIES

ENGLISH_SETS = """cad cmv jigsaw civil_comments toxic_spans goemotions davidson misogyny sbic convabuse edos
    github_incivility hatemoji hatexplain measuring_hate own_distress toxichat wiki_context""".split()  # noqa: SIM905
OTHER_SETS = {"offendes": "es", "germeval2018": "de", "gahd": "de", "told_br": "pt", "offenseval_tr": "tr"}
TARGETS = list(CODES)
UNSURE = 0.7  # The target of a comment that can be read both ways.
# Where a set's own raters judged attacks too, their label is a second opinion, and has this share of the target.
OWN_LABEL_SHARE, OWN_LABEL_SHARE_WITHOUT_TEACHER = 0.2, 0.5


def real_rows(data: Path, sets: list[str]) -> pd.DataFrame:
    """Each distinct text, with its set's `own_label`, our `codes` where there are any, and the `part` that it is in.

    The parts are `train`; `tuning`, on which settings are chosen and models blended; `natural`, random draws on which
    they are calibrated; and `reported`, on which nothing is ever chosen.
    """
    rows = pd.concat([_read(data, name) for name in sets], ignore_index=True)
    rows = rows[rows.text.fillna("").str.strip() != ""]
    random, picked = codes_of(rows, "random.csv.gz"), codes_of(rows, "picked.csv.gz")
    more = codes_of(rows, "more.csv.gz")
    lot = np.array([zlib.crc32(text.encode()) % 100 for text in rows.text])
    is_english = ~rows.source.isin(OTHER_SETS)
    parts = {
        "natural": random.notna() & (is_english | (lot >= 35)),
        "reported": rows.is_reported | random.notna() | (picked.notna() & (lot < 6)),
        "tuning": picked.notna() & (lot < 10),
    }
    rows = rows.assign(
        set=rows.source,
        own_label=rows.label.astype(float),
        codes=random.fillna(picked).fillna(more),
        part=np.select(list(parts.values()), list(parts), "train"),
        language=rows.source.map(OTHER_SETS).fillna("en"),
    )
    # Sets overlap. A text that is held out in one must not be trained on through another.
    is_repeat = (
        rows.assign(trains=rows.part == "train", unlabelled=rows.codes.isna())
        .sort_values(["trains", "unlabelled"], kind="stable")
        .text.duplicated()
    )
    rows = rows[~is_repeat.sort_index() | (rows.part != "train")]
    return rows.drop(columns=["label", "weight", "is_reported"]).join(_targets(rows)).reset_index(drop=True)


def _read(data: Path, name: str) -> pd.DataFrame:
    rows = read_corpus(data, name)
    unused = [column for column in [*CATEGORIES, "language"] if column in rows.column_names]
    return rows.drop_columns(unused).to_pandas().assign(is_reported=name in TRAINED_ON and is_reported(name, rows))


def _targets(rows: pd.DataFrame) -> pd.DataFrame:
    """Held-out rows are measured by the plain codes."""
    targets = as_columns(rows.codes, UNSURE)
    graded = rows.set.isin([*TRAINED_ON, *OTHER_SETS])
    share = np.where(rows.language == "en", OWN_LABEL_SHARE, OWN_LABEL_SHARE_WITHOUT_TEACHER)
    targets.loc[graded, "label"] += (share * (rows.own_label - targets.label))[graded]
    return targets.where(rows.part == "train", as_columns(rows.codes), axis=0)


def made_up_training_rows() -> pd.DataFrame:
    rows = made_up_rows()
    ids = rows.index.astype(str)
    kind, _, language = (column for _, column in rows.kind.str.partition(".").items())  # As in threats.es.tsv.
    named = {
        "set": "made_up",
        "comment_id": ids,
        "community": kind,
        "part": "train",
        "language": language.replace("", "en"),
    }
    return rows[["text", "codes"]].assign(**named).join(as_columns(rows.codes, UNSURE))


def as_training(rows: pd.DataFrame) -> Training:
    """The English sets were labelled alike, so they are one source. Each of the others has an intercept."""
    is_english, ids = rows.language == "en", pd.Series(range(len(rows)), rows.index).astype(str)
    in_thread = rows.set.eq("cad") & rows.part.eq("natural")  # Only these need their context.
    table = rows[["text", "language", "kind", "created_at", "day", "parent_id", *TARGETS]].assign(
        source=rows.set.mask(is_english, "english"),
        comment_id=rows.comment_id.where(in_thread, ids),
        thread_id=rows.thread_id.where(in_thread, ids),
        weight=rows.get("weight", pd.Series(1.0, rows.index)).where(rows.part == "train", 1.0),
        made_up=rows.set.isin(["made_up", "rewritten"]),
        natural=rows.part == "natural",
        unseen=is_english & (rows.part != "train"),
    )
    return Training(pa.Table.from_pandas(table, preserve_index=False))
