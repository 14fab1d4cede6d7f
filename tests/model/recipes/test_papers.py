from math import hypot, log, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.utils import murmurhash3_32
from support.samples import DAY, comment, labelled, labelled_texts, random_dump, read_file, write_dump

from threadsift.connectors.batches import to_table
from threadsift.connectors.tabular.labelled import read_labelled
from threadsift.connectors.tabular.options import TableOptions
from threadsift.features.papers import kennedy
from threadsift.model import load_model
from threadsift.model.evaluation.paper_tables import yin_feature_sets
from threadsift.model.recipes import kennedy2017, yin2009
from threadsift.model.recipes.paper_classifiers import fit_forest, replication
from threadsift.model.training import Training


def in_one_thread(texts, **options):
    """Ten textless rows would not count as labels, so five of each label come in threads of their own."""
    rows = [comment(str(n), text, at=n, thread="a") for n, text in enumerate(texts)]
    rows += [comment(f"x{n}", f"only{n}", thread=f"x{n}") for n in range(10)]
    return Training(labelled(rows, [None] * len(texts) + [True, False] * 5), **options)


def test_the_2009_features_follow_the_papers_formulas():
    training = in_one_thread(["Cats chase dogs", "You damn cat, you!", "he likes dogs", "dog"], window=1)
    vocabulary, blocks = yin2009.feature_blocks(training)
    local, sentiment, similarity, neighbours = (block.toarray()[:4] for block in blocks.values())
    assert vocabulary.terms.to_pylist() == ["cat", "dog", "you"]
    cat, dog, once = log(14 / 2), log(14 / 3), log(14 / 1)
    posts = np.array([[cat / 3, dog / 3, 0], [cat / 4, 0, 2 * once / 4], [0, dog / 3, 0], [0, dog, 0]])
    np.testing.assert_allclose(local, posts)
    np.testing.assert_allclose(sentiment, [[0, 0, 0], [2 * once / 4, 0, once / 4], [0, once / 3, 0], [0, 0, 0]])
    np.testing.assert_allclose(neighbours, [posts[1], posts[0] + posts[2], posts[1] + posts[3], posts[2]])
    mean = posts.mean(axis=0)
    to_before, to_after, to_first = 0, 1, dog / hypot(cat, dog)
    assert similarity[2, 0] == pytest.approx(to_before + to_after + to_first + mean[1] / hypot(*mean), abs=1e-4)


def test_the_2009_baselines_are_binary_ngrams_and_counts_from_a_list_that_users_can_replace():
    sets = yin_feature_sets(in_one_thread(["zonk zonks zonk damn"], profanity=("zonk", "blat")))
    assert sets["Profanity (Table 4)"].toarray()[0].tolist() == [3, 0]
    # zonk, damn, zonk zonk, zonk damn, zonk zonk zonk, zonk zonk damn
    assert sets["N-grams (Table 3)"][[0]].data.tolist() == [1] * 6


def test_positives_are_replicated_to_one_for_two_negatives():
    assert replication(np.array([True, True] + [False] * 10)).tolist() == [3, 2] + [1] * 10
    assert replication(np.array([True, True, False])).tolist() == [1, 1, 1]


def test_the_2009_detector_scores_with_the_features_that_it_trained_on_and_looks_one_day_ahead():
    texts, labels = labelled_texts(80)
    rows = [comment(str(n), text, at=n // 8 * DAY, thread=str(n % 2)) for n, text in enumerate(texts)]
    training = Training(labelled(rows, labels))
    model, (_, blocks) = yin2009.fit(training), yin2009.feature_blocks(training)
    arrays, scores = model.detector.arrays, model.score_table(training.rows)["score"].to_numpy()
    np.testing.assert_allclose(logit(scores), sum(blocks[name] @ arrays[name] for name in blocks) + arrays["intercept"])
    first = [model.score_table(to_table(rows[:count]))["score"][0] for count in (8, 16, 80)]
    assert first[0] != first[1] == first[2]


def test_the_2017_features_follow_the_paper():
    def bucket(term):
        return abs(murmurhash3_32(term)) % kennedy.BUCKETS

    idf = np.ones(2 * kennedy.BUCKETS)
    idf[bucket("go")] = 2
    rows = to_table([comment("a", "Go go", source="twitter"), comment("b", "@bob hate #it :-)")])
    tweet, other = kennedy.features(rows, idf).toarray()
    grams = {kennedy.BUCKETS + bucket(gram): 1 / sqrt(6) for gram in ("go ", "o g", " go", "go g", "o go", "go go")}
    expected = {bucket("go"): 4 / sqrt(17), bucket("go go"): 1 / sqrt(17), **grams}
    assert {at: tweet[at] for at in np.flatnonzero(tweet[:-5])} == pytest.approx(expected)
    assert tweet[-5:].tolist() == [2, 1, 0, 1, 0]
    # VADER rates "hate" -2.7 and ":-)" 1.3, adds 1 to the size of each, and counts 1 for each other word.
    assert other[-5:] == pytest.approx([4, 0, 2.3 / 8, 2 / 8, 3.7 / 8], abs=1e-3)


def test_the_stored_forest_votes_like_scikit_learns():
    texts, labels = labelled_texts(60)
    inputs = kennedy.features(to_table([comment("a", text) for text in texts]), np.ones(2 * kennedy.BUCKETS))
    forest = fit_forest(inputs[:40], np.array(labels[:40]))
    assert (len(forest.estimators_), forest.max_depth) == (200, None)
    votes = kennedy2017.forest_votes(kennedy2017.forest_arrays(forest), inputs)
    np.testing.assert_allclose(votes, forest.predict_proba(inputs)[:, 1])


def test_two_of_five_raters_make_an_attack(tmp_path):
    votes = [(f"{yes} of 5", "text", int(rater < yes)) for yes in (1, 2) for rater in range(5)]
    pd.DataFrame([*votes, ("share", "text", 0.4)], columns=["id", "text", "label"]).to_csv(tmp_path / "votes.csv")
    assert read_labelled([str(tmp_path / "votes.csv")], TableOptions())["label"].to_pylist() == [False, True, True]


@pytest.mark.parametrize("recipe", ["yin2009", "kennedy2017"])
def test_a_papers_recipe_trains_and_scores_through_the_same_jobs(cli, query, warehouse, tmp_path, recipe):
    pd.DataFrame(zip(*labelled_texts(120), strict=True), columns=["text", "label"]).to_csv(tmp_path / "labels.csv")
    cli("train", tmp_path / "labels.csv", "--recipe", recipe, "--out", tmp_path / "model")
    model, dump = load_model(tmp_path / "model"), write_dump(tmp_path / "dump", random_dump(3))
    assert (model.score_texts(["great you snorfle", "great you teapot"]) >= model.threshold).tolist() == [True, False]
    cli("run", dump, "--warehouse", warehouse, "--model", tmp_path / "model", "--partitions", 3)
    expected = model.score_table(to_table(read_file(dump))).select(["comment_id", "score"]).sort_by("comment_id")
    assert query("SELECT comment_id, score FROM scores ORDER BY 1") == expected.to_pylist()


def test_one_command_rebuilds_every_table(cli, tmp_path):
    texts, labels = labelled_texts(80)
    rows = pd.DataFrame({"id": range(80), "text": texts, "attack": labels, "thread": np.arange(80) % 8})
    cad = rows.assign(id="c" + rows.id.astype(str), labels=np.where(labels, "PersonDirectedAbuse", "Neutral"))
    links = pd.DataFrame({"info_id": cad.id, "info_id.parent": rows.thread, "info_id.link": rows.thread})
    links = links.assign(meta_author="ann", meta_created_utc=1_600_000_000 + rows.id)
    files = {
        "conda/CONDA_train.csv": rows.assign(
            Id=rows.id, matchId=rows.thread, utterance=texts, chatTime=rows.id, intentClass=np.where(labels, "E", "O")
        ),
        "cad/cad_v1_1_train.tsv": cad[:40],
        "cad/cad_v1_1_dev.tsv": cad[40:],
        "cad/threads_train_partial.csv": links[:30],
        "cad/threads_dev.csv": links[40:],
        "olid/olid-training-v1.0.tsv": rows.assign(tweet=texts, subtask_c=np.where(labels, "IND", "NULL")),
        "impermium/train.csv": rows.assign(Comment='"' + rows.text + '"', Insult=rows.attack.astype(int)),
    }
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.to_csv(tmp_path / name, sep="\t" if name.endswith("tsv") else ",", index=False)
    tables = cli("papers", tmp_path, "--repeats", 1, "--folds", 2, "--forest-rows", 80).out
    assert "CAD (discussion), 70 rows" in tables
    f1 = [float(line.split("|")[4]) for line in tables.splitlines() if "(Table" in line]
    # The made-up attacks hold no profanity, so that baseline alone finds nothing.
    assert [found > 0 for found in f1] == [True, False, True, True, True] * 2
    assert "| Harassing |" in tables
