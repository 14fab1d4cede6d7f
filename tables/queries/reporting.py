"""The queries behind the queue, the report, alerts and the preview of a model."""

from dataclasses import dataclass, field
from datetime import date

import duckdb
import pyarrow as pa

from threadsift.model_output import CATEGORIES
from threadsift.settings import Days


@dataclass(frozen=True)
class Scope:
    """The days, both ends included, and the community that a reader asked for."""

    first: date
    last: date
    community: str | None = None
    asked: Days = field(default_factory=Days)  # It may reach beyond the days that have scores.


_IN_COMMUNITY = "($community IS NULL OR lower(community) = lower($community))"
_IN_SCOPE = f"day BETWEEN $first AND $last AND {_IN_COMMUNITY}"
_NEEDS_REVIEW = "(flagged OR len(categories) > 0)"
_COUNTS = "sum(comments)::BIGINT AS comments, sum(scored)::BIGINT AS scored, sum(flagged)::BIGINT AS flagged"
_VERDICT = """source, comment_id, day, score, flagged, categories,
    list_concat(evidence, [{'start': span.start, 'end': span."end"} for span in category_evidence]) AS evidence"""
_CATEGORIES_MET = "list_sort(list_distinct(flatten(list(categories))))"
# Each attack of an incident that lies within the days.
_INCIDENT_ATTACKS = """
    SELECT source, incident_id, attack.comment_id, attack.created_at, attack.created_at::DATE AS day, attack.categories
    FROM (SELECT source, incident_id, unnest(comments) AS attack FROM incidents WHERE day >= $first)
    WHERE attack.created_at::DATE BETWEEN $first AND $last"""
_INCIDENTS_IN_SCOPE = f"""
    WITH met AS ({_INCIDENT_ATTACKS}),
    here AS MATERIALIZED (SELECT source, comment_id FROM scores WHERE {_IN_SCOPE} AND {_NEEDS_REVIEW})
    SELECT * EXCLUDE (comments) FROM incidents
    WHERE day >= $first AND incident_id IN (SELECT incident_id FROM met SEMI JOIN here USING (source, comment_id))"""

# Threats and distress take turns, so that a day of many threats hides no call for help.
QUEUE = f"""
    WITH waiting AS (
        SELECT *, CASE WHEN 'threat' IN categories THEN 0 WHEN 'distress' IN categories THEN 1 END AS urgency
        FROM scores WHERE {_IN_SCOPE} AND {_NEEDS_REVIEW} AND ($category IS NULL OR $category IN categories)
    )
    SELECT {_VERDICT} FROM waiting
    ORDER BY urgency IS NULL, row_number() OVER (
        PARTITION BY urgency
        ORDER BY CASE urgency WHEN 0 THEN threat WHEN 1 THEN distress END DESC, score DESC, source, comment_id
    ), urgency"""
BELOW_THRESHOLD = f"""
    SELECT {_VERDICT} FROM (
        SELECT *, CASE $category {" ".join(f"WHEN '{name}' THEN {name}" for name in CATEGORIES)} ELSE score END AS rank
        FROM scores WHERE {_IN_SCOPE}
    )
    WHERE rank IS NOT NULL AND NOT coalesce(if($category IS NULL, {_NEEDS_REVIEW}, $category IN categories), false)
    ORDER BY rank DESC, source, comment_id LIMIT $most"""
DECIDED = """
    SELECT source, comment_id, arg_max(verdict, voted_at) AS decision FROM labels WHERE item IS NULL
    GROUP BY ALL HAVING decision != 'unsure' AND max(day) BETWEEN $first AND $last"""
INCIDENT_OF = f"""
    SELECT source, comment_id, min(incident_id) AS incident_id FROM ({_INCIDENT_ATTACKS})
    WHERE comment_id IN (SELECT unnest($ids::VARCHAR[])) GROUP BY ALL"""

HAS_ROWS = f"SELECT 1 FROM scores WHERE {_IN_SCOPE} LIMIT 1"
DAYS = f"SELECT day, {_COUNTS} FROM daily_rates WHERE {_IN_SCOPE} GROUP BY day ORDER BY day"
URGENT = f"SELECT sum(threat)::BIGINT AS threat, sum(distress)::BIGINT AS distress FROM daily_rates WHERE {_IN_SCOPE}"
UNREAD = f"""
    SELECT coalesce(counted.language, 'unknown') AS language, sum(counted.comments)::BIGINT AS comments
    FROM (SELECT unnest(unread_languages) AS counted FROM daily_rates WHERE {_IN_SCOPE})
    GROUP BY ALL ORDER BY 2 DESC, 1"""
# A rate ranks by the low end of its interval, or one flag in two comments would lead.
COMMUNITIES = f"""
    SELECT *, rate_low(flagged, scored) AS low, rate_high(flagged, scored) AS high, count(*) OVER () AS among,
        row_number() OVER (ORDER BY flagged DESC, comments DESC, source, community) AS by_flags,
        row_number() OVER (ORDER BY rate_low(flagged, scored) DESC, flagged DESC, source, community) AS by_rate
    FROM (
        SELECT source, min(community) AS community, {_COUNTS} FROM daily_rates WHERE {_IN_SCOPE}
        GROUP BY source, lower(community)
    )
    QUALIFY least(by_flags, by_rate) <= $most ORDER BY by_flags"""
_IS_LISTED = "lower(coalesce(community, '')) IN (SELECT lower(unnest($names::VARCHAR[])))"
COMMUNITY_DAYS = f"""
    SELECT source, community, day, {_COUNTS} FROM daily_rates WHERE {_IN_SCOPE} AND {_IS_LISTED} GROUP BY ALL"""
CHANGES = f"""
    SELECT source, community, change, change_low, change_high, trend
    FROM compare_periods($before_first, $before_last, $first, $last) WHERE {_IS_LISTED}"""
THREADS = f"""
    SELECT source, thread_id, count_if(flagged)::BIGINT AS flags, count(DISTINCT author_key) AS people,
        {_CATEGORIES_MET} AS categories, max(day) AS day, arg_max(comment_id, created_at) AS comment_id
    FROM scores WHERE {_IN_SCOPE} AND {_NEEDS_REVIEW} GROUP BY ALL HAVING flags > 1
    ORDER BY least(people, flags) DESC, flags DESC, source, thread_id LIMIT $most"""
_PEOPLE = f"""
    SELECT source, {{person}} AS person_key, count(*) AS attacks, count(DISTINCT {{other}}) AS others,
        {_CATEGORIES_MET} AS categories, list(DISTINCT community) AS communities
    FROM scores WHERE {_IN_SCOPE} AND flagged AND {{person}} IS NOT NULL GROUP BY ALL HAVING attacks > 1
    ORDER BY others DESC, attacks DESC, source, person_key LIMIT $most"""
TARGETS = _PEOPLE.format(person="target_key", other="author_key")
ATTACKERS = _PEOPLE.format(person="author_key", other="target_key")
COMMENT_BY = """
    SELECT source, author_key, max(day) AS day, arg_max(comment_id, created_at) AS comment_id FROM scores
    WHERE day BETWEEN $first AND $last AND author_key IN (SELECT unnest($keys::VARCHAR[])) GROUP BY ALL"""
# Those with a threat come first. Then the kinds take turns, or pile-ons would crowd out the rest.
INCIDENTS = f"""
    SELECT *, count(*) OVER () AS among FROM ({_INCIDENTS_IN_SCOPE})
    ORDER BY coalesce('threat' IN categories, false) DESC,
        row_number() OVER (PARTITION BY kind ORDER BY attacks * mean_score DESC, incident_id), kind DESC
    LIMIT $most"""
INCIDENT_ATTACKS = f"""
    SELECT source, incident_id, comment_id, day FROM ({_INCIDENT_ATTACKS})
    WHERE incident_id IN (SELECT unnest($ids::VARCHAR[]))
    QUALIFY row_number() OVER (
        PARTITION BY incident_id ORDER BY coalesce('threat' IN categories, false) DESC, created_at, comment_id
    ) <= $most"""
VERDICTS = f"""
    SELECT {_VERDICT} FROM scores
    WHERE day BETWEEN $first AND $last AND {_NEEDS_REVIEW} AND comment_id IN (SELECT unnest($ids::VARCHAR[]))"""
MODEL_NAMES = """
    SELECT model_id, arg_max(settings ->> 'model', started_at) AS name FROM runs
    WHERE model_id IS NOT NULL AND scored > 0 GROUP BY model_id"""
RUNS = """
    SELECT job, started_at, outcome, seconds, records_in, rejects, scored FROM runs
    ORDER BY started_at DESC LIMIT $most"""

URGENT_COMMENTS = f"""
    SELECT if('threat' IN categories, 'threat', 'distress') AS kind, source, comment_id AS subject, day FROM (
        SELECT source, comment_id, day, categories, threat, distress FROM scores
        WHERE source = $source AND day BETWEEN $first AND $last AND list_has_any(categories, ['threat', 'distress'])
    ) ANTI JOIN ({DECIDED}) USING (source, comment_id)
    ORDER BY if(kind = 'threat', threat, distress) DESC, comment_id"""
RECENT_INCIDENTS = """
    SELECT 'incident' AS kind, source, incident_id AS subject, day FROM incidents
    WHERE source = $source AND day >= $first
    ORDER BY coalesce('threat' IN categories, false) DESC, attacks * mean_score DESC, incident_id"""
INCIDENT = """
    SELECT incident_id, kind, attacks, len(author_keys) AS people, categories FROM incidents
    WHERE day = $first AND incident_id = $id"""

# The stored comments that still have text, `wanted`, among the rest of their threads, in the order that models read.
THREADS_TO_SCORE = f"""
    WITH stored AS MATERIALIZED (
        SELECT source, comment_id, thread_id, score AS score_now, flagged AS flagged_now, categories AS categories_now
        FROM scores WHERE {_IN_SCOPE}
    )
    SELECT c.*, s.comment_id IS NOT NULL AND c.text IS NOT NULL AS wanted,
        score_now, flagged_now, categories_now, decision
    FROM (FROM comments WHERE day BETWEEN $reach_first AND $reach_last) c
    SEMI JOIN stored t ON t.source = c.source AND t.thread_id = c.thread_id
    LEFT JOIN stored s ON s.source = c.source AND s.comment_id = c.comment_id
    LEFT JOIN ({DECIDED}) d ON d.source = c.source AND d.comment_id = c.comment_id
    ORDER BY c.thread_id, c.source, c.created_at, c.kind DESC, length(c.comment_id), c.comment_id"""


def stream(connection: duckdb.DuckDBPyConnection, query: str, scope: Scope, **values: object) -> pa.RecordBatchReader:
    """The query takes whichever parts of the scope it names."""
    given = {name: value for name, value in vars(scope).items() if f"${name}" in query}
    return connection.sql(query, params=given | values).to_arrow_reader(10_000)
