"""Runs all the steps from labelled texts to an encoder that a model can store: fine-tuning, pruning and export.

The encoder is the small transformer of the `standard` and `careful` models.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.text.folding import folding_table
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.plain_text import plain_texts
from threadsift.model.recipes.careful.descent import Schedule
from threadsift.model.recipes.careful.encoder import TunedEncoder, chunked
from threadsift.model.recipes.careful.fine_tuning import MOST_CHUNKS, Examples, fine_tune, start_at_base_rates
from threadsift.model.recipes.careful.network import Network, load_tokenizer, predict
from threadsift.model.recipes.careful.shrinking import export, prune_network

BASE = "sentence-transformers/all-MiniLM-L6-v2"  # The pretrained network to start from, unless the user names one.
SCHEDULE = Schedule(learning_rate=1e-4, batch_size=32)
# The pruned network is trained on a weighted mean of the label (this share) and the unpruned network's prediction.
LABEL_SHARE = 0.25


def tune(base: str, texts: pa.Array, targets: Array, weights: Array, sources: Array) -> TunedEncoder:
    """Fine-tunes, prunes and exports the pretrained network `base`.

    `targets` are the labels, from 0 to 1 and NaN where unknown. They have a row for each text, a column for the overall
    score and one for each category. `weights` has each text's training weight, and `sources` the number of its source.
    """
    tokenizer = load_tokenizer(base)
    every_text = np.ones(len(texts), bool)
    plain = plain_texts(texts, own_tokens(texts, folding_table()), chosen=every_text)
    examples = Examples(chunked(tokenizer, plain), targets, weights, sources)
    network = Network(base, outputs=targets.shape[1])
    start_at_base_rates(network, examples)
    fine_tune(network, examples, SCHEDULE)
    make_smaller(network, examples)
    return export(network, tokenizer, examples.sample())


def make_smaller(network: Network, examples: Examples) -> None:
    """Prunes the network in place, and then trains it to imitate its unpruned self (knowledge distillation).

    It learns to match both the unpruned network's predictions and its embedding of each text.
    """
    logits, embeddings = predict(network, [chunks[:MOST_CHUNKS] for chunks in examples.chunks])
    predictions = expit(logits.astype(np.float64))
    labels = examples.targets
    # An unknown label is NaN. Its difference becomes 0, which leaves the prediction alone as the target.
    label_differences = np.nan_to_num(labels - predictions)
    soft_targets = predictions + LABEL_SHARE * label_differences
    prune_network(network, examples.sample())
    # `fine_tune` fits an intercept for each source, which `predict` leaves out. The soft targets are mostly
    # predictions, so all texts are given source 0, which turns those intercepts off.
    same_source = np.zeros_like(examples.sources)
    distillation_examples = replace(examples, targets=soft_targets, sources=same_source, summaries=embeddings)
    fine_tune(network, distillation_examples, SCHEDULE)
