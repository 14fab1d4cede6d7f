"""Identifies each text's language, and whether a model reads that language.

Most texts are identified by counting the words that the model knows. The library py3langid identifies the
rest. A text is called foreign, or unread, if the model does not read its language.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from scipy.sparse import csr_array

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.folding import SYMBOL
from threadsift.features.text.tokens import Tokens

# These are limits on the share of a text's words that are typical of one language that the model reads.
PLAIN_SHARE = 0.75  # From this share up, the library is not asked.
FOREIGN_SHARE = 0.6  # From this share up, the library is doubted: it takes some slang for another language.
UNKNOWN_SHARE = 0.5  # Below this share, a text that the library cannot place is foreign too.
# These are limits on the number of distinct words in a text in Latin letters.
FEWEST_ASKED_ABOUT = 2  # With fewer words, the library is not asked.
FEWEST_WORDS = 4  # With fewer words, the model's vocabulary names no language.
FEWEST_UNKNOWN_WORDS = 6  # With fewer words, a text that the library cannot place is not called foreign.
# The commonest languages of the web in Latin letters. The library's guess at a short text is believed only if it is one
# of these, since it takes names and slang for any of a hundred rarer ones.
WIDELY_WRITTEN = frozenset("cs da de es fi fr hu id it nl no pl pt ro sv tl tr vi".split())  # noqa: SIM905
# The library's probabilities from which its answer counts as sure, and as a guess.
SURE_FROM = 0.5
GUESS_FROM = 0.1
# A word is typical of a language if at least this number and this share of the language's texts hold it, and if it is
# at most `COMMONER` times as common in any other language.
FEWEST_TEXTS = 2
LEAST_TEXT_SHARE = 3e-5
COMMONER = 12
RICH_VOCABULARY = 5000  # A vocabulary this large overrules the library's "English" for a text of mostly unknown words.
MOST_LANGUAGES = 63  # Each language takes one bit of an int64.
NO_WORD, LATIN, NON_LATIN = range(3)  # The scripts of tokens.
_FIRST_NON_LATIN = 0x370
_EMOTE_OR_NAME = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]|\d")  # As in PogChamp or Squid1.
_CHARACTERS_ASKED_ABOUT = 200  # More characters take longer, and tell no more.


class Identified(NamedTuple):
    """The languages of a batch of texts, with one entry for each text in each field."""

    codes: pa.Array  # The ISO 639-1 code, or NULL where the language can't be told.
    nearest: Array  # The index in `Vocabulary.languages` of the language that the text is most like.
    unread: Array  # Whether the text is in a language that the model does not read.


class _Word(NamedTuple):
    """One distinct word of a text."""

    written: str
    bits: int  # A bit for each language that the word is typical of.
    script: int


class _LanguageVerdict(NamedTuple):
    """The language of one text, with the same meanings as in `Identified`."""

    code: str | None
    nearest: int
    unread: bool


@dataclass(frozen=True)
class Vocabulary:
    """The languages that a model reads, and their words. A model that records no language reads every text."""

    languages: tuple[str, ...]
    words: Array  # The words' hashes, sorted.
    typical_of: Array  # For each word, a bit for each language that it is typical of.

    @staticmethod
    def of(tokens: Tokens, languages: Sequence[str], language_of_text: Array) -> "Vocabulary":
        """Learns which words are typical of each language. `language_of_text` holds indices into `languages`."""
        words_by_text = csr_array((np.ones(len(tokens.word)), tokens.word, tokens.text_starts), copy=True)
        words_by_text.resize(len(language_of_text), len(tokens.word_hash))
        words_by_text.sum_duplicates()
        masks = [language_of_text == language for language in range(len(languages))]
        # These have a row for each language. `counts` says how many of the language's texts hold each word.
        counts = np.array([words_by_text[mask].count_nonzero(axis=0) for mask in masks])
        rates = counts / counts.sum(axis=1, keepdims=True).clip(1)
        fewest_texts = np.array([[max(FEWEST_TEXTS, LEAST_TEXT_SHARE * mask.sum())] for mask in masks])
        is_typical = (counts >= fewest_texts) & (COMMONER * rates >= rates.max(axis=0))
        bits = (1 << np.arange(len(languages))) @ is_typical  # For each word, bit i is set if typical of language i.
        words, first_indices = np.unique(tokens.word_hash[bits > 0], return_index=True)
        return Vocabulary(tuple(languages), words, bits[bits > 0][first_indices])

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Returns this vocabulary plus those languages of `other` that it lacks, with their words."""
        added = [other_index for other_index, language in enumerate(other.languages) if language not in self.languages]
        bits = np.zeros_like(other.typical_of)
        for new_index, other_index in enumerate(added, len(self.languages)):
            bits |= (other.typical_of >> other_index & 1) << new_index
        words, word_indices = np.unique(np.append(self.words, other.words[bits > 0]), return_inverse=True)
        typical_of = np.zeros(len(words), np.int64)
        np.bitwise_or.at(typical_of, word_indices, np.append(self.typical_of, bits[bits > 0]))
        return Vocabulary(
            (*self.languages, *(other.languages[other_index] for other_index in added)), words, typical_of
        )

    def identify(self, texts: pa.Array, tokens: Tokens) -> Identified:
        """Returns each text's language. Counting known words settles most texts, and the rest are judged one by one."""
        if not self.languages:
            return Identified(pa.nulls(len(texts), pa.string()), np.zeros(len(texts), int), np.zeros(len(texts), bool))
        bits = self.bits(tokens)
        scripts = scripts_of(tokens)
        # A row for each text: its number of typical words of each language, of all words, and of non-Latin words.
        counts = np.zeros((len(texts), len(self.languages) + 2), np.int32)
        _count_words(tokens.text_starts, tokens.word, bits, scripts, counts)
        word_counts = counts[:, -2]
        non_latin_counts = counts[:, -1]
        nearest = counts[:, :-2].argmax(axis=1)
        is_clear = counts[np.arange(len(texts)), nearest] >= PLAIN_SHARE * word_counts
        has_code = is_clear & ((word_counts >= FEWEST_WORDS) | (2 * non_latin_counts > word_counts))
        codes = pa.array(self.languages).take(pa.array(nearest, mask=~has_code))

        is_unclear = ~is_clear & ((word_counts >= FEWEST_ASKED_ABOUT) | (non_latin_counts > 0))
        verdicts = [
            self._verdict(_distinct_words(text, tokens, int(row), bits, scripts))
            for row, text in zip(np.flatnonzero(is_unclear), texts.filter(is_unclear).to_pylist(), strict=True)
        ]
        unread = np.zeros(len(texts), bool)
        unread[is_unclear] = [verdict.unread for verdict in verdicts]
        nearest[is_unclear] = [verdict.nearest for verdict in verdicts]
        codes = pc.replace_with_mask(codes, is_unclear, pa.array([verdict.code for verdict in verdicts], pa.string()))
        return Identified(codes, nearest, unread)

    def bits(self, tokens: Tokens) -> Array:
        """Returns, for each distinct word of `tokens`, a bit for each language that it is typical of."""
        return np.asarray(self._typical_of_or_none.take(self._index.get_indexer(tokens.word_hash)))

    def _verdict(self, words: list[_Word]) -> _LanguageVerdict:
        """Decides the language of a text that has many words which the model does not know."""
        typical_counts = [sum(word.bits >> language & 1 for word in words) for language in range(len(self.languages))]
        nearest = typical_counts.index(max(typical_counts))
        share = max(typical_counts) / max(len(words), 1)
        is_other_script = 2 * sum(word.script == NON_LATIN for word in words) > len(words)
        can_tell = len(words) >= FEWEST_WORDS or is_other_script
        vocabulary_code = self.languages[nearest] if can_tell and share >= FOREIGN_SHARE else None
        if share >= PLAIN_SHARE or (len(words) < FEWEST_ASKED_ABOUT and not is_other_script):
            return _LanguageVerdict(vocabulary_code, nearest, unread=False)

        likeliest, probability = _likeliest_language(" ".join(word.written for word in words))
        library_code = likeliest if probability >= SURE_FROM else None
        if not can_tell and library_code not in WIDELY_WRITTEN:
            library_code = None
        is_mostly_unknown = share < UNKNOWN_SHARE and (len(words) >= FEWEST_UNKNOWN_WORDS or is_other_script)
        if library_code == "en" and is_mostly_unknown and len(self.words) >= RICH_VOCABULARY:
            return _LanguageVerdict(None, nearest, unread=True)
        if library_code and library_code in self.languages:
            return _LanguageVerdict(library_code, self.languages.index(library_code), unread=False)
        if library_code and (share < FOREIGN_SHARE or library_code in WIDELY_WRITTEN):
            return _LanguageVerdict(library_code, nearest, unread=True)
        # One odd word beside a common one is far more often a name or slang than another language.
        odd_words = len(words) - typical_counts[0]  # These are not typical of the model's first language.
        is_worth_a_guess = share < FOREIGN_SHARE and odd_words >= FEWEST_ASKED_ABOUT
        guess = likeliest if is_worth_a_guess and probability >= GUESS_FROM else None
        if guess in WIDELY_WRITTEN and guess not in self.languages:
            return _LanguageVerdict(None, nearest, unread=True)
        return _LanguageVerdict(vocabulary_code, nearest, unread=is_mostly_unknown)

    @cached_property
    def _typical_of_or_none(self) -> Array:
        """Returns `typical_of` with a 0 appended, which the index -1 of an unknown word points at."""
        return np.append(self.typical_of, 0)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.words)


def _distinct_words(text: str, tokens: Tokens, row: int, bits: Array, scripts: Array) -> list[_Word]:
    """Returns the words of one text, once each, without emotes and account names.

    A repeated word says no more of the language than one does, and an emote or a name says nothing.
    """
    span = slice(tokens.text_starts[row], tokens.text_starts[row + 1])
    word_ids = tokens.word[span]
    columns = (word_ids, tokens.start[span], tokens.end[span], bits[word_ids], scripts[word_ids])
    words: dict[int, _Word] = {}
    for word_id, start, end, language_bits, script in zip(*(column.tolist() for column in columns), strict=True):
        is_name = script == LATIN and not language_bits and _EMOTE_OR_NAME.search(text[start:end])
        if script != NO_WORD and not is_name:
            words.setdefault(word_id, _Word(text[start:end], language_bits, script))
    return list(words.values())


def library_language(text: str) -> str | None:
    """Returns the text's ISO 639-1 code, or None if the library is not sure of it."""
    code, probability = _likeliest_language(text)
    return code if probability >= SURE_FROM else None


def _likeliest_language(text: str) -> tuple[str, float]:
    """Returns the library's best guess at a text's language, and its probability."""
    code, probability = _identifier().classify(text[:_CHARACTERS_ASKED_ABOUT].lower())
    return code, probability


@cache
def _identifier() -> LanguageIdentifier:
    """Loads the library's model, limited to the languages that have a two-letter code."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier


def scripts_of(tokens: Tokens) -> Array:
    """Returns each word's script: `LATIN`, `NON_LATIN`, or `NO_WORD` for a placeholder, punctuation or emoji."""
    top_letter = np.maximum.reduceat(tokens.letters, tokens.word_starts[:-1])
    # A single letter of another script may be part of an emoticon, so it does not count.
    is_non_latin = (top_letter >= _FIRST_NON_LATIN) & (np.diff(tokens.word_starts) > 1)
    is_word = (top_letter >= ord("a")) & (top_letter < SYMBOL)
    return np.asarray(is_word * np.where(is_non_latin, NON_LATIN, LATIN), np.uint8)


@kernel
def _count_words(text_starts: Array, words: Array, bits: Array, scripts: Array, counts: Array) -> None:
    """Fills a row of `counts` for each text: its typical words of each language, all its words, its non-Latin words."""
    languages = counts.shape[1] - 2
    for text in range(len(counts)):
        text_words = words[text_starts[text] : text_starts[text + 1]]
        total = 0
        non_latin = 0
        for word in text_words:
            total = total + (scripts[np.uint32(word)] > 0)
            non_latin = non_latin + (scripts[np.uint32(word)] > 1)
        counts[text, languages] = total
        counts[text, languages + 1] = non_latin
        for language in range(languages):
            typical = 0
            for word in text_words:
                typical += (bits[np.uint32(word)] >> language) & (scripts[np.uint32(word)] > 0)
            counts[text, language] = typical
            if typical == total:  # No later language can do better.
                break
