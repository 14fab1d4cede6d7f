"""Distils the teacher into the small encoder that `standard` and `careful` share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from research.training.made_up import with_filler
from research.training.rows import TARGETS, made_up_training_rows
from research.training.slang import in_slang
from research.training.teacher import Answers
from research.training.teaching import with_taught_targets
from threadsift.features.text.folding import folding_table
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.plain_text import plain_texts
from threadsift.model.recipes.careful.descent import Schedule
from threadsift.model.recipes.careful.encoder import TunedEncoder, chunked
from threadsift.model.recipes.careful.fine_tuning import Examples, fine_tune, start_at_base_rates
from threadsift.model.recipes.careful.network import Network, load_tokenizer
from threadsift.model.recipes.careful.shrinking import export, prune_network
from threadsift.model.recipes.careful.tuning import BASE

WHOLE = Schedule(learning_rate=2e-4, batch_size=64)
PRUNED = Schedule(learning_rate=2e-4, batch_size=64, epochs=2, seed=1)
# A row with no target above this teaches little, and is drawn in an epoch with this chance.
EASY_TARGET = 0.03
EASY_CHANCE = 0.35
FILLED_ROWS = 2000
FILLED_CHARACTERS = 200


def train_student(rows: pd.DataFrame, teacher: Answers, folder: Path) -> TunedEncoder:
    """`rows` are the English training rows, with their excerpts. Checkpoints go into `folder`."""
    examples = examples_of(rows, teacher)
    network = Network(BASE, len(TARGETS))
    network.encoder.embeddings.requires_grad_(True)  # With this much text, even rare words are worth moving.
    start_at_base_rates(network, examples)
    fine_tune(network, examples, replace(WHOLE, checkpoint=folder / "student.pt"))
    prune_network(network, examples.sample())
    fine_tune(network, examples, replace(PRUNED, checkpoint=folder / "pruned.pt"))
    return export(network, load_tokenizer(BASE), examples.sample())


def examples_of(rows: pd.DataFrame, teacher: Answers) -> Examples:
    """A row that is rewritten in slang keeps the teacher's answers for the original."""
    real = with_taught_targets(rows, teacher.probabilities)
    slang = in_slang(real.excerpt)
    rewritten = real.loc[slang.index].assign(excerpt=_plain(slang))
    made_up = made_up_training_rows().query("language == 'en'")
    labelled = pd.concat([real[real.codes.notna()], made_up], ignore_index=True)
    others = pd.concat([made_up, with_filler(labelled, FILLED_ROWS, FILLED_CHARACTERS)])
    others = others.assign(excerpt=_plain(others.text))

    taught = pd.concat([real, rewritten])
    is_easy = (taught[TARGETS] < EASY_TARGET).all(axis=1)
    chances = np.append(np.where(is_easy, EASY_CHANCE, 1), np.ones(len(others)))
    summaries = teacher.summaries.reindex([*taught.index, *[-1] * len(others)]).to_numpy(np.float32)
    every = pd.concat([taught, others])
    chunks = chunked(load_tokenizer(BASE), list(every.excerpt))
    return Examples(chunks, every[TARGETS].to_numpy(float), chances, np.zeros(len(every), np.int64), summaries)


def _plain(texts: pd.Series) -> list[str]:
    column = pa.array(texts)
    return plain_texts(column, own_tokens(column, folding_table()), np.ones(len(column), bool))
