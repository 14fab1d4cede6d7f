"""Tells each text's language, and whether a model reads it.

Most texts consist of words that the model knows, which settles the matter. Compact Language Detector 2 is asked about
the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pycld2
from scipy.sparse import csr_array

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.folding import SYMBOL
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens

# Shares of a text's words that are typical of one language that the model reads.
PLAIN_SHARE = 0.75  # From here on the library is not asked.
FOREIGN_SHARE = 0.6  # From here on it is not believed: it takes some slang for another language.
UNKNOWN_SHARE = 0.5  # Below this, a text that it cannot place is foreign too.
FEWEST_WORDS, FEWEST_UNKNOWN_WORDS = 4, 6  # To tell the language of a text in Latin letters, and to call it unknown.
# A word is typical of a language if so many of its texts hold it, and if it is not so many times commoner in another.
FEWEST_TEXTS, LEAST_TEXT_SHARE, COMMONER = 2, 3e-5, 12
RICH_VOCABULARY = 5000  # With so many words, not knowing a text's words outweighs the library's guess at English.
MOST_LANGUAGES = 63
_FIRST_NON_LATIN = 0x370
_ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}


class Identified(NamedTuple):
    codes: pa.Array  # ISO 639-1, NULL where it can't be told.
    nearest: Array  # The place in `Vocabulary.languages` of the language that each text is most like.
    unread: Array


@dataclass(frozen=True)
class Vocabulary:
    """The languages that a model reads, and their words. A model that records no language reads every text."""

    languages: tuple[str, ...]
    words: Array  # Their hashes, in order.
    typical_of: Array  # For each word, a bit for each language.

    @staticmethod
    def of(tokens: Tokens, languages: Sequence[str], language_of_text: Array) -> "Vocabulary":
        texts = csr_array((np.ones(len(tokens.word)), tokens.word, tokens.text_starts), copy=True)
        texts.resize(len(language_of_text), len(tokens.word_hash))
        texts.sum_duplicates()
        counts = np.array([texts[language_of_text == at].count_nonzero(axis=0) for at in range(len(languages))])
        rates = counts / counts.sum(axis=1, keepdims=True).clip(1)
        fewest = np.array(
            [[max(FEWEST_TEXTS, LEAST_TEXT_SHARE * (language_of_text == at).sum())] for at in range(len(languages))]
        )
        bits = (1 << np.arange(len(languages))) @ ((counts >= fewest) & (COMMONER * rates >= rates.max(axis=0)))
        words, places = np.unique(tokens.word_hash[bits > 0], return_index=True)
        return Vocabulary(tuple(languages), words, bits[bits > 0][places])

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """With the languages of `other` that it lacks, and their words."""
        new = [at for at, language in enumerate(other.languages) if language not in self.languages]
        bits = np.zeros_like(other.typical_of)
        for place, at in enumerate(new, len(self.languages)):
            bits |= (other.typical_of >> at & 1) << place
        words, places = np.unique(np.append(self.words, other.words[bits > 0]), return_inverse=True)
        typical_of = np.zeros(len(words), np.int64)
        np.bitwise_or.at(typical_of, places, np.append(self.typical_of, bits[bits > 0]))
        return Vocabulary((*self.languages, *(other.languages[at] for at in new)), words, typical_of)

    def identify(self, texts: pa.Array, tokens: Tokens) -> Identified:
        if not self.languages:
            return Identified(pa.nulls(len(texts), pa.string()), np.zeros(len(texts), int), np.zeros(len(texts), bool))
        counts = np.zeros((len(texts), len(self.languages) + 2), np.int32)
        _count(tokens.text_starts, tokens.word, self._bits(tokens), _scripts(tokens), counts)
        words, non_latin, nearest = counts[:, -2], counts[:, -1], counts[:, :-2].argmax(axis=1)
        share = counts[np.arange(len(texts)), nearest] / words.clip(1)
        can_tell = (words >= FEWEST_WORDS) | (other_script := 2 * non_latin > words)
        names, told = list(self.languages), np.where(can_tell & (share >= FOREIGN_SHARE), nearest, -1)
        unread, asked = np.zeros(len(texts), bool), np.flatnonzero(can_tell & (share < PLAIN_SHARE))
        for row, text in zip(asked, texts.take(asked).to_pylist(), strict=True):
            found = library_language(text)
            is_strange = share[row] < UNKNOWN_SHARE and (words[row] >= FEWEST_UNKNOWN_WORDS or other_script[row])
            if found == "en" and is_strange and len(self.words) >= RICH_VOCABULARY:
                unread[row] = True
            elif found and found in self.languages:
                told[row] = nearest[row] = names.index(found)
            elif found and share[row] < FOREIGN_SHARE:
                told[row], unread[row] = len(names), True
                names.append(found)
            else:
                unread[row] = is_strange
        return Identified(pa.array(names).take(pa.array(told, mask=told < 0)), nearest, unread)

    def readable_passages(self, texts: pa.Array, tokens: Tokens) -> pa.Array:
        """What is left of each text: the runs of words of one language that the model reads, each on a line."""
        is_word = np.flatnonzero(_scripts(tokens)[tokens.word])
        bits = self._bits(tokens)[tokens.word[is_word]]
        sentence = np.cumsum(tokens.flags & OPENS_SENTENCE, dtype=np.int64)[is_word]
        joins_next = np.append((bits[:-1] & bits[1:] > 0) & (sentence[:-1] == sentence[1:]), False)[: len(bits)]
        joins_last = np.roll(joins_next, 1)
        is_sentence = (bits > 0) & (np.bincount(sentence)[sentence] == 1)
        firsts = is_word[(joins_next | is_sentence) & ~joins_last]
        lasts = is_word[(joins_last | is_sentence) & ~joins_next]
        runs = np.split(
            np.column_stack([tokens.start[firsts], tokens.end[lasts]]),
            np.searchsorted(firsts, tokens.text_starts[1:-1]),
        )
        passages = [
            "\n".join(text[start:end] for start, end in spans)
            for text, spans in zip(texts.to_pylist(), runs, strict=True)
        ]
        return pa.array(passages, pa.string())

    def _bits(self, tokens: Tokens) -> Array:
        """For each distinct word, the languages that it is typical of."""
        return np.asarray(np.append(self.typical_of, 0)[self._index.get_indexer(tokens.word_hash)])

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.words)


def library_language(text: str) -> str | None:
    """None where the library is unsure, or names a language that has no two-letter code."""
    printable = text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
    is_reliable, _, ((_, code, _, _), *_) = pycld2.detect(printable, isPlainText=True)
    code = _ISO_CODES.get(code, code)
    return str(code) if is_reliable and len(code) == 2 and code != "un" else None


def _scripts(tokens: Tokens) -> Array:
    """For each distinct token: 0 for a placeholder, mark or emoji, 1 for a word in Latin letters, 2 for another."""
    highest = np.maximum.reduceat(tokens.letters, tokens.word_starts[:-1])
    is_foreign = (highest >= _FIRST_NON_LATIN) & (np.diff(tokens.word_starts) > 1)  # One letter may be an emoticon.
    is_word = (highest >= ord("a")) & (highest < SYMBOL)
    return np.asarray(is_word * (1 + is_foreign), np.uint8)


@kernel
def _count(text_starts: Array, words: Array, bits: Array, scripts: Array, counts: Array) -> None:
    """For each text: its words that are typical of each language, all its words, and those not in Latin letters."""
    languages = counts.shape[1] - 2
    for text in range(len(counts)):
        own = words[text_starts[text] : text_starts[text + 1]]
        every = non_latin = 0
        for word in own:
            every, non_latin = every + (scripts[np.uint32(word)] > 0), non_latin + (scripts[np.uint32(word)] > 1)
        counts[text, languages], counts[text, languages + 1] = every, non_latin
        for language in range(languages):
            typical = 0
            for word in own:
                typical += (bits[np.uint32(word)] >> language) & (scripts[np.uint32(word)] > 0)
            counts[text, language] = typical
            if typical == every:  # No later language can do better.
                break
