"""`format_2/` holds models that release 0.2.0 (`01c7f38`) fitted on made-up texts, and the scores that it gave."""

from pathlib import Path

import pandas as pd
import pytest

from threadsift.model import load_model
from threadsift.model.store import save_model

FOLDER = Path(__file__).with_name("format_2")
SCORES = pd.read_csv(FOLDER / "scores.csv")


@pytest.mark.parametrize("recipe", ["fast", "careful", "adapted", "yin2009", "kennedy2017"])
def test_a_released_model_gives_the_scores_that_it_gave_and_can_be_saved_again(recipe, tmp_path):
    model = load_model(FOLDER / recipe)
    assert list(model.score_texts(SCORES.text)) == pytest.approx(list(SCORES[recipe]), abs=1e-4)
    save_model(model, tmp_path)
    assert load_model(tmp_path).model_id == model.model_id
