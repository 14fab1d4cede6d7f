"""`docs/reference/tables.md` lists every column, and its examples run."""

import re

from support.samples import ROOT

from threadsift.tables.queries.views import VIEWS
from threadsift.tables.warehouse import TABLES

PAGE = (ROOT / "docs/reference/tables.md").read_text()


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def test_each_table_lists_exactly_its_columns():
    sections = dict(re.findall(r"(?ms)^### `(\w+)`\n(.*?)(?=^##)", PAGE))
    listed = {
        name: sorted(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| ([^|]*)\|", section))))
        for name, section in sections.items()
    }
    assert listed == {name: sorted(schema.names) for name, (schema, _) in TABLES.items()}
    assert all(f"| `{view}` |" in PAGE for view in VIEWS)


def test_every_question_and_example_has_an_answer_on_the_sample(cli, query, warehouse, spark, monkeypatch, tmp_path):
    cli("run", ROOT / "docs/sample", "--warehouse", warehouse := tmp_path / "warehouse")
    answers = [query(question, on=warehouse) for question in blocks("sql")]
    assert [bool(answer) for answer in answers] == [True] * 11
    assert [(row["author"], row["attacks"], row["attackers"]) for row in answers[2][:2]] == [
        ("ninth_lamp", 3, 3),
        ("pedal_pine", 3, 1),
    ]
    monkeypatch.chdir(tmp_path)
    for example in blocks("python"):
        exec(example, names := {"spark": spark})
        assert names["count"] == 58
