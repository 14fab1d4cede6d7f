"""Rebuilds all the bundled models: python -m research.training.rebuild DATA WORK

DATA holds the folders `labelled`, `platforms` and `reddit`. Each step keeps its result in the folder WORK, so a run
that was stopped goes on where it was. To redo a step, delete its files and those of the later steps.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from research.benchmarks.held_out import college_rows
from research.platforms import platform_rows
from research.training.bundling import bundled_models, pooled, save_bundled
from research.training.disowning import fit_disowning
from research.training.excerpts import excerpts_of
from research.training.rows import ENGLISH_SETS, OTHER_SETS, as_training, real_rows
from research.training.student import train_student
from research.training.teacher import read_all, train_teacher
from research.training.teaching import rows_for_fast
from threadsift.log import show_logs
from threadsift.model import load_model
from threadsift.model.recipes.careful.encoder import TunedEncoder
from threadsift.model.recipes.fast.fitting import fit
from threadsift.model.store import save_model


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    real = real_rows(data / "labelled", [*ENGLISH_SETS, *OTHER_SETS])
    english = real[(real.part == "train") & (real.language == "en")]
    if not (work / "excerpts.parquet").exists():
        excerpts_of(english.text).to_parquet(work / "excerpts.parquet")
    english = english.join(pd.read_parquet(work / "excerpts.parquet"))

    teacher = read_all(train_teacher(english, work / "teacher.pt"), english.excerpt, work / "answers")

    if not (work / "encoder.npz").exists():
        np.savez(work / "encoder.npz", **train_student(english, teacher, work)._asdict())
    tuned = TunedEncoder(**np.load(work / "encoder.npz"))

    if not (work / "fast/manifest.json").exists():
        training = as_training(rows_for_fast(real, teacher.probabilities))
        save_model(fit(replace(training, disowning=fit_disowning(real))), work / "fast")

    forums = college_rows(str(data / "reddit"), "college_tuning.csv")
    sample = pooled(platform_rows(data / "platforms", "tuning"), forums)
    for model in bundled_models(real, load_model(work / "fast"), tuned, sample):
        save_bundled(model)


if __name__ == "__main__":
    show_logs(verbose=False)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
