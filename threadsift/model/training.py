"""Defines `Training`, the labelled rows that a model is fitted on, with their weights, languages and folds.

An "output" is one of a model's probabilities: output 0 is that of an attack, and the others are the categories'.
Below, an argument named `rows` that is a NumPy array is a boolean mask over the training rows. A "reader" is the part
of a model that tokenises texts and identifies their languages. `fast`, `careful`, `adapted` and `yin2009` are kinds of
model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threadsift.errors import ThreadsiftError, UsageError
from threadsift.features.compiled import Array
from threadsift.features.context.quotations import Disowning
from threadsift.features.context.threads import sort_by_thread
from threadsift.features.text.folding import folding_table
from threadsift.features.text.language import MOST_LANGUAGES, Vocabulary, library_language
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.tokens import Tokens
from threadsift.model.reader import TextReader
from threadsift.model_output import CATEGORIES
from threadsift.schemas import conform, with_columns

FEWEST_OF_A_CLASS = 5
# A language other than the main one needs this many labelled rows, and this share of them. Fewer are more likely to
# be misidentified than really in that language.
FEWEST_OF_A_LANGUAGE = 100
LEAST_LANGUAGE_SHARE = 0.01
CountDocuments = Callable[[pa.Array, Callable[[pa.Array], pa.Array]], pa.Table]


def count_here(texts: pa.Array, terms_of: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """Does what `distributed.document_frequencies` does without Spark, for the many small fits of cross-validation."""
    return pa.table(terms_of(texts).value_counts().flatten(), ["term", "texts"])


@dataclass(frozen=True)
class Training:
    """An instance holds the rows and the options that one model is fitted with, and derives arrays from the rows.

    `given` is in the `LABELLED` schema, but a label may also be a probability, and three columns are optional:

    `natural` is true for a row that was sampled at random. Only such rows show how common attacks are.
    `unseen` is true for a row that is held out of fitting, and serves only to blend two models' scores and calibrate.
    `made_up` is true for a synthetic row. `fast` learns term weights from it, but leaves it out of its second stage,
    which learns how far to trust those weights in real comments.
    """

    given: pa.Table
    count_documents: CountDocuments = count_here
    window: int = 3  # How many neighbouring comments count as a comment's context.
    calibrate_on: str | None = None  # The source whose natural rows are calibrated on. None means all sources.
    base_rate: float | None = None  # The share of attacks to calibrate to, in place of that of the natural rows.
    threshold: float | None = None
    profanity: tuple[str, ...] | None = None  # For `yin2009`, in place of our list.
    encoder: str | None = None  # For `careful`, the network to start from.
    # For `fast`, the classifier of whether a comment distances itself from what it quotes. None is the bundled model's.
    disowning: Disowning | None = None
    base_reader: TextReader | None = None  # For `adapted`, that of the model which it starts from.
    is_part: bool = False  # Whether this is a subset of the labels, which need not hold both classes.

    def __post_init__(self) -> None:
        if self.calibrate_on and self.calibrate_on not in self.sources:
            raise UsageError(f"{self.calibrate_on} is none of the sources: {', '.join(np.unique(self.sources))}.")
        if not self.is_part:
            self.require_both_labels(self.weights > 0, "texts")

    def require_both_labels(self, rows: Array, what: str) -> None:
        """Checks that `rows` hold enough attacks and enough other texts. `what` names the rows in the error."""
        labels = self.labels[rows]
        attacks = int(labels.sum())
        others = len(labels) - attacks
        if min(attacks, others) < FEWEST_OF_A_CLASS:
            raise ThreadsiftError(
                f"Training needs at least {FEWEST_OF_A_CLASS} {what} of each label, and there are {attacks} labelled 1 "
                f"and {others} labelled 0."
            )

    def require_sample(self) -> None:
        """Checks that there are enough natural rows to calibrate on."""
        self.require_both_labels(self.natural, "sampled texts, to calibrate on,")

    def has_both_labels(self, rows: Array, output: int = 0) -> bool:
        """Returns whether `rows` hold enough positive and enough negative labels of one output."""
        targets = self.targets[rows & (self.target_weights[:, output] > 0), output]
        return bool(min((targets >= 0.5).sum(), (targets < 0.5).sum()) >= FEWEST_OF_A_CLASS)

    def with_unseen(self, unseen: Array) -> "Training":
        """Returns the same rows with some marked as `unseen`. Only those are then calibrated on."""
        return replace(self, given=with_columns(self.rows, {"natural": self.natural & unseen, "unseen": unseen}))

    @cached_property
    def rows(self) -> pa.Table:
        """Returns the rows sorted by thread. All the arrays below are in this order."""
        return self.given.take(sort_by_thread(self.given))

    @cached_property
    def texts(self) -> pa.Array:
        return self.rows["text"].combine_chunks()

    @cached_property
    def folding(self) -> Array:
        """Returns the table that maps each character to its plain form: the base model's, if there is one."""
        return self.base_reader.folding if self.base_reader else folding_table()

    @cached_property
    def tokens(self) -> Tokens:
        """Returns the tokens of each author's own words, without markup, quotations or code."""
        return own_tokens(self.texts, self.folding)

    @cached_property
    def has_text(self) -> Array:
        """Returns a mask of the rows whose text is neither NULL nor only white space."""
        return np.array(pc.not_equal(pc.utf8_trim_whitespace(self.texts), "").fill_null(False))

    @cached_property
    def targets(self) -> Array:
        """Returns the labels as numbers from 0 to 1, with a column for each output, and NaN where unknown."""
        return np.column_stack([self._float_column(name, np.nan) for name in ("label", *CATEGORIES)])

    @cached_property
    def labels(self) -> Array:
        """Returns whether each row is labelled as an attack. It is false for a row without a label."""
        return np.asarray(self.targets[:, 0] >= 0.5)

    @cached_property
    def target_weights(self) -> Array:
        """Returns a weight for each of `targets`. It is 0 where that is unknown, as in rows that are only context."""
        row_weights = self._float_column("weight", 1) * self.has_text
        return np.asarray(row_weights[:, None] * ~np.isnan(self.targets))

    @property
    def weights(self) -> Array:
        """Returns the weight of each row's main label, which is 0 for a row without one."""
        return self.target_weights[:, 0]

    @cached_property
    def sources(self) -> Array:
        """Returns the name of each row's source."""
        return np.asarray(self.rows["source"].to_numpy())

    @cached_property
    def source_numbers(self) -> Array:
        """Returns each row's index into the sorted names of the sources."""
        _, numbers = np.unique(self.sources, return_inverse=True)
        return numbers

    @cached_property
    def natural(self) -> Array:
        """Returns a mask of the labelled rows that scores are calibrated on."""
        in_chosen_source = self.calibrate_on is None or self.sources == self.calibrate_on
        return np.asarray((self.weights > 0) & in_chosen_source & (self._float_column("natural", 1) > 0))

    @cached_property
    def unseen(self) -> Array:
        """Returns a mask of the rows that are held out of fitting, for blending and calibration."""
        return np.asarray(self._float_column("unseen", 0) > 0)

    @cached_property
    def made_up(self) -> Array:
        """Returns a mask of the synthetic rows."""
        return np.asarray(self._float_column("made_up", 0) > 0)

    @cached_property
    def _language_codes(self) -> pd.Series:
        """Returns each row's language, from its column `language` or else from its text. None where neither tells."""
        stated = conform(self.rows, pa.schema([("language", pa.string())]))["language"].to_pandas()
        codes = stated.astype("string").str.lower().str.extract(r"^([a-z]{2})(?:[-_]|$)")[0]  # As in en or pt-BR.
        codes = codes.where(self.has_text).astype(object)
        is_unstated = np.array(codes.isna() & self.has_text)
        codes[is_unstated] = self._identify_languages(self.texts.filter(is_unstated))
        return codes.where(codes.notna(), None)

    def _identify_languages(self, texts: pa.Array) -> list[str | None]:
        """Returns each text's language, by the base model's reader if it knows languages, or else by a library."""
        if self.base_reader and self.base_reader.vocabulary.languages:
            _, identified = self.base_reader.read(pa.table({"text": texts}))
            return list(identified.codes.to_pylist())
        # A text of fewer than four words is too short to identify.
        return [library_language(text) if text.count(" ") >= 3 else None for text in texts.to_pylist()]

    @cached_property
    def languages(self) -> list[str]:
        """Returns the languages that have enough labels, the commonest first.

        If nearly all the texts are too short to identify, they are taken to be English.
        """
        labelled = self.weights > 0
        counts = self._language_codes[labelled].value_counts()
        if counts.sum() < labelled.sum() / 10:
            return ["en"]
        fewest_rows = max(FEWEST_OF_A_LANGUAGE, LEAST_LANGUAGE_SHARE * counts.sum())
        other_counts = counts[1:]
        common_enough = other_counts[other_counts >= fewest_rows].index
        others = [code for code in common_enough if self.has_both_labels(np.array(self._language_codes == code))]
        return [counts.index[0], *others][:MOST_LANGUAGES]

    @cached_property
    def language(self) -> Array:
        """Returns each row's index into `languages`. A row in none of them gets the commonest of its source."""
        number_of_code = {code: number for number, code in enumerate(self.languages)}
        numbers = self._language_codes.map(number_of_code).astype(float)
        commonest = numbers.groupby(self.sources).transform(lambda of_source: of_source.mode().min())
        return np.asarray(numbers.fillna(commonest).fillna(0), int)

    @cached_property
    def reader(self) -> TextReader:
        """Returns a reader for `languages`, with a vocabulary learned from the rows.

        Rows in other languages add no words, or those languages would pass for one that the model reads.
        """
        is_foreign = np.array(self._language_codes.notna() & ~self._language_codes.isin(self.languages))
        vocabulary = Vocabulary.of(self.tokens, self.languages, np.where(is_foreign, -1, self.language))
        return TextReader(self.folding, vocabulary)

    def frequencies(self, terms_of: Callable[[pa.Array], pa.Array], size: int) -> Array:
        """Returns the document frequency of each of `size` hashed terms: how many texts hold it."""
        counted = self.count_documents(self.texts.filter(self.has_text), terms_of)
        frequencies = np.zeros(size, np.int64)
        frequencies[counted["term"].to_numpy()] = counted["texts"].to_numpy()
        return frequencies

    def folds(self, count: int) -> Array:
        """Assigns each row to one of `count` folds. Threads stay whole, unless either label is in too few threads."""
        rows = self.natural if self.has_both_labels(self.natural) else self.weights > 0
        groups = thread_numbers(self.rows)
        attacks = self.labels & rows
        threads_with_attacks = len(np.unique(groups[attacks]))
        threads_with_others = len(np.unique(groups[rows & ~attacks]))
        if min(threads_with_attacks, threads_with_others) < 2 * count:
            groups = np.arange(len(groups))
        return deal_folds(groups, attacks, rows, count, seed=0)

    def _float_column(self, name: str, default: float) -> Array:
        """Returns a column as floats, with `default` for NULL, and for every row if there is no such column."""
        if name not in self.rows.column_names:
            return np.full(len(self.rows), float(default))
        return np.array(self.rows[name].cast(pa.float64()).fill_null(default))


def weight_scale(used_weights: Array) -> float:
    """Returns what to divide weights by before fitting: the median of those in use, but at least 1.

    Sampling weights can be in the thousands, and would otherwise swamp a penalty or a learning rate.
    """
    if len(used_weights) == 0:
        return 1.0
    return max(1.0, float(np.median(used_weights)))


def thread_numbers(rows: pa.Table) -> Array:
    """Returns a number for each row's thread. Threads of different sources differ, even if their ids are equal."""
    keys = pc.binary_join_element_wise(rows["source"], rows["thread_id"], ":").to_numpy()
    numbers, _ = pd.factorize(keys)
    return np.asarray(numbers)


def deal_folds(groups: Array, attacks: Array, labelled: Array, count: int, seed: int) -> Array:
    """Returns a fold for each row, stratified by label. `groups` numbers each row's group, and groups stay whole.

    The groups are sorted by whether they hold attacks and labels, and then assigned to the folds in rotation.
    """
    has_attacks = np.bincount(groups, attacks) > 0
    has_labels = np.bincount(groups, labelled) > 0
    tie_breaks = np.random.default_rng(seed).random(len(has_attacks))
    order = np.lexsort((tie_breaks, has_labels, has_attacks))
    rank_of_group = np.argsort(order)
    fold_of_group = rank_of_group % count
    return np.asarray(fold_of_group[groups])
