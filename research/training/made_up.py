"""Made-up rows: the templates of `made_up.toml` filled in, and the sentences in `written/`. A model wrote both."""

import random
import re
import tomllib
from pathlib import Path

import pandas as pd

SUITES = ["research/benchmarks/behaviour.toml", "tests/model/behaviour.toml"]
DRAWS = {"attacks": 24, "harmless": 28}
DISGUISED_SHARE = 0.2
# By file, where not 1. Veiled threats and put-downs read too much like advice to weigh fully.
WEIGHTS = {"templates": 0.3, "threats": 0.6, "put_downs": 0.3, "insults_crude": 2, "threats_plain": 2}


def made_up_rows(subtle: bool = False) -> pd.DataFrame:
    """A template's sentences share a thread, so that no fold is tested on the twins of its training rows.

    `subtle` is for a neural network: it adds `written/subtle/`, which would only mislead a model of n-grams.
    """
    templates = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    words = {name: choices.split("|") for name, choices in templates["words"].items()}
    rng, rows = random.Random(2009), []
    for verdict, draws in DRAWS.items():
        for kind, listed in templates[verdict].items():
            for number, template in enumerate(listed):
                texts = {_styled(_filled(template, words, rng), rng) for _ in range(draws)}
                rows += [
                    (f"{kind}-{number}", text, verdict == "attacks", WEIGHTS["templates"]) for text in sorted(texts)
                ]
    weights = WEIGHTS | {"threats": 2, "put_downs": 1} if subtle else WEIGHTS
    for path in sorted(Path(__file__).with_name("written").glob("**/*.txt" if subtle else "*.txt")):
        lines = path.read_text(encoding="utf-8").splitlines()
        rows += [
            (f"{path.stem}-{number}", line, "harmless" not in path.stem, weights.get(path.stem, 1))
            for number, line in enumerate(lines)
        ]
    made_up = pd.DataFrame(rows, columns=["thread_id", "text", "label", "weight"])
    # A few short sentences come to anyone's mind, and so stand in the test suites too.
    suites = [tomllib.loads((Path(__file__).parents[2] / path).read_text(encoding="utf-8")) for path in SUITES]
    tested = [text for suite in suites for kinds in suite.values() for texts in kinds.values() for text in texts]
    return made_up[~made_up.text.map(_bare).isin(map(_bare, tested))]


def _bare(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _filled(template: str, words: dict[str, list[str]], rng: random.Random) -> str:
    def draw(slot: re.Match[str]) -> str:
        chosen = _filled(rng.choice(words[slot[1]]), words, rng)
        return _disguised(chosen, rng) if slot[1] in ("noun", "adjective", "swear") else chosen

    return re.sub(r"\{(\w+)\}", draw, template)


def _disguised(word: str, rng: random.Random) -> str:
    """Only the disguises that the tokeniser cannot undo: a masked, dropped or doubled letter, or spacing."""
    if rng.random() > DISGUISED_SHARE or len(word) < 4 or not word.isalpha():
        return word
    at = next((at for at in range(1, len(word) - 1) if word[at] in "aeiou"), 1)
    masked = word[:at] + "*" + word[at + 1 :]
    starred = word[0] + "*" * (len(word) - 2) + word[-1]
    return rng.choice([masked, masked, starred, word[:at] + word[at + 1 :], word[: at + 1] + word[at:], " ".join(word)])


def _styled(text: str, rng: random.Random) -> str:
    text = re.sub(r"\ba (?=[aeiou]\w)", "an ", text)
    return text + rng.choice(["", "", ".", ".", "!"])
