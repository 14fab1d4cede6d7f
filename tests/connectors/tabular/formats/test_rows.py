import io
import zipfile
from datetime import date, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from openpyxl import Workbook
from support.tables import micros, read_all, workbook, zipped

from threadsift.connectors.tabular.formats import spreadsheets
from threadsift.errors import ThreadsiftError

ROWS = pa.table(
    {"id": [1, 2, 3], "text": list("abc"), "date": [date(2024, 3, 5)] * 3, "forum": ["a b/c", "a b/c", None]}
)


def test_hive_partitions_are_columns_and_all_belong_to_one_source(tmp_path):
    pq.write_to_dataset(ROWS, tmp_path / "posts", ["date", "forum"])
    (tmp_path / "posts/part-00001.csv").touch()
    for place in tmp_path / "posts", tmp_path / "posts/date=2024-03-05", tmp_path / "posts/*/*/*.parquet":
        found = {(row.source, row.text, row.community, row.created_at) for row in read_all(place)}
        assert found == {("posts", *row, micros(2024, 3, 5)) for row in [("a", "a b/c"), ("b", "a b/c"), ("c", None)]}


@pytest.mark.parametrize("features", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_gives_only_its_present_rows(tmp_path, features):
    place = tmp_path / "my posts"
    write_deltalake(place, ROWS, partition_by=["date", "forum"], configuration=features)
    DeltaTable(place).delete("id = 1")
    DeltaTable(place).update({"text": "'edited'"}, predicate="id = 2")
    found = {(row.source, row.text, row.community, row.created_at) for row in read_all(place)}
    assert found == {("my-posts", "edited", "a b/c", micros(2024, 3, 5)), ("my-posts", "c", None, micros(2024, 3, 5))}


def test_one_damaged_byte_costs_one_row(read):
    good, bad, last = read("id,text\n1,café\n".encode() + b"2,caf\xe9\n3,ok")
    assert (good.text, bad.line, last.text) == ("café", 3, "ok")
    assert "not UTF-8" in bad.reason


def test_sparks_backslashes_are_text_unless_they_escape(read):
    found = read("id,text\n" + "1,plain\n" * 3000 + '2,C:\\new\n3,"a \\"b\\", c\\\\"\n')
    assert [row.text for row in found[-2:]] == ["C:\\new", 'a "b", c\\']


def test_a_tsv_from_a_spreadsheet_keeps_its_quoted_cells(read):
    assert [row.text for row in read('id\ttext\n1\t"a\nb"\n2\t"say ""no"""\n')] == ["a\nb", 'say "no"']


def test_a_workbook_gives_each_sheet_that_is_a_table_and_keeps_numbers_as_typed(read):
    header = [None, "id", "date", "time", "text"]
    first = [
        [],
        header,
        [None, 17, date(2024, 3, 5), time(14), 42],
        [None, 1.2345678901234568e18, date(2024, 3, 5), None, "b"],
    ]
    good, rounded, last = read(workbook([["Notes on this export"]], first, [], [["text"], ["c"]]))
    assert (good.comment_id, good.text, good.created_at, last.text) == ("17", "42", micros(2024, 3, 5, 14), "c")
    assert (rounded.line, rounded.reason) == (
        4,
        "sheet Sheet1: id was rounded to a float; export the column as text (column id)",
    )


def test_a_date_cell_that_is_no_date_gives_an_error_and_no_panic(read):
    book, saved = Workbook(), io.BytesIO()
    book.active.append(["text", "date"])
    book.active.append(["a", -1e15])
    book.active["B2"].number_format = "yyyy-mm-dd"
    book.save(saved)
    with pytest.raises(ThreadsiftError, match="is damaged"):
        read(saved.getvalue())


def test_a_small_workbook_with_a_far_cell_is_refused(read):
    with zipfile.ZipFile(io.BytesIO(workbook([["text"], ["a"]]))) as book:
        parts = {name: book.read(name).replace(b'<c r="A2"', b'<c r="XFD1048576"') for name in book.namelist()}
    with pytest.raises(ThreadsiftError, match="spans over 30,000,000 cells"):
        read(zipped(parts))


@pytest.mark.parametrize("limit", ["LARGEST_FILE", "LARGEST_UNPACKED"])
def test_a_workbook_beyond_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(spreadsheets, limit, 1000)
    with pytest.raises(ThreadsiftError, match="the limit for a spreadsheet"):
        read(workbook([["text"], ["a"]]))
