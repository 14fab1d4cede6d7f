"""Replays stored second readings as a judge's answers, with a budget of a fifth of the comments, and times a night.

PYTHONPATH=tests python -m research.benchmarks.judge PLATFORMS_DIR EMPTY_DIR
"""

import io
import re
import sys
import time
from pathlib import Path

import pandas as pd
from support.judge_server import JudgeServer, completion

from research.benchmarks.rules import threadsift
from research.labels import as_columns
from threadsift.model_output import CATEGORIES

NIGHT = 2000  # Comments, at a second each.


def without_names(text: str) -> str:
    """Returns what tells one comment from another, once the product has replaced its mentions and links."""
    return re.sub(r"\S*(?:[@/&]|user.)\S*|\W", "", text)


def main(platforms: Path, folder: Path) -> None:
    rows = pd.read_csv(platforms / "dev.csv.gz", keep_default_na=False)
    rows = rows[rows.readings == 2].reset_index(drop=True)
    labels, opinions = as_columns(rows.codes), as_columns(rows.opinion)
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"id": rows.index, "thread_id": rows.index, "text": rows.text, "community": rows.platform})
    table.to_csv(folder / "replay.csv", index=False)
    place = "--warehouse", folder / "warehouse"
    threadsift("run", folder / "replay.csv", *place)

    def answer(query: str) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(threadsift("sql", query, *place, "--format", "csv")))

    def judge(server: JudgeServer, **settings: object) -> None:
        (conf := folder / "judge.toml").write_text(server.section(**settings))
        print(threadsift("judge", "--conf", conf, *place), end="")

    named = [[name for name in CATEGORIES if row[name] == 1] for row in opinions.to_dict("records")]
    stored = dict(zip(map(without_names, rows.text), named, strict=True))
    with JudgeServer(lambda text: stored.get(without_names(text), completion(None, refusal="Unknown"))) as server:
        judge(server, max_comments=len(rows) // 5)
    found = answer("""
        SELECT comment_id, s.flagged, 'threat' IN s.categories AS threat, outcome IS NOT NULL AS asked,
            outcome = 'confirmed' AS confirmed, 'threat' IN o.categories AS confirmed_threat
        FROM scores s LEFT JOIN opinions o USING (comment_id)""")
    found = found.set_index("comment_id").reindex(rows.index).eq(True)
    print(f"{len(rows):,} comments", found.sum().to_dict())
    for name, columns in ("label", ["flagged"]), ("threat", ["threat", "confirmed_threat"]):
        is_true = labels[name].eq(1)
        for column in *columns, "asked", "confirmed":
            hits = (is_true & found[column]).sum()
            recall, precision = hits / is_true.sum(), hits / found[column].sum()
            print(f"{name}, {column}: {hits} of {is_true.sum()} ({recall:.0%}), precision {precision:.0%}")

    with JudgeServer(seconds=1) as server:
        started = time.perf_counter()
        judge(server, max_comments=NIGHT, model="slow-one")
        print(f"{len(server.asked):,} answers at 1 s each took {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
