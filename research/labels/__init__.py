"""Real comments, model-labelled by `docs/reference/categories.md`. The README beside this file describes them."""

import hashlib
from pathlib import Path

import pandas as pd

from threadsift.model_output import CATEGORIES

# The codes that make each column true.
CODES = dict(zip(["label", *CATEGORIES], ["IPOTKS", "IPO", "TK", "H", "S", "D"], strict=True))


def read_codes(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(name), dtype=str, keep_default_na=False)


def codes_of(rows: pd.DataFrame, name: str) -> pd.Series:
    """For rows with `source`, `comment_id` and `text`, their codes in a label file. NaN where it has none."""
    digests = [hashlib.sha1(text.encode()).hexdigest()[:12] for text in rows.text]
    keys = pd.DataFrame({"set": rows.source, "id": rows.comment_id, "text_sha1": digests})
    return keys.merge(read_codes(name), how="left").codes.set_axis(rows.index)


def as_columns(codes: pd.Series, unsure: float = 1.0) -> pd.DataFrame:
    """`label` and the categories, as 1 or 0. A code that comes with U counts as `unsure`."""
    certainty = codes.str.contains("U").map({True: unsure, False: 1.0})
    return pd.DataFrame(
        {name: codes.str.contains(f"[{any_of}]").astype(float) * certainty for name, any_of in CODES.items()}
    )
