"""Accuracy against speed, for the bundled models and other gates: python -m research.benchmarks.tradeoff DUMP [--gates]

DUMP holds the student forums' comments. Each model scores all of them in one Spark session, after a round that warms it
up. `careful` is slow, so it is timed only with `--gates`.
"""

import sys
import tempfile
import time

import pyarrow as pa
import pyarrow.compute as pc
from sklearn.metrics import average_precision_score

from research.benchmarks.held_out import college_rows
from threadsift.model import Model, load_model
from threadsift.pipeline.ingest.sources import choose_sources, ingest_sources, raise_failures
from threadsift.pipeline.score import score_days
from threadsift.pipeline.upgrades import open_warehouse
from threadsift.schemas import SCORES, select_fields
from threadsift.settings import Days, Settings
from threadsift.tables.runs import Run

OTHER_GATES = [0.3, 0.2]


def seconds_to_score(run: Run, model: Model) -> float:
    started = time.perf_counter()
    score_days(run, model, Days(), backfill=True)
    return time.perf_counter() - started


def main(dump: str, with_gates: bool) -> None:
    models = {name: load_model(name) for name in ("fast", "standard")}
    if with_gates:
        models |= {f"standard --gate {gate}": load_model("standard", gate=gate) for gate in OTHER_GATES}
        models["careful"] = load_model("careful")
    labelled = college_rows(dump, "college_dev.csv")
    with tempfile.TemporaryDirectory() as folder:
        run = Run("benchmark", Settings(warehouse=folder), open_warehouse(folder, create=True))
        raise_failures(ingest_sources(run, choose_sources(run.settings, [dump], {}), Days()))
        seconds_to_score(run, load_model("standard", gate=0.99))
        print("| Model | Read twice | AP | Seconds | Comments a second | Time against `fast` |")
        seconds = {}
        for name, model in models.items():
            seconds[name] = seconds_to_score(run, model)
            scores = run.warehouse.table("scores")
            rows = pa.concat_tables(scores.scan(select_fields(SCORES, "comment_id", "score", "stage"), scores.days))
            share = pc.mean(pc.equal(rows["stage"], "careful")).as_py()
            found = labelled.merge(rows.to_pandas())
            precision = average_precision_score(found.label, found.score.fillna(0), sample_weight=found.weight)
            speed = f"{seconds[name]:.1f} | {len(rows) / seconds[name]:,.0f} | {seconds[name] / seconds['fast']:.1f}"
            print(f"| {name} | {share:.1%} | {precision:.3f} | {speed} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], "--gates" in sys.argv)
