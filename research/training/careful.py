"""Rebuilds the bundled `careful`: python -m research.training.careful LABELLED_DIR OUT_DIR

It is `threadsift train --recipe careful`, but for three things. The rows that the encoder never sees are those that
accuracy is reported on. Harmless rows are thinned out, so that two cores manage in under an hour. And the head
for clear cases also learns from `written/subtle/`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from research.benchmarks.held_out import TRAINED_ON, is_reported
from research.training.prepare import OPTIONS, training_rows
from threadsift.log import show_logs
from threadsift.model.recipes.careful import fitting as careful_fit
from threadsift.model.recipes.fast import fitting as fast_fit
from threadsift.model.store import load_model, save_model
from threadsift.model.training import Training

# The chance of a row being drawn in each epoch, for an attack and for a harmless one.
CHANCES = {
    "cad": (1, 0.45),
    "cmv": (1, 0.25),
    "jigsaw": (0.25, 0.025),
    "civil_comments": (0.15, 0.12),
    "toxic_spans": (0.02, 0.04),
    "goemotions": (0, 0.03),
    "made_up": (0.5, 0.5),
}


def reported(training: Training) -> np.ndarray:
    return np.any([(training.sources == name) & is_reported(name, training.rows) for name in TRAINED_ON], axis=0)


def main(data: Path, out: Path) -> None:
    training, with_subtle = (Training(training_rows(data, subtle), **OPTIONS) for subtle in (False, True))
    chances = np.array([CHANCES[source] for source in training.sources])
    own = np.where(training.sources == "made_up", training.weights, training.weights > 0)
    tuned = careful_fit.tune(training, np.where(training.labels, *chances.T) * own * ~reported(training))
    clear = careful_fit.clear_head(with_subtle, tuned, ~reported(with_subtle))
    # Fitted again only for its held-out scores. Below a gate, scores should be the bundled model's own.
    fast = replace(fast_fit.fit_with_held_out(training), model=load_model("fast"))
    save_model(careful_fit.blend(training, fast, tuned, clear, reported(training)), out)


if __name__ == "__main__":
    show_logs(verbose=False)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
