"""Computes the features of Yin et al. 2009, section 4: TF-IDF of stems, three word groups, and two from the thread."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from Stemmer import Stemmer

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.similarity import SCALE, Vectors
from threadsift.features.context.threads import NONE
from threadsift.features.text.word_classes import WORD_CLASSES

SECOND_PERSON = "you your yours yourself yourselves"
OTHER_PRONOUNS = """i me my mine myself we us our ours ourselves he him his himself she her hers herself it its itself
    they them their theirs themselves"""
PROFANITY = tuple(f"{WORD_CLASSES['swearing']} {WORD_CLASSES['name-calling']} bullshit cock tits bollocks wtf".split())
GROUPS = ["#second person", "#other pronouns", "#profanity"]  # No stem can be spelled like these.
REPEATED = "+"  # This prefix marks a stem that occurs more than once in one text.


def stem_words(words: Iterable[str]) -> list[str]:
    """Returns the words' lower-case Porter stems. A lone "s" is kept, though the algorithm would remove it."""
    return [stem or "s" for stem in Stemmer("porter").stemWords([word.lower() for word in words])]


def stems(texts: pa.Array | pa.ChunkedArray) -> pa.ListArray:
    """Returns a list of stems for each text. A word is a run of letters and digits."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    pieces = pc.split_pattern_regex(texts.fill_null(""), r"[^\pL\pN]+")
    is_word = pc.not_equal(pieces.values, "")
    words = pieces.values.filter(is_word).dictionary_encode()
    words_before_piece = np.append(0, np.cumsum(np.array(is_word)))
    starts = words_before_piece[pieces.offsets.to_numpy()].astype(np.int32)
    stemmed = pa.array(stem_words(words.dictionary.to_pylist()), pa.string())
    return pa.ListArray.from_arrays(starts, stemmed.take(words.indices))


def counts(stemmed: pa.ListArray, vocabulary: pa.Array) -> sparse.csr_array:
    """Returns how often each text holds each term of `vocabulary`."""
    term_of_stem = pc.index_in(stemmed.values, vocabulary)
    rows = stemmed.value_parent_indices().filter(term_of_stem.is_valid()).to_numpy().astype(np.int32)
    columns = term_of_stem.drop_null().to_numpy()
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(stemmed), len(vocabulary)))


def group_counts(stemmed: pa.ListArray, profanity: Iterable[str]) -> Array:
    """Returns how many words of each of `GROUPS` each text holds."""
    columns = []
    for words in (SECOND_PERSON.split(), OTHER_PRONOUNS.split(), profanity):
        group = pa.array(stem_words(words), pa.string())
        columns.append(counts(stemmed, group).sum(axis=1))
    return np.column_stack(columns)


def counted_terms(texts: pa.Array, profanity: tuple[str, ...]) -> pa.Array:
    """Returns each text's distinct stems and groups in one flat array, for counting document frequencies.

    A stem that a text repeats is listed a second time, with the prefix `REPEATED`.
    """
    stemmed = stems(texts)
    vocabulary = stemmed.values.unique()
    stem_counts = counts(stemmed, vocabulary)
    repeated_stems = vocabulary.take(stem_counts.indices[stem_counts.data > 1])
    repeated = pc.binary_join_element_wise(REPEATED, repeated_stems, "")
    _, group_numbers = np.nonzero(group_counts(stemmed, profanity))
    groups = pa.array(GROUPS).take(group_numbers)
    return pa.concat_arrays([vocabulary.take(stem_counts.indices), repeated, groups])


@dataclass(frozen=True)
class YinVocabulary:
    """The stems that a trained model knows, with their IDF and the model's list of profanity."""

    terms: pa.Array
    idf: Array  # For each term, then for each of `GROUPS`.
    profanity: tuple[str, ...]

    @staticmethod
    def from_frequencies(counted: pa.Table, posts: int, profanity: tuple[str, ...]) -> "YinVocabulary":
        """Returns a vocabulary of the stems that occur more than once in all, given the counts of `counted_terms`.

        IDF = log(posts / posts that hold the term).
        """
        posts_with_term = dict(zip(counted["term"].to_pylist(), counted["texts"].to_pylist(), strict=True))
        terms = []
        for term, post_count in posts_with_term.items():
            is_stem = term[:1] not in "+#"  # These are the prefixes of repeated stems and of `GROUPS`.
            if is_stem and (post_count > 1 or REPEATED + term in posts_with_term):
                terms.append(term)
        terms.sort()
        idf = np.log(posts / np.array([posts_with_term.get(term, posts) for term in (*terms, *GROUPS)]))
        return YinVocabulary(pa.array(terms, pa.string()), idf, profanity)

    def tfidf(self, texts: pa.Array | pa.ChunkedArray) -> tuple[sparse.csr_array, Array]:
        """Returns the paper's local features (T), which are of stems, and its sentiment features (S), of `GROUPS`.

        TF = count / length, and the length counts every word, in the vocabulary or not.
        """
        stemmed = stems(texts)
        lengths = np.maximum(stemmed.value_lengths().to_numpy(), 1)
        local = counts(stemmed, self.terms)
        local.data *= self.idf[local.indices] / np.repeat(lengths, np.diff(local.indptr))
        sentiment = group_counts(stemmed, self.profanity) / lengths[:, None] * self.idf[-len(GROUPS) :]
        return local, sentiment


def as_vectors(local: sparse.csr_array) -> Vectors:
    """Returns the local features with whole-number weights, as the thread's similarities need them."""
    return Vectors(local.indptr, local.indices, np.rint(local.data * SCALE))


def similarity(context: Context) -> Array:
    """Returns the sum of each comment's cosines to each neighbour, to the first post and to the thread's mean."""
    # The first three context features are cosines. `to_neighbour` is a mean, so it is multiplied back into a sum.
    to_neighbour, to_first, to_mean = np.nan_to_num(context.features[:, :3]).T
    return np.asarray(to_neighbour * (context.neighbours != NONE).sum(axis=1) + to_first + to_mean)


def neighbour_sums(context: Context, rows: int) -> sparse.csr_array:
    """Returns a matrix that sums over each comment's neighbours, when multiplied by a value for each of `rows` rows."""
    present = context.neighbours != NONE
    starts = np.append(0, np.cumsum(present.sum(axis=1)))
    return sparse.csr_array((np.ones(starts[-1]), context.neighbours[present], starts), shape=(len(present), rows))
