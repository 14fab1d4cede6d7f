"""How well attacks are pinned on people in the thread: python -m research.benchmarks.targets LABELLED_DIR

CAD's annotators marked each attack on a person as directed at someone in the thread, or about someone who is not. They
did not say at whom, so this measures the direction alone. The rule is chosen on train, and reported on dev.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import binomtest

from research.corpora import read_corpus
from threadsift.features.context.targets import aim_of
from threadsift.model import load_model

SPLITS = {"train": "threads_train_partial.csv", "dev": "threads_dev.csv"}


def attacks(data: Path, split: str) -> pd.DataFrame:
    marks = pd.read_csv(data / "cad" / SPLITS[split], dtype=str).query("annotation_Primary == 'PersonDirectedAbuse'")
    in_thread = marks.annotation_Secondary.str.contains("directed to").groupby(marks.info_id.str.removesuffix("-title"))
    rows = read_corpus(data, "cad").to_pandas().set_index("comment_id")
    return rows.join(in_thread.any().rename("in_thread"), how="inner")


def share(hits: pd.Series) -> str:
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.mean():.0%} ({hits.sum()} of {len(hits)}; {low:.0%} to {high:.0%})"


def main(data: Path) -> None:
    model = load_model()
    print("| Attacks | Rule | Precision | Recall |\n|---|---|---|---|")
    for split in SPLITS:
        rows = attacks(data, split)
        is_reply = (rows.kind == "comment") & ~rows.index.str.endswith("-post")
        evidence = model.detector.evidence(
            model.reader.tokens(pa.array(rows.text)), np.zeros(len(rows), int)
        ).to_pylist()
        aims = map(aim_of, rows.text, evidence, is_reply & (rows.parent_id != rows.thread_id))
        # A mention names its target wherever they are, so it says nothing of direction.
        rows["threadsift"] = is_reply & np.array([aim is not None and aim.at != "mention" for aim in aims])
        rows["always the parent"] = is_reply
        flagged = rows[model.score_texts(rows.text) >= model.threshold]
        for name, some in (split, rows), (f"{split}, flagged", flagged):
            for rule in "always the parent", "threadsift":
                print(
                    f"| {name} | {rule} | {share(some.in_thread[some[rule]])} | {share(some[rule][some.in_thread])} |"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
