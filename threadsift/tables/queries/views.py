"""Defines the views and macros that `threadsift sql` adds to the tables. `docs/guides/queries.md` describes them."""

from threadsift.model_output import CATEGORIES

FEWEST_FLAGS_FOR_TREND = 20  # With fewer events, a rate's standard error is over a fifth of it.
_ATTACK_CATEGORIES = [name for name in CATEGORIES if name != "distress"]


def _count(condition: str, name: str) -> str:
    """Returns SQL for a column `name` that counts the rows which meet the condition."""
    return f"count(*) FILTER ({condition}) AS {name}"


# Returns, as a select list, how many attacks of each category a person has made.
_MADE_BY_CATEGORY = ", ".join(_count(f"made AND '{name}' IN categories", f"{name}_made") for name in _ATTACK_CATEGORIES)

# Returns, as a select list, how many attacks of each category a person has received.
_RECEIVED_BY_CATEGORY = ", ".join(
    _count(f"NOT made AND '{name}' IN categories", f"{name}_received") for name in _ATTACK_CATEGORIES
)

# Returns, as a select list, how many comments have each category.
_COMMENTS_BY_CATEGORY = ", ".join(_count(f"'{name}' IN categories", name) for name in CATEGORIES)


VIEWS = {
    # Returns every row of `scores`, with its comment's author, text and URL.
    "scored_comments": """
        SELECT s.*, c.author, c.text, c.url
        FROM scores s JOIN comments c USING (source, day, comment_id)
    """,
    # Returns the flagged rows of `scores`, each with its text, its URL and its parent's text.
    "flagged_comments": """
        SELECT s.* EXCLUDE (flagged), c.text, c.url, p.text AS parent_text
        FROM scores s
        JOIN comments c USING (source, comment_id)
        LEFT JOIN comments p ON p.source = s.source AND p.comment_id = s.parent_id
        WHERE s.flagged
    """,
    # Returns each attack of each incident, with its community, text and URL.
    "incident_comments": """
        SELECT i.*, c.community, c.text, c.url
        FROM (SELECT incident_id, kind, source, unnest(comments, recursive := true) FROM incidents) i
        JOIN comments c USING (source, comment_id)
    """,
    # Returns each person who wrote or is the target of a comment with a flag or a category, with counts of both.
    # `sides` has each such comment twice: once for its author, with `made` true, and once for its target.
    "people": f"""
        WITH marked AS MATERIALIZED (
            SELECT source, day, author_key, target_key, flagged, categories FROM scores
            WHERE flagged OR len(categories) > 0
        ), sides AS (
            SELECT *, author_key AS person_key, target_key AS other, true AS made FROM marked
            UNION ALL SELECT *, target_key, author_key, false FROM marked
        )
        SELECT source, person_key, pseudonym(person_key) AS pseudonym,
            {_count("made AND flagged", "attacks_made")}, {_count("NOT made AND flagged", "attacks_received")},
            count(DISTINCT other) FILTER (made) AS targets, count(DISTINCT other) FILTER (NOT made) AS attackers,
            {_MADE_BY_CATEGORY},
            {_RECEIVED_BY_CATEGORY},
            {_count("made AND 'distress' IN categories", "distress")}, min(day) AS first_day, max(day) AS last_day
        FROM sides WHERE person_key IS NOT NULL GROUP BY source, person_key
    """,
    # Returns each thread, with its counts and days, and its opening post's first line and URL.
    "threads": f"""
        WITH counts AS (
            SELECT source, thread_id, min(community) AS community, count(*) AS comments, {_count("flagged", "flags")},
                coalesce(list_sort(list_distinct(flatten(list(categories) FILTER (len(categories) > 0)))), [])
                    AS categories,
                {_COMMENTS_BY_CATEGORY},
                coalesce(list_unique(flatten(list([author_key, target_key]) FILTER (flagged))), 0) AS people,
                min(day) AS first_day, max(day) AS last_day, max(created_at) FILTER (flagged) AS latest_flag
            FROM scores GROUP BY source, thread_id
        ), openings AS (
            SELECT source, thread_id, arg_min(left(split_part(text, chr(10), 1), 300), created_at) AS title,
                arg_min(url, created_at) AS url
            FROM comments WHERE kind = 'post' GROUP BY source, thread_id
        )
        SELECT * FROM counts LEFT JOIN openings USING (source, thread_id)
    """,
    # Returns each author's key, pseudonym and latest spelling of their name.
    "accounts": """
        SELECT source, author_key AS person_key, pseudonym(author_key) AS pseudonym,
            arg_max(author, created_at) AS author
        FROM scored_comments WHERE author_key IS NOT NULL GROUP BY source, author_key
    """,
}

MACROS = {
    # Returns the name that a person is shown under.
    "pseudonym(person_key)": "'user-' || left(person_key, 8)",
    # Returns the term that sets the width of Wilson's 95% interval for a share of k in n.
    # Here and below, the constants come from z = 1.96: z² = 3.8416, z² / 2 = 1.9208 and z² / 4 = 0.9604.
    "rate_spread(k, n)": "1.96 * sqrt(k::DOUBLE * (n - k) / nullif(n, 0) + 0.9604)",
    # Returns the low end of Wilson's interval.
    "rate_low(k, n)": "if(k = 0 AND n > 0, 0, (k + 1.9208 - rate_spread(k, n)) / (n + 3.8416))",
    # Returns the high end of Wilson's interval.
    "rate_high(k, n)": "(k + 1.9208 + rate_spread(k, n)) / (n + 3.8416)",
    # Returns each community's flag rates in two periods, their difference with its interval, and the trend in words.
    # The interval is Newcombe's for a difference of shares. Flags come in bursts, so the counts are first divided by
    # `phi`, which is how much more the days vary than independent flags would (Pearson's dispersion).
    # `n0` and `k0` count the scored and the flagged comments before, `n1` and `k1` those after. `p` is a period's rate.
    "compare_periods(before_from, before_to, after_from, after_to)": f"""TABLE
        WITH periods AS (
            SELECT *, false AS is_after FROM daily_rates WHERE day BETWEEN before_from::DATE AND before_to::DATE
            UNION ALL SELECT *, true FROM daily_rates WHERE day BETWEEN after_from::DATE AND after_to::DATE
        ), days AS (
            SELECT source, community, is_after, scored, flagged, threshold,
                sum(flagged) OVER period / sum(scored) OVER period AS p
            FROM periods WHERE scored > 0 WINDOW period AS (PARTITION BY source, lower(community), is_after)
        ), counts AS (
            SELECT source, min(community) AS community,
                sum(if(is_after, 0, scored))::BIGINT AS n0, sum(if(is_after, 0, flagged))::BIGINT AS k0,
                sum(if(is_after, scored, 0))::BIGINT AS n1, sum(if(is_after, flagged, 0))::BIGINT AS k1,
                greatest(
                    1, sum((flagged - scored * p) ** 2 / nullif(scored * p * (1 - p), 0)) / nullif(count(*) - 2, 0)
                ) AS phi,
                count(DISTINCT threshold) > 1 AS has_two_thresholds
            FROM days GROUP BY source, lower(community)
        )
        SELECT source, community,
            n0 AS scored_before, k0 AS flagged_before, k0 / nullif(n0, 0) AS rate_before,
            n1 AS scored_after, k1 AS flagged_after, k1 / nullif(n1, 0) AS rate_after,
            rate_after - rate_before AS change,
            change - sqrt(
                (rate_after - rate_low(k1 / phi, n1 / phi)) ** 2 + (rate_high(k0 / phi, n0 / phi) - rate_before) ** 2
            ) AS change_low,
            change + sqrt(
                (rate_high(k1 / phi, n1 / phi) - rate_after) ** 2 + (rate_before - rate_low(k0 / phi, n0 / phi)) ** 2
            ) AS change_high,
            CASE WHEN change IS NULL THEN NULL WHEN has_two_thresholds THEN 'threshold changed'
                WHEN k0 + k1 < {FEWEST_FLAGS_FOR_TREND} THEN 'too few flags'
                WHEN change_low > 0 THEN 'up' WHEN change_high < 0 THEN 'down' ELSE 'no clear change' END AS trend
        FROM counts ORDER BY k0 + k1 DESC, source, community
    """,
}
