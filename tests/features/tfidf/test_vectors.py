import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from support.reference import TEXTS, plain_tokens

from threadsift.features.text.folding import folding_table
from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.text.tokeniser import tokenise
from threadsift.features.text.word_classes import OTHERS, WORD_CLASSES
from threadsift.features.tfidf import ngrams
from threadsift.features.tfidf.pooling import pooled, weight_table
from threadsift.features.tfidf.signals import SIGNALS, signals
from threadsift.features.tfidf.vectors import SHORT_TEXT, Terms, inverse_frequencies

IDF = np.random.default_rng(0).uniform(1, 9, ngrams.TERMS).astype(np.float32)
HEADS = np.random.default_rng(1).normal(size=(ngrams.TERMS, 7)).astype(np.float32)
TABLE = weight_table(IDF, HEADS)
CLASS = {word: number for number, words in enumerate(WORD_CLASSES.values(), 1) for word in words.split()}
PERSON = {word: number for word, number in CLASS.items() if number <= OTHERS}
FNV, WORD_SIZE = 0x100000001B3, 2**64


def terms_of(texts):
    return Terms(tokenise(pa.array(texts, pa.string()), folding_table()), new_lexicon(), IDF)


def codes(word):
    return [ord(char) | int(folding_table()[ord(char)]) & 1 << 24 for char in word]


def hashed(word):
    value = 0xCBF29CE484222325
    for code in codes(word):
        value = (value ^ code) * FNV % WORD_SIZE
    return value


LISTED = {hashed(word): word for word in CLASS}
MEANING = {int(spelling): LISTED[int(word)] for spelling, word, _ in zip(*new_lexicon(), strict=True)}


def term(kind, first, second):
    mixed = (first + kind) * 0x9E3779B97F4A7C15 % WORD_SIZE
    return (mixed ^ mixed >> 32 ^ second) * 0xD6E8FEB86659FD93 % WORD_SIZE >> 64 - ngrams.TERM_BITS


def grams(word):
    padded = codes(f" {word} ")
    pieces = [padded[at : at + size] for size in (3, 4, 5) for at in range(len(padded) - size + 1)]
    values = (sum(code * FNV**power for power, code in enumerate(reversed(piece))) for piece in pieces)
    return [term(ngrams.GRAM, 0, value % WORD_SIZE) for value in values]


def plain_vector(tokens):
    counts, spellings, sentence = Counter(), Counter(), []
    for spelled, _, _, flags in tokens:
        word = MEANING.get(hashed(spelled), spelled)
        sentence = [] if flags & 1 else sentence
        if flags & 2:
            counts[term(ngrams.QUOTED_WORD, 0, hashed(word))] += 1
        else:
            previous = 0 if not sentence else hashed(sentence[-1]) if sentence[-1] else ngrams.QUOTED_WORD
            counts.update([term(ngrams.WORD, 0, hashed(word)), term(ngrams.PAIR, previous, hashed(word))])
            if about := [PERSON[before] for before in sentence[-7:] if before in PERSON]:
                counts[term(ngrams.PERSON_AND_WORD, 8 * about[-1], hashed(word))] += 1
            if word in CLASS:
                pattern = bytes(CLASS[before] for before in [*sentence, word] if before in CLASS)
                counts[term(ngrams.CLASS_PATTERN, 0, int.from_bytes(pattern[-2:]))] += 1
                counts[term(ngrams.CLASS_PATTERN, 8, int.from_bytes(pattern[-3:]))] += 1
            spellings[spelled] += 1
        sentence.append(None if flags & 2 else word)
    vector = Counter()
    word_entries = [(key, (1 + math.log(count)) * IDF[key]) for key, count in counts.items()]
    gram_entries = [(key, (1 + math.log(count)) * IDF[key]) for word, count in spellings.items() for key in grams(word)]
    for entries in word_entries, gram_entries:
        length = math.sqrt(SHORT_TEXT + sum(value**2 for _, value in entries))
        for key, value in entries:
            vector[key] += value / length
    return vector


def signals_of(terms, rudeness):
    return signals(terms, *pooled(terms, TABLE, np.ones(len(terms.tokens.text_starts) - 1, bool)), rudeness)


def plain_dot(tokens, head):
    return sum(value * HEADS[key, head] for key, value in plain_vector(tokens).items())


@settings(max_examples=200)
@given(TEXTS)
def test_the_matrix_that_trains_and_the_product_that_scores_agree_with_plain_tf_idf(texts):
    terms = terms_of(texts)
    matrix = terms.tfidf(terms.tokens.text_starts).matrix()
    found = signals_of(terms, np.zeros(len(terms.tokens.word_hash)))
    for row, text in enumerate(texts):
        tokens, entries = plain_tokens(text or ""), matrix[[row]]
        assert dict(zip(entries.indices, entries.data, strict=True)) == pytest.approx(plain_vector(tokens), abs=1e-4)
        cuts = [at for at, token in enumerate(tokens) if token[3] & 1]
        sentences = [tokens[first:last] for first, last in zip(cuts, [*cuts[1:], None], strict=False)]
        worst = [max((plain_dot(sentence, head) for sentence in sentences), default=0) for head in range(7)]
        assert found[row, :14] == pytest.approx([plain_dot(tokens, head) for head in range(7)] + worst, abs=1e-3)


def test_signals_say_whom_the_rudest_word_is_about():
    terms = terms_of(["You are dim. I am odd", 'Odd of her to say "you dim"'])
    rudeness = np.zeros(len(terms.tokens.word_hash))
    for word, rude in ("dim", 0.5), ("odd", 0.25):
        rudeness[terms.tokens.word_hash == hashed(word)] = rude
    first, second = (
        {name: value for name, value in list(zip(SIGNALS, row, strict=True))[14:-2] if value}
        for row in signals_of(terms, rudeness)
    )
    assert first == pytest.approx(
        {
            "rudest_about_you": 0.5,
            "rudest_about_self": 0.25,
            "rudest_in_sentence_with_you": 0.5,
            "rudeness": math.log(1.75),
            "tokens": math.log(7),
            "count_you": math.log(2),
            "count_self": math.log(2),
        }
    )
    assert second == pytest.approx(
        {
            "rudest_about_nobody": 0.25,
            "rudest_in_sentence_with_third": 0.25,
            "rudeness": math.log(1.25),
            "tokens": math.log(8),
            "count_third": math.log(2),
        }
    )


def test_a_rude_word_soon_after_a_negation_is_not_asserted():
    terms = terms_of(["You are not dim", "Not so. You are dim", "Never in all of my life so dim"])
    found = signals_of(terms, 0.5 * (terms.tokens.word_hash == hashed("dim")))
    assert found[:, -2:].tolist() == [[0.5, 0], [0, 0.5], [0, 0.5]]


def test_a_listed_insult_counts_double_beside_you_and_not_at_all_in_quotes():
    terms = terms_of(["Fine.", "An idiot. You know", "You idiot", 'You said "idiot"'])
    found = signals_of(terms, np.zeros(len(terms.tokens.word_hash)))
    assert found[:, SIGNALS.index("listed_insult")].tolist() == [0, 1, 2, 0]


def test_idf_is_smoothed_and_an_unseen_term_counts_as_the_rarest():
    assert inverse_frequencies(np.array([9, 4, 1, 0]), 9) == pytest.approx([1, 1 + math.log(2), *[1 + math.log(5)] * 2])


def test_each_listed_word_is_in_one_class_and_spelled_as_the_tokeniser_spells_it():
    listed = [word for words in WORD_CLASSES.values() for word in words.split() if word != "\2"]
    assert len(set(listed)) == len(listed)
    assert [plain_tokens(word)[0][0] for word in listed] == listed


@pytest.mark.parametrize("disguised", ["you l*ser", "you l**er", "you l***r", "you a l o s e r"])
def test_a_masked_rude_word_is_the_same_word(disguised):
    assert terms_of([disguised]).of_token.tolist() == terms_of(["you loser"]).of_token.tolist()
