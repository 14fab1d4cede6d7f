"""Rebuilds the tables of Yin et al. 2009 and Kennedy et al. 2017 on public data."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Argument, Option

from threadsift.cli import options as opt
from threadsift.cli.launch import launch
from threadsift.connectors.papers.corpora import read_corpus
from threadsift.model.recipes.registry import fitter
from threadsift.schemas import with_columns

# The 2017 corpus was 59% tweets, 28% Reddit and 13% news comments. These public corpora stand in for them.
# Each entry is a corpus, the source that it stands for, and its share of the rows.
KENNEDY_MIX = [("olid", "twitter", 0.59), ("cad", "reddit", 0.28), ("impermium", "news", 0.13)]


def papers(
    data: Annotated[Path, Argument(metavar="DIR", help="The public sets, laid out as in docs/reference/papers.md.")],
    repeats: Annotated[int, Option(min=1, help="Rounds of cross-validation for the 2009 tables.")] = 5,
    folds: Annotated[int, Option(min=2, help="Folds in each round.")] = 10,
    forest_rows: Annotated[int, Option(min=50, help="Rows to draw for the 2017 table. The paper had 20,432.")] = 6000,
    verbose: opt.Verbose = False,
) -> None:
    """Rebuild the 2009 paper's Tables 3 to 7 and the 2017 paper's Table 2, as Markdown. Starts no JVM."""
    fitter("yin2009")  # Raises an error that says what to install, if the import below would fail.
    from threadsift.model.evaluation.paper_tables import kennedy_table, yin_table

    corpora = {name: read_corpus(data, name) for name in ("conda", "cad", "olid", "impermium")}
    # Only some rows of CAD, the Contextual Abuse Dataset, come with their thread and time. The others are dated 1970.
    has_time = pc.year(corpora["cad"]["day"]).to_numpy() > 1970
    yin_corpora = {"CONDA (chat)": corpora["conda"], "CAD (discussion)": corpora["cad"].filter(has_time)}
    for title, rows in yin_corpora.items():
        print(f"Yin et al. 2009 on {title}, {_describe_size(rows)}:\n\n{yin_table(rows, repeats, folds)}\n", flush=True)

    mixed = _draw_kennedy_mix(corpora, forest_rows)
    print(f"Kennedy et al. 2017 on OLID, CAD and Impermium, {_describe_size(mixed)}:\n\n{kennedy_table(mixed, folds)}")


def _draw_kennedy_mix(corpora: dict[str, pa.Table], size: int) -> pa.Table:
    """Returns about `size` random rows of the corpora, in the shares of `KENNEDY_MIX`."""
    rng = np.random.default_rng(0)
    parts = []
    for name, source, share in KENNEDY_MIX:
        corpus = corpora[name]
        random_order = rng.permutation(len(corpus))
        drawn = corpus.take(random_order[: round(share * size)])
        parts.append(with_columns(drawn, {"source": pa.repeat(source, len(drawn))}))
    return pa.concat_tables(parts)


def _describe_size(rows: pa.Table) -> str:
    return f"{len(rows):,} rows of which {pc.sum(rows['label']).as_py():,} are attacks"


if __name__ == "__main__":
    launch(papers)
