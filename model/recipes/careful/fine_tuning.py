"""Fine-tunes a BERT-like encoder with PyTorch, on a GPU where there is one."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

from threadsift.log import log
from threadsift.model.recipes.careful.onnx_export import to_onnx
from threadsift.model.recipes.careful.pruning import prune

EPOCHS, LEARNING_RATE, HEAD_LEARNING_RATE, BATCH = 3, 1.2e-4, 1e-3, 32
FEWEST_STEPS = 60  # A small set is gone through more often.
MOST_CHUNKS = 3  # Of one text, in training.
SAMPLE_TEXTS = 400  # On which activations are watched.
KEPT_UNITS, PRUNED_AT = 1 / 3, 0.36  # The share of inner units that stay, and of the steps taken before the rest go.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Where the processor has no 16-bit arithmetic of its own, 32 bits are faster.
HALF_PRECISION = DEVICE == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
Chunks = list[list[int]]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Examples:
    chunks: list[Chunks]
    targets: NDArray[np.float64]  # A column for each output, NaN where unknown.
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

    def forward(self, texts: list[Chunks]) -> torch.Tensor:
        owners = torch.tensor([row for row, text in enumerate(texts) for _ in text], device=DEVICE)
        odds = self.heads(self._summaries([chunk for text in texts for chunk in text]))
        worst = odds.new_zeros(len(texts), odds.shape[1])
        return worst.scatter_reduce(0, owners[:, None].expand_as(odds), odds, "amax", include_self=False)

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
    """Part of the way through, the network is pruned, and the remaining steps make up for that."""
    known = ~np.isnan(examples.targets) * examples.weights.clip(1)[:, None]
    targets, emphasis = (
        torch.tensor(part, dtype=torch.float32, device=DEVICE) for part in (np.nan_to_num(examples.targets), known)
    )
    drawn = examples.weights > 0
    rates = (np.nansum(examples.targets[drawn], axis=0) + 1) / (np.count_nonzero(known[drawn], axis=0) + 2)
    network.heads.bias.data = torch.tensor(logit(rates), dtype=torch.float32, device=DEVICE)
    intercepts = torch.zeros(examples.sources.max() + 1, len(rates), device=DEVICE, requires_grad=True)

    batches = _drawn(examples)
    schedule = np.interp(range(len(batches)), [-1, len(batches) / 25, len(batches)], [0, 1, 0])
    for step, batch in enumerate(batches):
        if step == (pruned_at := int(PRUNED_AT * len(batches))):
            _prune(network, examples.sample())
        if step in (0, pruned_at):
            groups = network.encoder.encoder.parameters(), [*network.heads.parameters(), intercepts]
            optimiser = torch.optim.AdamW([{"params": group} for group in groups], fused=True)
        if step % max(1, len(batches) // 20) == 0:
            log.info("Fine-tuning on the %s, step %d of %d", DEVICE, step + 1, len(batches))
        for group, rate in zip(optimiser.param_groups, (LEARNING_RATE, HEAD_LEARNING_RATE), strict=True):
            group["lr"] = rate * schedule[step]
        odds = network([examples.chunks[row][:MOST_CHUNKS] for row in batch])
        odds = odds + (intercepts - intercepts.mean(dim=0))[examples.sources[batch]]
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            odds, targets[batch], emphasis[batch], reduction="none"
        )
        losses.sum(dim=1).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()


def _prune(network: Network, sample: list[Chunks]) -> None:
    """The last layer stays whole: it works on one piece a chunk, and so costs next to nothing."""
    layers = network.encoder.encoder.layer[:-1]
    inputs = _inputs(network, [layer.output.dense for layer in layers], sample)
    width = int(KEPT_UNITS * network.encoder.config.intermediate_size)
    for layer in layers:
        prune(layer.intermediate.dense, layer.output.dense, torch.cat(inputs[layer.output.dense]), width)


def _drawn(examples: Examples) -> list[Rows]:
    """The batches of all epochs."""
    rng, chances, epoch = np.random.default_rng(0), (examples.weights / min(examples.weights.max(), 1)).clip(max=1), 0
    batches: list[Rows] = []
    while (epoch := epoch + 1) <= EPOCHS or len(batches) < FEWEST_STEPS:
        batches += _batches(examples.chunks, np.flatnonzero(rng.random(len(chances)) < chances), rng)
    return batches


def predict(network: Network, texts: list[Chunks]) -> NDArray[np.float64]:
    found = np.zeros((len(texts), network.heads.out_features))
    with torch.no_grad():
        for batch in _batches(texts, np.arange(len(texts)), np.random.default_rng(0)):
            found[batch] = network([texts[row] for row in batch]).cpu().numpy()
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
