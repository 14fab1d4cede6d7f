"""Accuracy against speed, for `fast`, `careful` and gates between: python -m research.benchmarks.tradeoff DUMP

DUMP holds the student forums' comments. Speed is on one core, outside Spark, on comments drawn from it.
"""

import sys
import time

import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score

from research.benchmarks.held_out import college_rows, college_texts
from threadsift.model import Model, gate_for_share, load_model

SHARES = [0.02, 0.1, 0.2, 1]  # Of the dump's comments, that get the second reading.
FAST_SAMPLE, READ_TWICE = 200_000, 2000


def rate(model: Model, texts: pd.Series) -> float:
    model.predict(texts[:100])
    column, started = pa.array(texts), time.perf_counter()
    model.predict(column)
    return len(texts) / (time.perf_counter() - started)


def main(dump: str) -> None:
    pa.set_cpu_count(1)
    texts, rows = college_texts(dump).text.sample(FAST_SAMPLE, random_state=0), college_rows(dump, "college_dev.csv")
    print("| Share read twice | Gate | Average precision | Comments a second |")
    for share in 0, *SHARES:
        gate = gate_for_share(load_model("careful"), texts, share) if share else None
        model = load_model("careful", gate=gate) if share else load_model("fast")
        precision = average_precision_score(
            rows.label, model.predict(rows.text).score.fillna(0), sample_weight=rows.weight
        )
        speed = rate(model, texts[: int(READ_TWICE / share)] if share else texts)
        print(f"| {share:.0%} | {gate} | {precision:.3f} | {speed:,.0f} |")


if __name__ == "__main__":
    main(sys.argv[1])
