"""The peers' accuracy on the same held-out rows: python -m research.benchmarks.peers DATA

Needs `pip install torch transformers alt-profanity-check`. toxic-bert takes about half an hour on two cores.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from research.benchmarks.held_out import category_sets
from research.platforms import platform_rows, threat_rows
from research.splits import SETS, reported_rows
from threadsift.model.recipes.careful.network import HALF_PRECISION

TOXIC_BERT = "unitary/toxic-bert"
BATCH = 16
# Its nearest head to each category. It has none for distress.
HEADS = {"insult": "insult", "threat": "threat", "identity_attack": "identity_hate", "sexual_harassment": "obscene"}


@cache
def toxic_bert(half_precision: bool = HALF_PRECISION) -> Callable[[list[str]], pd.DataFrame]:
    """Each of its heads, on the first 256 tokens."""
    tokenizer = AutoTokenizer.from_pretrained(TOXIC_BERT)
    network = AutoModelForSequenceClassification.from_pretrained(TOXIC_BERT).eval()

    @torch.inference_mode()
    def score(texts: list[str]) -> pd.DataFrame:
        encoded = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
        scores = np.empty((len(texts), network.config.num_labels))
        for batch in np.array_split(np.argsort([len(ids) for ids in encoded]), -(-len(texts) // BATCH)):
            padded = tokenizer.pad({"input_ids": [encoded[row] for row in batch]}, return_tensors="pt")
            with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
                scores[batch] = network(**padded).logits.float().sigmoid().numpy()
        return pd.DataFrame(scores).rename(columns=network.config.id2label)

    return score


def categories(data: Path) -> None:
    scored = {}
    for title, category, rows in category_sets(data):
        if category in HEADS:
            if title not in scored:
                scored[title] = toxic_bert()(list(rows.text))
            precision = average_precision_score(rows[category], scored[title][HEADS[category]])
            print(f"{category}, {title}: toxic-bert {precision:.3f}", flush=True)


def platforms(folder: Path) -> None:
    rows, threats = platform_rows(folder, "report"), threat_rows(folder)
    scored = toxic_bert()(list(rows.text))
    for target, head in (HEADS | {"label": "insult"}).items():
        print(f"Platforms, {target}: toxic-bert {average_precision_score(rows[target], scored[head]):.3f}", flush=True)
    scores = toxic_bert()(list(threats.text))["threat"]
    precision = average_precision_score(threats.threat, scores, sample_weight=threats.weight)
    print(f"Platforms, further threats: toxic-bert {precision:.3f}", flush=True)


def attacks(data: Path) -> None:
    """`insult` is toxic-bert's best head for attacks on a person."""
    from profanity_check import predict_prob

    for name in SETS:
        rows = reported_rows(data, name).to_pandas()
        scores = {"toxic-bert": toxic_bert()(list(rows.text))["insult"], "alt-profanity-check": predict_prob(rows.text)}
        for peer, found in scores.items():
            print(f"{name}: {peer} {average_precision_score(rows.label, found):.3f}", flush=True)


if __name__ == "__main__":
    platforms(Path(sys.argv[1], "platforms"))
    categories(Path(sys.argv[1], "labelled"))
    attacks(Path(sys.argv[1], "labelled"))
