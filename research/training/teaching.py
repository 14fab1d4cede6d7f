"""The rows that the bundled models learn from: every trainable text, with its labels and the teacher's answers."""

import numpy as np
import pandas as pd

from research.splits import TRAINED_ON
from research.training.made_up import with_filler
from research.training.rows import OWN_LABEL_SHARE, TARGETS, made_up_training_rows
from research.training.slang import in_slang

TEACHER_SHARE = 0.6  # Of the target of a row that has a label too.
FORUM_SETS = ["cad", "cmv", "goemotions", "misogyny", "toxichat", "own_distress"]  # From Reddit, as our users' text is.
OTHER_WEIGHT = 0.7
MADE_UP_WEIGHTS = {
    "emoji": 4,
    "threats": 2,
    "denials": 2,
    "identity": 2,
    "idioms": 3,
    "game_talk": 0.5,
}  # By kind, where not 1.
FILLED_ROWS = 6000
FILLED_CHARACTERS = 3500
FEWEST_OF_A_CATEGORY = 100  # Real ones in a language. With fewer, a head knows too few of its words.


def with_taught_targets(english: pd.DataFrame, teacher: pd.DataFrame) -> pd.DataFrame:
    """Mixes the teacher's probabilities into the rows' targets. Rows that it has not read keep their labels."""
    labels, taught = english[TARGETS], teacher.reindex(english.index)
    targets = (labels + TEACHER_SHARE * (taught - labels)).fillna(labels).fillna(taught)
    own = english.own_label.where(english.codes.isna() & english.set.isin(TRAINED_ON))
    targets["label"] = (targets.label + OWN_LABEL_SHARE * (own - targets.label)).fillna(own).fillna(targets.label)
    return english.assign(**targets).dropna(subset="label")


def rows_for_fast(real: pd.DataFrame, teacher: pd.DataFrame) -> pd.DataFrame:
    real = real[real.part != "reported"]
    english, others = with_taught_targets(real[real.language == "en"], teacher), real[real.language != "en"]
    english = english.assign(weight=np.where(english.set.isin(FORUM_SETS), 1, OTHER_WEIGHT))
    learned = english[english.part == "train"]
    slang = in_slang(learned.text)
    rewritten = learned.loc[slang.index].assign(text=slang, set="rewritten")
    made_up = made_up_training_rows().assign(weight=lambda rows: rows.community.map(MADE_UP_WEIGHTS).fillna(1))
    clear = pd.concat([learned[learned.codes.notna()], made_up[made_up.language == "en"]], ignore_index=True)
    filled = with_filler(clear[~clear.label.between(0.05, 0.8)], FILLED_ROWS, FILLED_CHARACTERS).assign(weight=1.0)
    others = pd.concat([others, made_up[made_up.language != "en"]], ignore_index=True)
    by_language = (_with_own_labels(rows) for _, rows in others.groupby("language"))
    return pd.concat([english, rewritten, made_up[made_up.language == "en"], filled, *by_language], ignore_index=True)


def _with_own_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """The teacher reads only English. Elsewhere, what a set's raters call harmless has none of our codes."""
    targets, is_hate_set = rows[TARGETS].copy(), rows.set == "gahd"
    targets[rows.codes.isna() & (rows.own_label == 0) & ~is_hate_set] = 0
    targets["identity_attack"] = targets.identity_attack.mask(is_hate_set, rows.own_label)
    targets.loc[:, (targets[rows.set != "made_up"] >= 0.5).sum() < FEWEST_OF_A_CATEGORY] = np.nan
    return rows.assign(**targets)
