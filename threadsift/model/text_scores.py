"""Scores texts without their threads, and withholds the score of a text that the model cannot judge."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from threadsift.features.compiled import Array
from threadsift.model.detector import Detector, TextScores, TokenisedBatch
from threadsift.model_output import PARTLY_READ, UNREAD

# A text in a language that the model does not read may have passages in one that it does read. The text keeps its
# scores only if those passages are "suspect": the overall score or any category reaches this probability.
FOREIGN_KEPT_FROM = 0.5


def score_alone(detector: Detector, batch: TokenisedBatch, is_foreign: Array) -> TextScores:
    """Returns the detector's scores, with NaN for blank texts and for foreign texts without a suspect passage.

    A foreign text is one in a language that the model does not read, so the model must never call it harmless. Its
    `stage` becomes `PARTLY_READ` if it keeps its scores, and `UNREAD` if not. A blank text's `stage` is NULL.
    """
    scores = detector.score_text(batch)
    has_readable_passage = np.diff(batch.tokens.text_starts) > 0
    is_suspect = (scores.probabilities >= FOREIGN_KEPT_FROM).any(axis=1)
    is_unread = is_foreign & ~(has_readable_passage & is_suspect)
    texts = batch.rows["text"]
    is_blank = pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")).fill_null(True).to_numpy()
    scores.probabilities[is_blank | is_unread] = np.nan
    stage = pc.if_else(is_foreign, PARTLY_READ, scores.stage)
    stage = pc.if_else(is_unread, UNREAD, stage)
    stage = pc.if_else(is_blank, None, stage)
    return replace(scores, stage=stage)
