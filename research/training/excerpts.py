"""What an encoder reads of a training text."""

import numpy as np
import pandas as pd
import pyarrow as pa

from threadsift.model import load_model
from threadsift.model.recipes.careful.detector import excerpts
from threadsift.model.scoring import batches_of

EXCERPT = {"most_tokens": 70}


def excerpts_of(texts: pd.Series) -> pd.DataFrame:
    """Returns each text's `excerpt` and its `suspicion`, both by the bundled `fast`."""
    fast = load_model("fast")
    found = []
    for rows in batches_of(pa.table({"text": pa.array(texts)})):
        batch, _ = fast.reader.read(rows)
        scores, by_sentence = fast.detector.score_with_sentences(batch)
        columns = {
            "excerpt": excerpts(batch, by_sentence, np.ones(len(rows), bool), EXCERPT),
            "suspicion": np.nanmax(scores.probabilities, axis=1),
        }
        found.append(pd.DataFrame(columns))
    return pd.concat(found).set_axis(texts.index)
