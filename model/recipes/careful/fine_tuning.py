"""Fine-tunes a BERT-like encoder with PyTorch, on a GPU where there is one."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from tokenizers import Tokenizer
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from threadsift.log import log
from threadsift.model.recipes.careful.onnx_export import to_onnx
from threadsift.model.recipes.careful.pruning import prune

LEARNING_RATE, HEAD_LEARNING_RATE, BATCH = 1e-4, 1e-3, 32
# A large set is gone through once. A smaller one gets more epochs, for enough steps.
ENOUGH_STEPS, MOST_EPOCHS, FEWEST_STEPS = 1000, 3, 60
MOST_CHUNKS = 3  # Of one text, in training.
SAMPLE_TEXTS = 400  # On which activations are watched.
KEPT_UNITS = 1 / 3  # The share of inner units that pruning leaves.
LABEL_SHARE = 0.25  # Of a target after pruning. The rest is the unpruned network's answer.
SUMMARY_WEIGHT = 1.0  # Of matching that network's summaries.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Where the processor has no 16-bit arithmetic of its own, 32 bits are faster.
HALF_PRECISION = DEVICE == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
Chunks = list[list[int]]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Examples:
    chunks: list[Chunks]
    # A column for each output, NaN where unknown. A row with none still helps after pruning.
    targets: NDArray[np.float64]
    weights: NDArray[np.float64]  # Below 1, the chance of being drawn in an epoch, which saves the time it isn't worth.
    sources: NDArray[np.int64]  # Each has intercepts of its own.

    def sample(self) -> list[Chunks]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.weights))
        attacks, others = (
            rows[(self.targets[rows, 0] >= 0.5) == label][: SAMPLE_TEXTS // 2] for label in (True, False)
        )
        return [self.chunks[row][:1] for row in (*attacks, *others)]


def load_tokenizer(base: str) -> Tokenizer:
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(base).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Network(torch.nn.Module):  # type: ignore[misc]
    """Linear heads on a summary of each chunk. For each head, a text scores as its worst chunk does."""

    def __init__(self, base: str, outputs: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        # On a CPU, dropout and fused attention each cost as much as the matrix products.
        quick = {"attention_probs_dropout_prob": 0, "hidden_dropout_prob": 0, "attn_implementation": "eager"}
        self.encoder = AutoModel.from_pretrained(base, add_pooling_layer=False, dtype=torch.float32, **quick)
        # Half of the parameters, and few rows touch each. Left alone, rare words keep their meaning.
        self.encoder.embeddings.requires_grad_(False)
        # Only the last layer's first piece reaches the heads, so the rest need not go through it.
        self.encoder.encoder.layer[-1].attention.register_forward_hook(lambda *call: (call[2][0][:, :1], *call[2][1:]))
        self.heads = torch.nn.Linear(2 * self.encoder.config.hidden_size, outputs)
        self.to(DEVICE).eval()

    def forward(self, texts: list[Chunks]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each text's log odds, and each chunk's summary."""
        owners = torch.tensor([row for row, text in enumerate(texts) for _ in text], device=DEVICE)
        summaries = self._summaries([chunk for text in texts for chunk in text])
        odds = self.heads(summaries)
        worst = odds.new_zeros(len(texts), odds.shape[1])
        return worst.scatter_reduce(0, owners[:, None].expand_as(odds), odds, "amax", include_self=False), summaries

    def _summaries(self, chunks: Chunks) -> torch.Tensor:
        """The last layer's first piece, and the mean of the layer before."""
        width = max(map(len, chunks))
        pieces = torch.tensor([chunk + [-1] * (width - len(chunk)) for chunk in chunks], device=DEVICE)
        mask = pieces >= 0
        with torch.autocast(DEVICE, torch.bfloat16, enabled=HALF_PRECISION):
            layers = self.encoder(pieces.clamp(min=0), attention_mask=mask, output_hidden_states=True).hidden_states
        mean = (layers[-2].float() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return torch.cat([layers[-1][:, 0].float(), mean], dim=1)

    def head_weights(self) -> NDArray[np.float32]:
        """A row for each head, which ends in its intercept."""
        return np.column_stack([part.detach().cpu().numpy() for part in (self.heads.weight, self.heads.bias)])


def fine_tune(network: Network, examples: Examples) -> None:
    is_known = ~np.isnan(examples.targets)
    targets, emphasis = map(_tensor, (np.nan_to_num(examples.targets), is_known * examples.weights.clip(1)[:, None]))
    drawn = examples.weights > 0
    network.heads.bias.data = _tensor(
        logit((np.nansum(examples.targets[drawn], axis=0) + 1) / (is_known[drawn].sum(axis=0) + 2))
    )
    intercepts = torch.zeros(examples.sources.max() + 1, targets.shape[1], device=DEVICE, requires_grad=True)

    def loss(batch: Rows) -> torch.Tensor:
        odds = network([examples.chunks[row][:MOST_CHUNKS] for row in batch])[0]
        odds = odds + (intercepts - intercepts.mean(dim=0))[examples.sources[batch]]
        return cross_entropy(odds, targets[batch], emphasis[batch], reduction="sum") / len(batch)

    _descend(
        "Fine-tuning", network, [intercepts], _drawn(examples.chunks, examples.weights * is_known.any(axis=1)), loss
    )


def make_smaller(network: Network, examples: Examples) -> None:
    """Prunes inner units, and then trains the network to give what it gave before.

    The last layer stays whole: it works on one piece a chunk, and so costs next to nothing.
    """
    teacher, layers = copy.deepcopy(network), network.encoder.encoder.layer[:-1]
    inputs = _inputs(network, [layer.output.dense for layer in layers], examples.sample())
    width = int(KEPT_UNITS * network.encoder.config.intermediate_size)
    for layer in layers:
        prune(layer.intermediate.dense, layer.output.dense, torch.cat(inputs.pop(layer.output.dense)), width)
    labels = _tensor(examples.targets)

    def loss(batch: Rows) -> torch.Tensor:
        texts = [examples.chunks[row][:MOST_CHUNKS] for row in batch]
        with torch.no_grad():
            taught, expected = teacher(texts)
            targets = taught.sigmoid() + LABEL_SHARE * (labels[batch] - taught.sigmoid()).nan_to_num()
        odds, summaries = network(texts)
        return (
            cross_entropy(odds, targets, reduction="sum") / len(batch)
            + SUMMARY_WEIGHT * (summaries - expected).square().mean()
        )

    _descend("Recovering from pruning", network, [], _drawn(examples.chunks, examples.weights), loss)


def _tensor(values: NDArray[np.float64]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


def _descend(
    what: str, network: Network, others: list[torch.Tensor], batches: list[Rows], loss: Callable[[Rows], torch.Tensor]
) -> None:
    """Trains the layers, and at a higher rate the heads and the `others`."""
    heads = {"params": [*network.heads.parameters(), *others], "lr": HEAD_LEARNING_RATE}
    optimiser = torch.optim.AdamW([{"params": network.encoder.encoder.parameters()}, heads], LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, len(batches) // 25, len(batches))
    for step, batch in enumerate(batches):
        if step % max(1, len(batches) // 20) == 0:
            log.info("%s on the %s, step %d of %d", what, DEVICE, step + 1, len(batches))
        loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def _drawn(texts: list[Chunks], weights: NDArray[np.float64]) -> list[Rows]:
    """The batches of all epochs."""
    rng, chances, epoch = np.random.default_rng(0), (weights / min(weights.max(), 1)).clip(max=1), 0
    batches: list[Rows] = []
    while len(batches) < (ENOUGH_STEPS if (epoch := epoch + 1) <= MOST_EPOCHS else FEWEST_STEPS):
        batches += _batches(texts, np.flatnonzero(rng.random(len(chances)) < chances), rng)
    return batches


def predict(network: Network, texts: list[Chunks]) -> NDArray[np.float64]:
    found = np.zeros((len(texts), network.heads.out_features))
    with torch.no_grad():
        for batch in _batches(texts, np.arange(len(texts)), np.random.default_rng(0)):
            found[batch] = network([texts[row] for row in batch])[0].cpu().numpy()
    return found


def _batches(texts: list[Chunks], rows: Rows, rng: np.random.Generator) -> list[Rows]:
    """In random order, each with texts of like length, so that little is spent on padding."""
    lengths = np.array([len(texts[row][0]) for row in rows]) * rng.uniform(0.9, 1.1, len(rows))
    batches = np.array_split(rows[np.argsort(lengths)], max(1, -(-len(rows) // BATCH)))
    return [batches[at] for at in rng.permutation(len(batches)) if len(batches[at])]


def export(network: Network, sample: list[Chunks]) -> bytes:
    """The encoder as int8 ONNX, with activation ranges from the sample."""
    linear = {name: part for name, part in network.encoder.named_modules() if isinstance(part, torch.nn.Linear)}
    inputs = _inputs(network, list(linear.values()), sample)
    # The mean of the batches' extremes, since the extreme of all would waste most of the 8 bits on one outlier.
    ranges = {
        name: np.mean([torch.stack(batch.aminmax(dim=0)).cpu().numpy() for batch in inputs[part]], axis=0)
        for name, part in linear.items()
    }
    weights = {name: part.cpu().numpy() for name, part in network.encoder.state_dict().items()}
    config = network.encoder.config
    return to_onnx(weights, ranges, config.num_attention_heads, config.layer_norm_eps)


def _inputs(
    network: Network, parts: list[torch.nn.Module], texts: list[Chunks]
) -> dict[torch.nn.Module, list[torch.Tensor]]:
    """What each part is given in each batch, a row for each piece."""
    seen = defaultdict(list)

    def watch(part: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        seen[part].append(inputs[0].flatten(0, 1).float())

    hooks = [part.register_forward_pre_hook(watch) for part in parts]
    predict(network, texts)
    for hook in hooks:
        hook.remove()
    return seen
