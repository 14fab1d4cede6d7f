"""Loads and saves models. A model is a folder with `manifest.json` and `arrays.npz`, and nothing in it is ever run."""

import json
import zipfile
import zlib
from dataclasses import replace
from importlib import resources
from importlib.resources.abc import Traversable
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from threadsift import storage
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.features.compiled import Array
from threadsift.model import format_1, format_2
from threadsift.model.detector import arrays_under_prefix
from threadsift.model.gate import with_gate
from threadsift.model.reader import TextReader
from threadsift.model.recipes.registry import RECIPES, new_detector
from threadsift.model.scoring import READER, Model, content_hash
from threadsift.model_output import DEFAULT_MODEL

FORMAT = 3
# Each bundled model, and the one whose folder holds its arrays. Two of them differ only in their manifests.
BUNDLED = {"fast": "fast", "standard": "careful", "careful": "careful"}


def load_model(
    name: str | PathLike[str] = DEFAULT_MODEL, threshold: float | None = None, gate: float | None = None
) -> Model:
    """Loads a bundled model by its name, or a model from a folder. `threshold` and `gate` replace the model's own.

    `standard` and `careful` score every text with the `fast` model first. The gate is the probability that a text must
    reach there to be read by their transformer encoder as well.
    """
    manifest_folder, arrays_folder = _model_folders(name)
    try:
        manifest = json.loads((manifest_folder / "manifest.json").read_bytes())
        if manifest["format"] > FORMAT or manifest["recipe"] not in RECIPES:
            raise ThreadsiftError(f"{name} was made by a newer threadsift. Upgrade this one.")
        with np.load(BytesIO((arrays_folder / "arrays.npz").read_bytes()), allow_pickle=False) as stored:
            arrays = dict(stored)
        model = _model_from(manifest, arrays)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ThreadsiftError(f"The model at {name} is damaged ({error}). Copy or train it again.") from error
    if gate is not None:
        model = with_gate(model, gate)
    if threshold is not None:
        model = replace(model, thresholds=model.thresholds | {"score": threshold})
    return model


def _model_folders(name: str | PathLike[str]) -> tuple[Traversable, Traversable]:
    """Returns the folder of the model's manifest and that of its arrays, or raises if there is no such model."""
    manifest_folder: Traversable
    arrays_folder: Traversable
    if name in BUNDLED:
        bundled = resources.files("threadsift.model") / "bundled"
        manifest_folder = bundled / str(name)
        arrays_folder = bundled / BUNDLED[str(name)]
    else:
        manifest_folder = arrays_folder = Path(name)
    if not (manifest_folder / "manifest.json").is_file():
        if name in RECIPES:
            hint = f"train one with `threadsift train --recipe {name}`"
        else:
            hint = "give a folder from `threadsift train`"
        raise UsageError(f"No model at {name}: use {', '.join(BUNDLED)}, or {hint}.")
    return manifest_folder, arrays_folder


def _model_from(manifest: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """Checks the stored content against its hash, migrates it to the present format, and builds the model."""
    if manifest["format"] == 1:
        manifest, arrays = format_1.migrate(manifest, arrays)
    if content_hash(manifest["recipe"], manifest["settings"], arrays) != manifest["content"]:
        raise ValueError("its content does not match the hash in its manifest")
    if manifest["format"] <= 2:
        manifest, arrays = format_2.migrate(manifest, arrays)
    detector_arrays = {name: array for name, array in arrays.items() if not name.startswith(READER)}
    detector = new_detector(manifest["recipe"], manifest["settings"], detector_arrays)
    stored_thresholds = {name: float(value) for name, value in dict(manifest["thresholds"]).items()}
    reader = TextReader.of(arrays_under_prefix(arrays, READER))
    # Looking `score` up makes a manifest without it fail now, and not at the first comment.
    thresholds = {"score": stored_thresholds["score"]} | stored_thresholds
    return Model(manifest["recipe"], detector, reader, thresholds, manifest["notes"])


def save_model(model: Model, folder: Path) -> None:
    """Writes the model to `folder`, in place of any model that is there."""
    manifest = {
        "format": FORMAT,
        "recipe": model.recipe,
        "content": content_hash(model.recipe, model.detector.settings, model.arrays),
        "languages": model.languages,
        "thresholds": model.thresholds,
        "settings": model.detector.settings,
        "notes": model.notes,
    }
    folder.mkdir(parents=True, exist_ok=True)
    arrays = BytesIO()
    np.savez_compressed(arrays, **model.arrays)  # type: ignore[arg-type]
    # Both files are written before either replaces an older model's, so a full disk leaves that one whole.
    with (
        storage.replacing(str(folder.absolute() / "manifest.json")) as manifest_file,
        storage.replacing(str(folder.absolute() / "arrays.npz")) as arrays_file,
    ):
        manifest_file.write(json.dumps(manifest, indent=2).encode() + b"\n")
        arrays_file.write(arrays.getvalue())
