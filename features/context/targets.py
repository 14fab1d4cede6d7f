"""Finds whom an attack is aimed at, from its wording and its place in the thread.

`aim_of` reads the text alone, and `find_targets` turns its result into a name. An attack's evidence is the spans of its
text that weighed most in its score. The "reader" is the person that a comment calls "you", and "person words" are words
such as "you" and "she". `docs/guides/incidents.md` gives the rule.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.text.markup import remove_markup
from threadsift.features.text.person_words import MENTION, PERSON_WORDS, PersonWords

NAME_PREFIX = r"^(?:@|/?[uU]/)+(.)"  # What some tools store before a name.
# The subject of an insult may stand at most this many words before it, or after it.
WORDS_BEFORE = 8
WORDS_AFTER = 4
MOST_BARE_WORDS = 6  # A text of up to this many words may be a bare insult, such as "What a crybaby".
MOST_SHORT_WORDS = 30  # In a text of up to this many words, a person far from the insult can still be its subject.
_DONE_TO_SOMEONE = {"threat", "sexual_harassment"}  # Their target is the sentence's object, not its subject.
_OPENING_MENTIONS = re.compile(rf"\s*(?:{MENTION.pattern}[\s,:]*)+")
_QUOTED_LINE = re.compile(r"(?m)^ *>(?![:;=_<\d]|.<).*$")  # Not an emoticon such as >:( or >.<, and not >9000.
_LINK = re.compile(r"https?://\S+|\x00")  # This also matches the character that stands in for removed markup.
_SENTENCE_END = re.compile(r"[.!?\n](?:(?<=\n)|\s)")  # A pattern that starts with a character class is faster.
_USED_COLUMNS = [
    *("text", "evidence", "categories", "language", "author", "thread_id", "parent_id", "kind", "community", "owner"),
    *("parent_kind", "parent_author", "opening_kind", "opening_author"),
]
_ACCOUNT = re.compile(r"@(\S+)")  # A community with such a name is that account's own page.
_CHANNEL = "#"  # Chat channels are named so. There "you" is whoever spoke last, and seldom the channel's owner.


class AimedAt(StrEnum):
    """A kind of person that an attack's wording can point at."""

    PARENT = "parent"
    MENTION = "mention"
    OPENING_POST = "opening_post"


class TargetBy(StrEnum):
    """A way in which a target's name was found, as the column `target_by` stores it."""

    REPLY = "reply"
    MENTION = "mention"
    OPENING_POST = "opening_post"
    OWNER = "owner"


class Aim(NamedTuple):
    """Whom one attack's wording points at."""

    at: AimedAt
    name: str | None = None  # The name in a mention. It is None where `forget` has blanked it.


class Targets(NamedTuple):
    """The target's name for each row of a table, and the `TargetBy` that says how it was found."""

    names: pa.Array
    found_by: pa.Array


def find_targets(scored: pa.Table) -> Targets:
    """Returns the target of each flagged row, and NULL for other rows and where no target is found.

    `scored` comes from `Model.score_batches(..., of_others=["author", "kind"])`.
    """
    flagged = scored["flagged"].combine_chunks()
    attacks = scored.select([name for name in _USED_COLUMNS if name in scored.column_names]).filter(flagged)
    targets = [_target(attack) for attack in attacks.to_pylist()]

    def as_column(values: list[str | None]) -> pa.Array:
        return pc.replace_with_mask(pa.nulls(len(scored), pa.string()), flagged, pa.array(values, pa.string()))

    return Targets(
        names=as_column([name for name, _ in targets]),
        found_by=as_column([found_by.value if found_by else None for _, found_by in targets]),
    )


def bare_name(name: str) -> str:
    """Returns a user's name without a leading @ or u/."""
    return re.sub(NAME_PREFIX, r"\1", name)


def _target(attack: dict[str, Any]) -> tuple[str | None, TargetBy | None]:
    """Returns the name of the person attacked and how it was found, or None for both. Nobody is their own target."""
    is_done_to_someone = bool(_DONE_TO_SOMEONE.intersection(attack["categories"] or []))
    replies_to_comment = attack["parent_kind"] == "comment"
    aim = aim_of(attack["text"], attack["evidence"], replies_to_comment, attack["language"], is_done_to_someone)
    if not aim:
        return None, None
    if aim.at is AimedAt.OPENING_POST:
        name, found_by = _poster_or_owner(attack)
    elif aim.at is AimedAt.PARENT and _answers_the_post(attack):
        name, found_by = _poster_or_owner(attack)
        # With no link to a parent, the comment may really reply to another user. Only a mention of them shows that.
        if not all(_is_same_name(mentioned, name) for mentioned in MENTION.findall(attack["text"])):
            return None, None
    elif aim.at is AimedAt.PARENT or _is_same_name(aim.name, attack["parent_author"]):
        name = attack["parent_author"]
        found_by = TargetBy.OPENING_POST if attack["parent_kind"] == "post" else TargetBy.REPLY
    else:
        name = aim.name
        found_by = TargetBy.MENTION
    if not name or _is_same_name(name, attack["author"]):
        return None, None
    return name, found_by


def _answers_the_post(attack: dict[str, Any]) -> bool:
    """Returns whether a comment is directly under a post that it has no link to, or that is not stored."""
    is_chat = (attack.get("community") or "").startswith(_CHANNEL)
    is_top_level = attack["parent_id"] in (None, attack["thread_id"])
    return is_top_level and not attack["parent_kind"] and attack["kind"] != "post" and not is_chat


def _poster_or_owner(attack: dict[str, Any]) -> tuple[str | None, TargetBy]:
    """Returns the author of the opening post or, where that post is not stored, the owner of the community."""
    if attack["opening_kind"]:
        return attack["opening_author"], TargetBy.OPENING_POST
    account = _ACCOUNT.fullmatch(attack.get("community") or "")
    owner = attack.get("owner")
    if account and owner is None:
        owner = account[1]
    return owner, TargetBy.OWNER


def _is_same_name(name: str | None, other: str | None) -> bool:
    return name is not None and other is not None and bare_name(name).lower() == bare_name(other).lower()


def aim_of(
    text: str,
    evidence: list[dict[str, int]] | None,
    replies_to_comment: bool,
    language: str | None = "en",
    is_done_to_someone: bool = False,
) -> Aim | None:
    """Returns whom an attack's wording points at, or None if it seems to be about somebody outside the thread.

    `is_done_to_someone` is for a threat or sexual harassment, whose target is the sentence's object, not its subject.
    """
    words = _own_words(text, evidence)
    # Those who are called by name at the start are the "you" of what follows, and not its subject.
    reader = Aim(AimedAt.PARENT)
    opening_mentions = _OPENING_MENTIONS.match(words)
    if opening_mentions:
        reader = _aim_at_first_mention(opening_mentions[0])
        words = " " * opening_mentions.end() + words[opening_mentions.end() :]

    languages = _patterns_to_try(language)
    for patterns in languages:
        people = _people_attacked(words, evidence, patterns, is_done_to_someone)
        if people:
            votes = Counter(_aim_at_person(person, reader, is_done_to_someone) for person in people)
            # In a tie, an insult counts as about an outsider (None), and a threat as aimed at somebody in the thread.
            return max(votes, key=lambda aim: (votes[aim], (aim is None) != is_done_to_someone))

    # An opening u/name shows the target, but an opening @name does not: X adds the parent's author to every reply.
    if opening_mentions and "@" not in opening_mentions[0]:
        return reader
    # Under an opening post, a bare insult such as "What a crybaby" is mostly about the post's subject.
    is_bare = len(words.split()) <= MOST_BARE_WORDS and not languages[0].subject.search(words)
    if is_bare and (replies_to_comment or opening_mentions or is_done_to_someone):
        return reader
    return None


def _patterns_to_try(language: str | None) -> list[PersonWords]:
    """Returns the person words of the languages that a text may be in, the likeliest first.

    A text too short to have a language may be in any, and one in another language may hold an English insult.
    """
    if not language:
        return list(PERSON_WORDS.values())
    return [PERSON_WORDS[code] for code in dict.fromkeys([language, "en"]) if code in PERSON_WORDS]


def _own_words(text: str, evidence: list[dict[str, int]] | None) -> str:
    """Returns the text with spaces for its markup, links and quoted lines. Quoted lines stay if they are the attack."""
    with_quotes = _LINK.sub(_blanked, remove_markup(text))
    without_quotes = _QUOTED_LINE.sub(_blanked, with_quotes) if ">" in with_quotes else with_quotes
    if evidence:
        attack = "".join(without_quotes[span["start"] : span["end"]] for span in evidence)
    else:
        attack = without_quotes
    return without_quotes if attack.strip() else with_quotes


def _blanked(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _people_attacked(
    words: str, evidence: list[dict[str, int]] | None, patterns: PersonWords, is_done_to_someone: bool
) -> list[re.Match[str]]:
    """Returns the person words that the attack is about: those near its evidence, or else any in a short text."""

    def possible_targets(people: Iterable[re.Match[str]]) -> list[re.Match[str]]:
        # In a threat, the writer is the one who acts, and never the target.
        return [person for person in people if not (is_done_to_someone and person["writer"])]

    sentence_ends = list(_SENTENCE_END.finditer(words))
    people_by_sentence: dict[tuple[int, int], list[re.Match[str]]] = {}
    near_evidence: list[re.Match[str]] = []
    for span in evidence or []:
        sentence = _sentence_around(words, sentence_ends, span["start"], span["end"])
        if sentence not in people_by_sentence:
            people_by_sentence[sentence] = list(patterns.people.finditer(words, *sentence))
        if is_done_to_someone:
            near_evidence += people_by_sentence[sentence]
        else:
            near_evidence += _subject_of(words, span["start"], span["end"], people_by_sentence[sentence])
    attacked = possible_targets(near_evidence)
    if not attacked and (not evidence or len(words.split()) <= MOST_SHORT_WORDS):
        return possible_targets(patterns.people.finditer(words))
    return attacked


def _sentence_around(words: str, sentence_ends: list[re.Match[str]], start: int, end: int) -> tuple[int, int]:
    """Returns where the sentence around a span starts and ends."""
    ends_before = bisect_right(sentence_ends, start, key=re.Match.end)
    next_end = bisect_left(sentence_ends, end, key=re.Match.start)
    sentence_start = sentence_ends[ends_before - 1].end() if ends_before else 0
    sentence_end = sentence_ends[next_end].start() if next_end < len(sentence_ends) else len(words)
    return sentence_start, sentence_end


def _subject_of(words: str, start: int, end: int, people: list[re.Match[str]]) -> list[re.Match[str]]:
    """Returns the subject of the insult from `start` to `end`, as a list of one of its sentence's `people`, or of none.

    The subject is the last person up to the insult's end, or else the first one after it, if they stand near enough.
    """
    if not words[start:end].strip():
        return []
    people_before = bisect_left(people, end, key=re.Match.start)
    if people_before:
        previous = people[people_before - 1]
        if len(words[previous.end() : start].split()) <= WORDS_BEFORE:
            return [previous]
    if people_before < len(people):
        following = people[people_before]
        if len(words[end : following.start()].split()) <= WORDS_AFTER:
            return [following]
    return []


def _aim_at_person(person: re.Match[str], reader: Aim, is_done_to_someone: bool) -> Aim | None:
    """Returns whom a person word points at, or None for the writer or somebody outside the thread.

    An insult to the reader's family is about the family, but a threat to the family is aimed at the reader.
    """
    if person["mention"]:
        return _aim_at_first_mention(person[0])
    if person["reader"] or (person["relative"] and is_done_to_someone):
        return reader
    return Aim(AimedAt.OPENING_POST) if person["poster"] else None


def _aim_at_first_mention(text: str) -> Aim:
    """Returns an aim at the first name that the text mentions, in lower case. The text must have a mention."""
    name = MENTION.findall(text)[0]
    is_blanked = not name.strip("\\_")  # `forget` overwrites a name with underscores.
    return Aim(AimedAt.MENTION, None if is_blanked else name.replace("\\", "").lower())
