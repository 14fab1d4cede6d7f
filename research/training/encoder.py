"""Fine-tunes the encoder of the bundled `careful`."""

import numpy as np
import pandas as pd
import pyarrow as pa

from research.training.made_up import with_filler
from research.training.rows import TARGETS, made_up_training_rows
from threadsift.model.recipes.careful.encoder import TunedEncoder
from threadsift.model.recipes.careful.tuning import BASE, tune

# For rows without our codes, the chance of being drawn in an epoch, by set and by the set's own label.
CHANCES = {("cad", 0): 0.7, ("cad", 1): 1, ("cmv", 0): 0.15, ("cmv", 1): 1, ("goemotions", 0): 0.2}
# The rest have no label. They help the pruned network to imitate the whole one.
UNLABELLED_CHANCES = {
    "goemotions": 0.2,
    "misogyny": 0.7,
    "own_distress": 0.5,
    "wiki_context": 0.15,
    "github_incivility": 0.1,
}
FILLED_ROWS, FILLED_CHARACTERS = 1500, 250  # The encoder reads a long text in chunks, so these need fill only one.


def tune_on(real: pd.DataFrame) -> TunedEncoder:
    real = real[(real.part == "train") & (real.language == "en")]
    made_up = made_up_training_rows().query("language == 'en'")
    labelled = pd.concat([real[real.codes.notna()], made_up], ignore_index=True).assign(weight=1.0)
    others = real[real.codes.isna()]
    others = others.assign(weight=[CHANCES.get(key, 0.0) for key in zip(others.set, others.own_label, strict=True)])
    # These sets have no categories, but what they call harmless has none of ours.
    others = others.assign(**dict.fromkeys(TARGETS, others.own_label.where(others.own_label == 0))).assign(
        label=others.own_label
    )
    unlabelled = others[others.weight == 0].assign(
        weight=others.set.map(UNLABELLED_CHANCES), **dict.fromkeys(TARGETS, np.nan)
    )
    others = pd.concat([others, unlabelled])
    rows = pd.concat([labelled, with_filler(labelled, FILLED_ROWS, FILLED_CHARACTERS), others[others.weight > 0]])
    sources = np.zeros(len(rows), np.int64)  # All were labelled alike, so no set needs an intercept of its own.
    return tune(BASE, pa.array(rows.text), rows[TARGETS].to_numpy(float), rows.weight.to_numpy(), sources)
