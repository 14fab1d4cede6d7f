import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.samples import DAY, START, read_file, reddit_comment, write_dump
from support.tables import delimited, micros, tarred, workbook, zipped

from threadsift.connectors.records import Reject
from threadsift.errors import ThreadsiftError

HEADER = ["id", "thread_id", "parent_id", "author", "created_at", "text"]
ROWS = [
    ["1234567890123456789", "t", "", "zoë", "2024-03-25 14:05:00", 'Café; "so", so\n\ngood'],
    ["007", "t", "1234567890123456789", "bob", "2024-04-02 09:00:00", "NA"],
]


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CLEAN = delimited([HEADER, *ROWS])
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 tabs": delimited([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "title and empty rows": "Comments, March\n,,,,,\n" + delimited([HEADER, ROWS[0], [], [""] * 6, ROWS[1]]),
    "one-word title": "Comment\n\n" + CLEAN,
    "other names": delimited([[" ID", "Conversation ID", "Reply-To", "Username", "TIMESTAMP", "Body "], *ROWS]),
    "spare columns": delimited([[*row, "", ""] for row in (HEADER, *ROWS)]),
    "two files joined": delimited([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "day first": CLEAN.replace("2024-03-25", "25/03/2024").replace("2024-04-02", "02/04/2024"),
    "month first": CLEAN.replace("2024-03-25 14:05:00", "3/25/24 2:05 PM").replace("2024-04-02", "4/2/24"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Spark's quoting": delimited([HEADER, *ROWS]).replace('""', '\\"'),
    "spaces after commas": "\n".join(", ".join(delimited([[cell]]).strip() for cell in row) for row in [HEADER, *ROWS]),
    "Excel": workbook([["Comments"], [], HEADER, ROWS[0], [*ROWS[1][:4], datetime(2024, 4, 2, 9), "NA"]]),  # noqa: DTZ001
    "ZIP": zipped({"a/one.csv": CLEAN, "__MACOSX/._x": "?"}),
    "tar.gz": tarred({"README.md": "Hello", "./all.csv": CLEAN}),
    "JSON document": json.dumps({"ok": True, "result": {"items": RECORDS}}, indent=1),
    "JSON documents in a row": "".join(json.dumps(record | {"n": float("nan")}, indent=1) for record in RECORDS),
    "JSON by column": json.dumps({name: {at: row[name] for at, row in enumerate(RECORDS)} for name in HEADER}),
    "JSON by id": json.dumps({record["id"]: record for record in RECORDS}),
    "JSON in wrappers": "\n".join(json.dumps({"_index": "x", "doc": record}) for record in RECORDS),
    "JSON Lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


def test_a_clean_table_reads_exactly(read):
    first, second = read(CLEAN)
    assert (first.comment_id, first.parent_id, first.author, first.text) == (ROWS[0][0], None, "zoë", ROWS[0][5])
    assert (second.comment_id, second.parent_id, second.text) == ("007", ROWS[0][0], "NA")
    assert second.created_at == micros(2024, 4, 2, 9)


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    assert read(SAVED[way]) == read(CLEAN)


def test_each_file_of_an_archive_reads_as_it_does_alone(read):
    files = {"one.csv": delimited([HEADER, ROWS[0]]), "two.xlsx": workbook([HEADER, ROWS[1]])}
    assert read(zipped(files)) == [*read(files["one.csv"]), *read(files["two.xlsx"])]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r[<&")).filter(str.strip), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(read, texts, separator):
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))  # Such a cell reads as rows.
    assert [row.text for row in read(delimited([["n", "text"], *enumerate(texts)], delimiter=separator))] == texts


@pytest.mark.parametrize(
    "spelled",
    [
        *["2024-03-05T14:00:00Z", "2024-03-05T16:00:00+02:00", "2024-03-05 14:00:00 UTC", "2024/03/05 14:00"],
        *["05.03.2024 14:00", "5 Mar 2024 16:00 GMT+2", "March 5, 2024 2:00 pm", "Tue Mar 05 14:00:00 +0000 2024"],
        *["1709647200", "1709647200000", "1709647200.0", "20240305140000Z", "45356.58333333"],
    ],
)
def test_times_in_any_clear_spelling(read, spelled):
    assert read(delimited([["text", "date"], ["Hi", spelled]]))[0].created_at == micros(2024, 3, 5, 14)


def test_a_date_and_a_time_column_make_one_time(read):
    assert read("Date,Time,Message\n2024-03-05,14:00,Hi")[0].created_at == micros(2024, 3, 5, 14)


@pytest.mark.parametrize(
    ("content", "complaint", "option"),
    [
        ("text,date\nHi,01/02/2024", "day/month or month/day", {"date_order": "dmy"}),
        ("text,date\nあ、,2024-02-01".encode("shift_jis"), "not UTF-8, UTF-16 or Windows-1252", {"encoding": "sjis"}),
        ("remark,date\nHi,2024-02-01", r"it has remark, date.*--column text=NAME", {"columns": {"text": "Remark"}}),
    ],
)
def test_what_cannot_be_told_is_asked_for(read, content, complaint, option):
    with pytest.raises(ThreadsiftError, match=complaint):
        read(content)
    assert read(content, **option)[0].created_at == micros(2024, 2, 1)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1.23457E+18,2024-01-01,Hi", "rounded to a float"),
        (",2024-01-01,Hi", "id is missing"),
        ("1,March 5,Hi", "lacks a year"),
        ("1,2024-01-01 10:00 IST,Hi", "zone name"),
        ("1,5 Mar 2024 10:00 +9900,Hi", "not in a known spelling"),
        (f"1,{'9' * 40}h,Hi", "not in a known spelling"),
        ("1,2024-01-01,Hi, there", "4 cells under a header of 3"),
    ],
)
def test_a_row_that_would_be_misread_is_rejected(read, row, reason):
    (found,) = read(f"id,date,text\n{row}")
    assert found.line == 2
    assert reason in found.reason


def test_a_stray_quotation_mark_cannot_swallow_rows(read):
    with pytest.raises(ThreadsiftError, match="line 2: a quotation mark"):
        read('id,text\n1,"Hello\n2,Bye\n')
    assert [row.text for row in read('id\ttext\n1\t"Hello\n2\tBye\n')] == ['"Hello', "Bye"]


def test_text_alone_is_enough_and_equal_texts_stay_apart(read):
    found = read("text\nNo, comment\nlol\nlol\n")
    assert [row.text for row in found] == ["No, comment", "lol", "lol"]
    assert [row.text for row in read("text\ntext\n")] == ["text"]
    assert len({row.comment_id for row in found}) == len({row.thread_id for row in found}) == 3
    assert [row.created_at for row in found] == [1, 2, 3]


def test_parquet_ids_keep_every_digit_or_are_left_out(read, tmp_path):
    table = {
        "id": [2**62 + 1, 2],
        "parent_id": [17.0, 2.0**62],
        "text": "ab",
        "created_at": [datetime(2024, 1, 1, tzinfo=UTC)] * 2,
    }
    pq.write_table(pa.table({name: list(values) for name, values in table.items()}), tmp_path / "t")
    good, orphan = read((tmp_path / "t").read_bytes())
    assert (good.comment_id, good.parent_id, good.created_at) == (str(2**62 + 1), "17", micros(2024, 1, 1))
    assert (orphan.text, orphan.parent_id) == ("b", None)
    with pytest.raises(ThreadsiftError, match="truncated or damaged"):
        read((tmp_path / "t").read_bytes()[:-20])


@pytest.mark.parametrize(
    ("kind", "new_year"),
    [(pa.timestamp("ms"), START * 1000), (pa.timestamp("ms", "UTC"), START * 1000), (pa.date32(), START // DAY)],
)
def test_a_parquet_time_in_the_wrong_unit_rejects_its_row_alone(read, tmp_path, kind, new_year):
    times = pa.array([new_year, new_year * 1000, new_year], kind)
    pq.write_table(pa.table({"text": list("abc"), "created_at": times}), tmp_path / "t")
    first, bad, last = read((tmp_path / "t").read_bytes())
    assert bad == Reject(2, "time is not between 1970 and 2100 (column created_at)")
    assert first.created_at == last.created_at == micros(2024, 1, 1)


def test_records_without_any_key_are_rejected(read):
    assert read("{}\n{}") == [Reject(line, "text is missing") for line in (1, 2)]


def test_a_reddit_dump_saved_as_a_table_is_still_reddit(read, tmp_path):
    row = reddit_comment("a", "&gt; hi")
    assert read(delimited([row.keys(), row.values()])) == read_file(write_dump(tmp_path / "dump", [row]))


def test_laid_out_json_under_a_stray_line_is_not_taken_for_a_table(read):
    assert {found.reason for found in read('```json\n{\n"tweet": {\n"id": 1\n}\n}\n```')} == {"not valid JSON"}
