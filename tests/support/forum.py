"""A made-up forum with given scores and categories, stored and analysed without a model or Spark."""

import pyarrow as pa
from msgspec.structs import replace

from support.samples import DAY, INSULT, comment
from support.scored import replace_comments_and_scores
from threadsift.analysis.privacy.people import person_keys
from threadsift.connectors.batches import to_table
from threadsift.connectors.reddit.profiles import without_profile_names
from threadsift.model_output import CATEGORIES
from threadsift.pipeline.analyse import analyse_days
from threadsift.pipeline.writing import writing
from threadsift.schemas import SCORES, with_columns
from threadsift.settings import Days, Settings

THREAT = "Somebody should put a bullet in her head."
DISTRESS = "I can't do this any more. I want to die."
VICTIM = "vera_victim"


def said(id, text="Sounds fine.", score=0.01, *categories, by=None, to=None, parent=None, at=0, thread="p", **more):
    """A comment `by` somebody, which attacks the person `to`. `more` has its other fields, `language` or `watched`."""
    kind, language = "post" if id == thread else "comment", more.pop("language", "en")
    watched = more.pop("watched", None)
    row = comment(id, text, parent or (None if kind == "post" else thread), at, thread, kind)
    fields = {"author": by or row.author, "community": "bread", "url": f"https://example.org/{id}"} | more
    verdict = {"score": score, "flagged": score and score >= 0.5, "categories": list(categories), "language": language}
    verdict["target_by"] = to and ("reply" if parent else "opening_post")
    verdict["watched"] = watched
    verdict["stage"] = "unread" if score is None else "fast"
    return replace(row, **fields), verdict | {name: 0.9 if name in categories else 0.01 for name in CATEGORIES}, to


def raid(at=DAY):
    """49 copies of one insult, a threat that scores lower and names nobody, and a cry for help elsewhere."""
    endings = ["", "!!", " lol", f" @{VICTIM}", " 100%"]
    return [
        said("p", "My first loaf\n\nBe kind.", by=VICTIM, at=at),
        *(said(f"c{n}", INSULT + endings[n % 5], 0.99, "insult", to=VICTIM, at=at + 1 + n) for n in range(49)),
        said("other", "Nobody here can stand you, clown.", 0.8, "insult", to=VICTIM, at=at + 60),
        said("threat", THREAT, 0.6, "threat", parent="other", at=at + 70),
        said("near", "That crust looks a bit sad.", 0.3, at=at + 80),
        said("q", "Exams", thread="q", at=at, community="school"),
        said("help", DISTRESS, 0.02, "distress", thread="q", at=at + 5, community="school"),
    ]


def store(folder, rows):
    """Replaces whatever the warehouse held."""
    comments = to_table([row for row, _, _ in rows])
    verdicts = pa.Table.from_pylist([verdict for _, verdict, _ in rows], SCORES)
    with writing("score", Settings(warehouse=str(folder)), create=True) as run:
        people = {"author_key": comments["author"], "target_key": pa.array([to for *_, to in rows], pa.string())}
        columns = {name: person_keys(comments["source"], names, run.warehouse.key()) for name, names in people.items()}
        scores = with_columns(without_profile_names(comments), columns | {name: verdicts[name] for name in rows[0][1]})
        replace_comments_and_scores(run, comments, scores)
        analyse_days(run, run.settings.incidents, Days())
    return folder
