"""Runs the fine-tuned transformer encoder with ONNX Runtime.

A text is split into word pieces (the tokenizer's units), and those into overlapping chunks. The encoder turns each
chunk into an embedding, called its summary. From that, a linear head gives log odds for each "output": the overall
score, and each category.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from threadsift.features.compiled import Array

CHUNK = 96  # The most word pieces in a chunk.
OVERLAP = 12  # The word pieces that a chunk shares with the next.
BATCH_PIECES = 512  # Larger batches fall out of the processor's cache.
TEXTS_AT_ONCE = 10_000
Chunks = list[list[int]]  # The word pieces of each chunk of one text.


class TunedEncoder(NamedTuple):
    """An instance holds the arrays that a `careful` model stores for its encoder."""

    graph: Array  # The bytes of the ONNX graph.
    tokenizer: Array  # The bytes of the tokenizer's JSON.
    heads: Array  # For each output, weights on a chunk's summary, and an intercept.


def chunked(tokenizer: Tokenizer, texts: list[str]) -> list[Chunks]:
    """Returns each text's word pieces in overlapping chunks of about equal length, which cover the whole text."""
    opening, closing = tokenizer.encode("").ids  # The special tokens around a text, such as [CLS] and [SEP].
    chunked_texts = []
    for text in texts:
        pieces = tokenizer.encode(text, add_special_tokens=False).ids
        beyond_overlap = len(pieces) - OVERLAP
        count = max(1, math.ceil(beyond_overlap / (CHUNK - OVERLAP)))
        step = max(0, math.ceil(beyond_overlap / count))
        chunks = []
        for number in range(count):
            start = number * step
            chunks.append([opening, *pieces[start : start + step + OVERLAP], closing])
        chunked_texts.append(chunks)
    return chunked_texts


class Encoder:
    """An instance is a stored encoder, opened in an ONNX Runtime session and ready to score texts."""

    def __init__(self, tuned: TunedEncoder, threads: int) -> None:
        # Batches are too small to share out well, so each thread takes whole ones.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(tuned.graph.tobytes(), options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_str(tuned.tokenizer.tobytes().decode())
        self._heads = tuned.heads
        self._threads = threads

    def log_odds(self, texts: list[str]) -> Array:
        """Returns the log odds for each text and output, which are the highest among the text's chunks."""
        highest = np.full((len(texts), len(self._heads)), -np.inf)
        weights = self._heads[:, :-1]
        intercepts = self._heads[:, -1]
        with ThreadPoolExecutor(self._threads) as pool:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                chunks = chunked(self._tokenizer, texts[start : start + TEXTS_AT_ONCE])
                for rows, summaries in pool.map(self._summarise, _equal_length_batches(chunks, start)):
                    # This avoids BLAS, whose rounding depends on a row's position in its batch.
                    chunk_logits = (summaries[:, None] * weights).sum(axis=2) + intercepts
                    np.maximum.at(highest, rows, chunk_logits)
        return highest

    def _summarise(self, batch: list[tuple[int, list[int]]]) -> tuple[Array, Array]:
        """Returns the row and the summary of each chunk in the batch.

        A summary is the last layer's vector for the first piece, followed by the mean vector of the layer before.
        """
        rows, chunks = zip(*batch, strict=True)
        last_layer, layer_before = self._session.run(None, {"pieces": np.array(chunks)})
        return np.array(rows), np.column_stack([last_layer[:, 0], layer_before.mean(axis=1)])


def _equal_length_batches(texts: list[Chunks], first_row: int) -> Iterator[list[tuple[int, list[int]]]]:
    """Yields batches of (row, chunk) pairs. A batch's chunks have one length, so no padding can touch a result."""
    by_length = defaultdict(list)
    for row, text in enumerate(texts, first_row):
        for chunk in text:
            by_length[len(chunk)].append((row, chunk))
    for length, group in by_length.items():
        size = BATCH_PIECES // length
        for start in range(0, len(group), size):
            yield group[start : start + size]
