"""Finds patterns in the attacks on one person, or between two. `docs/guides/incidents.md` defines them in full.

In a pile-on, several people attack one. In a pursuit, one person attacks another across threads and days. In a feud,
two people attack each other.

An attack is part of a pattern if it lies in some window of time that meets the thresholds, so only the attacks within
`window_days` of it decide that. Such attacks are then chained into incidents, which may go on for any length of time.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import prod
from statistics import fmean
from typing import Any, NamedTuple

from threadsift.model_output import CATEGORIES
from threadsift.settings import IncidentRules

HOUR = 3600 * 10**6  # Times are in microseconds.
DAY = 24 * HOUR
ATTACKS_AROUND_THREAT = 2  # A threat joins a pile-on that has this many attacks in its thread within a day of it.


class Attack(NamedTuple):
    """An attack is one flagged comment, with keys for its author and its target. Attacks sort by time, then by id."""

    created_at: int  # Microseconds since 1970.
    comment_id: str
    thread_id: str
    author_key: str
    # This is None for a threat that can join a pile-on but does not count towards one. `author_key` may then be None.
    target_key: str
    score: float
    categories: tuple[str, ...]

    @property
    def is_aimed(self) -> bool:
        """Returns whether the attack has a target key. One without is a threat that can only join a pile-on."""
        return self.target_key is not None


class Incident(NamedTuple):
    """An incident is a chain of attacks that make one pattern, such as a pile-on."""

    kind: str
    target_key: str | None
    author_keys: list[str]
    attacks: list[Attack]
    confidence: float  # The chance that enough attacks are real to make the pattern, if each score is a probability.


def on_one_person(
    attacks: list[Attack], doubtful: list[Attack], settled: list[Attack], rules: IncidentRules
) -> Iterator[Incident]:
    """Yields the pile-ons among the attacks on one person. Each list must be in order of time.

    `doubtful` attacks count only in a raid, which is a pile-on by at least `rules.raid_people`. `settled` attacks are
    earlier ones that are already known to be part of a pile-on.
    """
    threats = sorted({attack for attack in (*attacks, *settled) if not attack.is_aimed})
    aimed = [attack for attack in attacks if attack.is_aimed]
    settled_aimed = [attack for attack in settled if attack.is_aimed]
    members = _pile_on_members(aimed, doubtful, settled_aimed, rules)
    for chain in _split_at(members, _pile_on_starts(members, rules)):
        with_threats = sorted([*chain, *_threats_within(chain, threats)])
        authors = sorted({attack.author_key for attack in with_threats if attack.author_key})
        confidence = chance_of_at_least(rules.pile_on_people, _best_scores(chain, _author))
        yield Incident("pile_on", chain[0].target_key, authors, with_threats, confidence)


def _pile_on_members(
    attacks: list[Attack], doubtful: list[Attack], settled: list[Attack], rules: IncidentRules
) -> list[Attack]:
    """Returns the attacks that are part of some pile-on, in order of time.

    Enough people must attack either within `pile_on_hours` in any threads, or within `window_days` in one thread.
    """
    span_anywhere = rules.pile_on_hours * HOUR
    span_in_thread = rules.window_days * DAY
    raid_people = max(rules.raid_people, rules.pile_on_people)
    members = set(settled)
    members.update(_in_crowded_windows(attacks, span_anywhere, rules.pile_on_people, rules))
    members.update(_in_crowded_windows(sorted(attacks + doubtful), span_anywhere, raid_people, rules))
    for thread_attacks in _group_by(attacks, _thread):
        members.update(_in_crowded_windows(thread_attacks, span_in_thread, rules.pile_on_people, rules))
    return sorted(members)


def _in_crowded_windows(attacks: list[Attack], span: int, min_people: int, rules: IncidentRules) -> Iterator[Attack]:
    """Yields the attacks in any window of `span` in which at least `min_people` attack, with high enough scores."""
    if len(attacks) < min_people:
        return

    def is_pattern(authors: Counter[Hashable], authors_and_scores: Counter[Any]) -> bool:
        return len(authors) >= min_people and _is_likely_pile_on(authors_and_scores, rules)

    yield from _in_windows(attacks, span, [_author, _author_and_score], is_pattern)


def _pile_on_starts(members: list[Attack], rules: IncidentRules) -> list[int]:
    """Returns the index at which each pile-on starts.

    A pause of more than `pile_on_hours` starts a new one, unless attacks in one thread bridge it within `window_days`.
    """
    span_anywhere = rules.pile_on_hours * HOUR
    span_in_thread = rules.window_days * DAY
    starts: list[int] = []
    last_in_thread: dict[str, int] = {}
    for index, attack in enumerate(members):
        if index == 0 or attack.created_at - members[index - 1].created_at > span_anywhere:
            starts.append(index)
        previous = last_in_thread.get(attack.thread_id)
        if previous is not None and attack.created_at - members[previous].created_at <= span_in_thread:
            # The thread bridges every pause since its previous attack, so those pauses start no new pile-on.
            while starts[-1] > previous:
                starts.pop()
        last_in_thread[attack.thread_id] = index
    return starts


def _is_likely_pile_on(authors_and_scores: Iterable[tuple[str, float]], rules: IncidentRules) -> bool:
    """Returns whether the chance that enough of these authors really attacked reaches `pile_on_confidence`.

    More scores can only raise that chance, so it stops as soon as the answer is yes. That keeps a large raid quick.
    """
    best_scores: dict[str, float] = {}
    for author, score in authors_and_scores:
        best_scores[author] = max(score, best_scores.get(author, 0))
        if chance_of_at_least(rules.pile_on_people, best_scores.values()) >= rules.pile_on_confidence:
            return True
    return False


def _threats_within(pile_on: list[Attack], threats: list[Attack]) -> Iterator[Attack]:
    """Yields the threats that belong to a pile-on, because it goes on in their thread within a day of them.

    A threat often names nobody, so it has no target by which it could be grouped.
    """
    target = pile_on[0].target_key
    member_ids = {attack.comment_id for attack in pile_on}
    times_by_thread: dict[str, list[int]] = defaultdict(list)
    for attack in pile_on:
        times_by_thread[attack.thread_id].append(attack.created_at)
    start = bisect_left(threats, pile_on[0].created_at - DAY, key=_time)
    end = bisect_right(threats, pile_on[-1].created_at + DAY, key=_time)
    for threat in threats[start:end]:
        times = times_by_thread.get(threat.thread_id, [])
        attacks_nearby = bisect_right(times, threat.created_at + DAY) - bisect_left(times, threat.created_at - DAY)
        is_surrounded = attacks_nearby >= ATTACKS_AROUND_THREAT
        if is_surrounded and threat.author_key != target and threat.comment_id not in member_ids:
            yield threat


def between_two_people(attacks: list[Attack], settled: list[Attack], rules: IncidentRules) -> Iterator[Incident]:
    """Yields the pursuits and feuds among two people's attacks on each other. Each list must be in order of time.

    `settled` attacks are earlier ones that are already known to be part of a pursuit or a feud.
    """
    span = rules.window_days * DAY
    people = sorted({attack.author_key for attack in (*attacks, *settled)})
    # Attacks are counted by each of these traits: the author, the first person's threads and days, and then the second
    # person's threads and days. So in `thread_and_day_counts`, counts of threads and counts of days alternate.
    traits: list[Callable[[Attack], Hashable]] = [_author]
    for person in people:
        traits += [_only_for_author(person, _thread), _only_for_author(person, _day)]

    def find_pursuers(thread_and_day_counts: Sequence[Counter[Hashable]]) -> list[str]:
        by_person = zip(people, thread_and_day_counts[::2], thread_and_day_counts[1::2], strict=True)
        return [person for person, threads, days in by_person if _pursues(threads, days, rules)]

    def is_pattern(authors: Counter[Hashable], *thread_and_day_counts: Counter[Hashable]) -> bool:
        return _is_mutual(authors, rules) or bool(find_pursuers(thread_and_day_counts))

    members = sorted({*settled, *_in_windows(attacks, span, traits, is_pattern)})
    for chain in _split_at(members, _starts_after_pauses(members, span)):
        authors, *thread_and_day_counts = (Counter(map(trait, chain)) for trait in traits)
        yield _feud_or_pursuit(chain, authors, find_pursuers(thread_and_day_counts), rules)


def _starts_after_pauses(attacks: list[Attack], longest_pause: int) -> list[int]:
    """Returns the index of the first attack, and of each that follows a pause of more than `longest_pause`."""
    starts = []
    for index, attack in enumerate(attacks):
        if index == 0 or attack.created_at - attacks[index - 1].created_at > longest_pause:
            starts.append(index)
    return starts


def _feud_or_pursuit(
    chain: list[Attack], authors: Counter[Hashable], pursuers: list[str], rules: IncidentRules
) -> Incident:
    """Returns the chain as a feud if both people attack and no pursuer dominates it, and otherwise as a pursuit."""
    busiest_first = [author for author, _ in authors.most_common() if author in pursuers]
    is_one_sided = False
    if busiest_first:
        pursuer_count = authors[busiest_first[0]]
        is_one_sided = pursuer_count >= rules.one_sided_ratio * (len(chain) - pursuer_count)

    if _is_mutual(authors, rules) and not is_one_sided:
        chances = []
        for side in _group_by(chain, _author):
            chances.append(chance_of_at_least(rules.feud_attacks, [attack.score for attack in side]))
        author_keys = sorted({attack.author_key for attack in chain})
        return Incident("feud", chain[0].target_key, author_keys, chain, prod(chances))

    pursuer_attacks = [attack for attack in chain if attack.author_key == busiest_first[0]]
    confidence = chance_of_at_least(rules.pursuit_threads, _best_scores(pursuer_attacks, _thread))
    first_attack = pursuer_attacks[0]
    return Incident("pursuit", first_attack.target_key, [first_attack.author_key], chain, confidence)


def chance_of_at_least(count: int, chances: Iterable[float]) -> float:
    """Returns the probability that `count` or more of some independent events happen, given the chance of each."""
    # `exactly[n]` is the probability that exactly n of the events so far happen, for each n below `count`.
    exactly = [1.0] + [0.0] * (count - 1)
    for chance in chances:
        exactly = [same * (1 - chance) + fewer * chance for same, fewer in zip(exactly, [0, *exactly], strict=False)]
    return max(0, 1 - sum(exactly))


def _best_scores(attacks: list[Attack], trait: Callable[[Attack], str]) -> list[float]:
    """Returns the highest score for each value of the trait, such as for each author.

    The model's errors on one person's comments, or within one thread, are correlated, so only one score of each counts.
    """
    return [max(attack.score for attack in group) for group in _group_by(attacks, trait)]


def fewest_attacks(rules: IncidentRules) -> int:
    """Returns the fewest attacks that can make a pile-on, a pursuit or a feud."""
    return min(rules.pile_on_people, rules.pursuit_threads, 2 * rules.feud_attacks)


def _time(attack: Attack) -> int:
    return attack.created_at


def _author(attack: Attack) -> str:
    return attack.author_key


def _author_and_score(attack: Attack) -> tuple[str, float]:
    return attack.author_key, round(attack.score, 2)


def _thread(attack: Attack) -> str:
    return attack.thread_id


def _day(attack: Attack) -> int:
    return attack.created_at // DAY


def _only_for_author(author: str, trait: Callable[[Attack], Hashable]) -> Callable[[Attack], Hashable]:
    """Returns a function that gives the trait of this author's attacks, and None for anybody else's."""
    return lambda attack: trait(attack) if attack.author_key == author else None


def _is_mutual(authors: Counter[Hashable], rules: IncidentRules) -> bool:
    """Returns whether both people attack often enough for a feud."""
    return len(authors) == 2 and min(authors.values()) >= rules.feud_attacks


def _pursues(threads: Counter[Hashable], days: Counter[Hashable], rules: IncidentRules) -> bool:
    """Returns whether one person attacks in enough threads, and on enough days, for a pursuit."""
    # The other person's attacks are counted under None.
    thread_count = len(threads) - (None in threads)
    day_count = len(days) - (None in days)
    return thread_count >= rules.pursuit_threads and day_count >= rules.pursuit_days


def _in_windows(
    attacks: list[Attack], span: int, traits: list[Callable[[Attack], Hashable]], is_pattern: Callable[..., bool]
) -> Iterator[Attack]:
    """Slides a window of `span` over the attacks, and yields once each attack of any window that holds a pattern.

    A trait is a function of an attack, such as its author. `is_pattern` gets a Counter for each trait, with the counts
    of its values in the window.
    """
    counters: list[Counter[Hashable]] = [Counter() for _ in traits]
    first = 0
    yielded_until = 0
    for last, attack in enumerate(attacks):
        for trait, counter in zip(traits, counters, strict=True):
            counter[trait(attack)] += 1
        while attack.created_at - attacks[first].created_at > span:
            for trait, counter in zip(traits, counters, strict=True):
                value = trait(attacks[first])
                counter[value] -= 1
                if not counter[value]:
                    del counter[value]
            first += 1
        if is_pattern(*counters):
            yield from attacks[max(first, yielded_until) : last + 1]
            yielded_until = last + 1


def _group_by(attacks: list[Attack], trait: Callable[[Attack], str]) -> list[list[Attack]]:
    """Returns a list of attacks for each value of the trait, such as for each author, keeping their order."""
    groups = defaultdict(list)
    for attack in attacks:
        groups[trait(attack)].append(attack)
    return list(groups.values())


def _split_at(attacks: list[Attack], starts: list[int]) -> Iterator[list[Attack]]:
    """Splits the attacks into runs that begin at the indices in `starts`."""
    return (attacks[start:end] for start, end in pairwise([*starts, len(attacks)]))


def incident_row(incident_id: str, source: str, incident: Incident) -> dict[str, Any]:
    """Returns the incident as a row of the table `incidents`."""
    attacks = incident.attacks
    categories: set[str] = set()
    for attack in attacks:
        categories.update(attack.categories)
    return {
        "incident_id": incident_id,
        "source": source,
        "kind": incident.kind,
        "target_key": incident.target_key,
        "author_keys": incident.author_keys,
        "attacks": len(attacks),
        "threads": len({attack.thread_id for attack in attacks}),
        "mean_score": fmean(attack.score for attack in attacks),
        "started_at": attacks[0].created_at,
        "ended_at": attacks[-1].created_at,
        "day": attacks[-1].created_at // DAY,
        "categories": [name for name in CATEGORIES if name in categories],
        "confidence": incident.confidence,
        "comments": [attack._asdict() for attack in attacks],
    }
