"""Tokenises texts and identifies their languages. Every kind of model reads its input this way."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array, one_array
from threadsift.features.context.quotations import Disowning
from threadsift.features.text.language import Identified, Vocabulary
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.passages import UNREADABLE, kept_apart, token_languages
from threadsift.features.text.tokens import Tokens
from threadsift.model.detector import TokenisedBatch, arrays_under_prefix, prefixed

_DISOWNING = "disowning."  # The prefix of the stored arrays of `TextReader.disowning`.


@dataclass(frozen=True)
class TextReader:
    """A reader is the part of a model that turns texts into the tokens and languages that its detector is given."""

    folding: Array  # Maps each character to the one that it is read as, so that look-alike letters count as one.
    vocabulary: Vocabulary
    keeps_languages_apart: bool = False  # Whether the same word counts as a different term in each language.
    # Tells whether a comment disowns what it quotes. Without it, a quotation is always somebody else's words.
    disowning: Disowning | None = None

    def tokens(self, texts: pa.Array, quoted: Array | bool = False) -> Tokens:
        """Returns the tokens that a detector is given. Where `quoted` is true, they are the quotations'."""
        batch, _ = self.read_tokens(pa.table({"text": texts}), own_tokens(texts, self.folding, quoted))
        return batch.tokens

    def read(self, rows: pa.Table, needed: Array | bool = True) -> tuple[TokenisedBatch, Identified]:
        """Tokenises each row's text without its quoted lines. Returns the batch for a detector, and the languages.

        `needed` is a mask of the rows whose probabilities will be used.
        """
        return self.read_tokens(rows, own_tokens(rows["text"], self.folding), needed)

    def read_tokens(
        self, rows: pa.Table, tokens: Tokens, needed: Array | bool = True
    ) -> tuple[TokenisedBatch, Identified]:
        """Does what `read` does, on the given `tokens`.

        A text in a language that the model does not read keeps only its passages in languages that the model does read.
        """
        identified = self.vocabulary.identify(one_array(rows["text"]), tokens)
        token_language = token_languages(tokens, self.vocabulary, identified)
        text_language = identified.nearest
        if identified.unread.any():
            is_readable = token_language != UNREADABLE
            tokens = tokens.keeping(is_readable)
            token_language = token_language[is_readable]
            has_tokens = np.diff(tokens.text_starts) > 0
            # Such a text takes the best known language among its passages. That is the lowest index, because the
            # languages are ordered from the most training labels to the fewest.
            best_known = np.zeros_like(text_language)
            best_known[has_tokens] = np.minimum.reduceat(token_language, tokens.text_starts[:-1][has_tokens])
            text_language = np.where(identified.unread, best_known, text_language)
            needed = needed & (has_tokens | ~identified.unread)
        if self.keeps_languages_apart:
            tokens = kept_apart(tokens, token_language)
        return TokenisedBatch(rows, tokens, text_language, token_language, np.full(len(rows), needed)), identified

    def arrays(self) -> dict[str, Array]:
        """Returns the reader as arrays for a model to store.

        The folding table is stored as the differences between its entries, which are mostly 1 and compress to nothing.
        """
        return {
            "folding_steps": np.diff(self.folding, prepend=np.int32(0)),
            "languages": np.array(self.vocabulary.languages, "U2"),
            "words": self.vocabulary.words,
            "typical_of": self.vocabulary.typical_of,
            "keeps_languages_apart": np.array(self.keeps_languages_apart),
            **prefixed(self.disowning._asdict() if self.disowning else {}, _DISOWNING),
        }

    @staticmethod
    def of(arrays: dict[str, Array]) -> "TextReader":
        """Rebuilds a reader from what `arrays` returned."""
        disowning = arrays_under_prefix(arrays, _DISOWNING)
        return TextReader(
            np.cumsum(arrays["folding_steps"], dtype=np.int32),
            Vocabulary(tuple(arrays["languages"].tolist()), arrays["words"], arrays["typical_of"]),
            bool(arrays["keeps_languages_apart"]),
            Disowning(**disowning) if disowning else None,
        )
