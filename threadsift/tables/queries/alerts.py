"""Holds the SQL queries that find the comments and incidents for a digest of alerts.

The judge is a language model that confirms or rejects comments, and `opinion` has the categories that it named. A
verdict is what the model and the judge say of a comment. An incident is a group of attacks, such as a pile-on.
"""

from threadsift.tables.queries.scope import REJECTED, STANDING, VERDICT, WAITING, probability_of

# Returns an alert for each comment that waits for review and has one of `$kinds`, with the judge's confirmations first.
# A comment is reported once: under the first of `$kinds` that it has, or as `rejected` if the judge rejected it.
COMMENTS = f"""
    SELECT if({STANDING} = {REJECTED}, 'rejected', topic) AS kind, source, comment_id AS subject, day,
        coalesce(opinion, []) AS confirmed_as
    FROM (SELECT *, [name for name in $kinds::VARCHAR[] if name IN topics][1] AS topic FROM {WAITING})
    WHERE topic IS NOT NULL
    ORDER BY {STANDING}, coalesce(topic IN opinion, false) DESC, {probability_of("topic")} DESC, comment_id"""

# Returns the verdict on each comment in `$ids` that waits for review.
VERDICTS = f"SELECT {VERDICT} FROM {WAITING} WHERE comment_id IN (SELECT unnest($ids::VARCHAR[]))"

# Returns an alert for each of `$source`'s incidents from `$first` on, those with a threat first.
# An incident is left out if most of its attacks also belong to a surge (a day with far more attacks than usual), so
# that one raid gives one alert.
INCIDENTS = """
    WITH recent AS MATERIALIZED (FROM incidents WHERE source = $source AND day >= $first),
    members AS (SELECT incident_id, kind, attacks, unnest(comments).comment_id AS comment_id FROM recent),
    within_surges AS (
        SELECT incident_id FROM members
        WHERE kind != 'surge' AND comment_id IN (SELECT comment_id FROM members WHERE kind = 'surge')
        GROUP BY incident_id, attacks HAVING 2 * count(*) > attacks
    )
    SELECT 'incident' AS kind, source, incident_id AS subject, day
    FROM recent ANTI JOIN within_surges USING (incident_id)
    ORDER BY coalesce('threat' IN categories, false) DESC, attacks * mean_score DESC, incident_id"""

# Returns the kind, size and categories of the incident `$id`, which ended on the day `$first`.
INCIDENT = """
    SELECT incident_id, kind, attacks, len(author_keys) AS people, categories, expected FROM incidents
    WHERE day = $first AND incident_id = $id"""
