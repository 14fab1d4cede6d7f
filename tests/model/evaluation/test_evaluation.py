import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support.samples import INSULT, comment, labelled, labelled_texts

from threadsift.model.evaluation.cross_validation import assign_folds, cross_validate
from threadsift.model.evaluation.metrics import Ranking, bootstrap

ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 8), st.integers(0, 3)), max_size=30)


@given(ROWS)
def test_weighted_metrics_agree_with_scikit_learn(rows):
    labels, scores, weights = map(np.array, zip(*rows, (True, 3, 1), (False, 5, 1), strict=True))
    scores, given = scores / 8, {"sample_weight": weights}
    found = Ranking(labels, scores, scores >= 0.5).metrics(weights.astype(float))
    by_class = metrics.precision_recall_fscore_support(
        labels, scores >= 0.5, labels=[True, False], zero_division=0, **given
    )
    overall = [
        measure(labels, scores, **given)
        for measure in (metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss)
    ]
    assert list(found.values())[:9] == pytest.approx([*np.transpose(by_class[:3]).ravel(), *overall])


def test_calibration_error_is_the_mean_gap_within_tenths():
    ranking = Ranking(np.array([True, False, False, False]), np.array([0.9, 0.9, 0.1, 0.1]), np.ones(4, bool))
    assert ranking.metrics(np.ones(4))["calibration_error"] == pytest.approx((0.4 + 0.1) / 2)


def test_an_interval_is_as_wide_as_the_number_of_threads_makes_it():
    values = np.repeat([0, 1] * 50, 25)
    mean = bootstrap(lambda weights: {"mean": np.average(values, weights=weights)}, np.arange(2500) // 25)["mean"]
    assert (mean.low, mean.value, mean.high) == pytest.approx((0.5 - 1.96 * 0.05, 0.5, 0.5 + 1.96 * 0.05), abs=0.015)


@pytest.mark.parametrize("by_thread", [True, False])
def test_no_row_is_scored_by_a_model_that_saw_its_label(model, by_thread):
    rows = labelled([comment(str(n), thread=str(n % 6)) for n in range(30)], [n % 5 == 0 for n in range(30)])
    seen = []
    scored = cross_validate(rows, lambda part: seen.append(part.to_pandas()) or model, assign_folds(rows, 3, by_thread))
    assert scored["comment_id"].to_pylist() == rows["comment_id"].to_pylist()
    for fold, part in enumerate(seen):
        tested = scored.filter(assign_folds(rows, 3, by_thread) == fold).to_pandas()
        assert set(tested.comment_id).isdisjoint(part.comment_id[part.label.notna()])
        assert set(tested.thread_id).isdisjoint(part.thread_id) == by_thread


def test_evaluate_reports_a_model_and_draws_it(cli_without_spark, tmp_path):
    rows = [(INSULT, 1)] * 3 + [(INSULT, 0), ("Thanks.", 1), ("Unlabelled.", None), ("", 1)] + [("Thanks.", 0)] * 5
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "labels.csv", index=False)
    shown = cli_without_spark("evaluate", tmp_path / "labels.csv", "--out", tmp_path / "report").out
    assert "10 rows, 4 attacks" in shown
    assert "Attacks: precision        0.750" in shown
    report = json.loads((tmp_path / "report/report.json").read_text())["standard"]
    assert report["metrics"]["harmless_recall"]["value"] == pytest.approx(5 / 6)
    assert [plot.read_bytes()[:4] for plot in (tmp_path / "report").glob("*.png")] == [b"\x89PNG"] * 2


def test_evaluate_cross_validates_a_recipe_by_thread_unless_told_otherwise(cli_without_spark, tmp_path):
    texts, labels = labelled_texts(120)
    pd.DataFrame({"text": texts, "label": labels, "thread": "one"}).to_csv(tmp_path / "labels.csv", index=False)
    args = "evaluate", tmp_path / "labels.csv", "--recipe", "yin2009", "--format", "json"
    assert "Try --fold-by random" in cli_without_spark(*args, code=1).err
    (report,) = json.loads(cli_without_spark(*args, "--fold-by", "random").out).values()
    assert report["metrics"]["roc_auc"]["value"] > 0.9
