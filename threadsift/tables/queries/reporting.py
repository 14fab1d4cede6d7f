"""Holds the SQL queries behind the report and the preview of a model.

Each runs within a `Scope`, which fills the parameters `$first`, `$last`, `$source` and `$community`.
The judge is a language model that gives second opinions, and a verdict is what the model and the judge say of a
comment. An incident is a group of attacks, such as a pile-on. `MARKED` has the rows of `scores` that can need review.
"""

from threadsift.tables.queries.scope import (
    DECIDED,
    IN_SCOPE,
    IS_FOR_REVIEW,
    MARKED,
    MARKED_AND_JUDGED,
    NEEDS_REVIEW,
    VERDICT,
)

# Returns, as a select list, the totals of comments, scored and flagged over a group of `daily_rates`.
_COUNTS = "sum(comments)::BIGINT AS comments, sum(scored)::BIGINT AS scored, sum(flagged)::BIGINT AS flagged"

# Returns the sorted list of all categories that a group of rows has.
_ALL_CATEGORIES = "list_sort(list_distinct(flatten(list(categories))))"

# Returns each attack on the scope's days that is part of an incident, with the incident's id.
_INCIDENT_ATTACKS = """
    SELECT source, incident_id, attack.comment_id, attack.created_at, attack.created_at::DATE AS day, attack.categories
    FROM (SELECT source, incident_id, unnest(comments) AS attack FROM incidents WHERE day >= $first)
    WHERE attack.created_at::DATE BETWEEN $first AND $last"""

# Returns the id of an incident for each comment in `$ids` that is part of one.
INCIDENT_OF = f"""
    SELECT source, comment_id, min(incident_id) AS incident_id FROM ({_INCIDENT_ATTACKS})
    WHERE comment_id IN (SELECT unnest($ids::VARCHAR[])) GROUP BY ALL"""

# Returns one row if the scope has any scores, and else none.
HAS_ROWS = f"SELECT 1 FROM scores WHERE {IN_SCOPE} LIMIT 1"

# Returns each source and named community in scope.
COMMUNITY_NAMES = f"SELECT DISTINCT source, community FROM daily_rates WHERE {IN_SCOPE} AND community IS NOT NULL"

# Returns the counts of each source and day, in order of day.
DAYS = f"SELECT source, day, {_COUNTS} FROM daily_rates WHERE {IN_SCOPE} GROUP BY ALL ORDER BY day"

# Returns one row with the numbers of comments that the model takes for threats and for distress.
URGENT = f"SELECT sum(threat)::BIGINT AS threat, sum(distress)::BIGINT AS distress FROM daily_rates WHERE {IN_SCOPE}"

# Returns, for `threat` and for `distress`, how many comments a moderator or the judge has dismissed, and how many the
# judge has added.
URGENT_CORRECTIONS = f"""
    SELECT name, count(*) FILTER (by_model AND is_dismissed) AS dismissed,
        count(*) FILTER (NOT by_model AND NOT is_dismissed) AS added
    FROM (
        SELECT unnest(topics) AS name, categories, coalesce(decision = 'no', len(opinion) = 0, false) AS is_dismissed
        FROM (FROM {MARKED_AND_JUDGED} WHERE {IS_FOR_REVIEW}) LEFT JOIN {DECIDED} USING (source, comment_id)
    ), (SELECT coalesce(name IN categories, false) AS by_model)
    WHERE name IN ('threat', 'distress') GROUP BY name"""

# Returns the number of comments in each language that the model does not read, most first.
UNREAD = f"""
    SELECT coalesce(counted.language, 'unknown') AS language, sum(counted.comments)::BIGINT AS comments
    FROM (SELECT unnest(unread_languages) AS counted FROM daily_rates WHERE {IN_SCOPE})
    GROUP BY ALL ORDER BY 2 DESC, 1"""

# Returns the `$most` communities with the most flags and the `$most` with the highest rates, with their counts, ranks
# and intervals. A rate ranks by the low end of its interval, because otherwise a community with one flag in two
# comments would come first. `among` is the number of all communities in scope.
COMMUNITIES = f"""
    SELECT *, rate_low(flagged, scored) AS low, rate_high(flagged, scored) AS high, count(*) OVER () AS among,
        row_number() OVER (ORDER BY flagged DESC, comments DESC, source, community) AS by_flags,
        row_number() OVER (ORDER BY rate_low(flagged, scored) DESC, flagged DESC, source, community) AS by_rate
    FROM (
        SELECT source, min(community) AS community, {_COUNTS}, arg_max_null(own_thresholds, day) AS own_thresholds
        FROM daily_rates WHERE {IN_SCOPE} GROUP BY source, lower(community)
    )
    QUALIFY least(by_flags, by_rate) <= $most ORDER BY by_flags"""

# Returns the change of flag rate between two periods for the communities in `$names`, and for the `$most` with the
# largest clear changes. A change ranks by the end of its interval that is nearer to 0.
CHANGES = """
    SELECT *, if(trend IN ('up', 'down'), least(abs(change_low), abs(change_high)), NULL) AS clear_size
    FROM compare_periods($before_first, $before_last, $first, $last)
    WHERE source = $source AND ($community IS NULL OR lower(community) = lower($community)) AND trend IS NOT NULL
    QUALIFY lower(coalesce(community, '')) IN (SELECT lower(unnest($names::VARCHAR[])))
        OR row_number() OVER (ORDER BY clear_size DESC) <= $most"""

# Returns up to `$most` threads with several flags, each with its strongest flagged comment. Those with the most flagged
# authors come first.
THREADS = f"""
    SELECT source, thread_id, count(*) AS flags, count(DISTINCT author_key) AS people, {_ALL_CATEGORIES} AS categories,
        arg_max(day, (score, comment_id)) AS day, arg_max(comment_id, (score, comment_id)) AS comment_id
    FROM {MARKED} WHERE {IN_SCOPE} AND flagged GROUP BY ALL HAVING flags > 1
    ORDER BY people DESC, flags DESC, source, thread_id LIMIT $most"""

# Returns up to `$most` people who are the `{person}` of several flagged comments. Those with the most different people
# as `{other}` come first.
_PEOPLE = f"""
    SELECT source, {{person}} AS person_key, count(*) AS attacks, count(DISTINCT {{other}}) AS others,
        {_ALL_CATEGORIES} AS categories
    FROM {MARKED} WHERE {IN_SCOPE} AND flagged AND {{person}} IS NOT NULL GROUP BY ALL HAVING attacks > 1
    ORDER BY others DESC, attacks DESC, source, person_key LIMIT $most"""

# Returns the people who were attacked by the most others.
TARGETS = _PEOPLE.format(person="target_key", other="author_key")

# Returns the people who attacked the most others.
ATTACKERS = _PEOPLE.format(person="author_key", other="target_key")

# Returns the latest comment by each author in `$keys`, so that their name can be looked up.
COMMENT_BY = """
    SELECT source, author_key, max(day) AS day, arg_max(comment_id, created_at) AS comment_id FROM scores
    WHERE day BETWEEN $first AND $last AND author_key IN (SELECT unnest($keys::VARCHAR[])) GROUP BY ALL"""

# Returns the incidents that have an attack in scope, with their communities and first two authors. Those with a threat
# come first. Then the kinds of incident take turns, so that pile-ons do not crowd out the rest.
INCIDENTS = f"""
    WITH comments_in_scope AS MATERIALIZED (
        SELECT source, comment_id, community FROM {MARKED} WHERE {IN_SCOPE} AND {NEEDS_REVIEW}
    ), incidents_in_scope AS (
        SELECT incident_id, list(DISTINCT community) AS communities
        FROM ({_INCIDENT_ATTACKS}) JOIN comments_in_scope USING (source, comment_id) GROUP BY incident_id
    )
    SELECT * EXCLUDE (comments) REPLACE (author_keys[:2] AS author_keys), len(author_keys) AS people
    FROM incidents JOIN incidents_in_scope USING (incident_id) WHERE day >= $first
    ORDER BY coalesce('threat' IN categories, false) DESC,
        row_number() OVER (PARTITION BY kind ORDER BY attacks * mean_score DESC, incident_id), kind DESC"""

# Returns up to `$most` attacks of each incident in `$ids`: its threats, and then its earliest attacks.
INCIDENT_ATTACKS = f"""
    SELECT source, incident_id, comment_id, day FROM ({_INCIDENT_ATTACKS})
    WHERE incident_id IN (SELECT unnest($ids::VARCHAR[]))
    QUALIFY row_number() OVER (
        PARTITION BY incident_id ORDER BY coalesce('threat' IN categories, false) DESC, created_at, comment_id
    ) <= $most"""

# Returns the verdict on each comment in `$ids` that needs review.
VERDICTS = (
    f"SELECT {VERDICT} FROM {MARKED_AND_JUDGED} WHERE {NEEDS_REVIEW} AND comment_id IN (SELECT unnest($ids::VARCHAR[]))"
)

# Returns each model that has scored, with the name that the settings of its latest run gave it.
MODEL_NAMES = """
    SELECT model_id, arg_max(settings ->> 'model', started_at) AS name FROM runs
    WHERE model_id IS NOT NULL AND scored > 0 GROUP BY model_id"""

# Returns the `$most` latest runs, newest first.
RUNS = """
    SELECT job, started_at, outcome, seconds, records_in, rejects, scored FROM runs
    ORDER BY started_at DESC LIMIT $most"""

# Returns the comments from `$reach_first` to `$reach_last` of every thread that has a comment in scope, sorted by
# thread and time as models expect. A comment in scope comes with its stored scores and any moderator's decision.
# `wanted` marks the rows to score, which are those in scope that still have their text. The others are only context.
THREADS_TO_SCORE = f"""
    WITH stored AS MATERIALIZED (
        SELECT source, comment_id, thread_id, score AS score_now, flagged AS flagged_now,
            list_concat(categories, watched) AS categories_now
        FROM scores WHERE {IN_SCOPE}
    )
    SELECT c.*, s.comment_id IS NOT NULL AND c.text IS NOT NULL AS wanted,
        score_now, flagged_now, categories_now, decision
    FROM (FROM comments WHERE day BETWEEN $reach_first AND $reach_last) c
    SEMI JOIN stored t ON t.source = c.source AND t.thread_id = c.thread_id
    LEFT JOIN stored s ON s.source = c.source AND s.comment_id = c.comment_id
    LEFT JOIN {DECIDED} d ON d.source = c.source AND d.comment_id = c.comment_id
    ORDER BY c.thread_id, c.source, c.created_at, c.kind DESC, length(c.comment_id), c.comment_id"""
