"""Finds the passages of a text that are in another language than the rest, and keeps each language's words apart.

A "foreign" text is one in a language that the model does not read.
"""

from functools import cache

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.language import NO_WORD, Identified, Vocabulary, scripts_of
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens, word_hash
from threadsift.features.text.word_classes import LISTED_WORDS, WORD_CLASSES

UNREADABLE = -1  # The language of a token that is in a foreign text, and in no passage that the model reads.
# A passage that is only a part of its clause needs this many words that identify its language.
FEWEST_TELLING_WORDS = 2
_LANGUAGE_SHIFT = 25  # The bits of a letter from here up are free to hold a language.
_CLAUSE_ENDS = np.array([word_hash(mark) for mark in ",?!"], np.uint64)


def token_languages(tokens: Tokens, vocabulary: Vocabulary, languages: Identified) -> Array:
    """Returns each token's language, as an index into `vocabulary.languages`: its passage's, or else its text's.

    A passage is a run of words of one language. It must fill a clause, or hold two "telling" words, which identify its
    language. In a text that the model reads, a word is telling if the text's language lacks it. In a foreign text any
    word may look familiar by chance (French "pour son retard" is three English words), so there only the words of
    `WORD_CLASSES` are telling.
    """
    text_language = np.where(languages.unread, UNREADABLE, languages.nearest).astype(np.int8)
    token_language = np.repeat(text_language, np.diff(tokens.text_starts))
    if vocabulary.languages:
        is_word = scripts_of(tokens) != NO_WORD
        is_listed = np.isin(tokens.word_hash, _hashes(LISTED_WORDS))
        language_bits = vocabulary.bits(tokens) * is_word
        ends_clause = np.isin(tokens.word_hash, _CLAUSE_ENDS)
        word_traits = (language_bits, is_word, is_listed, ends_clause)
        _mark_passages(tokens.text_starts, tokens.word, tokens.flags, word_traits, text_language, token_language)
    return token_language


def kept_apart(tokens: Tokens, languages: Array) -> Tokens:
    """Respells the words of each language but the first, so that German "die" shares no term with English "die".

    `languages` comes from `token_languages`. Punctuation, emoji and the words for "you" and "I" stay as they are, since
    they mean the same everywhere.
    """
    is_shared = (scripts_of(tokens) == NO_WORD) | np.isin(tokens.word_hash, _hashes(_person_words()))
    respelled = np.flatnonzero(languages > 0)
    respelled = respelled[~is_shared[tokens.word[respelled]]]
    if not len(respelled):
        return tokens
    word_count = len(tokens.word_hash)
    # Each distinct pair of a language and a word gets a new entry at the end of the word list.
    pair_codes = languages[respelled].astype(np.int64) * word_count + tokens.word[respelled]
    pairs, pair_of_token = np.unique(pair_codes, return_inverse=True)
    language, original = np.divmod(pairs, word_count)
    word = tokens.word.copy()
    word[respelled] = word_count + pair_of_token

    # A new entry has the original word's letters and hash, with the language mixed into both.
    lengths = np.diff(tokens.word_starts)[original]
    ends = np.cumsum(lengths)
    # For each letter of the new entries, the index of the letter in `tokens.letters` that it copies.
    letter_indices = np.arange(ends[-1]) + np.repeat(tokens.word_starts[original] - (ends - lengths), lengths)
    letters = tokens.letters[letter_indices] | np.repeat(language << _LANGUAGE_SHIFT, lengths).astype(np.int32)
    hashes = tokens.word_hash[original] ^ language.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return tokens._replace(
        word=word,
        word_hash=np.append(tokens.word_hash, hashes),
        word_starts=np.append(tokens.word_starts, tokens.word_starts[-1] + ends),
        letters=np.append(tokens.letters, letters),
    )


def _person_words() -> frozenset[str]:
    return frozenset(WORD_CLASSES["you"].split() + WORD_CLASSES["self"].split())


@cache
def _hashes(words: frozenset[str]) -> Array:
    return np.array([word_hash(word) for word in words], np.uint64)


@kernel
def _mark_passages(
    text_starts: Array,
    words: Array,
    flags: Array,
    word_traits: tuple[Array, ...],
    text_language: Array,
    token_language: Array,
) -> None:
    """Cuts each text into clauses, and writes the language of each passage in them into `token_language`."""
    bits, _, _, ends_clause = word_traits
    for text in range(len(text_language)):
        text_bit = 0 if text_language[text] == UNREADABLE else 1 << text_language[text]
        start = text_starts[text]
        end = text_starts[text + 1]
        other_languages = 0  # A bit for each language of those words in the clause that the text's language lacks.
        for token in range(start, end):
            word = np.uint32(words[token])
            other_languages |= 0 if bits[word] & text_bit else bits[word]
            if ends_clause[word] or token + 1 == end or flags[token + 1] & OPENS_SENTENCE:
                language = 0
                while other_languages:
                    if other_languages & 1:
                        _mark_runs(
                            words[start : token + 1], word_traits, text_bit, language, token_language[start : token + 1]
                        )
                    other_languages >>= 1
                    language += 1
                start = token + 1


@kernel
def _mark_runs(
    clause: Array, word_traits: tuple[Array, ...], text_bit: int, language: int, token_language: Array
) -> None:
    """Writes `language` into `token_language` for its passages in one clause, unless an earlier language has them.

    `text_bit` is the bit of the whole text's language, or 0 if the text is foreign.
    """
    bits, is_word, is_listed, _ = word_traits
    words_in_clause = 0
    for word in clause:
        words_in_clause += is_word[word]
    # These describe the current run: its first and last token, and its numbers of words and of telling words.
    first = -1
    last = -1
    length = 0
    telling = 0
    for at in range(len(clause) + 1):  # The extra iteration closes the last run.
        if at < len(clause):
            word = clause[at]
            is_free = token_language[at] == UNREADABLE or (text_bit != 0 and 1 << token_language[at] == text_bit)
            if is_free and bits[word] >> language & 1:
                first = first if length else at
                last = at
                length += 1
                telling += not bits[word] & text_bit if text_bit else is_listed[word]
                continue
            # A run goes on past a token that is no word. In a language that the model reads, it passes unknown words.
            if not is_word[word] or (text_bit and not bits[word]):
                continue
        if length and (length == words_in_clause or telling >= FEWEST_TELLING_WORDS):
            for token in range(first, last + 1):
                token_language[token] = language
        length = 0
        telling = 0
