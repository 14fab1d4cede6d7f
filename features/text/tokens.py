"""Defines the tokens of a batch of texts, which `tokeniser` finds and every feature reads.

A token is a word, a punctuation mark, an emoji, or a placeholder for a link, mention, community or number.
"""

from typing import NamedTuple

import numpy as np

from threadsift.features.compiled import Array

# Each placeholder is spelled as the one character with this code.
LINK = 1
MENTION = 2
COMMUNITY = 3
NUMBER = 4

# These are the bits of a token's flags.
OPENS_SENTENCE = 1
IN_QUOTES = 2

LONGEST_WORD = 32  # The tokeniser cuts a word to this many characters.

FNV_START = np.uint64(0xCBF29CE484222325)
FNV_PRIME = np.uint64(0x100000001B3)


class Tokens(NamedTuple):
    """The tokens of many texts, as flat arrays.

    Each distinct word has one entry in a word list (`word_hash`, `word_starts` and `letters`), so that work on words is
    not repeated.
    """

    text_starts: Array  # Where each text's tokens start, and one more entry for the end.
    word: Array  # For each token, its index in the word list.
    start: Array  # For each token, its span in the original text, in characters.
    end: Array
    flags: Array  # For each token, the bits `OPENS_SENTENCE` and `IN_QUOTES`.
    word_hash: Array  # For each word, the hash of its spelling.
    word_starts: Array  # Where each word's spelling starts in `letters`, and one more entry for the end.
    letters: Array  # The code points of all the words, end to end, in the plain form that `folding.py` gives.
    may_quote: Array  # For each text, False if it is certain that no quoted line was left out.

    def of_texts(self, chosen: Array) -> "Tokens":
        """Returns the texts that the mask `chosen` selects, with a word list of only the words that they use."""
        text_lengths = np.diff(self.text_starts)
        kept_tokens = np.flatnonzero(np.repeat(chosen, text_lengths))
        kept_words, word_of_token = np.unique(self.word[kept_tokens], return_inverse=True)
        word_lengths = np.diff(self.word_starts)[kept_words]
        word_starts = np.append(0, np.cumsum(word_lengths)).astype(self.word_starts.dtype)
        # For each kept letter, its old index in `letters` minus its new one.
        letter_shifts = np.repeat(self.word_starts[kept_words] - word_starts[:-1], word_lengths)
        return Tokens(
            text_starts=np.append(0, np.cumsum(text_lengths[chosen])).astype(self.text_starts.dtype),
            word=word_of_token.astype(self.word.dtype),
            start=self.start[kept_tokens],
            end=self.end[kept_tokens],
            flags=self.flags[kept_tokens],
            word_hash=self.word_hash[kept_words],
            word_starts=word_starts,
            letters=self.letters[letter_shifts + np.arange(word_starts[-1])],
            may_quote=self.may_quote[chosen],
        )

    def keeping(self, kept: Array) -> "Tokens":
        """Returns the same texts with only the tokens in the mask `kept`. A token after a gap opens a new sentence."""
        left_out = np.flatnonzero(~kept)
        flags = self.flags.copy()
        after_gap = left_out[left_out + 1 < len(flags)] + 1
        flags[after_gap] |= OPENS_SENTENCE
        return self._replace(
            text_starts=self.text_starts - np.searchsorted(left_out, self.text_starts),
            word=self.word[kept],
            start=self.start[kept],
            end=self.end[kept],
            flags=flags[kept],
        )


def word_hash(word: str) -> int:
    """Returns the hash (FNV-1a) that the tokeniser gives a word spelled like this."""
    value = int(FNV_START)
    for char in word:
        value = (value ^ ord(char)) * int(FNV_PRIME) % 2**64
    return value
