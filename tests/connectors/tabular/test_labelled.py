import pytest

from threadsift.connectors.tabular.labelled import read_labelled
from threadsift.connectors.tabular.options import TableOptions
from threadsift.errors import ThreadsiftError


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "labels.csv").write_text(content)
        return read_labelled([str(tmp_path / "labels.csv")], TableOptions()).to_pydict()

    return read


def test_categories_are_merged_like_labels_and_a_blank_is_unknown(read):
    found = read("id,text,label,Threat,insult,language\n1,a,1,yes,0,ES\n1,a,1,no,0.5,\n2,b,0,,false,\n")
    assert (found["threat"], found["insult"], found["distress"]) == ([True, None], [False, False], [None, None])
    assert found["language"] == ["es", None]


def test_a_bad_category_cell_is_named(read):
    with pytest.raises(ThreadsiftError, match="line 2: threat 'maybe' is not"):
        read("text,label,threat\na,1,maybe\n")
