"""Fine-tunes the teacher, a network too slow to ship, from which the bundled models learn."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn.decomposition import PCA

from research.training.rows import TARGETS
from threadsift.log import log
from threadsift.model.recipes.careful.descent import Schedule
from threadsift.model.recipes.careful.encoder import Encoder, chunked
from threadsift.model.recipes.careful.fine_tuning import Examples, fine_tune, start_at_base_rates
from threadsift.model.recipes.careful.network import Network, load_tokenizer, predict
from threadsift.model.recipes.careful.shrinking import export

BASE = "FacebookAI/roberta-base"
FROZEN_LAYERS = 3
LEARNING_RATE = 4e-5
BATCH_SIZE = 48
# The teacher also learns these codes one by one, which makes its summaries tell more.
FINER_CODES = "IPOKU"
# A harmless row that `fast` finds less suspect than this teaches little, and is drawn with this chance.
EASY_SUSPICION = 0.07
EASY_CHANCE = 0.4
# For rows without our codes, the chance of being drawn, by set and by the set's own label.
OWN_LABEL_CHANCES = {("cad", 0): 0.3, ("cad", 1): 1, ("cmv", 0): 0.4, ("cmv", 1): 1}
SAMPLE_TEXTS = 1500  # On which its activations and summaries are measured.
SUMMARY_SIZE = 64
TEXTS_IN_PART = 10_000


class Answers(NamedTuple):
    """What the teacher makes of each row."""

    probabilities: pd.DataFrame
    summaries: pd.DataFrame


def train_teacher(rows: pd.DataFrame, checkpoint: Path) -> Network:
    """`rows` are the English training rows, with their excerpts."""
    examples = _examples(rows)
    network = Network(BASE, examples.targets.shape[1])
    network.encoder.encoder.layer[:FROZEN_LAYERS].requires_grad_(False)
    start_at_base_rates(network, examples)
    fine_tune(network, examples, Schedule(LEARNING_RATE, BATCH_SIZE, checkpoint=checkpoint))
    return network


def read_all(teacher: Network, excerpts: pd.Series, folder: Path) -> Answers:
    """The teacher reads as int8 ONNX, which is twice as quick. Each finished part is kept in `folder`."""
    tokenizer, texts = load_tokenizer(BASE), as_roberta_reads(excerpts)
    sample = chunked(tokenizer, as_roberta_reads(excerpts.sample(SAMPLE_TEXTS, random_state=0)))
    tuned = export(teacher, tokenizer, sample)
    # Further heads give the main directions of its summaries.
    heads = np.vstack([tuned.heads[: len(TARGETS)], _main_directions(predict(teacher, sample)[1])])
    encoder = Encoder(tuned._replace(heads=heads), pa.cpu_count())
    folder.mkdir(exist_ok=True)
    parts = []
    for start in range(0, len(texts), TEXTS_IN_PART):
        path = folder / f"{start}.npy"
        if not path.exists():
            log.info("The teacher reads text %s of %s", f"{start + 1:,}", f"{len(texts):,}")
            np.save(folder / "new.npy", encoder.log_odds(texts[start : start + TEXTS_IN_PART]).astype(np.float32))
            (folder / "new.npy").replace(path)
        parts.append(np.load(path))
    odds, summaries = np.hsplit(np.concatenate(parts), [len(TARGETS)])
    return Answers(pd.DataFrame(expit(odds), excerpts.index, TARGETS), pd.DataFrame(summaries, excerpts.index))


def _main_directions(summaries: np.ndarray) -> np.ndarray:
    """Returns weights and an intercept for each principal component. Their variances are evened out, to a mean of 1."""
    spread = summaries.std(axis=0)
    fitted = PCA(SUMMARY_SIZE, random_state=0).fit(summaries / spread)
    deviations = np.sqrt(fitted.explained_variance_)
    weights = fitted.components_ / spread / np.sqrt(deviations * deviations.mean())[:, None]
    return np.column_stack([weights, -weights @ summaries.mean(axis=0)]).astype(np.float32)


def as_roberta_reads(excerpts: pd.Series) -> list[str]:
    """RoBERTa's pieces include spaces, and it has seldom seen one before punctuation."""
    return list(excerpts.str.replace(r" ([.,?!])", r"\1", regex=True))


def _examples(rows: pd.DataFrame) -> Examples:
    has_codes = rows.codes.notna()
    is_easy = (rows.codes == "") & (rows.label == 0) & (rows.suspicion < EASY_SUSPICION)
    by_own_label = [OWN_LABEL_CHANCES.get(key, 0.0) for key in zip(rows.set, rows.own_label, strict=True)]
    chances = np.select([is_easy, has_codes], [EASY_CHANCE, 1.0], by_own_label)

    targets = rows[TARGETS].assign(**{code: rows.codes.str.contains(code).astype(float) for code in FINER_CODES})
    targets["label"] = targets.label.fillna(rows.own_label)
    drawn = chances > 0
    chunks = chunked(load_tokenizer(BASE), as_roberta_reads(rows.excerpt[drawn]))
    sources = np.zeros(len(chunks), np.int64)  # All were labelled alike, so no set needs an intercept of its own.
    return Examples(chunks, targets[drawn].to_numpy(float), chances[drawn], sources)
