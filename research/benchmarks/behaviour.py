"""Made-up cases, identities, dialects and spans: python -m research.benchmarks.behaviour LABELLED_DIR [MODEL]"""

import sys
import tomllib
from pathlib import Path

import pandas as pd

from research.corpora import read_corpus
from threadsift.model import Model, load_model


def made_up_cases(model: Model) -> None:
    print("| Kind | Should be | Sentences | Right |\n|---|---|--:|--:|")
    for verdict, kinds in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).items():
        for kind, texts in kinds.items():
            right = ((model.score_texts(texts) >= model.threshold) == (verdict == "attacks")).mean()
            should = "flagged" if verdict == "attacks" else "passed"
            print(f"| {kind.replace('_', ' ')} | {should} | {len(texts)} | {right:.0%} |")


def flag_or_category(model: Model, texts: pd.Series) -> pd.Series:
    return (model.predict(texts)[list(model.thresholds)] >= pd.Series(model.thresholds)).any(axis=1)


def dialects(model: Model, data: Path) -> None:
    rows = pd.read_csv(data / "aae_pairs/eval.csv.gz")
    rates = model.predict(rows.text).flagged.groupby(rows.dialect).mean()
    print(f"\nFlagged: {rates.aae:.2%} in African American English and {rates.sae:.2%} reworded.")


def identities(model: Model, data: Path) -> None:
    rows = read_corpus(data, "identity_templates").to_pandas().query("not label")
    flagged = flag_or_category(model, rows.text)
    named = rows.text[rows.community == "am_hate_adj"].str.removeprefix("I am ")
    rates = pd.Series({name: flagged[rows.text.str.contains(rf"\b{name}\b")].mean() for name in named})
    print(f"\nHarmless identity templates with a flag or category: {flagged.sum():,} of {len(rows):,}.")
    print(f"The highest of {len(rates)} identities: {rates.idxmax()}, {rates.max():.2%}.")


def evidence(model: Model, data: Path) -> None:
    flagged = model.score_table(read_corpus(data, "toxic_spans")[:3000]).to_pandas().query("flagged")
    spans = pd.DataFrame(
        [{"comment_id": int(row.comment_id), **span} for row in flagged.itertuples() for span in row.evidence]
    )
    marked = pd.read_csv(data / "toxic_spans/spans.csv").merge(pd.read_csv(data / "toxic_spans/annotations.csv"))
    pairs = spans.reset_index().merge(marked, on="comment_id", suffixes=("", "_marked"))
    pairs["hit"] = (pairs.start < pairs.end_marked) & (pairs.start_marked < pairs.end)
    by_span, by_comment = (pairs.groupby(key).hit.any() for key in ("index", "comment_id"))
    print(
        f"\nEvidence on {len(by_comment):,} flagged comments that raters marked: {by_span.mean():.0%} of spans overlap"
    )
    print(f"a rater's, and {by_comment.mean():.0%} of the comments have at least one that does.")


if __name__ == "__main__":
    folder, chosen = Path(sys.argv[1]), load_model(*sys.argv[2:])
    made_up_cases(chosen)
    identities(chosen, folder)
    dialects(chosen, folder)
    evidence(chosen, folder)
