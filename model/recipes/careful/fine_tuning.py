"""Fine-tunes a BERT-like encoder with PyTorch, on a GPU where there is one."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from threadsift.log import log
from threadsift.model.recipes.careful.onnx_export import to_onnx
from threadsift.model.recipes.careful.pruning import narrow

EPOCHS, LEARNING_RATE, BATCH = 2, 1e-4, 32
FEWEST_STEPS = 60  # A small set is gone through more often.
MOST_CHUNKS = 3  # Of one text, in training.
SAMPLE_TEXTS = 400  # On which activations are watched.
KEPT_UNITS, RECOVERY_STEPS, PIECES_WEIGHT = 1 / 3, 400, 10
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Chunks = list[list[int]]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Examples:
    chunks: list[Chunks]
    labels: NDArray[np.bool_]
    weights: NDArray[np.float64]  # Below 1, the chance of being drawn in an epoch, which saves the time it isn't worth.
    sources: NDArray[np.int64]  # Each has an intercept of its own.

    def sample(self) -> list[Chunks]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.weights))
        attacks, others = (rows[self.labels[rows] == label][: SAMPLE_TEXTS // 2] for label in (True, False))
        return [self.chunks[row][:1] for row in (*attacks, *others)]


def load_tokenizer(base: str) -> Tokenizer:
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(base).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Network(torch.nn.Module):  # type: ignore[misc]
    """A linear head on each chunk's first piece. A text is as hostile as its worst chunk."""

    def __init__(self, base: str) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.encoder = AutoModel.from_pretrained(
            base, add_pooling_layer=False, dtype=torch.float32, attention_probs_dropout_prob=0
        )
        # Half of the parameters, and few rows touch each. Left alone, rare words keep their meaning.
        self.encoder.embeddings.requires_grad_(False)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, 1, bias=False)
        self.to(DEVICE).eval()

    def forward(self, texts: list[Chunks]) -> torch.Tensor:
        owners = torch.tensor([row for row, text in enumerate(texts) for _ in text], device=DEVICE)
        odds, _ = self.read([chunk for text in texts for chunk in text])
        return odds.new_zeros(len(texts)).scatter_reduce(0, owners, odds, "amax", include_self=False)

    def read(self, chunks: Chunks) -> tuple[torch.Tensor, torch.Tensor]:
        """Each chunk's log odds, and what the last layer makes of each piece."""
        width = max(map(len, chunks))
        pieces = torch.tensor([chunk + [-1] * (width - len(chunk)) for chunk in chunks], device=DEVICE)
        mask = pieces >= 0
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            hidden = self.encoder(pieces.clamp(min=0), attention_mask=mask).last_hidden_state.float()
        return self.head(hidden[:, 0])[:, 0], hidden[mask]


def fine_tune(network: Network, examples: Examples) -> None:
    weights = examples.weights
    attacks, others = (np.bincount(examples.sources, weights * (examples.labels == label)) + 1 for label in (1, 0))
    intercepts = torch.tensor(np.log(attacks / others), dtype=torch.float32, device=DEVICE, requires_grad=True)
    labels, emphasis = (
        torch.tensor(part, dtype=torch.float32, device=DEVICE) for part in (examples.labels, weights.clip(1))
    )

    def loss(batch: Rows) -> torch.Tensor:
        odds = network([examples.chunks[row][:MOST_CHUNKS] for row in batch]) + intercepts[examples.sources[batch]]
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, labels[batch], emphasis[batch])

    network.train()
    _descend("Fine-tuning", network, [network.head.weight, intercepts], _drawn(examples), loss)
    network.eval()


def make_narrow(network: Network, examples: Examples) -> None:
    """Takes out inner units, and then trains the network to give what it gave before.

    The last layer stays whole: it works on one piece a chunk, and so costs next to nothing.
    """
    wide, layers = copy.deepcopy(network), network.encoder.encoder.layer[:-1]
    inputs = _inputs(network, [layer.output.dense for layer in layers], examples.sample())
    width = int(KEPT_UNITS * network.encoder.config.intermediate_size)
    for layer in layers:
        narrow(layer.intermediate.dense, layer.output.dense, torch.cat(inputs[layer.output.dense]), width)

    def loss(batch: Rows) -> torch.Tensor:
        chunks = [examples.chunks[row][0] for row in batch]
        with torch.no_grad():
            odds, pieces = wide.read(chunks)
        found_odds, found_pieces = network.read(chunks)
        return (found_odds - odds).square().mean() + PIECES_WEIGHT * (found_pieces - pieces).square().mean()

    _descend("Narrowing", network, [], _drawn(examples)[:RECOVERY_STEPS], loss)


def _descend(
    what: str, network: Network, fresh: list[torch.Tensor], batches: list[Rows], loss: Callable[[Rows], torch.Tensor]
) -> None:
    """Trains the layers, and the `fresh` parameters at a higher rate."""
    groups = [{"params": network.encoder.encoder.parameters()}, {"params": fresh, "lr": 2e-3}]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, len(batches) // 16, len(batches))
    for step, batch in enumerate(batches):
        if step % max(1, len(batches) // 20) == 0:
            log.info("%s on the %s, step %d of %d", what, DEVICE, step + 1, len(batches))
        loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        network.zero_grad()
        optimiser.zero_grad()


def _drawn(examples: Examples) -> list[Rows]:
    """The batches of all epochs."""
    rng, chances, epoch = np.random.default_rng(0), (examples.weights / min(examples.weights.max(), 1)).clip(max=1), 0
    batches: list[Rows] = []
    while (epoch := epoch + 1) <= EPOCHS or len(batches) < FEWEST_STEPS:
        batches += _batches(examples.chunks, np.flatnonzero(rng.random(len(chances)) < chances), rng)
    return batches


def predict(network: Network, texts: list[Chunks]) -> NDArray[np.float64]:
    found = np.zeros(len(texts))
    with torch.no_grad():
        for batch in _batches(texts, np.arange(len(texts)), np.random.default_rng(0)):
            found[batch] = network([texts[row] for row in batch]).cpu().numpy()
    return found


def _batches(texts: list[Chunks], rows: Rows, rng: np.random.Generator) -> list[Rows]:
    """In random order, each with texts of like length, so that little is spent on padding."""
    lengths = np.array([len(texts[row][0]) for row in rows]) * rng.uniform(0.8, 1.2, len(rows))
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
