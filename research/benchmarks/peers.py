"""Score the held-out rows with the peers, once: python -m research.benchmarks.peers LABELLED_DIR CACHE_DIR

Needs `pip install torch transformers alt-profanity-check`. toxic-bert takes about half an hour on two cores.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from profanity_check import predict_prob
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from research.benchmarks.held_out import SETS, reported_rows

TOXIC_BERT = "unitary/toxic-bert"
BATCH = 16


@cache
def toxic_bert() -> Callable[[list[str]], np.ndarray]:
    """Its `insult` head, which is its best at attacks on a person, on the first 256 tokens."""
    tokenizer = AutoTokenizer.from_pretrained(TOXIC_BERT)
    network = AutoModelForSequenceClassification.from_pretrained(TOXIC_BERT).eval()

    @torch.inference_mode()
    def score(texts: list[str]) -> np.ndarray:
        encoded, scores = tokenizer(texts, truncation=True, max_length=256)["input_ids"], np.empty(len(texts))
        for batch in np.array_split(np.argsort([len(ids) for ids in encoded]), -(-len(texts) // BATCH)):
            padded = tokenizer.pad({"input_ids": [encoded[row] for row in batch]}, return_tensors="pt")
            scores[batch] = network(**padded).logits[:, network.config.label2id["insult"]].sigmoid().numpy()
        return scores

    return score


def main(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in SETS:
        if not (path := folder / f"{name}.parquet").exists():
            rows = reported_rows(data, name)
            texts = rows["text"].to_pylist()
            scores = {"toxic-bert": toxic_bert()(texts), "alt-profanity-check": predict_prob(texts)}
            pq.write_table(pa.table({"comment_id": rows["comment_id"], **scores}), path)
            print(f"{name}: {len(rows):,} rows", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
