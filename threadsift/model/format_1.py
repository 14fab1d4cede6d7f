"""Migrates a model of format 1 as it is loaded.

Such a model has no categories and records no language, so it scores every text. Its weights carry over unchanged. The
minimum score that its option `--clear-cases` set is dropped, because scores raised to it are not probabilities.
"""

from typing import Any

import numpy as np

from threadsift.features.compiled import Array
from threadsift.features.text.folding import folding_table
from threadsift.features.text.language import Vocabulary
from threadsift.features.tfidf.pooling import HEADS
from threadsift.features.tfidf.signals import SIGNALS
from threadsift.model.detector import arrays_under_prefix, prefixed
from threadsift.model.reader import TextReader
from threadsift.model.scoring import READER, content_hash
from threadsift.model_output import OUTPUTS

# Format 1 has fewer heads (vectors of term weights) and signals (inputs of the second stage) than `fast` has now.
# These lists give the index that each of its heads, and each of its signals, has in the present format.
_HEADS = [0, 1, HEADS - 1]
_SIGNALS = [*_HEADS[:2], *(HEADS + head for head in _HEADS), *range(2 * HEADS, SIGNALS.index("count_others") + 1)]


def migrate(manifest: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Checks the model's hash, and returns its manifest and arrays in format 2."""
    recipe = manifest["recipe"]
    settings = manifest["settings"]
    if content_hash(recipe, settings, arrays) != manifest["model_id"]:
        raise ValueError("its content does not match its model_id")
    # The table that maps characters to plain ones is stored as the differences between its entries.
    folding_steps = [array for name, array in arrays.items() if name.endswith("folding_steps")]
    folding = np.cumsum(folding_steps[0], dtype=np.int32) if folding_steps else folding_table()
    no_languages = Vocabulary((), np.empty(0, np.uint64), np.empty(0, np.int64))
    reader = TextReader(folding, no_languages)
    # `blunt_cut` is the array that `--clear-cases` used.
    kept = {name: array for name, array in arrays.items() if not name.endswith(("folding_steps", "blunt_cut"))}
    new_arrays = _migrated_arrays(recipe, settings, kept) | prefixed(reader.arrays(), READER)
    new_manifest = manifest | {
        "thresholds": {"score": manifest["threshold"]},
        "content": content_hash(recipe, settings, new_arrays),
    }
    return new_manifest, new_arrays


def _migrated_arrays(recipe: str, settings: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Array]:
    """Returns a detector's arrays in format 2, with those of any detector that it holds inside it."""
    if recipe == "fast":
        heads = np.zeros((HEADS, arrays["heads"].shape[1]), np.int16)
        heads[_HEADS] = arrays["heads"]
        linear = np.zeros((len(OUTPUTS), len(SIGNALS) + 1))
        linear[0, [*_SIGNALS, -1]] = arrays["linear"]  # Row 0 is for `score`, and the last column is the intercept.
        return arrays | {
            "heads": heads,
            "linear": linear,
            "tree_signals": np.array(_SIGNALS, np.uint8)[arrays["tree_signals"]],
            "calibration": _with_category_rows([1, 0])[None],  # For one language: slope 1 and intercept 0.
        }
    if recipe == "careful":
        fast = prefixed(_migrated_arrays("fast", settings, arrays_under_prefix(arrays, "fast.")), "fast.")
        encoder_heads = _with_category_rows(arrays["heads"][0], 0)
        return arrays | fast | {"heads": encoder_heads, "blend": _with_category_rows(arrays["blend"])}
    if recipe == "adapted":
        base = _migrated_arrays(
            settings["base_recipe"], settings["base_settings"], arrays_under_prefix(arrays, "base.")
        )
        return arrays | prefixed(base, "base.") | {"lines": arrays["line"][None], "base_languages": np.array([1])}
    return arrays


def _with_category_rows(score_row: Array | list[float], filler: float = np.nan) -> Array:
    """Returns a matrix with `score_row` for the overall score, and then a row of `filler` for each category."""
    return np.vstack([score_row, np.full((len(OUTPUTS) - 1, len(score_row)), filler)])
