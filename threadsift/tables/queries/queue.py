"""Holds the SQL queries that choose the review queue's comments and put them in order.

Each returns a "verdict" for each comment: what the model and the judge say of it. The judge is a language model that
gives a second opinion. It confirms a comment by naming categories for it (the column `opinion`), or else rejects it.
`$category` is the category or watched list (a user's own list of things to look for) to filter by, or NULL for all.
"""

from threadsift.tables.queries.scope import (
    CONFIRMED,
    DECIDED,
    IS_FOR_REVIEW,
    JUDGED,
    REJECTED,
    STANDING,
    VERDICT,
    WAITING,
    probability_of,
)

# Returns true for a comment that passes the `$category` filter. `topics` has its categories and watched lists.
_IN_CATEGORY = "coalesce($category IS NULL OR $category IN topics, false)"

# Returns the verdict on each comment that waits for review, in the queue's order:
# 1. Comments that the judge confirmed come first, then those without an opinion, then those that it rejected.
# 2. Within each of those, threats and distress come before the comments that can wait. Threats and distress alternate,
#    so that a day of many threats hides no call for help.
# 3. Among the comments that can wait, the communities take turns (round robin), as do the categories within each.
# 4. Within a category, the most probable comment comes first. A comment counts under its most serious category only.
# With a `$category`, only steps 1 and 4 apply.
#
# The caller merges near copies of a comment, and must then redo the round robin. The extra column `slot` is for that:
# `part` numbers the six sections that steps 1 and 2 make, and `round_robin_group` is returned as `team`.
QUEUE = f"""
    WITH categorised AS (
        SELECT *, {STANDING} AS judge_outcome,
            if(judge_outcome = {CONFIRMED}, opinion, categories) AS final_categories,
            CASE WHEN $category IS NOT NULL THEN $category
                WHEN list_has_any(final_categories, ['threat', 'doxxing']) THEN 'threat'
                WHEN 'distress' IN final_categories THEN 'distress'
                WHEN len(watched) > 0 THEN 'watched'
                WHEN 'identity_attack' IN final_categories THEN 'identity_attack'
                WHEN 'sexual_harassment' IN final_categories THEN 'sexual_harassment'
                ELSE 'attack' END AS main_category,
            $category IS NULL AND main_category NOT IN ('threat', 'distress') AS can_wait,
            if(can_wait, source || '/' || coalesce(lower(community), ''), '') AS round_robin_group
        FROM {WAITING} WHERE {_IN_CATEGORY}
    ), ranked AS (
        SELECT *, row_number() OVER (
            PARTITION BY judge_outcome, round_robin_group, main_category
            ORDER BY {probability_of("main_category")} DESC, score DESC, source, comment_id
        ) AS rank_in_category
        FROM categorised
    )
    SELECT {VERDICT}, struct_pack(part := 2 * judge_outcome + can_wait::INT, team := round_robin_group) AS slot
    FROM ranked
    ORDER BY judge_outcome, can_wait,
        row_number() OVER (
            PARTITION BY judge_outcome, round_robin_group
            ORDER BY rank_in_category, main_category != 'threat', main_category
        ),
        score DESC, round_robin_group"""

# Returns the verdicts on up to `$most` comments that `QUEUE` leaves out and that no moderator has decided. The most
# probable come first, and those that the judge rejected last.
BELOW_THRESHOLD = f"""
    SELECT {VERDICT} FROM (
        SELECT *, {probability_of("$category")} AS probability
        FROM {JUDGED} ANTI JOIN {DECIDED} USING (source, comment_id)
    )
    WHERE probability IS NOT NULL AND NOT ({IS_FOR_REVIEW} AND {_IN_CATEGORY})
    ORDER BY {STANDING} = {REJECTED}, probability DESC, source, comment_id LIMIT $most"""

# Returns the name of each watched list that any stored comment matches.
LIST_NAMES = "SELECT DISTINCT unnest(watched) AS name FROM scores WHERE len(watched) > 0"
