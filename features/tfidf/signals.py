"""Computes the few numbers ("signals") that sum up a comment for the second stage of the `fast` recipe.

It also finds the evidence: the spans of a comment that weigh most towards its score.
A word's "rudeness" is the chance that it makes a comment an attack, judged from its spelling alone.
"""

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array, kernel
from threadsift.features.text.tokens import OPENS_SENTENCE, Tokens
from threadsift.features.text.word_classes import THIRD_PERSON, YOU
from threadsift.features.tfidf.vectors import Terms
from threadsift.model_output import OUTPUTS, SPANS

# A head is a linear model with a weight for every TF-IDF term. There is one for the overall score and for each category
# (`OUTPUTS`), trained on whole texts, and a last one that is trained to find attacks in single sentences.
HEAD_NAMES = (*OUTPUTS, "sentence")
SIGNALS = [
    *(f"{head}_text" for head in HEAD_NAMES),
    *(f"{head}_worst_sentence" for head in HEAD_NAMES),
    "rudest_about_nobody",
    "rudest_about_you",
    "rudest_about_self",
    "rudest_about_third",
    "rudest_about_others",
    "rudest_in_sentence_with_you",
    "rudest_in_sentence_with_third",
    "listed_insult",  # 1 if the text has an insult from the lexicon, and 2 if that is in a sentence with "you".
    "rudeness",
    "tokens",
    "count_you",
    "count_self",
    "count_third",
    "count_others",
    "rudest_negated",  # Soon after a word such as "not" or "said", in its sentence.
    "rudest_asserted",
]
# These are column numbers. The columns after `_RUDEST_ABOUT` and after `_TOKENS` are in the order of the persons'
# classes, so adding a class such as `YOU` gives that person's column.
_WORST = SIGNALS.index("score_worst_sentence")
_RUDEST_ABOUT = SIGNALS.index("rudest_about_nobody")
_WITH_YOU = SIGNALS.index("rudest_in_sentence_with_you")
_WITH_THIRD = SIGNALS.index("rudest_in_sentence_with_third")
_INSULT = SIGNALS.index("listed_insult")
_RUDENESS = SIGNALS.index("rudeness")
_TOKENS = SIGNALS.index("tokens")
_NEGATED = SIGNALS.index("rudest_negated")
_ASSERTED = SIGNALS.index("rudest_asserted")

NOTABLY_RUDE = 0.1  # Only words ruder than this add to the signal "rudeness".
NEGATION_REACH = 5  # This many tokens after a word such as "not" count as negated.
EVIDENCE_SHARE = 0.45  # A token is evidence if it has more than this share of the weight of its text's heaviest token.
MOST_EVIDENCE = 8  # At most this many tokens of a text are evidence.


def word_rudeness(terms: Terms, weights: Array, intercept: float) -> Array:
    """Returns, for each distinct word, the chance that it makes a comment an attack, going by its spelling alone."""
    logits = (terms.grams @ weights / terms.gram_length + intercept).astype(np.float64)
    return np.asarray(1 / (1 + np.exp(-logits)))


def signals(terms: Terms, by_text: Array, by_sentence: Array, rudeness: Array) -> Array:
    """Returns a row for each text and a column for each of `SIGNALS`, given the heads' scores from `pooled`."""
    text_starts = terms.tokens.text_starts
    sentence_starts = terms.sentence_starts
    values = np.zeros((len(text_starts) - 1, len(SIGNALS)))
    values[:, :_WORST] = by_text
    has_words = text_starts[:-1] < text_starts[1:]
    first_sentences = np.searchsorted(sentence_starts, text_starts[:-1])
    # Each head's highest score among the text's sentences.
    values[has_words, _WORST:_RUDEST_ABOUT] = np.maximum.reduceat(by_sentence, first_sentences[has_words])
    token_traits = (terms.own_word[:, 0], terms.person, terms.about, terms.is_insult, terms.negates)
    _fill_word_signals(text_starts, sentence_starts, token_traits, rudeness, values)
    totals = slice(_RUDENESS, _NEGATED)  # The columns that are sums or counts.
    values[:, totals] = np.log1p(values[:, totals])
    return values


@kernel
def _fill_word_signals(
    text_starts: Array, sentence_starts: Array, token_traits: tuple[Array, ...], rudeness: Array, values: Array
) -> None:
    """Fills the columns of `values` that come from single words, which are those from `_RUDEST_ABOUT` on."""
    words, person, about, is_insult, negates = token_traits
    sentence = 0
    for text in range(len(values)):
        row = values[text]
        while sentence_starts[sentence] < text_starts[text + 1]:
            rudest = 0.0
            persons = 0  # A bit for each person that the sentence points at.
            has_insult = False
            negated_until = -1
            for token in range(sentence_starts[sentence], sentence_starts[sentence + 1]):
                rude = rudeness[words[token]] if words[token] >= 0 else 0.0
                rudest = max(rudest, rude)
                persons = persons | 1 << person[token]
                row[_RUDEST_ABOUT + about[token]] = max(row[_RUDEST_ABOUT + about[token]], rude)
                row[_RUDENESS] += rude if rude > NOTABLY_RUDE else 0.0
                row[_TOKENS + person[token]] += 1
                has_insult |= is_insult[token]
                stance = _NEGATED if token <= negated_until else _ASSERTED
                row[stance] = max(row[stance], rude)
                negated_until = token + NEGATION_REACH if negates[token] else negated_until
            if has_insult:
                row[_INSULT] = max(row[_INSULT], 2 if persons & 1 << YOU else 1)
            if persons & 1 << YOU:
                row[_WITH_YOU] = max(row[_WITH_YOU], rudest)
            if persons & 1 << THIRD_PERSON:
                row[_WITH_THIRD] = max(row[_WITH_THIRD], rudest)
            sentence += 1
        row[_TOKENS] = text_starts[text + 1] - text_starts[text]


def evidence(terms: Terms, table: Array, columns: Array, rudeness: Array) -> pa.Array:
    """Returns, for each text, the spans of the tokens that weigh most towards an attack. Adjacent ones make one span.

    `table` holds each term's weights times its IDF, and `columns` says which of them to use for each text.
    """
    text_starts = terms.tokens.text_starts
    text_of_token = np.repeat(np.arange(len(text_starts) - 1), np.diff(text_starts))
    weights = _token_weights(terms, table, columns[text_of_token], rudeness)
    is_evidence = _heaviest_tokens(weights, text_starts, text_of_token)
    return _as_spans(terms.tokens, is_evidence)


def _token_weights(terms: Terms, table: Array, column_of_token: Array, rudeness: Array) -> Array:
    """Returns how much each token weighs towards an attack, by its word terms, its n-grams and its rudeness."""
    # For each term of each token, the index of its weight in the flattened table. A negative term means none.
    cells = terms.of_token * table.shape[1] + column_of_token[:, None]
    term_weights = np.where(terms.of_token >= 0, table.ravel().take(cells), 0).sum(axis=1)
    # A row for each distinct word: the sum of the table's rows for its character n-grams.
    gram_sums = np.add.reduceat(table.take(terms.grams.indices, axis=0), terms.grams.indptr[:-1])
    words = terms.own_word[:, 0]  # Negative for a token in quotation marks.
    gram_weights = np.where(words >= 0, gram_sums[words, column_of_token], 0)
    # Word terms and n-grams are normalised separately, and a word has about four times as many n-grams as word terms.
    # Their norm is thus about twice as large, so their weights are halved.
    return np.asarray((term_weights + gram_weights / 2) * (0.5 + rudeness[terms.tokens.word]))


def _heaviest_tokens(weights: Array, text_starts: Array, text_of_token: Array) -> Array:
    """Returns a mask of each text's heaviest token and of those that come near it, up to `MOST_EVIDENCE` in all."""
    lengths = np.diff(text_starts)
    has_tokens = lengths > 0
    heaviest_of_text = np.maximum.reduceat(weights, text_starts[:-1][has_tokens])
    heaviest = np.repeat(heaviest_of_text, lengths[has_tokens])
    is_heavy = weights > EVIDENCE_SHARE * np.abs(heaviest)
    candidates = np.flatnonzero(is_heavy | (weights == heaviest))
    ranked = candidates[np.lexsort((-weights[candidates], text_of_token[candidates]))]  # By text, then heaviest first.
    rank_in_text = np.arange(len(ranked)) - np.searchsorted(text_of_token[ranked], text_of_token[ranked])
    chosen = np.zeros(len(text_of_token), bool)
    chosen[ranked] = (rank_in_text == 0) | (is_heavy[ranked] & (rank_in_text < MOST_EVIDENCE))
    return chosen


def _as_spans(tokens: Tokens, chosen: Array) -> pa.Array:
    """Returns a list of spans for each text, with one span for each run of chosen tokens within a sentence."""
    continues_span = chosen & np.roll(chosen, 1) & (tokens.flags & OPENS_SENTENCE == 0)
    opens_span = chosen & ~continues_span
    closes_span = chosen & ~np.roll(continues_span, -1)
    spans = pa.StructArray.from_arrays([tokens.start[opens_span], tokens.end[closes_span]], ["start", "end"])
    spans_before_token = np.append(0, np.cumsum(opens_span))
    offsets = spans_before_token[tokens.text_starts].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, spans, SPANS)
