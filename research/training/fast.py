"""Rebuilds the bundled `fast`: python -m research.training.fast LABELLED_DIR

The encoder of the bundled `careful` is its teacher. `careful` holds a copy of `fast`, so it is blended anew.
"""

import sys
from pathlib import Path

from research.training.bundling import careful_of, save_bundled
from research.training.rows import ENGLISH_SETS, OTHER_SETS, as_training, real_rows
from research.training.teaching import taught_rows, teacher_scores
from threadsift.log import show_logs
from threadsift.model import load_model
from threadsift.model.recipes.fast.fitting import fit

if __name__ == "__main__":
    show_logs(verbose=False)
    real, tuned = real_rows(Path(sys.argv[1]), [*ENGLISH_SETS, *OTHER_SETS]), load_model("careful").detector.tuned
    fast = fit(as_training(taught_rows(real, teacher_scores(tuned, real))))
    save_bundled(fast)
    save_bundled(careful_of(real, tuned, fast))
