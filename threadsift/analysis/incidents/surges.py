"""Finds surges: days on which a community's flags, or the attacks on a person, are far above their usual level.

An attack, or flag, is a comment that the model flagged. A person's key is a keyed hash of their name.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from threadsift.analysis.incidents.patterns import Attack, Incident, chance_of_at_least, incident_row
from threadsift.fingerprints import fingerprint
from threadsift.settings import IncidentRules

SURGE = "surge"
USUAL_DAYS = 28  # The usual level is measured over this many preceding days.
# If the preceding days hold less data than this, the usual level is unknown and there is no surge.
FEWEST_DAYS = 3
FEWEST_COMMENTS = 30
# A surge lies this many standard deviations above the expected count. The customary three would be too few: attacks
# come in bursts, so chance alone often exceeds that.
DEVIATIONS = 6

# This query returns a row for each day of a surge in a community or on a person.
# `volume` counts only the unflagged comments, because a raid's own comments would inflate it. `place` is the community
# in lower case. A `usual` column is a sum over the preceding `USUAL_DAYS`. The steps are:
#   `places`: each community's day, with its usual flags and volume;
#   `aimed`: the attacks on each person, by day and community;
#   `targets`: each person's day, with the volume of the communities in which they were attacked;
#   `counts`: the communities' and the people's days together.
# The expected count is the day's volume times the usual ratio of attacks to volume. Its variance is that of a Poisson
# count, plus the uncertainty of the usual ratio. A surge needs `$fewest` attacks, and `$ratio` times the expected ones.
SURGE_DAYS = f"""
    WITH volumes AS (
        SELECT source, day, coalesce(lower(community), '') AS place, community, flagged, scored - flagged AS volume
        FROM daily_rates WHERE scored > 0
    ), places AS MATERIALIZED (
        SELECT *, sum(flagged) OVER usual AS usual_flagged, sum(volume) OVER usual AS usual_volume
        FROM volumes
        WINDOW usual AS (
            PARTITION BY source, place ORDER BY day
            RANGE BETWEEN INTERVAL {USUAL_DAYS} DAYS PRECEDING AND INTERVAL 1 DAY PRECEDING
        )
        QUALIFY flagged > 0 AND count(*) OVER usual >= {FEWEST_DAYS}
            AND usual_flagged + usual_volume >= {FEWEST_COMMENTS}
    ), aimed AS MATERIALIZED (
        SELECT source, day, target_key, coalesce(lower(community), '') AS place, count(*) AS attacks
        FROM attacks WHERE target_key IS NOT NULL GROUP BY ALL
    ), targets AS (
        SELECT source, day, target_key, sum(attacks) AS attacks, sum(volume) AS volume,
            sum(usual_volume) AS usual_volume
        FROM aimed JOIN places USING (source, day, place) GROUP BY ALL HAVING sum(attacks) >= $fewest
    ), counts AS (
        SELECT source, day, place, community, NULL AS target_key, flagged AS attacks, volume, usual_volume,
            usual_flagged AS usual
        FROM places
        UNION ALL BY NAME
        SELECT *, (
            SELECT coalesce(sum(attacks), 0) FROM aimed
            WHERE aimed.source = targets.source AND aimed.target_key = targets.target_key
                AND aimed.day BETWEEN targets.day - {USUAL_DAYS} AND targets.day - 1
        ) AS usual
        FROM targets
    )
    SELECT source, day, community, target_key, (usual + 1) / (usual_volume + 1) * (volume + 1) AS expected
    FROM counts
    WHERE attacks >= greatest($fewest, $ratio * expected)
        AND attacks - expected >= {DEVIATIONS} * sqrt(1 + expected * (1 + volume / (usual_volume + 1)))
    ORDER BY source, target_key, place, day
"""


@dataclass
class Surge:
    """A surge is a run of consecutive days from `SURGE_DAYS`, either on one person or in one community."""

    source: str
    community: str | None
    target_key: str | None
    first_day: date
    last_day: date
    expected: float
    attacks: list[Attack] = field(default_factory=list)

    @property
    def subject(self) -> tuple[str, str | None, str]:
        """Returns what identifies the person or community that the surge is on."""
        return self.source, self.target_key, (self.community or "").lower()

    @property
    def incident_id(self) -> str:
        """Derives an id from the first attack, so that the surge keeps it as it grows."""
        return fingerprint(self.source, SURGE, bool(self.target_key), min(self.attacks).comment_id)


def chained(days: Iterable[dict[str, Any]]) -> list[Surge]:
    """Joins consecutive rows of `SURGE_DAYS`, so that a raid over midnight is one surge."""
    surges: list[Surge] = []
    for row in days:
        current = Surge(row["source"], row["community"], row["target_key"], row["day"], row["day"], row["expected"])
        previous = surges[-1] if surges else None
        if previous and previous.subject == current.subject and previous.last_day + timedelta(1) == current.first_day:
            previous.last_day = current.last_day
            previous.expected += current.expected
        else:
            surges.append(current)
    return surges


def surge_rows(surges: list[Surge], rules: IncidentRules) -> list[dict[str, Any]]:
    """Returns a row of `incidents` for each surge that has enough attackers.

    A community's surge is left out if surges on people explain at least half of its excess over the expected count.
    """
    crowded = [surge for surge in surges if len(_attackers(surge)) >= rules.raid_people]
    in_surges_on_people: set[tuple[str, str]] = set()
    for surge in crowded:
        if surge.target_key:
            in_surges_on_people.update((surge.source, attack.comment_id) for attack in surge.attacks)

    rows = []
    for surge in crowded:
        explained = sum((surge.source, attack.comment_id) in in_surges_on_people for attack in surge.attacks)
        if surge.target_key or 2 * explained < len(surge.attacks) - surge.expected:
            rows.append(_surge_row(surge, rules))
    return rows


def _surge_row(surge: Surge, rules: IncidentRules) -> dict[str, Any]:
    """Returns the surge as a row of the table `incidents`, with its community and its expected number of attacks."""
    attacks = sorted(surge.attacks)
    confidence = chance_of_at_least(rules.surge_attacks, (attack.score for attack in attacks))
    authors = sorted({attack.author_key for attack in attacks if attack.author_key})
    incident = Incident(SURGE, surge.target_key, authors, attacks, confidence)
    surge_columns = {"community": surge.community, "expected": round(surge.expected, 3)}
    return incident_row(surge.incident_id, surge.source, incident) | surge_columns


def _attackers(surge: Surge) -> set[str]:
    """Returns a key for each attacker. A comment whose author is unknown counts as a person of its own."""
    return {attack.author_key or attack.comment_id for attack in surge.attacks}
