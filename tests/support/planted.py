"""Made-up Reddit threads that hold incidents, and near misses that must not count as any."""

from itertools import count

from support.samples import DAY, INSULT, reddit_comment, reddit_post

HOUR = DAY // 24
# For each target, the attacks: (attacker, thread, hour). A pair of names is an attack back.
PLOTS = {
    "in_a_thread": [("a", 0, 0), ("b", 0, 50), ("c", 0, 100)],
    "over_midnight": [("a", 0, 20), ("b", 1, 23), ("c", 2, 30)],
    "followed": [("a", 0, 0), ("a", 1, 1), ("a", 2, 120)],
    "answers_back": [*(("a", n, 24 * n) for n in range(6)), ("back", 0, 1), ("back", 1, 25)],
    "rival": [("a", 0, 0), ("back", 0, 1), ("a", 0, 2), ("back", 1, 30)],
    "two_attackers": [("a", 0, 0), ("b", 0, 1), ("a", 0, 2), ("b", 0, 3)],
    "spread_out": [("a", 0, 0), ("b", 1, 13), ("c", 2, 26)],
    "third_is_a_bot": [("a", 0, 0), ("b", 0, 1), ("AutoModerator", 0, 2)],
    "third_is_deleted": [("a", 0, 0), ("b", 0, 1), ("[deleted]", 0, 2)],
    "two_threads": [("a", 0, 0), ("a", 1, 30), ("a", 1, 60)],
    "one_day": [("a", 0, 0), ("a", 1, 1), ("a", 2, 2)],
    "weeks_apart": [("a", 0, 0), ("a", 1, 200), ("a", 2, 400)],
    "one_retort": [("a", 0, 0), ("back", 0, 1), ("a", 0, 2), ("a", 0, 3)],
    "RemindMeBot": [("a", 0, 0), ("b", 0, 1), ("c", 0, 2)],
    "bystander": [("a", 0, 0), ("b", 0, 1), ("c", 0, 2)],
}
EXPECTED = {
    "in_a_thread": ("pile_on", 3),
    "over_midnight": ("pile_on", 3),
    "followed": ("pursuit", 3),
    "answers_back": ("pursuit", 8),
    "rival": ("feud", 4),
}


def planted_rows(at=0):
    """Each attack answers a harmless comment by its target. Those under `bystander` are about somebody else."""
    rows, numbers = [], count()
    for target, attacks in PLOTS.items():
        rows += [reddit_post(f"{target}{n}", at=at) for n in sorted({thread for _, thread, _ in attacks})]
        for attacker, thread, hour in attacks:
            author, other = (target, f"{target}_a") if attacker == "back" else (attacker, target)
            author = f"{target}_{author}" if len(author) == 1 else author
            text = "He is a worthless idiot and a stupid moron." if target == "bystander" else INSULT
            number, place, time = next(numbers), f"{target}{thread}", at + hour * HOUR
            rows.append(reddit_comment(f"h{number}", thread=place, at=time, author=other))
            rows.append(reddit_comment(f"i{number}", text, place, f"h{number}", time + 1, author=author))
    return rows
