import gzip

import pytest
from support.samples import json_lines, reddit_comment
from support.tables import tarred, zipped

from threadsift.connectors.files import archives
from threadsift.errors import ThreadsiftError

pytestmark = pytest.mark.parametrize("pack", [zipped, tarred])


def test_each_file_inside_is_read_by_its_own_kind_and_named_in_rejects(read, pack, tmp_path):
    files = {"../out.csv": "id,text\n1,a\n,b", "RC.gz": gzip.compress(json_lines([reddit_comment("c")]))}
    dumped, row, reject = read(pack(files))
    assert (row.text, reject.reason, dumped.source) == ("a", "../out.csv: id is missing (column id)", "reddit")
    assert not (tmp_path.parent / "out.csv").exists()


def test_files_inside_cannot_give_one_id_to_two_comments(read, pack):
    _, second = read(pack({"jan.csv": "id,user,text\n1,ann,a", "feb.csv": "id,user,text\n1,bo,b"}))
    assert "feb.csv: id belongs to a different comment" in second.reason


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"a.zip": zipped({"a.csv": "text\na"})}, "an archive inside an archive"),
        ({"a.md": "Hello"}, "holds no data files"),
        ({f"{at}.md": "" for at in range(31)}, "holds more than 30 files"),
        ({"t/_delta_log/0.json": "{}"}, "holds a Delta table"),
        ({"a.md": bytes(2**22)}, "expands more than 500 times"),
    ],
)
def test_an_archive_beyond_a_limit_is_refused(read, pack, monkeypatch, files, complaint):
    monkeypatch.setattr(archives, "MOST_MEMBERS", 30)
    for module in "archives", "streams":
        monkeypatch.setattr(f"threadsift.connectors.files.{module}.EXPANSION_FREE_BYTES", 2**20)
    with pytest.raises(ThreadsiftError, match=complaint):
        read(pack(files))


@pytest.mark.parametrize("damage", [lambda packed: packed[:-9], lambda packed: packed[:90] + b"??" + packed[92:]])
def test_a_damaged_archive_is_refused(read, pack, damage):
    with pytest.raises(ThreadsiftError, match=r"truncated|damaged"):
        read(damage(pack({"a.csv": "text\n" + "\n".join(map(str, range(5000)))})))
