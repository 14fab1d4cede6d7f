"""Fine-tunes a transformer encoder, on labels or on the predictions of another network (its teacher).

A text is read in overlapping chunks of tokens, and its "summary" is the network's embedding of it. The network has a
linear head for each "output": first the overall score, and then each category.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from threadsift.model.recipes.careful.descent import Rows, Schedule, descend, drawn_batches
from threadsift.model.recipes.careful.encoder import Chunks
from threadsift.model.recipes.careful.network import DEVICE, Network

MOST_CHUNKS = 3  # Training reads only this many chunks of a text.
SAMPLE_TEXTS = 400  # Pruning and quantising measure the network's activations on this many texts.
SUMMARY_WEIGHT = 1.0  # The weight in the loss of matching a teacher's summaries, beside matching the targets.


@dataclass(frozen=True)
class Examples:
    """An instance holds the texts that an encoder is fine-tuned on, with an entry for each text in every field."""

    chunks: list[Chunks]
    targets: NDArray[np.float64]  # A column for each output, NaN where unknown.
    weights: NDArray[np.float64]  # A weight below 1 is the text's chance of being drawn in an epoch, to save time.
    sources: NDArray[np.int64]  # The number of each text's source. Each source has intercepts of its own.
    # A teacher's summary vector of each text, NaN where there is none. It is far more informative than the targets.
    summaries: NDArray[np.float32] | None = None

    def sample(self) -> list[Chunks]:
        """Returns the first chunk of each of up to `SAMPLE_TEXTS` random texts, half of them attacks."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.weights))
        is_attack = self.targets[rows, 0] >= 0.5
        chosen = [*rows[is_attack][: SAMPLE_TEXTS // 2], *rows[~is_attack][: SAMPLE_TEXTS // 2]]
        return [self.chunks[row][:1] for row in chosen]


def start_at_base_rates(network: Network, examples: Examples) -> None:
    """Sets each head's intercept to the rate of its output, so that the first steps need not learn that."""
    targets = examples.targets[examples.weights > 0]
    positives = np.nansum(targets, axis=0)
    known = (~np.isnan(targets)).sum(axis=0)
    smoothed_rates = (positives + 1) / (known + 2)
    network.heads.bias.data = _tensor(logit(smoothed_rates))


def fine_tune(network: Network, examples: Examples, schedule: Schedule) -> None:
    """Trains the network in place to give the examples' targets, and the teacher's summaries where there are any."""
    is_known = ~np.isnan(examples.targets)
    targets = _tensor(np.nan_to_num(examples.targets))
    # Weights below 1 already act as the chance of being drawn, so in the loss they count as 1.
    target_weights = _tensor(is_known * examples.weights.clip(1)[:, None])
    source_intercepts = torch.zeros(examples.sources.max() + 1, targets.shape[1], device=DEVICE, requires_grad=True)
    if examples.summaries is None:
        teacher_summaries = _tensor(np.full((len(targets), 1), np.nan))
    else:
        teacher_summaries = _tensor(examples.summaries)
    # A teacher's summaries may be of another size, so the network's own are projected to that size for comparison.
    projection = torch.nn.Linear(network.heads.in_features, teacher_summaries.shape[1], device=DEVICE)

    def loss(batch: Rows) -> torch.Tensor:
        logits, summaries = network([examples.chunks[row][:MOST_CHUNKS] for row in batch])
        # The sources' intercepts are not stored. Centring them leaves the overall rate to the heads, which are.
        centred_intercepts = source_intercepts - source_intercepts.mean(dim=0)
        logits = logits + centred_intercepts[examples.sources[batch]]
        target_loss = cross_entropy(logits, targets[batch], target_weights[batch], reduction="sum")
        has_teacher = ~teacher_summaries[batch, 0].isnan()
        differences = projection(summaries[has_teacher]) - teacher_summaries[batch][has_teacher]
        summary_loss = differences.square().mean(dim=1).sum()
        return (target_loss + SUMMARY_WEIGHT * summary_loss) / len(batch)

    layers = [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]
    heads = [*network.heads.parameters(), *projection.parameters(), source_intercepts]
    batches = drawn_batches(examples.weights * is_known.any(axis=1), schedule)
    descend(layers, heads, batches, loss, schedule)


def _tensor(values: NDArray[np.floating]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)
