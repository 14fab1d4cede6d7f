import re
from pathlib import Path

from threadsift.analysis.definitions import DEFINITIONS

PAGE = Path(__file__).parents[2] / "docs/reference/categories.md"


def test_the_reference_gives_the_definitions_that_the_pages_and_the_judge_do():
    rows = re.findall(r"(?m)^\| `[A-Z]` \| (.*) \| (.*) \| (.*) \|$", PAGE.read_text())
    assert rows == [definition[1:] for definition in DEFINITIONS]
