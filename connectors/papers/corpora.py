"""Reads the four public data sets that `threadsift papers` runs on into the `LABELLED` schema.

A label of 1 means an attack on a person, as nearly as each set can say it.
"""

import codecs
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from threadsift.errors import ThreadsiftError
from threadsift.schemas import LABELLED, conform, without_lone_surrogates

Readers = Mapping[str, Callable[[Path], pd.DataFrame]]


def read_corpus(folder: Path, name: str, readers: Readers | None = None) -> pa.Table:
    """Reads the data set `name` from the subfolder of `folder` that has that name."""
    try:
        rows = (readers or READERS)[name](folder / name)
    except FileNotFoundError as error:
        raise ThreadsiftError(f"{error.filename} is missing. docs/reference/papers.md lists the files.") from error
    return as_labelled(rows, name)


def as_labelled(rows: pd.DataFrame, source: str) -> pa.Table:
    """Converts rows with `text`, `label`, and optionally ids and `seconds` since 1970, to the `LABELLED` schema."""
    rows = rows.reset_index(drop=True)
    ids = rows.get("comment_id", rows.index.to_series()).astype(str)
    seconds = pd.Series(rows.get("seconds", 0), index=rows.index).fillna(0)
    rows = rows.assign(
        source=source,
        comment_id=ids,
        thread_id=rows.get("thread_id", ids).fillna(ids),
        kind=rows.get("kind", "comment"),
        created_at=pd.to_datetime(seconds, unit="s", utc=True),
        day=lambda rows: rows.created_at.dt.date,
        status="visible",
        label=rows.label.astype("boolean"),
    )
    return conform(pa.Table.from_pandas(rows.drop_duplicates("comment_id"), preserve_index=False), LABELLED)


def _read_cad(folder: Path) -> pd.DataFrame:
    """Reads the train and dev splits of CAD, the Contextual Abuse Dataset. `community` names each row's split.

    A post's title opens its thread, and its body follows as a comment.
    """
    splits = []
    for split, links_file in ("train", "threads_train_partial.csv"), ("dev", "threads_dev.csv"):
        texts = pd.read_csv(folder / f"cad_v1_1_{split}.tsv", sep="\t", keep_default_na=False)
        links = pd.read_csv(folder / links_file, dtype=str).drop_duplicates("info_id")
        splits.append(texts.merge(links, how="left", left_on="id", right_on="info_id").assign(community=split))
    rows = pd.concat(splits, ignore_index=True)
    # A post's title and body have the ids POST-title and POST-post. For a comment, `post_id` is missing.
    post_id = rows.id.str.extract(r"(.*)-(?:title|post)")[0]
    is_title = rows.id.str.endswith("-title")
    return pd.DataFrame(
        {
            "comment_id": rows.id.str.removesuffix("-title"),
            "thread_id": post_id.fillna(rows["info_id.link"]),
            "parent_id": post_id.fillna(rows["info_id.parent"]).mask(is_title),
            "kind": is_title.map({True: "post", False: "comment"}),
            "community": rows.community,
            "author": rows.meta_author.mask(rows.meta_author == "[deleted]"),
            "seconds": rows.meta_created_utc.astype(float),
            "text": rows.text.str.replace(r" ?\[linebreak\] ?", "\n", regex=True),
            "label": rows.labels.str.contains("PersonDirectedAbuse"),
        }
    )


def _read_impermium(folder: Path) -> pd.DataFrame:
    """Reads Impermium's insults. Each text is stored in quotation marks and with backslash escapes."""
    rows = pd.read_csv(folder / "train.csv")
    return pd.DataFrame({"text": rows.Comment.str[1:-1].map(_unescape), "label": rows.Insult == 1})


def _unescape(text: str) -> str:
    """Undoes one or two rounds of backslash escapes. Rows escaped twice spell UTF-8 bytes, the others characters."""

    def decode_bytes(escapes: re.Match[str]) -> str:
        return bytes.fromhex(escapes[0].replace(r"\\x", "")).decode(errors="replace")

    def decode_character(escape: re.Match[str]) -> str:
        return codecs.decode("\\" + escape[1], "unicode_escape")

    text = re.sub(r"(?:\\\\x[0-9a-f]{2})+", decode_bytes, text)
    text = re.sub(r"\\+([nrt'\"]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})", decode_character, text)
    return without_lone_surrogates(text)


def _read_olid(folder: Path) -> pd.DataFrame:
    """Reads OLID's tweets. The label is true for an offence that is aimed at an individual."""
    rows = pd.read_csv(folder / "olid-training-v1.0.tsv", sep="\t")
    return pd.DataFrame({"comment_id": rows.id, "text": rows.tweet, "label": rows.subtask_c == "IND"})


def _read_conda(folder: Path) -> pd.DataFrame:
    """Reads CONDA's game chat. `chatTime` counts seconds from the start of the match, and is negative before it."""
    rows = pd.read_csv(folder / "CONDA_train.csv", keep_default_na=False)
    return pd.DataFrame(
        {
            "comment_id": rows.Id,
            "thread_id": rows.matchId.astype(str),
            "seconds": rows.chatTime + 3600,  # The added hour keeps the times positive.
            "text": rows.utterance.str.replace(" [SEPA] ", "\n"),
            "label": rows.intentClass.isin(["E", "I"]),  # Explicit or implicit toxicity.
        }
    )


READERS: Readers = {"cad": _read_cad, "conda": _read_conda, "impermium": _read_impermium, "olid": _read_olid}
