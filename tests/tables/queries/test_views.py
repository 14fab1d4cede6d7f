import re

import pytest
from support.forum import VICTIM, raid, said, store
from support.samples import DAY, ROOT

from threadsift.tables.queries.views import MACROS, VIEWS

PAGE = ROOT / "docs/guides/queries.md"


def test_people_and_threads_sum_up_a_raid(warehouse, query):
    store(warehouse, [*raid(), said("back", "Idiots.", 0.9, "insult", by=VICTIM, to="writer_c0", at=3 * DAY)])
    people = {row["author"]: row for row in query("FROM people JOIN accounts USING (source, person_key, pseudonym)")}
    columns = ["attacks_made", "attacks_received", "targets", "attackers", "insult_received", "first_day", "last_day"]
    assert [people[VICTIM][name] for name in columns] == [1, 50, 1, 50, 50, "2024-01-02", "2024-01-04"]
    assert (people["writer_threat"]["threat_made"], people["writer_help"]["distress"]) == (1, 1)
    columns = "title, url, comments, flags, categories, threat, people, latest_flag::DATE"
    assert [list(row.values()) for row in query(f"SELECT {columns} FROM threads ORDER BY thread_id")] == [
        ["My first loaf", "https://example.org/p", 54, 52, ["insult", "threat"], 1, 52, "2024-01-04"],
        ["Exams", "https://example.org/q", 2, 0, ["distress"], 0, 0, None],
    ]
    for example in re.findall(r"(?s)```sql\n(.*?)```", PAGE.read_text()):
        query(example)
    assert all(f"`{name.split('(')[0]}" in PAGE.read_text() for name in [*VIEWS, *MACROS] if "rate_" not in name)


def test_only_a_clear_and_steady_change_is_called_a_trend(warehouse, query):
    flags = {"few": [0, 0, 5, 6], "up": [2, 3, 20, 22], "burst": [2, 3, 0, 42], "same": [10, 10, 11, 12], "new": []}
    rows = [
        said(f"{name}{day}-{n}", score=0.9 if n < count else 0.1, at=day * DAY, community=name)
        for name, counts in flags.items()
        for day, count in enumerate(counts)
        for n in range(100)
    ]
    # The first example of Newcombe (1998), "Interval estimation for the difference between independent proportions".
    rows += [said(f"a{n}", score=0.9 if n < 48 else 0.1, community="paper") for n in range(80)]
    rows += [said(f"b{n}", score=0.9 if n < 56 else 0.1, at=2 * DAY, community="paper") for n in range(70)]
    store(warehouse, [*rows, said("n", at=3 * DAY, community="new")])
    found = query("FROM compare_periods('2024-01-01', '2024-01-02', '2024-01-03', '2024-01-04')")
    by_name = {row["community"]: row for row in found}
    assert [by_name[name]["trend"] for name in flags] == ["too few flags", "up", *["no clear change"] * 2, None]
    assert [by_name["paper"][end] for end in ("change_low", "change_high")] == pytest.approx([0.0524, 0.3339], abs=1e-4)
