"""The same `model_id` must always mean the same scores.

If a score here changes under the same id, raise `SCORING_VERSION`. Then run this file as a script to pin the new ones.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.samples import ROOT, comment

from threadsift.connectors.batches import to_table
from threadsift.model import load_model
from threadsift.model.store import BUNDLED
from threadsift.model_output import OUTPUTS

PINNED = Path(__file__).with_name("pinned_scores.json")
TEXTS = [
    *pd.read_csv(Path(__file__).with_name("texts.csv")).text,
    "> you fool\n\n@ann u r a l o s e r, 1d10t, f*ck off www.example.org",
    "ok\n> I hope you die, you moron",
    "Eres un idiota y lo sabes desde hace años.",
    "Danke für das schöne Rezept, das ist großartig.",
    "Je ne comprends pas pourquoi cette question revient chaque semaine. Shut up, moron.",
]


def scores_of(model):
    """The texts form one chain of replies, so that context counts too."""
    rows = to_table([comment(f"c{n}", text, f"c{n - 1}" if n else None, n) for n, text in enumerate(TEXTS)])
    return model.score_table(rows).select(OUTPUTS).to_pandas().to_numpy(float)


# Processors round the encoder's arithmetic differently, which 8-bit activations magnify.
@pytest.mark.parametrize(("name", "tolerance"), [("fast", 2e-5), ("standard", 0.02), ("careful", 0.02)])
def test_a_bundled_model_gives_the_scores_that_are_pinned_to_its_id(name, tolerance):
    model, pinned = load_model(name), json.loads(PINNED.read_text())
    assert model.model_id in pinned
    np.testing.assert_allclose(scores_of(model), np.array(pinned[model.model_id], float), atol=tolerance)


def test_another_version_of_the_scoring_code_gives_another_id(model, monkeypatch):
    released = model.model_id
    monkeypatch.setattr("threadsift.model.scoring.SCORING_VERSION", 0)
    assert load_model().model_id != released


@pytest.mark.parametrize("name", BUNDLED)
def test_the_model_card_gives_each_bundled_models_id(name):
    assert f"`{name}` (`{load_model(name).model_id}`" in (ROOT / "docs/reference/model-card.md").read_text()


if __name__ == "__main__":
    models = map(load_model, BUNDLED)
    lines = [
        f'"{model.model_id}": {pd.DataFrame(scores_of(model)).to_json(orient="values", double_precision=5)}'
        for model in models
    ]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
