"""Rewrites real training rows in today's slang and abbreviations. A rewritten row keeps its labels."""

import random
import re
import tomllib
from pathlib import Path

import pandas as pd

_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_REPLACEMENTS = {
    phrase.strip(): [slang.strip() for slang in slangs.split(",")]
    for table in _LISTED.values()
    for phrases, slangs in table.items()
    for phrase in phrases.split(",")
}
ABBREVIATED_SHARE = 0.4  # The chance of each everyday abbreviation, in a row that is rewritten for its slang.
MOST_FOR_A_PHRASE = 250  # Rows, so that a common word does not swamp the rest.


def _pattern(table: dict[str, str]) -> re.Pattern[str]:
    phrases = sorted((phrase.strip() for phrases in table for phrase in phrases.split(",")), key=len, reverse=True)
    return re.compile(rf"(?<![\w'])(?:{'|'.join(map(re.escape, phrases))})(?![\w'])", re.IGNORECASE | re.ASCII)


_SLANG, _ABBREVIATIONS = _pattern(_LISTED["slang"]), _pattern(_LISTED["abbreviations"])


def in_slang(texts: pd.Series) -> pd.Series:
    """Returns some of the texts that have a phrase with a slang form, rewritten, under their own index."""
    rng = random.Random(0)

    def replaced(phrase: re.Match[str]) -> str:
        return rng.choice(_REPLACEMENTS[phrase[0].lower()])

    def sometimes_replaced(phrase: re.Match[str]) -> str:
        return replaced(phrase) if rng.random() < ABBREVIATED_SHARE else phrase[0]

    first_phrases = texts.str.extract(f"({_SLANG.pattern})", _SLANG.flags)[0].dropna().str.lower()
    shuffled = first_phrases.sample(frac=1, random_state=0)
    chosen = texts[shuffled.groupby(shuffled).head(MOST_FOR_A_PHRASE).index]
    return chosen.map(lambda text: _ABBREVIATIONS.sub(sometimes_replaced, _SLANG.sub(replaced, text)))
