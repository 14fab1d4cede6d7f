"""From labelled texts to a fine-tuned encoder in the form that a model stores."""

import numpy as np
import pyarrow as pa

from threadsift.features.compiled import Array
from threadsift.features.text.folding import folding_table
from threadsift.features.text.own_words import own_tokens
from threadsift.features.text.plain_text import plain_texts
from threadsift.model.recipes.careful.encoder import TunedEncoder, chunked
from threadsift.model.recipes.careful.fine_tuning import (
    Examples,
    Network,
    export,
    fine_tune,
    load_tokenizer,
    make_smaller,
)

BASE = "sentence-transformers/all-MiniLM-L6-v2"


def tune(base: str, texts: pa.Array, targets: Array, weights: Array, sources: Array) -> TunedEncoder:
    """`base` names the network to start from. `Examples` explains the other arguments."""
    tokenizer, network = load_tokenizer(base), Network(base, targets.shape[1])
    plain = plain_texts(texts, own_tokens(texts, folding_table()), np.ones(len(texts), bool))
    examples = Examples(chunked(tokenizer, plain), targets, weights, sources)
    fine_tune(network, examples)
    make_smaller(network, examples)
    graph, vocabulary = export(network, examples.sample()), tokenizer.to_str().encode()
    return TunedEncoder(np.frombuffer(graph, np.uint8), np.frombuffer(vocabulary, np.uint8), network.head_weights())
