import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import delimited

from threadsift.connectors.files import streams
from threadsift.connectors.records import Reject
from threadsift.connectors.tabular.formats import delimited as reader
from threadsift.errors import ThreadsiftError

TEXTS = st.lists(st.text('a,"\n é\\', max_size=30).filter(str.strip), min_size=1, max_size=12)


@given(TEXTS, st.sampled_from(["\n", "\r\n"]), st.integers(16, 64))
def test_texts_and_line_numbers_do_not_depend_on_where_blocks_end(read, texts, line_end, block):
    table = delimited([["n", "text"], *enumerate(texts), [1, 2, 3]]).replace("\n", line_end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK", block)
        patch.setattr(reader, "BLOCK_BYTES", 1)
        *rows, ragged = read(table)
    assert [row.text for row in rows] == texts
    assert ragged == Reject(table.count("\n"), "3 cells under a header of 2")


def test_a_damaged_byte_before_any_other_letter_beyond_ascii_garbles_nothing(read):
    bad, good = read(b"id,text\n1,caf\xe9\n" + "2,blöd\n".encode())
    assert (bad.line, good.text) == (2, "blöd")


def test_windows_1252_is_read_and_cyrillic_is_not_taken_for_it(read):
    assert read("text\nnão é ação – “ok”".encode("cp1252"))[0].text == "não é ação – “ok”"
    with pytest.raises(ThreadsiftError, match="--encoding"):
        read("text\nПривет, как дела".encode("cp1251"))


def test_rows_may_end_in_a_separator_that_the_header_lacks(read):
    assert [row.text for row in read('id,text\n1,"a\nb",\n2,c\n3,d,,\n')] == ["a\nb", "c", "d"]
