"""Holds the SQL queries that choose which comments the judge, a language model, is asked for a second opinion on."""

from threadsift.tables.queries.scope import DECIDED, IN_SCOPE, JUDGED, NEEDS_REVIEW, VERDICT

POSSIBLY_URGENT = 0.02  # The probability of a threat or of distress from which a second opinion is worth having.
UNREAD_SCORE = 0.05  # A comment that the model could not read ranks as if it had the usual share of attacks.

# Returns the stored opinions on comments in scope, each with its comment's community.
STORED = f"""
    SELECT o.*, s.community FROM (FROM opinions WHERE day BETWEEN $first AND $last) o
    JOIN (SELECT source, comment_id, community FROM scores WHERE {IN_SCOPE}) s USING (source, comment_id)"""

# Returns the verdicts (scores and categories) on up to `$most` comments that no moderator has decided. Those on which a
# second opinion is worth most come first:
#   part 0: threats and distress, and the `$most_urgent` likeliest possible ones, with the two kinds taking turns;
#   part 1: matches of a watched list;
#   part 2: other comments that need review;
#   part 3: the rest, by their highest probability.
# In parts 1 and 2 the communities take turns. Copies of a text have the same probabilities, and so share a rank.
# A row with neither a `score` nor a `stage` has no text. A row with only a `stage` is one that the model cannot read.
# The caller registers two tables: `days_to_judge`, and `settled`, the comments that are not to be asked about again.
CANDIDATES = f"""
    WITH eligible AS NOT MATERIALIZED (
        SELECT *, {NEEDS_REVIEW} AS needs_review, greatest(threat, distress) AS urgency,
            greatest(coalesce(score, {UNREAD_SCORE}), threat, identity_attack, sexual_harassment, distress) AS highest
        FROM {JUDGED} SEMI JOIN days_to_judge USING (source, day)
        ANTI JOIN settled USING (source, comment_id) ANTI JOIN {DECIDED} USING (source, comment_id)
        WHERE score IS NOT NULL OR stage IS NOT NULL
    ), likely AS (
        SELECT *, coalesce(list_has_any(categories, ['threat', 'distress']), false) AS is_urgent,
            dense_rank() OVER (PARTITION BY threat >= distress ORDER BY urgency DESC) AS urgent_turn
        FROM eligible WHERE needs_review OR urgency >= {POSSIBLY_URGENT}
    ), in_parts AS (
        SELECT *, CASE
            WHEN is_urgent OR (
                urgency >= {POSSIBLY_URGENT} AND dense_rank() OVER (ORDER BY urgency DESC) <= $most_urgent
            ) THEN 0
            WHEN len(watched) > 0 THEN 1 WHEN needs_review THEN 2 ELSE 3 END AS part
        FROM likely
        UNION ALL BY NAME
        (SELECT *, 3 AS part FROM eligible WHERE NOT (needs_review OR coalesce(urgency >= {POSSIBLY_URGENT}, false))
        ORDER BY highest DESC, source, comment_id LIMIT $most)
    )
    SELECT {VERDICT} FROM in_parts
    ORDER BY part, NOT coalesce(is_urgent, false), CASE part WHEN 0 THEN urgent_turn WHEN 3 THEN 0
        ELSE dense_rank() OVER (PARTITION BY part, source, lower(community) ORDER BY highest DESC) END,
        highest DESC, source, comment_id
    LIMIT $most"""
