"""The part of a model that every recipe shares: how it tokenises, and which languages it reads."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.language import Identified, Vocabulary
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.tokens import Tokens
from threadsift.model.detector import Batch


@dataclass(frozen=True)
class Reader:
    folding: Array
    vocabulary: Vocabulary

    def tokens(self, texts: pa.Array | pa.ChunkedArray) -> Tokens:
        return own_tokens(texts, self.folding)

    def read(self, rows: pa.Table, needed: Array | None = None) -> tuple[Batch, Identified]:
        texts = rows["text"].combine_chunks()
        tokens = self.tokens(texts)
        languages = self.vocabulary.identify(texts, tokens)
        return Batch(rows, tokens, languages.nearest, np.ones(len(rows), bool) if needed is None else needed), languages

    def arrays(self) -> dict[str, Array]:
        """For a model to store. The folding's steps are mostly ones, which compress to nothing."""
        return {
            "folding_steps": np.diff(self.folding, prepend=np.int32(0)),
            "languages": np.array(self.vocabulary.languages, "U2"),
            "words": self.vocabulary.words,
            "typical_of": self.vocabulary.typical_of,
        }

    @staticmethod
    def of(arrays: dict[str, Array]) -> "Reader":
        vocabulary = Vocabulary(tuple(arrays["languages"].tolist()), arrays["words"], arrays["typical_of"])
        return Reader(np.cumsum(arrays["folding_steps"], dtype=np.int32), vocabulary)
