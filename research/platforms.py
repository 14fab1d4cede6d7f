"""Model-labelled comments from many platforms. They calibrate and measure the models, and never train them."""

from pathlib import Path

import pandas as pd

from research.labels import as_columns, read_codes


def platform_rows(folder: Path, half: str) -> pd.DataFrame:
    """`half` is `tuning`, on which settings are chosen, or `report`."""
    rows = pd.read_csv(folder / "dev.csv.gz", keep_default_na=False)
    rows = rows[rows.half == half]
    return rows.join(as_columns(rows.codes)).assign(weight=1.0)


def threat_rows(folder: Path) -> pd.DataFrame:
    """Further comments, drawn by band of score and labelled for threats alone. They are for reporting only."""
    labels = read_codes("platform_threats.csv.gz").astype({"weight": float})
    paths = {name: folder / f"{name}.csv.gz" for name in labels.file.unique()}
    files = {name: pd.read_csv(path, dtype=str, keep_default_na=False) for name, path in paths.items()}
    texts = pd.concat(files, names=["file"]).reset_index("file")[["file", "id", "text"]]
    rows = labels.merge(texts)
    return rows.assign(threat=as_columns(rows.codes).threat)
