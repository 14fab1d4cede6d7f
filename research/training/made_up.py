"""Made-up rows, all written by a model. They cover kinds of comment of which the real sets hold few."""

import random
import re
import tomllib
from pathlib import Path

import pandas as pd

from threadsift.model_output import CATEGORIES

FOLDER, ROOT = Path(__file__).with_name("made_up_text"), Path(__file__).parents[2]
FILLINGS = 70  # Of each identity template.


def made_up_rows() -> pd.DataFrame:
    """`kind`, `codes` and `text`. Sentences that a test happens to hold too are left out."""
    rows = [
        (path.stem, *line.split("\t", 1))
        for path in sorted(FOLDER.glob("*.tsv"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]
    made_up = pd.DataFrame(rows + _identities(), columns=["kind", "codes", "text"])
    return made_up[~made_up.text.map(_bare).isin(map(_bare, tested_texts()))].drop_duplicates("text")


def tested_texts() -> list[str]:
    paths = ROOT / "research/benchmarks/behaviour.toml", ROOT / "tests/model/behaviour.toml"
    suites = [tomllib.loads(path.read_text(encoding="utf-8")) for path in paths]
    texts = [text for suite in suites for kinds in suite.values() for texts in kinds.values() for text in texts]
    return texts + [text for path in sorted(ROOT.glob("tests/model/*.csv")) for text in pd.read_csv(path).text]


def _bare(text: str) -> str:
    return re.sub(r"[\s.,!?'’]", "", text.lower())


def _identities() -> list[tuple[str, str, str]]:
    listed, rng = tomllib.loads((FOLDER / "identities.toml").read_text(encoding="utf-8")), random.Random(0)
    return [
        ("identities", "", re.sub(r"\{(\w+)\}", lambda slot: rng.choice(listed["words"][slot[1]]), template))
        for template in listed["templates"] * FILLINGS
    ]


def with_filler(rows: pd.DataFrame, count: int, most_characters: int) -> pd.DataFrame:
    """Short rows, each set among harmless real comments. An attack stays one, whatever surrounds it."""
    rng, length = random.Random(0), rows.text.str.len()
    is_harmless = (rows[["label", *CATEGORIES]] < 0.05).all(axis=1)
    filler = list(rows.text[is_harmless & (length > 60) & (rows.set != "made_up") & ~rows.text.str.contains("[>`]")])
    short = rows[length < 120].groupby(is_harmless).sample(count // 2, random_state=0)

    def surrounded(text: str) -> str:
        parts, wanted = [], 30 * (most_characters / 30) ** rng.random()
        while sum(map(len, parts)) < wanted:
            parts.append(rng.choice(filler))
        parts.insert(rng.randint(0, len(parts)), text)
        return "\n".join(parts)

    return short.assign(text=short.text.map(surrounded), set="filled", comment_id=short.set + ":" + short.comment_id)
