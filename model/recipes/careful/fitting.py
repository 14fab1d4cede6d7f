"""Fits the `careful` recipe: `fast` and an encoder, blended and calibrated on threads that neither has seen."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.text.plain_text import plain_texts
from threadsift.log import log
from threadsift.model.recipes.careful.detector import FAST, Careful, blended
from threadsift.model.recipes.careful.encoder import Encoder, chunked
from threadsift.model.recipes.careful.fine_tuning import (
    Examples,
    Network,
    export,
    fine_tune,
    load_tokenizer,
    make_narrow,
)
from threadsift.model.recipes.context_adjustment_fit import FOLDS, fit_nudge
from threadsift.model.recipes.fast import fitting as fast_fit
from threadsift.model.recipes.fast.stages import is_core, source_columns
from threadsift.model.scoring import Model
from threadsift.model.training import Training

BASE = "sentence-transformers/all-MiniLM-L6-v2"
THREADS = pa.cpu_count()
SHORT_WORDS, MOST_SHORT, MOST_LONG = 25, 40_000, 3_000
REAL_TEXT_WEIGHT, MENTION_SHARE = 2, 0.25


@dataclass(frozen=True)
class Tuned:
    graph: bytes
    tokenizer: str
    head: Array


def fit(training: Training) -> Model:
    """The encoder never sees a quarter of the task's own threads, which are left to calibrate on."""
    unseen = (training.folds(FOLDS) == 0) & is_core(training)
    replace(training, set_aside=~unseen)  # Refuses too few labels now, not after the fine-tuning.
    fast, tuned = fast_fit.fit_with_held_out(training), tune(training, training.weights * ~unseen)
    return blend(training, fast, tuned, clear_head(training, tuned, ~unseen), unseen)


def tune(training: Training, weights: Array) -> Tuned:
    base, sources = training.encoder or BASE, np.unique(training.sources, return_inverse=True)[1]
    tokenizer, network = load_tokenizer(base), Network(base)
    examples = Examples(chunked(tokenizer, _plain(training.texts)), training.labels, weights, sources)
    fine_tune(network, examples)
    make_narrow(network, examples)
    on_first_piece = network.head.weight.detach().cpu().numpy()[0]
    head = np.concatenate([on_first_piece, np.zeros(len(on_first_piece) + 1)])
    return Tuned(export(network, examples.sample()), tokenizer.to_str(), head)


def clear_head(training: Training, tuned: Tuned, rows: Array) -> Array:
    """Tells the clear cases from real harmless text, above all from the short remarks that look most like them.

    It is fitted on the finished encoder: fine-tuning hard on such cases spoils the ranking of real comments.
    """
    if not training.clear_cases:
        return np.append(np.zeros(len(tuned.head) - 1), -np.inf)
    texts, rng = np.array(_plain(training.texts), object), np.random.default_rng(0)
    is_clear, is_short = training.sources == training.clear_cases, np.array([t.count(" ") < SHORT_WORDS for t in texts])
    rows = rows & (training.weights > 0)
    short, long = (
        rng.permutation(np.flatnonzero(rows & ~is_clear & ~training.labels & k)) for k in (is_short, ~is_short)
    )
    chosen = np.concatenate([np.flatnonzero(rows & is_clear), short[:MOST_SHORT], long[:MOST_LONG]])
    # Tweets open with a mention, which must not count for either side.
    texts = np.where(rng.random(len(texts)) < MENTION_SHARE, "@user " + texts, texts)
    log.info("Reading %s texts to learn the clear cases from", f"{len(chosen):,}")
    batches = Encoder(tuned.graph, tuned.tokenizer, THREADS).summaries(list(texts[chosen]))
    places, summaries = map(np.concatenate, zip(*batches, strict=True))
    owners, mean, spread = chosen[places], summaries.mean(axis=0), summaries.std(axis=0).clip(1e-3)
    weights = np.where(is_clear, training.weights, REAL_TEXT_WEIGHT)[owners]
    fitted = LogisticRegression(C=0.01, max_iter=300).fit((summaries - mean) / spread, training.labels[owners], weights)
    slopes = fitted.coef_[0] / spread
    return np.append(slopes, fitted.intercept_[0] - slopes @ mean)


def _plain(texts: pa.Array) -> list[str]:
    return plain_texts(texts, new_lexicon().folding)


def blend(training: Training, fast: fast_fit.Fitted, tuned: Tuned, clear: Array, unseen: Array) -> Model:
    heads, encoded, fast_odds = np.stack([tuned.head, clear]), np.zeros(len(unseen)), logit(fast.held_out)
    encoder = Encoder(tuned.graph, tuned.tokenizer, THREADS)
    encoded[unseen], _ = encoder.log_odds(_plain(training.texts.filter(unseen)), heads)
    rows = unseen & is_core(training) & (training.weights > 0)
    inputs = np.column_stack([encoded[rows], fast_odds[rows], source_columns(training, rows)])
    slopes = LogisticRegression().fit(inputs, training.labels[rows]).coef_[0, :2].clip(0.01)

    judged = replace(training, set_aside=~unseen)
    slope, intercept = judged.calibration(blended(np.append(slopes, 0), encoded, fast_odds))
    line = np.append(slope * slopes, intercept)
    context, held_out = fit_nudge(
        judged, fast.vectors, blended(line, encoded, fast_odds), np.full(len(unseen), -np.inf)
    )
    arrays = {
        **{FAST + name: array for name, array in fast.model.detector.arrays.items()},
        "graph": np.frombuffer(tuned.graph, np.uint8),
        "tokenizer": np.frombuffer(tuned.tokenizer.encode(), np.uint8),
        "heads": heads,
        "blend": line,
        **context,
    }
    threshold, notes = judged.operating_point(held_out)
    detector = Careful({"window": training.window, "gate": 0.0}, arrays)
    return Model("careful", detector, threshold, notes | {"encoder": training.encoder or BASE})
