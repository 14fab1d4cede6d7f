"""The `careful` recipe at work: `fast`, and a second reading by a small transformer for texts that pass a gate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from scipy.special import expit, logit

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.threads import Window
from threadsift.features.text.plain_text import plain_texts
from threadsift.model.recipes.careful.encoder import Encoder
from threadsift.model.recipes.context_adjustment import nudge
from threadsift.model.recipes.fast.detector import Fast, floor
from threadsift.model.scoring import embedded

FAST = "fast."  # What the names of the `fast` model's arrays start with.
NEARLY_BLUNT, CLEAR_ALONE = 2.0, 1.1  # In log odds. Chosen on `tests/model/behaviour.toml` and student forums.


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

    def describe(self, rows: pa.Table) -> dict[str, Any]:
        first = self.fast.describe(rows)
        # The gate is a fixed score, never a rank, so that no text's fate depends on the others in its batch.
        is_read = (first["text_score"] >= self.settings["gate"]) & first["needed"] & np.array(rows["text"].is_valid())
        encoded, clear = np.zeros((2, len(rows)))
        encoded[is_read], clear[is_read] = self.read(rows["text"].filter(is_read))
        odds = blended(self.arrays["blend"], encoded, logit(first["text_score"]))
        least = np.where(is_read, second_floor(first, clear), first["floor"])
        return first | {
            "text_score": np.where(is_read, expit(np.maximum(odds, least)), first["text_score"]),
            "floor": least,
            "careful_odds": np.where(is_read, odds, np.nan),
            "stage": pa.array(["fast", "careful"]).take(is_read.astype(np.int8)),
        }

    def judge(self, rows: pa.Table, context: Context) -> Array:
        odds = rows["careful_odds"][context.span].to_numpy() + nudge(self.arrays, context.features)
        least = rows["floor"][context.span].to_numpy()
        return np.where(np.isnan(odds), self.fast.judge(rows, context), expit(np.maximum(odds, least)))

    def evidence(self, texts: pa.Array) -> pa.Array:
        return self.fast.evidence(texts)

    def read(self, texts: pa.Array | pa.ChunkedArray) -> Array:
        """The encoder's log odds that each text is an attack, and that it is a clear case."""
        return self.encoder.log_odds(plain_texts(texts, self.fast.lexicon.folding), self.arrays["heads"])

    @cached_property
    def encoder(self) -> Encoder:
        task = TaskContext.get()
        graph, tokenizer = (self.arrays[name].tobytes() for name in ("graph", "tokenizer"))
        return Encoder(graph, tokenizer.decode(), threads=task.cpus() if task else pa.cpu_count())

    @cached_property
    def fast(self) -> Fast:
        return Fast(self.settings, embedded(self.arrays, FAST))


def blended(blend: Array, encoded: Array, fast_odds: Array) -> Array:
    """Calibrated given the `fast` score, and so for whichever texts a gate on that score lets through."""
    return np.asarray(blend[0] * encoded + blend[1] * fast_odds + blend[2])


def second_floor(first: dict[str, Any], clear: Array) -> Array:
    """A clear case is flagged if `fast` finds it nearly blunt. On its own word, the encoder must be surer.

    Despair has the words of a threat, but threatens nobody else.
    """
    past_blunt_cut, clear = first["past_blunt_cut"], np.where(first["only_about_self"], -np.inf, clear)
    return floor(np.maximum(past_blunt_cut, clear + (past_blunt_cut + NEARLY_BLUNT).clip(-CLEAR_ALONE, NEARLY_BLUNT)))
