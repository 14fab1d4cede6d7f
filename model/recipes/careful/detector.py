"""Scores with the `careful` recipe: `fast`, and a second reading by a small transformer for texts that pass a gate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import Window
from threadsift.features.text.plain_text import plain_texts
from threadsift.features.text.tokens import Tokens
from threadsift.model.detector import Batch, TextScores, embedded, log_odds
from threadsift.model.recipes.careful.encoder import Encoder, TunedEncoder
from threadsift.model.recipes.context_adjustment import adjusted
from threadsift.model.recipes.fast.detector import Fast

FAST = "fast."  # What the names of the `fast` model's arrays start with.
ENCODER_LANGUAGE = 0  # The encoder reads the model's first language, in which it has the most labels.


@dataclass
class Careful:
    settings: dict[str, Any]
    arrays: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be broadcast. Each worker opens its own, once."""
        return Careful, (self.settings, self.arrays)

    @property
    def window(self) -> Window:
        return self.fast.window

    def score_text(self, batch: Batch) -> TextScores:
        first = self.fast.score_text(batch)
        # The gate is a fixed probability, never a rank, so that no text's fate depends on the others in its batch.
        is_suspect = np.nanmax(first.probabilities, axis=1) >= self.settings["gate"]
        is_read = (
            is_suspect & batch.needed & (batch.language == ENCODER_LANGUAGE) & np.array(batch.rows["text"].is_valid())
        )
        encoded = self.encoder.log_odds(plain_texts(batch.rows["text"], batch.tokens, is_read))
        first.probabilities[is_read] = expit(blended(self.arrays["blend"], encoded, first.probabilities[is_read]))
        stage = pa.array(["fast", "careful"]).take(is_read.astype(np.int8))
        return TextScores(first.probabilities, first.vectors, stage, is_read[:, None].astype(float))

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        as_careful = adjusted(text_scores[context.span], self.arrays, context.features)
        return np.where(carried[context.span, 0], as_careful, self.fast.score_in_context(text_scores, carried, context))

    def evidence(self, tokens: Tokens, outputs: Array) -> pa.Array:
        return self.fast.evidence(tokens, outputs)

    @cached_property
    def encoder(self) -> Encoder:
        task = TaskContext.get()
        return Encoder(self.tuned, threads=task.cpus() if task else pa.cpu_count())

    @property
    def tuned(self) -> TunedEncoder:
        return TunedEncoder._make(self.arrays[name] for name in TunedEncoder._fields)

    @cached_property
    def fast(self) -> Fast:
        return Fast(self.settings, embedded(self.arrays, FAST))


def blended(blend: Array, encoded: Array, fast: Array) -> Array:
    """Each output's log odds, from the encoder's log odds and `fast`'s probability.

    They are calibrated given what `fast` says, and so for whichever texts a gate lets through.
    """
    return np.asarray(blend[:, 0] * encoded + blend[:, 1] * log_odds(fast) + blend[:, 2])
