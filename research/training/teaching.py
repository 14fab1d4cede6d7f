"""The rows that the bundled `fast` learns from: every trainable text, scored by `careful`'s encoder."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from research.splits import TRAINED_ON
from research.training.made_up import with_filler
from research.training.rows import OWN_LABEL_SHARE, TARGETS, made_up_training_rows
from threadsift.features.text.folding import folding_table
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.plain_text import plain_texts
from threadsift.log import log
from threadsift.model.recipes.careful.encoder import Encoder, TunedEncoder

LONGEST_TAUGHT = 1200  # Characters. Longer texts are few, and would take much of the teacher's time.
TEACHER_SHARE = 0.5  # Of the target of a row that has a label too.
FORUM_SETS = ["cad", "cmv", "goemotions", "misogyny", "toxichat", "own_distress"]  # From Reddit, as our users' text is.
OTHER_WEIGHT = 0.4
MADE_UP_WEIGHTS = {
    "emoji": 4,
    "threats": 2,
    "denials": 2,
    "identity": 2,
    "idioms": 3,
    "game_talk": 0.5,
}  # By kind, where not 1.
FILLED_ROWS, FILLED_CHARACTERS = 14_000, 3500
FEWEST_OF_A_CATEGORY = 100  # Real ones in a language. With fewer, a head knows too few of its words.


def teacher_scores(tuned: TunedEncoder, real: pd.DataFrame) -> pd.DataFrame:
    """The encoder's probabilities for the English training rows."""
    texts = real.text[(real.part == "train") & (real.language == "en") & (real.text.str.len() <= LONGEST_TAUGHT)]
    encoder, found = Encoder(tuned, pa.cpu_count()), []
    for start in range(0, len(texts), 20_000):
        log.info("The teacher reads text %s of %s", f"{start + 1:,}", f"{len(texts):,}")
        part = pa.array(texts.iloc[start : start + 20_000])
        found.append(encoder.log_odds(plain_texts(part, own_tokens(part, folding_table()), np.ones(len(part), bool))))
    return pd.DataFrame(expit(np.concatenate(found)), texts.index, TARGETS)


def taught_rows(real: pd.DataFrame, teacher: pd.DataFrame) -> pd.DataFrame:
    real = real[real.part != "reported"]
    english, others = real[real.language == "en"], real[real.language != "en"]
    labels, taught = english[TARGETS], teacher.reindex(english.index)
    targets = (labels + TEACHER_SHARE * (taught - labels)).fillna(labels).fillna(taught)
    own = english.own_label.where(english.codes.isna() & english.set.isin(TRAINED_ON))
    targets["label"] = (targets.label + OWN_LABEL_SHARE * (own - targets.label)).fillna(own).fillna(targets.label)
    english = english.assign(**targets, weight=np.where(english.set.isin(FORUM_SETS), 1, OTHER_WEIGHT)).dropna(
        subset="label"
    )
    made_up = made_up_training_rows().assign(weight=lambda rows: rows.community.map(MADE_UP_WEIGHTS).fillna(1))
    learned = english[english.part == "train"]
    clear = pd.concat([learned[learned.codes.notna()], made_up[made_up.language == "en"]], ignore_index=True)
    filled = with_filler(clear[~clear.label.between(0.05, 0.8)], FILLED_ROWS, FILLED_CHARACTERS).assign(weight=1.0)
    others = pd.concat([others, made_up[made_up.language != "en"]], ignore_index=True)
    by_language = (_with_own_labels(rows) for _, rows in others.groupby("language"))
    return pd.concat([english, made_up[made_up.language == "en"], filled, *by_language], ignore_index=True)


def _with_own_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """The teacher reads only English. Elsewhere, what a set's raters call harmless has none of our codes."""
    targets, is_hate_set = rows[TARGETS].copy(), rows.set == "gahd"
    targets[rows.codes.isna() & (rows.own_label == 0) & ~is_hate_set] = 0
    targets["identity_attack"] = targets.identity_attack.mask(is_hate_set, rows.own_label)
    targets.loc[:, (targets[rows.set != "made_up"] >= 0.5).sum() < FEWEST_OF_A_CATEGORY] = np.nan
    return rows.assign(**targets)
