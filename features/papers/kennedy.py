"""The features of Kennedy et al. 2017, section 6. The text is not cleaned, as it was not there."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from nltk.tokenize import TweetTokenizer
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from threadsift.features.compiled import Array

BUCKETS = 2**18  # For word n-grams, and as many again for character n-grams.
VADER_CHARACTERS = 10_000  # Its time grows with the square of a text's length.
_HASHERS = [
    HashingVectorizer(analyzer=analyzer, ngram_range=sizes, n_features=BUCKETS, alternate_sign=False, norm=None)
    for analyzer, sizes in (("word", (1, 2)), ("char", (3, 6)))
]
_vader = cache(SentimentIntensityAnalyzer)


def hashed_terms(texts: pa.Array) -> pa.Array:
    """Each text's buckets, once each: what document frequencies count."""
    strings = texts.to_pylist() or [""]
    buckets = [hasher.transform(strings).indices + BUCKETS * place for place, hasher in enumerate(_HASHERS)]
    return pa.array(np.concatenate(buckets), pa.int32())


def features(rows: pa.Table, idf: Array) -> sparse.csr_array:
    """Word TF-IDF and character TF-IDF, each of unit length; the token count; is-Twitter; VADER's three polarities."""
    texts = rows["text"].fill_null("").to_pylist()
    blocks = [hasher.transform(texts) for hasher in _HASHERS]
    for block, weights in zip(blocks, idf.reshape(2, BUCKETS), strict=True):
        block.data *= weights[block.indices]
    tokenizer = TweetTokenizer()
    polarities = (_vader().polarity_scores(text[:VADER_CHARACTERS]) for text in texts)
    others = np.column_stack(
        [
            [len(tokenizer.tokenize(text)) for text in texts],
            pc.equal(rows["source"], "twitter").fill_null(False).to_numpy(),
            [[scores["pos"], scores["neu"], scores["neg"]] for scores in polarities],
        ]
    )
    return sparse.csr_array(sparse.hstack([*map(normalize, blocks), sparse.csr_matrix(others)], "csr", np.float32))
