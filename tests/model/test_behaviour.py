import tomllib

import pytest
from support.samples import ROOT

from research.training.made_up import made_up_rows


def suite(path):
    verdicts = tomllib.loads((ROOT / path).read_text(encoding="utf-8"))
    return {kind: (verdict == "attacks", texts) for verdict in verdicts for kind, texts in verdicts[verdict].items()}


CASES = suite("tests/model/behaviour.toml")


@pytest.mark.parametrize("kind", [kind for kind in CASES if kind != "polite_put_downs"])
def test_the_bundled_model_gets_each_kind_right(model, kind):
    is_attack, texts = CASES[kind]
    assert ((model.score_texts(texts) >= model.threshold) == is_attack).mean() >= (0.65 if kind == "threats" else 0.9)


@pytest.mark.parametrize("kind", CASES)
def test_careful_gets_each_kind_right_and_some_put_downs(careful, kind):
    is_attack, texts = CASES[kind]
    right = (careful.score_texts(texts) >= careful.threshold) == is_attack
    assert right.mean() >= (0.1 if kind == "polite_put_downs" else 0.9)


def test_no_test_sentence_is_trained_on():
    tested = [
        text
        for cases in (CASES, suite("research/benchmarks/behaviour.toml"))
        for _, texts in cases.values()
        for text in texts
    ]
    assert not {text.lower().strip(".!") for text in tested} & set(made_up_rows().text.str.lower().str.strip(".!"))
