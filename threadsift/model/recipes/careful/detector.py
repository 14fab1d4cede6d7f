"""Scores with the `standard` and `careful` recipes.

`fast` scores every text first. A text that it finds suspect enough to pass a gate (a fixed probability) is also read
by a small transformer, the encoder, and then gets a blend of the two scores. The "outputs" are a text's probabilities:
the overall score, and one for each category.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from scipy.special import expit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import ContextWindow
from threadsift.features.text.plain_text import plain_texts
from threadsift.features.text.tokens import Tokens
from threadsift.model.detector import TextScores, TokenisedBatch, arrays_under_prefix, log_odds
from threadsift.model.recipes.careful.encoder import Encoder, TunedEncoder
from threadsift.model.recipes.careful.excerpts import Excerpt, most_suspect
from threadsift.model.recipes.careful.suspicion import length_boosts, suspicion
from threadsift.model.recipes.context_adjustment import adjusted
from threadsift.model.recipes.fast.detector import Fast

FAST = "fast."  # The prefix of the `fast` model's arrays among those that a `careful` model stores.
ENCODER_LANGUAGE = 0  # The encoder reads the model's first language, in which it has the most labels.


@dataclass
class Careful:
    """An instance is the detector of a `standard` or `careful` model. The two differ only in their gates."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the detector without its ONNX session, which cannot be pickled. Each worker opens its own, once."""
        return Careful, (self.settings, self.arrays)

    @property
    def window(self) -> ContextWindow:
        """Returns which neighbouring comments of a thread count as context. They are the same as for `fast`."""
        return self.fast.window

    def score_text(self, batch: TokenisedBatch) -> TextScores:
        """Scores each text with `fast`, and blends in the encoder's score for the suspect ones.

        The result's `carried` column tells `score_in_context` which texts the encoder read.
        """
        fast_scores, by_sentence = self.fast.score_with_sentences(batch)
        probabilities = fast_scores.probabilities
        is_suspect = self._passes_gate(probabilities, batch.tokens)
        has_text = np.array(batch.rows["text"].is_valid())
        # A row that is only context for others is not `needed`, since its probabilities are never used.
        is_read = is_suspect & batch.needed & (batch.language == ENCODER_LANGUAGE) & has_text
        encoder_logits = self.encoder.log_odds(excerpts(batch, by_sentence, is_read, self.settings["excerpt"]))
        blend = expit(blended(self.arrays["blend"], encoder_logits, probabilities[is_read]))
        # The encoder skips passages in other languages, so it may not lower `fast`'s scores for a text that has one.
        floor = probabilities[is_read] * _has_foreign_passage(batch)[is_read, None]
        probabilities[is_read] = np.maximum(blend, floor)
        stage = pa.array(["fast", "careful"]).take(is_read.astype(np.int8))
        return TextScores(probabilities, fast_scores.vectors, stage, is_read[:, None].astype(float))

    def _passes_gate(self, probabilities: Array, tokens: Tokens) -> Array:
        """Returns a mask of the texts that `fast` finds suspect enough for the encoder to read.

        The gate is a fixed probability, never a rank, so that no text's score depends on the others in its batch.
        Before the comparison, `gate_boosts` multiplies the odds of each output, so that rare kinds such as threats pass
        more easily. With `gate_lengths`, short texts do too, since they cost less to read.
        """
        boosts = np.array(self.settings["gate_boosts"])
        if self.settings["gate_lengths"]:
            shortest, longest = self.settings["gate_lengths"]
            boosts = np.outer(length_boosts(np.diff(tokens.text_starts), shortest, longest), boosts)
        return np.asarray(suspicion(probabilities, boosts) >= self.settings["gate"])

    def score_in_context(self, text_scores: Array, carried: Array, context: Context) -> Array:
        """Adjusts each score for its thread. A text that the encoder did not read gets `fast`'s adjustment."""
        as_careful = adjusted(text_scores[context.span], self.arrays, context.features)
        as_fast = self.fast.score_in_context(text_scores, carried, context)
        was_read_by_encoder = carried[context.span, 0]
        return np.where(was_read_by_encoder, as_careful, as_fast)

    def evidence(self, tokens: Tokens, outputs: Array, rows: pa.Table | None = None) -> pa.Array:
        """Returns the spans of each text that drove `fast`'s probability. The encoder points to no words."""
        return self.fast.evidence(tokens, outputs)

    @cached_property
    def encoder(self) -> Encoder:
        """Opens the encoder, with a thread for each core of the Spark task, or else for each CPU that Arrow uses."""
        task = TaskContext.get()
        return Encoder(self.tuned, threads=task.cpus() if task else pa.cpu_count())

    @property
    def tuned(self) -> TunedEncoder:
        """Returns the stored form of the fine-tuned encoder, from among this model's arrays."""
        return TunedEncoder._make(self.arrays[name] for name in TunedEncoder._fields)

    @cached_property
    def fast(self) -> Fast:
        """Returns the `fast` detector that is stored inside this one."""
        return Fast(self.settings, arrays_under_prefix(self.arrays, FAST))


def excerpts(batch: TokenisedBatch, by_sentence: Array, chosen: Array, excerpt: dict[str, Any] | None) -> list[str]:
    """Returns the part of each `chosen` row's text that the encoder reads.

    That is the passages in its language, cut down to the most suspect sentences if the setting `excerpt` is given.
    """
    kept = batch.token_language == ENCODER_LANGUAGE
    if excerpt:
        kept &= most_suspect(batch.tokens, by_sentence, chosen, Excerpt(**excerpt))
    return plain_texts(batch.rows["text"], batch.tokens.keeping(kept), chosen)


def _has_foreign_passage(batch: TokenisedBatch) -> Array:
    """Returns a mask of the texts with any token in a language other than the encoder's."""
    foreign_tokens = np.flatnonzero(batch.token_language != ENCODER_LANGUAGE)
    foreign_tokens_before_text = np.searchsorted(foreign_tokens, batch.tokens.text_starts)
    return np.diff(foreign_tokens_before_text) > 0


def blended(blend: Array, encoded: Array, fast: Array) -> Array:
    """Returns each output's log odds, from the encoder's log odds (`encoded`) and `fast`'s probabilities.

    `blend` has a row for each output. Since the blend was fitted with `fast`'s probability as an input, it stays
    calibrated on whichever texts a gate lets through.
    """
    encoder_slopes = blend[:, 0]
    fast_slopes = blend[:, 1]
    intercepts = blend[:, 2]
    return np.asarray(encoder_slopes * encoded + fast_slopes * log_odds(fast) + intercepts)
