"""Scores what comments quote, since abuse can be formatted as a quotation or as code to hide it.

An "output" is one of a model's probabilities: the overall score, or that of a category.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.context.columns import Context
from threadsift.features.context.quotations import said_before
from threadsift.features.context.threads import NONE
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.tokens import Tokens
from threadsift.model.detector import Detector
from threadsift.model.reader import TextReader
from threadsift.model.text_scores import FOREIGN_KEPT_FROM, score_alone
from threadsift.model_output import OUTPUTS

# A quotation with a lower probability than this is ignored, so most need not be searched for in their threads.
LEAST_COUNTED = 0.1


@dataclass(frozen=True)
class QuotationScores:
    """An instance holds, for each row in `Context.span`, the scores of quoted words that count as the author's."""

    probabilities: Array  # A column for each output, NaN for a row without such words.
    stage: Array  # The name of the stage that scored each row's quotation.

    def outweigh(self, of_own_words: Array) -> Array:
        """Returns, for each row and output, whether the quotation's probability replaces that of the unquoted words.

        It does where it is the higher. The unquoted words have no score if they are in a language that the model does
        not read. The quotation's probabilities are then used only if one of them reaches `FOREIGN_KEPT_FROM`.
        """
        is_unread = np.isnan(of_own_words[:, :1])
        is_suspect = (self.probabilities >= FOREIGN_KEPT_FROM).any(axis=1, keepdims=True)
        is_higher = (self.probabilities >= LEAST_COUNTED) & (self.probabilities > np.nan_to_num(of_own_words))
        return np.where(is_unread, is_suspect, is_higher)


def score_quotations(detector: Detector, reader: TextReader, rows: pa.Table, context: Context) -> QuotationScores:
    """Scores the quoted words that count as the author's own, for the rows in `context.span`.

    Quoted words count unless the comment disowns them (objects to them, reports them or answers them), or an earlier
    comment said them. The earlier comments are its parent, its neighbours and the opening post.
    """
    may_quote = rows["may_quote"][context.span].to_numpy()
    result = QuotationScores(np.full((len(may_quote), len(OUTPUTS)), np.nan), np.full(len(may_quote), None))
    if reader.disowning is None or not may_quote.any():
        return result

    def tokens_of(row_numbers: Array, quoted: bool) -> Tokens:
        texts = rows["text"].take(pa.array(row_numbers, mask=row_numbers == NONE))
        return own_tokens(texts, reader.folding, quoted)

    def scores_of(row_numbers: Array, tokens: Tokens) -> tuple[Array, pa.Array]:
        batch, languages = reader.read_tokens(rows.take(row_numbers), tokens)
        scores = score_alone(detector, batch, languages.unread)
        scores.probabilities[np.diff(tokens.text_starts) == 0] = np.nan
        return scores.probabilities, scores.stage

    quoting_rows = context.span.start + np.flatnonzero(may_quote)
    is_disowned = reader.disowning.disowns(tokens_of(quoting_rows, quoted=False))
    quoting_rows = quoting_rows[~is_disowned]
    if len(quoting_rows) == 0:
        return result

    of_whole_quotations, _ = scores_of(quoting_rows, tokens_of(quoting_rows, quoted=True))
    quoting_rows = quoting_rows[(of_whole_quotations >= LEAST_COUNTED).any(axis=1)]
    if len(quoting_rows) == 0:
        return result

    rows_in_span = quoting_rows - context.span.start
    earlier_rows = np.column_stack([context.parent, context.opening, context.neighbours])[rows_in_span]
    earlier_rows[earlier_rows == quoting_rows[:, None]] = NONE  # An opening post must not be compared with itself.
    quotations = tokens_of(quoting_rows, quoted=True)
    is_repeated = said_before(quotations, tokens_of(earlier_rows.ravel(), quoted=False))
    probabilities, stage = scores_of(quoting_rows, quotations.keeping(~is_repeated))
    result.probabilities[rows_in_span] = probabilities
    result.stage[rows_in_span] = stage.to_numpy(zero_copy_only=False)
    return result
