from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from support.frames import frame_of

from threadsift.analysis.incidents.grouping import find_incidents, group_by_people, in_order, shuffled
from threadsift.frames import collect_table
from threadsift.schemas import ATTACKS
from threadsift.settings import IncidentRules

START, RULES = datetime(2024, 1, 1, tzinfo=UTC), IncidentRules()


def attack(author, score=0.9, hour=0, **more):
    row = {"source": "own", "comment_id": f"{author}", "thread_id": "t", "created_at": START + timedelta(hours=hour)}
    row["day"] = row["created_at"].date()
    return row | {"author_key": f"{author}", "target_key": "v", "score": score, "target_by": "reply"} | more


def incidents(rows):
    grouped = in_order(group_by_people(pa.Table.from_pylist(rows, ATTACKS), ["bot"], RULES, {"own": START.date()}))
    return [row for batch in find_incidents([grouped], RULES) for row in batch.to_pylist()]


@pytest.mark.parametrize(
    ("people", "traits", "count"),
    [
        (3, {"score": 0.8}, 1),
        (3, {"score": 0.75}, 0),  # All three are attacks with a chance of 0.42,
        (4, {"score": 0.75}, 1),  # and three of four with 0.74.
        (20, {"score": 0.4}, 0),
        (3, {"categories": ["distress"]}, 0),
        (3, {"target_by": "opening_post"}, 1),
        (9, {"target_by": "opening_post", "score": 0.7}, 0),
        (10, {"target_by": "opening_post", "score": 0.7}, 1),
    ],
)
def test_weak_flags_and_distress_make_no_pile_on_but_a_crowd_does(people, traits, count):
    assert len(incidents([attack(author, **traits) for author in range(people)])) == count


def test_a_threat_joins_the_pile_on_around_it_and_starts_none():
    threat = {"categories": ["threat"], "target_key": None, "score": 0.3}
    threats = [
        attack("nameless", **threat),
        attack("deleted", author_key=None, **threat | {"target_key": "v"}),
        attack("weak", target_by="opening_post", **threat | {"target_key": "v", "score": 0.6}),
        attack("elsewhere", thread_id="other", **threat),
        attack("late", hour=25, **threat),
        attack("v", **threat),
        attack("bot", **threat),
    ]
    assert incidents([*map(attack, "ab"), *threats]) == []
    (found,) = incidents([*map(attack, "abc"), *threats])
    assert [row["comment_id"] for row in found["comments"]] == ["a", "b", "c", "deleted", "nameless", "weak"]
    assert (found["categories"], found["confidence"]) == (["threat"], pytest.approx(0.9**3))
    (raid,) = incidents([*map(attack, range(10)), threats[2]])
    assert raid["attacks"] == 11


def live_chat(people):
    """Each person in turn is attacked by three others, and a threat that names nobody follows."""
    rows = []
    for n in range(people):
        rows += [attack(f"{n}{by}", hour=n / 10, target_key=f"v{n}") for by in "abc"]
        rows.append(attack(f"{n}t", 0.3, hour=n / 10 + 0.02 * (n % 3 - 1), target_key=None, categories=["threat"]))
    return rows


def test_in_a_live_chat_a_threat_joins_only_the_nearest_pile_on():
    found = {
        row["target_key"]: sorted(one["comment_id"] for one in row["comments"]) for row in incidents(live_chat(20))
    }
    assert found == {f"v{n}": [f"{n}{by}" for by in "abct"] for n in range(20)}


def test_spark_gives_each_threat_to_the_same_person(spark):
    rows = [*live_chat(9), attack("between", 0.3, hour=0.05, target_key=None, categories=["threat"])]
    rows += [
        attack("tie", hour=0.1, target_key="a"),
        attack("far", 0.3, hour=40, target_key=None, categories=["threat"]),
    ]
    grouped = group_by_people(pa.Table.from_pylist(rows, ATTACKS), [], RULES, {"own": START.date()})

    def threats(ordered):
        return sorted((row["comment_id"], row["people"]) for row in ordered.to_pylist() if not row["target_key"])

    expected = [pair for pair in threats(in_order(grouped)) if pair[1] != "a"]  # Spark drops groups that are too small.
    assert threats(collect_table(shuffled(frame_of(spark, grouped), RULES, 2))) == expected
    assert ("between", "v0") in expected
