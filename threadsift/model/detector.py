"""Defines `Detector`, the part of a model that computes scores, and the types that pass between it and `Model`.

Each recipe (a kind of model, such as `fast`) has a detector of its own. `OUTPUTS` are the probabilities that it gives:
`score`, which is that of an attack, and one for each category.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy.special import logit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.similarity import Vectors
from threadsift.features.context.threads import ContextWindow
from threadsift.features.text.tokens import Tokens
from threadsift.model_output import OUTPUTS


@dataclass(frozen=True)
class TokenisedBatch:
    """A batch holds rows to score, with their tokens and languages, which all stages of a detector share."""

    rows: pa.Table
    tokens: Tokens
    language: Array  # For each row, an index into the model's languages.
    token_language: Array  # The same for each token. It differs from its row's in a passage of another language.
    needed: Array  # False for a row whose probabilities are never used. Its word vector must still be computed.


@dataclass(frozen=True)
class TextScores:
    """An instance holds a detector's results for a batch, from each row's text alone, without its thread."""

    probabilities: Array  # A column for each of `OUTPUTS`, NaN for one that the model lacks.
    vectors: Vectors  # Each text's word vector, for measuring its similarity to the rest of its thread.
    stage: pa.Array  # The name of the stage that decided each row.
    carried: Array  # A matrix with a row for each text, of any numbers that the recipe passes on to `score_in_context`.


class Detector(Protocol):
    """A detector is the part of a model that differs between recipes. `settings` and `arrays` are its whole state."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments of a thread the detector looks at."""

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Scores each row by its text alone."""

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Returns the probability of an attack for the rows in `context.span`, taking their threads into account.

        `text_scores` and `carried` come from `score_text`, and cover the context's whole table.
        """

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns the spans of each text that drove one of its probabilities.

        `outputs` says which probability, as an index into `OUTPUTS` for each text. `rows` has each text's `source` and
        `community`, where they are known.
        """


def with_empty_categories(scores: Array) -> Array:
    """Returns `TextScores.probabilities` for a recipe that gives only `score`, with NaN for each category."""
    return np.column_stack([scores, np.full((len(scores), len(OUTPUTS) - 1), np.nan)])


def log_odds(probabilities: Array, margin: float = 1e-9) -> Array:
    """Returns the logit of the probabilities, after clipping them `margin` away from 0 and 1 to keep it finite."""
    return np.asarray(logit(np.clip(probabilities.astype(np.float64), margin, 1 - margin)))


def arrays_under_prefix(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """Returns the arrays whose names start with `prefix`, without that prefix. This undoes `prefixed`."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """Returns the arrays with `prefix` before each name, which is how one model is stored inside another."""
    return {prefix + name: array for name, array in arrays.items()}
