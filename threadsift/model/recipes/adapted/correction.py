"""Defines the corrections of an `adapted` model, and finds the comments that each one applies to.

A correction is a linear model, learned from a user's own labels, that changes another model's log odds. It applies
in one place: a source, a community, both, or everywhere.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.errors import UsageError
from threadsift.features.compiled import Array
from threadsift.features.text.lexicon import Lexicon
from threadsift.features.text.tokens import Tokens
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.vectors import Terms
from threadsift.schemas import COMMENTS, conform

# These columns give the `AdaptedPlace` that a label is meant for.
TAUGHT_IN = pa.schema([("for_source", pa.string()), ("for_community", pa.string())])


class AdaptedPlace(NamedTuple):
    """A place is the source and the community whose comments a correction applies to.

    None stands for every source, or for every community. A community is in lower case, and "" if there is none.
    """

    source: str | None = None
    community: str | None = None

    @staticmethod
    def chosen(source: str | None, community: str | None, everywhere: bool) -> "AdaptedPlace | None":
        """Returns the place that a command's options name, if they name one."""
        if everywhere and (source or community):
            raise UsageError("Give either --everywhere, or --source and --community.")
        if not (source or community or everywhere):
            return None
        return AdaptedPlace(source, None if community is None else community.lower())

    @property
    def breadth(self) -> int:
        """Returns how many of the two fields are left open, from 0 for one source's community to 2 for everywhere."""
        return (self.source is None) + (self.community is None)


class ScoreCorrection(NamedTuple):
    """A correction holds the arrays that change a model's probabilities in one place.

    new log odds = slope * old log odds + TF-IDF @ term weights + intercept. There are term weights for each "output":
    first the overall score, and then each category. For a category, the slope is 1.
    """

    idf_terms: Array  # The terms whose IDF is not the highest.
    idf: Array  # The IDF of each of those, and last the highest IDF, which all other terms have.
    terms: Array  # The terms that have weights.
    term_weights: Array  # A row for each output, and a column for each of `terms`.
    lines: Array  # Each language's slope and intercept. NaN for one without local labels, which is not corrected.
    category_intercepts: Array

    def terms_of(self, tokens: Tokens, lexicon: Lexicon) -> Terms:
        """Returns the terms of the tokens, with this correction's IDF."""
        idf = np.full(TERMS, self.idf[-1], np.float32)
        idf[self.idf_terms] = self.idf[:-1]
        return Terms(tokens, lexicon, idf)

    def weights(self, output: int) -> Array:
        """Returns one output's term weights as a dense vector over all hashed terms."""
        weights = np.zeros(TERMS, np.float32)
        weights[self.terms] = self.term_weights[output]
        return weights

    def sums(self, terms: Terms) -> Array:
        """Returns what each text's terms add to the log odds of each output."""
        tfidf = terms.tfidf(terms.tokens.text_starts)
        sums = np.zeros((len(terms.tokens.text_starts) - 1, len(self.term_weights)))
        for output in np.flatnonzero(self.term_weights.any(axis=1)):
            weights = self.weights(int(output))
            sums[:, output] = tfidf.dot(weights, terms.grams @ weights)
        return sums


def sparse_idf(idf: Array) -> dict[str, Array]:
    """Returns a dense IDF vector in its stored form: the fields `idf_terms` and `idf` of a `ScoreCorrection`."""
    terms = np.flatnonzero(idf != idf.max()).astype(np.int32)
    return {"idf_terms": terms, "idf": np.append(idf[terms], idf.max())}


def rows_in(places: list[AdaptedPlace], rows: pa.Table) -> Iterator[tuple[int, Array]]:
    """Yields the index of each place that holds any of the rows, and a mask of those rows.

    A text that comes without a source is taken to be from the model's place, if it has only one.
    """
    located = conform(rows, pa.schema(map(COMMENTS.field, ["source", "community"])))
    sources = located["source"].fill_null("")
    communities = pc.utf8_lower(located["community"]).fill_null("")
    encoded = pc.binary_join_element_wise(sources, communities, "/").combine_chunks().dictionary_encode()
    number_of_place = {place: number for number, place in enumerate(places)}
    # A key is the dictionary index of one distinct "source/community" among the rows.
    keys_of_place: dict[int, list[int]] = {}
    for key, source_and_community in enumerate(encoded.dictionary.to_pylist()):
        source, community = source_and_community.split("/", 1)
        if not source and len(places) == 1:
            matching_places = set(places)
        else:
            matching_places = number_of_place.keys() & {
                AdaptedPlace(),
                AdaptedPlace(source),
                AdaptedPlace(None, community),
                AdaptedPlace(source, community),
            }
        for place in matching_places:
            keys_of_place.setdefault(number_of_place[place], []).append(key)
    for number, keys in sorted(keys_of_place.items()):
        yield number, np.isin(encoded.indices.to_numpy(), keys)
