import csv
import io
import json

import pyarrow.parquet as pq
import pytest
from support.samples import comment
from support.scored import scored_warehouse


@pytest.fixture
def sql(cli_without_spark, warehouse):
    scored_warehouse(warehouse, [comment("a")], [0.25])
    return lambda *args, code=0: cli_without_spark("sql", *args, "--warehouse", warehouse, code=code)


def test_a_comment_stays_text_in_every_format(sql, tmp_path):
    hostile = "SELECT '=1+1 [red]x[/red]' || chr(27) || '[2J' AS text, -1 AS number"
    assert "=1+1 [red]x[/red] [2J" in sql(hostile).out
    assert list(csv.reader(io.StringIO(sql(hostile, "--format", "csv").out)))[1] == ["'=1+1 [red]x[/red] [2J", "-1"]
    sql(hostile, "--format", "parquet", "--out", tmp_path / "result")
    assert pq.read_table(tmp_path / "result").to_pylist() == [{"text": "=1+1 [red]x[/red]\x1b[2J", "number": -1}]


def test_sums_line_up_on_the_right_like_other_numbers(sql):
    assert sql("SELECT sum(7) AS total, 7 AS plain").out.splitlines()[-1] == "     7       7"


def test_a_wrong_query_or_warehouse_is_explained(sql, command, tmp_path):
    assert "no_such_column" in sql("SELECT no_such_column FROM scores", code=2).err
    assert "No warehouse at" in command("sql", "SELECT 1", "--warehouse", tmp_path / "typo", code=1).err


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_no_escape_code_reaches_the_terminal_from_a_value_a_list_or_a_column_name(sql, format):
    codes = "\x1b]0;title\x07\x9b2J\r\u202e"
    out = sql(f"SELECT '{codes}' AS \"{codes}\", ['{codes}'] AS many", "--format", format).out
    assert not set(out.replace("\r\n", "")) & set("\x1b\x07\x9b\r\u202e")
    if format == "json":
        assert json.loads(out) == [{codes: codes, "many": [codes]}]


def test_an_error_that_quotes_a_comment_holds_no_escape_code(sql):
    complaint = sql("SELECT (chr(27) || '[2J' || text)::INT FROM comments", code=1).err
    assert "[2JSounds fine." in complaint
    assert "\x1b" not in complaint


@pytest.mark.parametrize(
    "statement",
    [
        "COPY (SELECT 1) TO '{file}'",
        "SELECT content FROM read_text('{root}/secret.key')",
        "FROM glob('{root}/*')",
        "FROM '{file}'",
        "ATTACH '{root}/new.db'",
        "EXPORT DATABASE '{root}/copy'",
        "SET enable_external_access = true; SELECT content FROM read_text('{root}/secret.key')",
        "SET temp_directory = '{root}'; SELECT content FROM read_text('{root}/secret.key')",
        "DELETE FROM comments",
    ],
)
def test_a_query_can_neither_change_the_warehouse_nor_read_its_key(sql, warehouse, statement):
    def files():
        return {path: path.read_bytes() for path in warehouse.rglob("*") if path.is_file()}

    before, file = files(), next(warehouse.glob("comments/**/*.parquet"))
    refusal = sql(statement.format(root=warehouse, file=file), code=2)
    assert (warehouse / "secret.key").read_text() not in refusal.out + refusal.err
    assert files() == before


def test_out_is_replaced_only_by_a_whole_result_and_never_inside_the_warehouse(sql, warehouse, tmp_path):
    (out := tmp_path / "results/kept.csv").parent.mkdir()
    out.write_text("yesterday")
    out.chmod(0o600)
    sql("SELECT if(range < 500000, range, error('late')) FROM range(600000)", "--format", "csv", "--out", out, code=1)
    assert [path.read_text() for path in out.parent.iterdir()] == ["yesterday"]
    sql("SELECT 1 AS one", "--format", "csv", "--out", out)
    assert (out.read_text(), out.stat().st_mode & 0o777) == ("one\n1\n", 0o600)
    (tmp_path / "link").symlink_to(warehouse / "secret.key")
    assert "inside the warehouse" in sql("SELECT 1", "--out", tmp_path / "link", code=2).err
    assert "inside the warehouse" in sql("SELECT 1", "--out", warehouse / "scores/mine.parquet", code=2).err
    sql("SELECT 1 AS one", "--format", "csv", "--out", warehouse / "mine.csv")  # As `make demo` puts its report.
    assert (warehouse / "mine.csv").read_text() == "one\n1\n"


def test_the_ending_of_the_output_file_chooses_the_format(sql, tmp_path):
    sql("SELECT 1 AS one", "--out", tmp_path / "result.JSONL")
    assert json.loads((tmp_path / "result.JSONL").read_text()) == {"one": 1}
