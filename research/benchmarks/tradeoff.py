"""Accuracy against speed: python -m research.benchmarks.tradeoff LABELLED_DIR CACHE_DIR DUMP CHART.png

Run `accuracy.py` into the same cache first. The `fast` inside `careful` has trained on CAD and CMV, so its held-out
scores stand in there. The papers' recipes are fitted on the other rows of those two. Speed is on one core, outside
Spark, with comments drawn from the dump.
"""

import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from matplotlib.figure import Figure
from profanity_check import predict_prob
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score

from research.benchmarks.accuracy import held_out_scores, with_peer_scores
from research.benchmarks.held_out import TRAINED_ON, is_reported
from research.benchmarks.peers import toxic_bert
from research.corpora import read_corpus
from threadsift.connectors.files.streams import find_files
from threadsift.connectors.reddit.dumps import read_dump
from threadsift.model import Model, load_model
from threadsift.model.recipes.careful.detector import blended, second_floor
from threadsift.model.recipes.registry import fitter
from threadsift.model.store import save_model
from threadsift.model.training import Training

SHARES = [0.02, 0.1, 0.2]  # Of the dump's comments, that get the second reading.
PAPERS = ["yin2009", "kennedy2017"]
TITLES = {"cad": "CAD (Reddit)", "cmv": "CMV (debate)", "impermium": "Impermium (news)", "olid": "OLID (tweets)"}
BESIDE = {
    "alt-profanity-check": ((-6, -3), "right"),
    "yin2009": ((6, -3), "left"),
    "Cascade, 20%": ((0, -14), "center"),
}
SPEED = "Comments a second"
SAMPLE, SLOW_SAMPLE = 20_000, 500
Scorer = Callable[[list[str]], object]


def paper_model(recipe: str, data: Path, cache: Path) -> Model:
    if not (cache / recipe).exists():
        sets = {name: read_corpus(data, name) for name in TRAINED_ON}
        rows = pa.concat_tables(rows.filter(~is_reported(name, rows)) for name, rows in sets.items())
        save_model(fitter(recipe)(Training(rows, calibrate_on="cad")), cache / recipe)
    return load_model(cache / recipe)


def precisions(rows: pa.Table, peers: pa.Table, gates: dict[str, float], papers: dict[str, Model]) -> dict[str, float]:
    careful, first = load_model("careful").detector, rows["text_score"].to_numpy()
    encoded, clear = careful.read(rows["text"])
    least = second_floor(careful.fast.describe(rows), clear)
    second = expit(np.maximum(blended(careful.arrays["blend"], encoded, logit(first)), least))
    scores = {"fast": first} | {name: np.where(first >= gate, second, first) for name, gate in gates.items()}
    scores |= {name: model.score_texts(rows["text"]) for name, model in papers.items()}
    scores |= {peer: with_peer_scores(rows, peers, peer)["score"] for peer in peers.column_names[1:]}
    return {name: average_precision_score(rows["label"], found) for name, found in scores.items()}


def rate(score: Scorer, texts: list[str], cores: int = 1) -> float:
    pa.set_cpu_count(cores)
    torch.set_num_threads(cores)
    score(texts[:16])
    started = time.perf_counter()
    score(texts)
    return len(texts) / (time.perf_counter() - started)


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, ours = Figure(figsize=(10, 7), layout="constrained"), table.index[: len(SHARES) + 2]
    for axes, title in zip(figure.subplots(2, 2, sharex=True).flat, TITLES.values(), strict=True):
        axes.plot(table[SPEED][ours], table[title][ours], "o-", color="#0b6bcb")
        axes.plot(table[SPEED].drop(ours), table[title].drop(ours), "s", color="#666666")
        for name, row in table.iterrows():
            offset, side = BESIDE.get(name, ((0, 7), "center"))
            place = {"xytext": offset, "textcoords": "offset points", "ha": side, "fontsize": 9}
            axes.annotate(name.removeprefix("Cascade, "), (row[SPEED], row[title]), **place)
        axes.set(title=title, xscale="log")
        axes.margins(0.14)
        axes.grid(alpha=0.25)
    figure.supxlabel(f"{SPEED} on one core. A percentage is the cascade's share read twice.")
    figure.supylabel("Average precision")
    figure.savefig(path, dpi=90)


def main(data: Path, cache: Path, dump: str, chart: Path) -> None:
    fast, cores, papers = load_model(), pa.cpu_count(), {name: paper_model(name, data, cache) for name in PAPERS}
    texts = random.Random(0).sample([row.text for row in read_dump(find_files(dump)[0]) if row.text], SAMPLE)
    cuts = np.quantile(fast.score_texts(texts), [1 - share for share in SHARES]).round(3)
    gates = {f"Cascade, {share:.0%}": cut for share, cut in zip(SHARES, cuts, strict=True)} | {"careful": 0.0}
    table = pd.DataFrame(
        {
            TITLES[name]: precisions(
                rows.filter(rows["text_score"].is_valid()), pq.read_table(cache / f"{name}.parquet"), gates, papers
            )
            for name, rows in held_out_scores(data, cache, fast).items()
        }
    )
    models = {"fast": fast} | {name: load_model("careful", gate=gate) for name, gate in gates.items()} | papers
    scorers = {name: model.score_texts for name, model in models.items()}
    scorers |= {"toxic-bert": toxic_bert(), "alt-profanity-check": predict_prob}
    sizes = {"careful": SLOW_SAMPLE, "toxic-bert": SLOW_SAMPLE} | dict.fromkeys(PAPERS, 10 * SLOW_SAMPLE)
    table[SPEED] = {name: rate(score, texts[: sizes.get(name)]) for name, score in scorers.items()}
    table.insert(0, "Gate", pd.Series(gates))
    print(table.round(3).to_string())
    draw(table, chart)
    ours, theirs = (
        rate(score, texts[:SLOW_SAMPLE], cores) for score in (load_model("careful").score_texts, toxic_bert())
    )
    print(f"\nOn {cores} cores and the same {SLOW_SAMPLE} rows: careful {ours:.0f}, toxic-bert {theirs:.1f} a second.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
