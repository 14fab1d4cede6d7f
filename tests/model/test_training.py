import random
import re
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor
from support.samples import comment, labelled, labelled_texts

from threadsift.features.text.lexicon import new_lexicon
from threadsift.features.tfidf.vectors import distinct_terms
from threadsift.model import load_model
from threadsift.model.calibration import calibration_line
from threadsift.model.distributed import document_frequencies
from threadsift.model.recipes.fast import fitting as fast_fit
from threadsift.model.recipes.fast.adagrad import fit_logistic
from threadsift.model.recipes.fast.detector import second_stage
from threadsift.model.recipes.fast.second_stage import complete_tree
from threadsift.model.training import Training, count_here, deal_folds


def test_a_table_of_text_and_label_trains_a_model_that_learns_it(cli, tmp_path):
    texts, labels = labelled_texts(60)
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "labels.csv", index=False)
    cli("train", tmp_path / "labels.csv", "--recipe", "fast", "--out", tmp_path / "model")
    model, (texts, labels) = load_model(tmp_path / "model"), labelled_texts(100, seed=1)
    assert list(model.score_texts(texts) >= model.threshold) == labels


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("text,verdict\nHello,1\n", "no column named label"),
        ("text,label\nHello,1\nBye,perhaps\n", "line 3: label 'perhaps'"),
        ("text,label\nHello,1\nBye,0\n", "at least 5 texts of each label"),
        ("id,text,label\n1,Hello,1\n1,Bye,0\n", "id 1 has another text"),
    ],
)
def test_unusable_labels_are_explained(cli, tmp_path, content, complaint):
    (tmp_path / "labels.csv").write_text(content)
    assert complaint in cli("train", tmp_path / "labels.csv", "--out", tmp_path / "model", code=1).err


def test_spark_counts_each_term_once_for_each_text_that_holds_it(spark, fast):
    texts = pa.array(["a a a"] * 3 + ["b"] * 2)
    terms_of = partial(distinct_terms, tokenise=fast.reader.tokens, lexicon=new_lexicon())
    counted = document_frequencies(spark, texts, terms_of).sort_by("term")
    # "a a a" has the word, two pairs and one n-gram; "b" has one pair fewer.
    assert sorted(counted["texts"].to_pylist()) == [2] * 3 + [3] * 4
    assert counted.to_pylist() == count_here(texts, terms_of).sort_by("term").to_pylist()


def test_context_is_learned_where_only_it_tells_an_attack():
    rng, (texts, rude), rows, labels = random.Random(0), labelled_texts(500), [], []
    for thread, (text, label) in enumerate(zip(texts, rude, strict=True)):
        rows += [
            comment(f"a{thread}", text, thread=str(thread)),
            comment(f"b{thread}", "same to you", f"a{thread}", 1, str(thread)),
        ]
        labels += [label, label and rng.random() < 0.9]
    table = labelled(rows, labels)
    replies = fast_fit.fit(Training(table)).score_table(table)["score"].to_numpy()[1::2]
    assert replies[rude].min() > replies[~np.array(rude)].max()


def test_stored_trees_give_scikit_learns_own_answers():
    inputs = np.random.default_rng(0).normal(size=(300, 4))
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=50).fit(
        inputs, inputs[:, 0] * inputs[:, 1] - inputs[:, 2]
    )
    arrays = dict(
        zip(["tree_signals", "tree_cuts", "tree_leaves"], (part[None] for part in complete_tree(tree)), strict=True)
    )
    linear = np.array([[1.0, 0, 0, 2, 3], [0, -1, 0, 0, 0]])
    expected = [tree.predict(inputs) + inputs[:, 0] + 2 * inputs[:, 3] + 3, -inputs[:, 1]]
    np.testing.assert_allclose(second_stage(arrays | {"linear": linear}, inputs).T, expected, atol=1e-9)


def test_adagrad_finds_each_outputs_weights_from_the_rows_where_it_is_known():
    rng = np.random.default_rng(0)
    inputs, truth, groups = rng.normal(size=(4000, 5)), rng.normal(size=(5, 2)), rng.integers(2, size=4000)
    targets, known = expit(inputs @ truth + groups[:, None]), rng.random((4000, 2)) < 0.5
    weights, intercepts = fit_logistic(sparse.csr_array(inputs), np.where(known, targets, np.nan), 1.0 * known, groups)
    np.testing.assert_allclose(weights, truth, atol=0.02)
    np.testing.assert_allclose(intercepts, [[0, 0], [1, 1]], atol=0.02)


def test_train_learns_the_categories_that_the_labels_have_and_evaluate_measures_them(cli, tmp_path):
    for name, seed in ("labels", 0), ("others", 1):
        texts, labels = labelled_texts(400, seed=seed)
        rows = pd.DataFrame({"text": texts, "label": labels, "threat": ["snorfle" in text for text in texts]})
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    cli("train", tmp_path / "labels.csv", "--out", tmp_path / "model")
    model = load_model(tmp_path / "model")
    found = model.predict(rows.text)
    assert list(model.thresholds) == ["score", "threat"]
    assert list(found.threat >= model.thresholds["threat"]) == list(rows.threat)
    assert found.distress.isna().all()
    shown = cli("evaluate", tmp_path / "others.csv", "--model", tmp_path / "model").out
    assert re.search(rf"threat +{rows.threat.sum()} labelled\n  average precision +1.000", shown)


def test_calibration_recovers_true_odds_and_moves_them_to_a_stated_base_rate():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=20_000)
    rows = labelled([comment(str(n)) for n in range(len(odds))], rng.random(len(odds)) < expit(odds))
    assert calibration_line(Training(rows), odds / 2 + 1) == pytest.approx((2, -2), abs=0.1)
    assert calibration_line(Training(rows, base_rate=0.1), odds) == pytest.approx((1, np.log(1 / 9)), abs=0.1)


def test_folds_keep_threads_whole_and_share_out_attacks():
    threads = np.repeat(np.arange(40), 3)
    attacks = np.arange(120) % 15 == 0
    folds = deal_folds(threads, attacks, np.ones(120, bool), 4, seed=0)
    assert (folds.reshape(40, 3) == folds[::3, None]).all()
    assert np.bincount(folds, attacks).tolist() == [2] * 4
