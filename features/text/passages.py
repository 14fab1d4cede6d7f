"""Finds the passages of a text that are in another language than the rest, and keeps each language's words apart."""

from functools import cache

import numpy as np

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.language import NO_WORD, Identified, Vocabulary, scripts_of
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens, word_hash
from threadsift.features.text.word_classes import LISTED_WORDS, WORD_CLASSES

UNREADABLE = -1  # In place of a language, for a token of a foreign text that is in no readable passage.
FEWEST_TELLING_WORDS = 2  # In a passage that is only a part of its clause.
_LANGUAGE_SHIFT = 25  # The bits of a letter from here up are free to hold a language.
_CLAUSE_ENDS = np.array([word_hash(mark) for mark in ",?!"], np.uint64)


def token_languages(tokens: Tokens, vocabulary: Vocabulary, languages: Identified) -> Array:
    """Returns each token's place in the vocabulary's languages: its passage's, or else its text's.

    A passage is a run of words of one language. It must fill a clause, or hold two telling words. In a language that
    the model reads, a word tells if that language lacks it. In a foreign text any word may merely look familiar, as
    "pour son retard" does, so there only the listed words tell.
    """
    of_text = np.where(languages.unread, UNREADABLE, languages.nearest).astype(np.int8)
    found = np.repeat(of_text, np.diff(tokens.text_starts))
    if vocabulary.languages:
        is_word = scripts_of(tokens) != NO_WORD
        is_listed = np.isin(tokens.word_hash, _hashes(LISTED_WORDS))
        of_word = vocabulary.bits(tokens) * is_word, is_word, is_listed, np.isin(tokens.word_hash, _CLAUSE_ENDS)
        _mark_passages(tokens.text_starts, tokens.word, tokens.flags, of_word, of_text, found)
    return found


def kept_apart(tokens: Tokens, languages: Array) -> Tokens:
    """Respells the words of each language but the first, so that German "die" shares no term with English "die".

    Marks, emoji and the words for "you" and "I" stay as they are, since they mean the same everywhere.
    """
    is_shared = (scripts_of(tokens) == NO_WORD) | np.isin(tokens.word_hash, _hashes(_person_words()))
    places = np.flatnonzero(languages > 0)
    places = places[~is_shared[tokens.word[places]]]
    if not len(places):
        return tokens
    count = len(tokens.word_hash)
    pairs, numbers = np.unique(languages[places].astype(np.int64) * count + tokens.word[places], return_inverse=True)
    language, original = np.divmod(pairs, count)
    word = tokens.word.copy()
    word[places] = count + numbers

    lengths = np.diff(tokens.word_starts)[original]
    ends = np.cumsum(lengths)
    sources = np.arange(ends[-1]) + np.repeat(tokens.word_starts[original] - (ends - lengths), lengths)
    letters = tokens.letters[sources] | np.repeat(language << _LANGUAGE_SHIFT, lengths).astype(np.int32)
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
    text_starts: Array, words: Array, flags: Array, of_word: tuple[Array, ...], of_text: Array, found: Array
) -> None:
    bits, _, _, ends_clause = of_word
    for text in range(len(of_text)):
        own_bit = 0 if of_text[text] == UNREADABLE else 1 << of_text[text]
        start, end = text_starts[text], text_starts[text + 1]
        others = 0  # The languages of the clause's words that the text's own language lacks.
        for token in range(start, end):
            word = np.uint32(words[token])
            others |= 0 if bits[word] & own_bit else bits[word]
            if ends_clause[word] or token + 1 == end or flags[token + 1] & OPENS_SENTENCE:
                language = 0
                while others:
                    if others & 1:
                        _mark_runs(words[start : token + 1], of_word, own_bit, language, found[start : token + 1])
                    others >>= 1
                    language += 1
                start = token + 1


@kernel
def _mark_runs(clause: Array, of_word: tuple[Array, ...], own_bit: int, language: int, found: Array) -> None:
    """Marks the passages of one language in one clause, unless an earlier language has taken them."""
    bits, is_word, is_listed, _ = of_word
    words_in_clause = 0
    for word in clause:
        words_in_clause += is_word[word]
    first = last = -1
    length = telling = 0
    for at in range(len(clause) + 1):
        if at < len(clause):
            word = clause[at]
            is_free = found[at] == UNREADABLE or (own_bit != 0 and 1 << found[at] == own_bit)
            if is_free and bits[word] >> language & 1:
                first = first if length else at
                last = at
                length += 1
                telling += not bits[word] & own_bit if own_bit else is_listed[word]
                continue
            # A run goes on past a token that is no word. In a language that the model reads, it passes unknown words.
            if not is_word[word] or (own_bit and not bits[word]):
                continue
        if length and (length == words_in_clause or telling >= FEWEST_TELLING_WORDS):
            for token in range(first, last + 1):
                found[token] = language
        length = telling = 0
