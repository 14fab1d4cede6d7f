import csv
import io
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.samples import INSULT, ROOT
from support.tables import delimited

from threadsift.model_output import PREDICTED
from threadsift.pipeline import predict as prediction

HEADER = ["Nr", "Comment", "author", "user", "date", "likes"]
ROWS = [["007", INSULT, "a", "b", "01/02/2024", "-3"], ["007", "", "", "", "soon", ""], ["", "Thanks,\nall", *"cdef"]]


@pytest.fixture
def predict(command, tmp_path):
    def run(content, *options, code=0):
        (tmp_path / "in").write_text(content)
        return command("predict", tmp_path / "in", "--model", "fast", *options, code=code)

    return run


def test_every_row_and_column_comes_back_in_order_whatever_else_is_in_doubt(predict):
    header, *rows = csv.reader(io.StringIO(predict(delimited([HEADER, *ROWS], delimiter=";")).out))
    assert header == [*HEADER, *PREDICTED.names]
    assert [row[: len(HEADER)] for row in rows] == ROWS
    assert [row[header.index("flagged")] for row in rows] == ["true", "false", "false"]
    assert rows[1][header.index("score")] == ""


def test_a_column_is_never_overwritten(predict):
    assert "already has a column Score" in predict("text,Score\nhi,3", code=2).err
    assert predict("text,Score\nhi,3", "--prefix", "ts_").out.startswith("text,Score,ts_language,ts_score,")


def test_json_records_keep_their_nesting_and_types(predict, tmp_path):
    records = [{"id": 1, "user": {"tags": [1]}, "text": "hi"}, {"id": 2, "text": INSULT, "late": True}]
    lines = "\n".join(map(json.dumps, records))
    found = list(map(json.loads, predict(lines).out.splitlines()))
    assert [{name: row[name] for name in row.keys() - set(PREDICTED.names)} for row in found] == records
    predict(lines, "--out", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet", columns=["id", "user.tags", "late", "flagged"]).to_pydict()
    assert table == {"id": [1, 2], "user.tags": ["[1]", None], "late": [None, True], "flagged": [False, True]}


def test_several_processes_give_the_scores_of_the_python_interface(command, fast, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "_TEXTS_IN_PIECE", 7)
    own = pa.table({"n": range(40), "body": [INSULT if at % 3 else f"Loaf {at}" for at in range(40)]})
    pq.write_table(own, tmp_path / "in.parquet")
    command("predict", tmp_path / "in.parquet", "--model", "fast", "--out", tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet")
    assert found.select(["n", "body"]) == own
    assert found["score"].to_pylist() == list(fast.score_texts(own["body"].to_pylist()))


def test_a_row_that_cannot_be_given_back_stops_it_and_leaves_no_file(predict, tmp_path):
    assert "line 3: 3 cells" in predict("id,text\n1,a\n2,b,c", "--out", tmp_path / "out.csv", code=1).err
    assert not (tmp_path / "out.csv").exists()


def test_formulas_are_guarded_and_numbers_are_not(predict):
    lines = predict("id,text\n-abC12,=1+1\n-12,+4.5e3").out.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["'-abC12", "'=1+1"], ["-12", "+4.5e3"]]


def test_an_empty_text_in_a_single_column_is_a_row_and_a_header_alone_is_a_table(predict):
    assert len(predict('text\nhi\n""\nho\n').out.splitlines()) == 4
    assert predict("id,text\n").out.startswith("id,text,language,")


def test_it_needs_no_java():
    arguments = [sys.executable, "-m", "threadsift", "predict", ROOT / "tests/cases/exports/youtube.csv"]
    shown = subprocess.check_output(arguments, env={"PATH": "", "JAVA_HOME": "/nowhere"}, cwd=ROOT, text=True)
    assert shown.count(",true,") == 1
