"""Made-up comments, which catch regressions in the bundled models and prove nothing about real ones."""

import tomllib

import pandas as pd
from support.samples import INSULT, ROOT, comment

from research.training.made_up import made_up_rows
from research.training.made_up import tested_texts as texts_of_tests
from threadsift.connectors.batches import to_table
from threadsift.model_output import CATEGORIES

VERDICTS = tomllib.loads((ROOT / "tests/model/behaviour.toml").read_text(encoding="utf-8"))
SUITE = {kind: (verdict == "attacks", texts) for verdict in VERDICTS for kind, texts in VERDICTS[verdict].items()}
CASES = pd.read_csv(ROOT / "tests/model/texts.csv")
# What each model gets wrong. The model card lists these kinds.
LEAST_RIGHT = {"polite_put_downs": 0.1, "threats": 0.5}
HARD_FOR_ALL = [
    "Fuck you, February",
    "🖕",
    "I'm bringing my gun",
    "tu es en retard",
    "¿eres el del gorro",
    "You have to read Moby",
    "Dick, you left",
    "I think I just died",
]
ALSO_HARD = {
    "fast": [
        "You're not a fucking",
        "I never said",
        "I'm going to kill you so hard",
        "I'll post your home",
        "send me nudes",
        "You need to retard",
        "IF YOU DIE",
        "Keep a towel",
    ],
    "standard": ["die Schule"],
    "careful": [],
}


def scored(model, texts):
    rows = to_table([comment(str(n), text, thread=str(n)) for n, text in enumerate(texts)])
    return model.score_table(rows).to_pylist()


def test_each_kind_of_comment_is_mostly_right(bundled):
    right = {kind: (bundled.predict(texts).flagged == is_attack).mean() for kind, (is_attack, texts) in SUITE.items()}
    assert {kind: share for kind, share in right.items() if share < LEAST_RIGHT.get(kind, 0.85)} == {}


def is_right(row, should_be):
    """`should_be` lists what must hold of the row, such as `flagged, insult, not threat`."""
    holds = set(row["categories"] or []) | {row["stage"], "flagged" if row["flagged"] else None}
    return all((part.removeprefix("not ") in holds) != part.startswith("not ") for part in should_be.split(", "))


def test_comments_that_once_went_wrong_are_right(bundled):
    rows = zip(scored(bundled, CASES.text), CASES.should_be, strict=True)
    wrong = [row["text"] for row, should_be in rows if not is_right(row, should_be)]
    known = (*HARD_FOR_ALL, *ALSO_HARD[bundled.recipe])
    assert [text for text in wrong if not text.startswith(known)] == []


def test_an_insult_counts_after_three_thousand_polite_characters(bundled):
    polite = "The second section could use a few more sources, but the tables are clear. " * 40
    assert list(bundled.predict([polite, polite + INSULT]).flagged) == [False, True]


def test_each_category_has_its_own_evidence(bundled):
    (row,) = scored(bundled, ["You are a worthless idiot. I will find you and I am going to kill you."])
    words = dict.fromkeys(row["categories"], "")
    for span in row["category_evidence"]:
        words[span["category"]] += row["text"][span["start"] : span["end"]]
    assert list(words) == ["insult", "threat"]
    assert ["idiot" in words["insult"], "kill" in words["threat"], "idiot" in words["threat"]] == [True, True, False]


def test_predict_has_a_row_for_each_text_and_keeps_the_index_of_a_series(bundled):
    found = bundled.predict(pd.Series([INSULT, None], index=[7, 3]))
    assert list(found.columns) == ["language", "score", "flagged", *CATEGORIES]
    assert (list(found.index), list(found.flagged), list(bundled.thresholds)) == (
        [7, 3],
        [True, False],
        ["score", *CATEGORIES],
    )
    assert found.loc[3].drop("flagged").isna().all()


def test_no_test_sentence_is_trained_on():
    assert not {text.lower().strip(".!") for text in texts_of_tests()} & set(
        made_up_rows().text.str.lower().str.strip(".!")
    )
