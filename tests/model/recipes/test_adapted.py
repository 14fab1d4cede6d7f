import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logit
from support.samples import DAY, INSULT, comment, labelled, labelled_texts, post
from support.scored import scored_warehouse

from threadsift.model import load_model
from threadsift.model.recipes.adapted import fitting as adapted_fit
from threadsift.model.recipes.adapted.detector import correction_prefix
from threadsift.model.recipes.registry import fitter
from threadsift.model.training import Training
from threadsift.pipeline.labelled_rows import labelled_rows

SLANG, KIND = "I think you snorfle", "I think you teapot"


def rows_of(texts, labels):
    return labelled([comment(str(n), text, thread=str(n)) for n, text in enumerate(texts)], labels)


@pytest.fixture(scope="module")
def adapted(model):
    return adapted_fit.fit(Training(rows_of(*labelled_texts(200))), model)


def test_train_from_a_model_learns_local_slang_and_keeps_what_it_knew(cli_without_spark, model, tmp_path):
    texts, labels = labelled_texts(200)
    rows = pd.DataFrame({"text": [*texts, *["Shut up, moron."] * 10], "label": labels + [True] * 10})
    rows.to_csv(tmp_path / "labels.csv", index=False)
    train = "train", tmp_path / "labels.csv", "--out", tmp_path / "ours", "--from"
    assert json.loads(cli_without_spark(*train, "standard").out)["adapted_from"]["model_id"] == model.model_id
    ours = load_model(tmp_path / "ours")
    assert list(ours.score_texts([SLANG, INSULT, KIND, "Thanks."]) >= ours.threshold) == [True, True, False, False]
    assert np.isnan(ours.score_texts([None, " "])).all()
    assert "already adapted" in cli_without_spark(*train, tmp_path / "ours", code=2).err
    assert "either --from" in cli_without_spark(*train, "fast", "--recipe", "yin2009", code=2).err
    assert "either labelled files" in cli_without_spark(*train, "fast", "--warehouse", tmp_path, code=2).err


def test_the_evidence_for_a_local_insult_is_the_local_word(adapted):
    (spans,) = pickle.loads(pickle.dumps(adapted)).score_table(rows_of([SLANG], [None]))["evidence"].to_pylist()
    assert "snorfle" in " ".join(SLANG[span["start"] : span["end"]] for span in spans)


def test_without_a_correction_the_scores_are_the_bases_own_context_and_all(adapted, model):
    own = correction_prefix(0)
    nothing = {f"{own}lines": np.array([[1.0, 0.0]] * 9)}
    nothing[f"{own}term_weights"] = 0 * adapted.detector.arrays[f"{own}term_weights"]
    detector = type(adapted.detector)(adapted.detector.settings, adapted.detector.arrays | nothing)
    thread = labelled([post(), comment("a", INSULT, "p", 1), comment("b", "So are you.", "a", 2)], [None] * 3)
    before, after = (at.score_table(thread)["score"].to_numpy() for at in (model, replace(adapted, detector=detector)))
    assert after == pytest.approx(before, abs=1e-5)


def test_any_recipe_can_be_adapted():
    base = fitter("yin2009")(Training(rows_of([INSULT, "Thanks."] * 20, [True, False] * 20)))
    slang, kind = adapted_fit.fit(Training(rows_of(*labelled_texts(200))), base).score_texts([SLANG, KIND])
    assert slang > 0.5 > kind


def test_scores_are_calibrated_for_the_comments_that_a_sample_stands_for(model):
    rows = rows_of([KIND] * 400, [True, False] * 200).drop_columns("weight")
    weighted = rows.append_column("weight", pa.array([1.0, 9.0] * 200))
    assert adapted_fit.fit(Training(weighted), model).score_texts([KIND]) == pytest.approx(0.1, abs=0.01)
    assert adapted_fit.fit(Training(weighted, base_rate=0.3), model).score_texts([KIND]) == pytest.approx(0.3, abs=0.01)


def test_rows_picked_by_their_scores_teach_words_but_move_neither_scale_nor_threshold(model):
    texts, labels = labelled_texts(300)
    rows = rows_of([*texts, *["Well, that is one way to see it."] * 300], labels + [True] * 300)
    ours = adapted_fit.fit(Training(rows.append_column("natural", [[False] * 600])), model)
    assert ours.thresholds == model.thresholds
    assert logit(ours.score_texts([SLANG])) > logit(model.score_texts([SLANG])) + 1
    before, after = (logit(at.score_texts(rows["text"])).mean() for at in (model, ours))
    assert after == pytest.approx(before, abs=0.01)
    assert ours.score_texts(["Congratulations!"]) == pytest.approx(model.score_texts(["Congratulations!"]), rel=0.2)


def test_evaluate_weighs_each_row_by_what_it_stands_for(cli_without_spark, tmp_path):
    rows = pd.DataFrame({"text": [INSULT, "Thanks.", "Thanks."], "label": [1, 1, 0], "weight": [1, 3, None]})
    rows.to_csv(tmp_path / "labels.csv", index=False)
    assert "Attacks: recall           0.250" in cli_without_spark("evaluate", tmp_path / "labels.csv").out


def test_a_warehouses_labels_come_with_their_threads_and_show_the_gain_before_anyone_switches(analyst, tmp_path):
    texts, _ = labelled_texts(300)
    replies = [comment(f"c{n}", text, f"p{n}", DAY, f"p{n}") for n, text in enumerate(texts)]
    around = [post(thread=f"p{n}") for n in range(300)]
    around += [comment(f"later{n}", at=DAY + 1, thread=f"p{n}") for n in range(300)]
    scored_warehouse(analyst.warehouse, replies + around, [0.01] * 260 + [0.5] * 40 + [None] * 600)
    for method, size in ("stratified", 100), ("uncertainty", 20):
        analyst.label(analyst.draw("--size", size, "--method", method), lambda text: "snorf" in text or "blath" in text)

    rows = labelled_rows(None, str(analyst.warehouse), None, 0.4, looks_ahead=False).to_pandas()
    assert (len(rows), rows.label.count(), rows.weight.count()) == (240, 120, 100)
    assert len(labelled_rows(None, str(analyst.warehouse), None, 0.4, looks_ahead=True)) == 360
    assert rows.weight.sum() == pytest.approx(300)

    old, new = json.loads(analyst.run("evaluate", "--from", "fast", "--format", "json")).values()
    before, after = (report["metrics"]["average_precision"]["value"] for report in (old, new))
    assert old["rows"] == new["rows"] == 100
    assert new["metrics"]["gain_over_first"]["value"] == pytest.approx(after - before)
    assert new["metrics"]["gain_over_first"]["low"] > 0

    (conf := tmp_path / "settings.toml").write_text(f"warehouse = {json.dumps(str(analyst.warehouse))}")
    trained = json.loads(analyst.cli("train", "--from", "fast", "--out", tmp_path / "ours", "--conf", conf).out)
    assert trained["trained_on"]["rows"] == 120
    assert trained["held_out"] == {"average_precision": round(after, 3), "average_precision_before": round(before, 3)}
    both = analyst.cli("evaluate", "--model", "fast", "--model", tmp_path / "ours", "--warehouse", analyst.warehouse)
    assert "gain over the first" in both.out
    assert "looks better here than it is" in both.err
