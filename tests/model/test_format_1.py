"""`format_1/` holds models that release 0.1.0 (`ce47d44`) fitted on made-up texts, and the scores that it gave."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.samples import comment, labelled, labelled_texts

from threadsift.errors import ThreadsiftError
from threadsift.model import load_model
from threadsift.model.recipes.adapted.fitting import fit
from threadsift.model.store import save_model
from threadsift.model.training import Training

FOLDER = Path(__file__).with_name("format_1")
SCORES = pd.read_csv(FOLDER / "scores.csv")


@pytest.mark.parametrize("recipe", ["fast", "careful", "adapted", "yin2009", "kennedy2017"])
def test_a_released_model_gives_the_scores_that_it_gave_and_can_be_saved_again(recipe, tmp_path):
    model = load_model(FOLDER / recipe)
    found = model.predict(SCORES.text[:-1])
    assert list(found.score) == pytest.approx(list(SCORES[recipe][:-1]), abs=1e-5)
    assert found[["language", "insult", "distress"]].isna().all(axis=None)
    assert model.predict(SCORES.text).score.notna().all()  # It records no language, so it reads Spanish too.
    assert model.thresholds == {"score": json.loads((FOLDER / recipe / "manifest.json").read_text())["threshold"]}
    save_model(model, tmp_path)
    assert load_model(tmp_path).model_id == model.model_id


def test_a_released_model_can_be_adapted():
    texts, labels = labelled_texts(100)
    rows = labelled([comment(str(n), text, thread=str(n)) for n, text in enumerate(texts)], labels)
    assert list(fit(Training(rows), load_model(FOLDER / "fast")).predict(texts).flagged) == labels


def test_a_released_model_that_was_changed_is_refused(tmp_path):
    manifest = shutil.copytree(FOLDER / "fast", tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"settings": {"window": 9}}))
    with pytest.raises(ThreadsiftError, match="does not match"):
        load_model(manifest.parent)
