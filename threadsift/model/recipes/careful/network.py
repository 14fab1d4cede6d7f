"""Defines the trainable form of the encoder: a BERT-like network with linear heads, in PyTorch.

It runs on a GPU where there is one. A text is split into word pieces (the tokenizer's units), and those into
overlapping chunks. A chunk's "summary" is its embedding. The "outputs" are the overall score and the categories.
"""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

from threadsift.model.recipes.careful.encoder import CHUNK, Chunks

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Where the processor has no 16-bit arithmetic of its own, 32 bits are faster.
HALF_PRECISION = DEVICE == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
ROW_LENGTH = CHUNK + 2  # The longest chunk, with its opening and closing pieces.
TEXTS_AT_ONCE = 48


def load_tokenizer(base: str) -> Tokenizer:
    """Returns the tokenizer of the pretrained network `base`, set neither to pad nor to truncate."""
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(base).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Network(torch.nn.Module):  # type: ignore[misc]
    """A network is a pretrained encoder with a linear head for each output, which reads each chunk's summary.

    For each head, a text scores as its highest chunk does.
    """

    def __init__(self, base: str, outputs: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.encoder = AutoModel.from_pretrained(base, add_pooling_layer=False, dtype=torch.float32)
        # The embeddings are frozen. Few examples would update each one, and frozen rare words keep their meaning.
        self.encoder.embeddings.requires_grad_(False)
        self.heads = torch.nn.Linear(2 * self.encoder.config.hidden_size, outputs)
        self.to(DEVICE).eval()  # This turns dropout off, which on a CPU costs as much as the matrix products.

    @property
    def first_position(self) -> int:
        """Returns the position id of a chunk's first piece: 0 for BERT, and one past the padding id for RoBERTa."""
        return int(getattr(self.encoder.embeddings, "padding_idx", -1)) + 1

    def forward(self, texts: list[Chunks]) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each text's log odds, and the mean of its chunks' summaries."""
        chunks: Chunks = []
        text_numbers: list[int] = []
        for number, text in enumerate(texts):
            chunks += text
            text_numbers += [number] * len(text)
        text_of_chunk = torch.tensor(text_numbers, device=DEVICE)
        summaries = self._summaries(chunks)
        logits = _reduce_by_text(self.heads(summaries), text_of_chunk, "amax")
        return logits, _reduce_by_text(summaries, text_of_chunk, "mean")

    def head_weights(self) -> NDArray[np.float32]:
        """Returns a row for each head, which ends in its intercept."""
        return np.column_stack([part.detach().cpu().numpy() for part in (self.heads.weight, self.heads.bias)])

    def _summaries(self, chunks: Chunks) -> torch.Tensor:
        """Returns each chunk's summary: its first piece's vector in the last layer, and its mean in the one before."""
        pieces, positions, chunk_of_piece = (torch.tensor(matrix, device=DEVICE) for matrix in _packed(chunks))
        # This mask has a row for each chunk, and a column for each position of the flattened `pieces`.
        in_chunk = chunk_of_piece.flatten() == torch.arange(len(chunks), device=DEVICE)[:, None]
        first_pieces = in_chunk.int().argmax(dim=1)
        hidden = self.encoder.embeddings(
            input_ids=pieces, token_type_ids=torch.zeros_like(pieces), position_ids=positions + self.first_position
        )
        # Several chunks share a row, so the attention mask lets a piece attend only to those of its own chunk.
        in_same_chunk = chunk_of_piece[:, None, :, None] == chunk_of_piece[:, None, None, :]
        *layers, last = self.encoder.encoder.layer
        with torch.autocast(DEVICE, torch.bfloat16, enabled=HALF_PRECISION):
            for layer in layers:
                hidden = _feed_forward(layer, _attend(layer, hidden, in_same_chunk), hidden)
            # Only a chunk's first piece reaches the heads, so the others need not finish the last layer.
            attended = _attend(last, hidden, in_same_chunk).flatten(0, 1)
            hidden = hidden.flatten(0, 1)
            first = _feed_forward(last, attended[first_pieces], hidden[first_pieces])
        mean = (in_chunk / in_chunk.sum(dim=1, keepdim=True)) @ hidden.float()
        return torch.cat([first.float(), mean], dim=1)


def predict(network: Network, texts: list[Chunks]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns each text's log odds and summary."""
    with torch.no_grad():
        results = [network(texts[start : start + TEXTS_AT_ONCE]) for start in range(0, len(texts), TEXTS_AT_ONCE)]
    logits, summaries = zip(*results, strict=True)
    return torch.cat(logits).cpu().numpy(), torch.cat(summaries).cpu().numpy()


def inputs_of(
    network: Network, parts: list[torch.nn.Module], texts: list[Chunks]
) -> dict[torch.nn.Module, list[torch.Tensor]]:
    """Runs the network on `texts`, and returns the input of each of its `parts` in each batch, a row for each piece."""
    recorded = defaultdict(list)

    def record(part: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        recorded[part].append(inputs[0].flatten(0, -2).float())

    hooks = [part.register_forward_pre_hook(record) for part in parts]
    predict(network, texts)
    for hook in hooks:
        hook.remove()
    return recorded


def _packed(chunks: Chunks) -> NDArray[np.int64]:
    """Packs chunks side by side into rows, so that little time goes on padding.

    Returns three matrices: the pieces, their positions in their chunks, and their chunks' numbers (-1 for padding).
    """
    packed = np.zeros((3, len(chunks), ROW_LENGTH), np.int64)
    pieces, positions, chunk_of_piece = packed
    chunk_of_piece[:] = -1
    filled = np.zeros(len(chunks), np.int64)
    longest_first = np.argsort([-len(chunk) for chunk in chunks], kind="stable")
    for number in longest_first:
        length = len(chunks[number])
        row = np.argmax(filled + length <= ROW_LENGTH)  # The first row with room.
        place = np.s_[row, filled[row] : filled[row] + length]
        pieces[place] = chunks[number]
        positions[place] = np.arange(length)
        chunk_of_piece[place] = number
        filled[row] += length
    return packed[:, filled > 0]


def _attend(layer: torch.nn.Module, hidden: torch.Tensor, may_attend: torch.Tensor) -> torch.Tensor:
    """Returns the layer's self-attention. On a CPU, training with PyTorch's fused version takes half as long again."""
    attention = layer.attention.self

    def by_head(projection: torch.nn.Module) -> torch.Tensor:
        return projection(hidden).unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)

    queries = by_head(attention.query)
    keys = by_head(attention.key)
    values = by_head(attention.value)
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.transpose(2, 3)
    mask = torch.where(may_attend, 0, -torch.inf).to(scores.dtype)
    attention_weights = (scores + mask).softmax(dim=-1)
    return (attention_weights @ values).transpose(1, 2).flatten(2)


def _feed_forward(layer: torch.nn.Module, attended: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    """Returns the layer's output, given its input `hidden` and the result of its self-attention."""
    hidden = layer.attention.output(attended, hidden)
    return layer.output(layer.intermediate(hidden), hidden)


def _reduce_by_text(of_chunks: torch.Tensor, text_of_chunk: torch.Tensor, reduction: str) -> torch.Tensor:
    """Reduces a row for each chunk to a row for each text. `reduction` is "amax" or "mean"."""
    text_count = int(text_of_chunk[-1]) + 1
    of_texts = of_chunks.new_zeros(text_count, of_chunks.shape[1])
    index = text_of_chunk[:, None].expand_as(of_chunks)
    return of_texts.scatter_reduce(0, index, of_chunks, reduction, include_self=False)
