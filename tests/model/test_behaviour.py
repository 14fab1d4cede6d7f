"""Made-up comments, which catch regressions in the bundled models and prove nothing about real ones."""

import tomllib

import pandas as pd
import pytest
from support.samples import INSULT, ROOT, comment

from research.training import made_up
from threadsift.connectors.batches import to_table
from threadsift.model_output import CATEGORIES

VERDICTS = tomllib.loads((ROOT / "tests/model/behaviour.toml").read_text(encoding="utf-8"))
SUITE = {kind: (verdict == "attacks", texts) for verdict in VERDICTS for kind, texts in VERDICTS[verdict].items()}
CASES = pd.read_csv(ROOT / "tests/model/texts.csv")
LEAST_RIGHT = 0.85
# Known failures, which the model card lists. Each is a strict expected failure, so a model that mends one must say so.
WEAK_KINDS = ["polite_put_downs", "threats"]
# The starts of the texts in `CASES` that go wrong.
WRONG_IN_ALL = [
    "Fuck you, February",
    "🖕",
    "I'm bringing my gun",
    "tu es en retard",
    "¿eres el del gorro",
    "You have to read Moby",
    "Dick, you left",
    "I think I just died",
]
ALSO_WRONG = {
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


def expect_failure(request, is_known):
    request.applymarker(pytest.mark.xfail(is_known, strict=True, reason="A known failure of this model"))


@pytest.mark.parametrize("kind", SUITE)
def test_a_kind_of_comment_is_mostly_right(request, bundled, kind):
    expect_failure(request, kind in WEAK_KINDS)
    is_attack, texts = SUITE[kind]
    assert (bundled.predict(texts).flagged == is_attack).mean() >= LEAST_RIGHT


def test_most_threats_are_flagged_even_by_a_model_that_is_weak_on_them(bundled):
    assert bundled.predict(SUITE["threats"][1]).flagged.mean() >= 0.5


def is_right(row, should_be):
    """`should_be` lists what must hold of the row, such as `flagged, insult, not threat`."""
    holds = set(row["categories"] or []) | {row["stage"], "flagged" if row["flagged"] else None}
    return all((part.removeprefix("not ") in holds) != part.startswith("not ") for part in should_be.split(", "))


@pytest.mark.parametrize("case", list(CASES.itertuples()), ids=lambda case: str(case.Index))
def test_a_hard_comment_gets_its_expected_result(request, bundled, case):
    expect_failure(request, case.text.startswith((*WRONG_IN_ALL, *ALSO_WRONG[bundled.recipe])))
    (row,) = scored(bundled, [case.text])
    assert is_right(row, case.should_be), case.text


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


def test_a_sentence_that_a_test_uses_is_not_trained_on(monkeypatch):
    trained_on = made_up.made_up_rows().text
    used_here = [*CASES.text, *(text for _, texts in SUITE.values() for text in texts)]
    assert set(trained_on).isdisjoint(used_here)
    monkeypatch.setattr(made_up, "tested_texts", lambda: [f"{trained_on.iloc[0].upper()}!"])
    assert trained_on.iloc[0] not in set(made_up.made_up_rows().text)
