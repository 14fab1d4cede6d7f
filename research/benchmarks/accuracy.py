"""The bundled model beside its peers on held-out rows: python -m research.benchmarks.accuracy LABELLED_DIR CACHE_DIR

Run `peers.py` into the same cache first. CAD and CMV also train the bundled model, so their rows are scored by three
rebuilds of it that each leave out a third of the reported threads. That takes about ten minutes, and is cached.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from research.benchmarks.held_out import SETS, TRAINED_ON, is_reported, reported_rows
from research.training.prepare import OPTIONS, training_rows
from threadsift.log import show_logs
from threadsift.model import Model, load_model
from threadsift.model.evaluation.cross_validation import assign_folds, cross_validate, evaluation_of
from threadsift.model.recipes.fast import fitting as fast_fit
from threadsift.model.training import Training


def by_folds(data: Path) -> pa.Table:
    rows = training_rows(data)
    folds = np.full(len(rows), -1)
    for name in TRAINED_ON:
        reported = (rows["source"].to_numpy() == name) & is_reported(name, rows)
        folds[reported] = assign_folds(rows.filter(reported), 3, by_thread=True)
    return cross_validate(rows, lambda part: fast_fit.fit(Training(part, **OPTIONS)), folds)


def held_out_scores(data: Path, cache: Path, model: Model) -> dict[str, pa.Table]:
    if not (path := cache / f"fast-{model.model_id}.parquet").exists():
        pq.write_table(by_folds(data), path)
    folded = pq.read_table(path)
    return {
        name: folded.filter(pc.field("source") == name)
        if name in TRAINED_ON
        else model.score_table(reported_rows(data, name))
        for name in SETS
    }


def with_peer_scores(rows: pa.Table, peers: pa.Table, peer: str) -> pa.Table:
    scores = peers[peer].take(pc.index_in(rows["comment_id"], peers["comment_id"].combine_chunks()))
    columns = {"score": scores, "text_score": scores, "flagged": pc.greater_equal(scores, 0.5)}
    return pa.table({name: rows[name] for name in ("source", "thread_id", "label")} | columns)


def main(data: Path, cache: Path) -> None:
    show_logs(verbose=False)
    print("| Set | Rows | Attacks | Model | ROC AUC | AP | Precision | Recall | Context adds | Calibration error |")
    print("|---|--:|--:|---|--:|---|--:|--:|---|--:|")
    for name, rows in held_out_scores(data, cache, load_model()).items():
        peers = pq.read_table(cache / f"{name}.parquet")
        for model, scored in (
            {"fast": rows} | {peer: with_peer_scores(rows, peers, peer) for peer in peers.column_names[1:]}
        ).items():
            report = evaluation_of(scored).report()
            plain = {key: f"{found['value']:.3f}" for key, found in report["metrics"].items()}
            ranged = {
                key: "{value:.3f} ({low:.3f} to {high:.3f})".format(**found) for key, found in report["metrics"].items()
            }
            cells = [
                name,
                f"{report['rows']:,}",
                str(report["attacks"]),
                model,
                plain["roc_auc"],
                ranged["average_precision"],
            ]
            cells += [
                plain["attack_precision"],
                plain["attack_recall"],
                ranged["context_gain"],
                plain["calibration_error"],
            ]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
