"""Whom an attack is aimed at, told from its wording. `docs/guides/incidents.md` gives the rule."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.features.text.markup import remove_markup
from threadsift.features.text.person_words import MENTION, PERSON_WORDS, PersonWords

NAME_PREFIX = r"^(?:@|/?[uU]/)+(.)"  # What some tools store before a name.
WORDS_BEFORE, WORDS_AFTER = 8, 4  # How far from an insult its subject may stand.
MOST_BARE_WORDS, MOST_SHORT_WORDS = 6, 30
_DONE_TO_SOMEONE = {"threat", "sexual_harassment"}  # Their target is the sentence's object, not its subject.
_OPENING_MENTIONS = re.compile(rf"\s*(?:{MENTION.pattern}[\s,:]*)+")
_QUOTED_LINE, _LINK = re.compile(r"(?m)^ *>(?![:;=_<\d]|.<).*$"), re.compile(r"https?://\S+|\x00")
_SENTENCE_END = re.compile(r"[.!?\n](?:(?<=\n)|\s)")  # Starting with one set of characters makes it quick.
_READ = [
    *("text", "evidence", "categories", "language", "author", "thread_id", "parent_id", "kind", "community", "owner"),
    *("parent_kind", "parent_author", "opening_kind", "opening_author"),
]
_ACCOUNT = re.compile(r"@(\S+)")  # A community with such a name is that account's own page.
_CHANNEL = "#"  # Chat channels are named so. There "you" is whoever spoke last, and seldom the channel's owner.


class Aim(NamedTuple):
    at: Literal["parent", "mention", "opening_post"]
    name: str | None = None  # Of a mention. None where `forget` has blanked it.


class Targets(NamedTuple):
    names: pa.Array
    found_by: pa.Array


def find_targets(scored: pa.Table) -> Targets:
    """For the flagged rows of `Model.score_batches(..., of_others=["author", "kind"])`. NULL for the others."""
    flagged = scored["flagged"].combine_chunks()
    attacks = scored.select([name for name in _READ if name in scored.column_names]).filter(flagged)
    found = [_target(attack) for attack in attacks.to_pylist()]
    return Targets._make(
        pc.replace_with_mask(pa.nulls(len(scored), pa.string()), flagged, pa.array(column, pa.string()))
        for column in ([name for name, _ in found], [way for _, way in found])
    )


def bare_name(name: str) -> str:
    return re.sub(NAME_PREFIX, r"\1", name)


def _target(attack: dict[str, Any]) -> tuple[str | None, str | None]:
    """The name of the person attacked, and how it was found."""
    is_done = bool(_DONE_TO_SOMEONE.intersection(attack["categories"] or []))
    aim = aim_of(attack["text"], attack["evidence"], attack["parent_kind"] == "comment", attack["language"], is_done)
    if not aim:
        return None, None
    if aim.at == "opening_post" or (aim.at == "parent" and _answers_the_post(attack)):
        name, way = _host(attack)
        # Without a link, a reply to somebody else looks the same, and a mention of them is its only sign.
        if aim.at == "parent" and not all(_is_same(one, name) for one in MENTION.findall(attack["text"])):
            return None, None
    elif aim.at == "parent" or _is_same(aim.name, attack["parent_author"]):
        name, way = attack["parent_author"], "opening_post" if attack["parent_kind"] == "post" else "reply"
    else:
        name, way = aim.name, "mention"
    return (name, way) if name and not _is_same(name, attack["author"]) else (None, None)


def _answers_the_post(attack: dict[str, Any]) -> bool:
    """Whether a comment stands directly under a post, though it has no link to it or the post is not stored."""
    is_chat = (attack.get("community") or "").startswith(_CHANNEL)
    is_top_level = attack["parent_id"] in (None, attack["thread_id"])
    return is_top_level and not attack["parent_kind"] and attack["kind"] != "post" and not is_chat


def _host(attack: dict[str, Any]) -> tuple[str | None, str]:
    """Returns the author of the opening post, or where that is not stored, the owner of the space."""
    if attack["opening_kind"]:
        return attack["opening_author"], "opening_post"
    account = _ACCOUNT.fullmatch(attack.get("community") or "")
    owner = attack.get("owner")
    return account[1] if account and owner is None else owner, "owner"


def _is_same(name: str | None, other: str | None) -> bool:
    return name is not None and other is not None and bare_name(name).lower() == bare_name(other).lower()


def aim_of(
    text: str,
    evidence: list[dict[str, int]] | None,
    replies_to_comment: bool,
    language: str | None = "en",
    is_done_to_someone: bool = False,
) -> Aim | None:
    """None where the attack seems to be about somebody outside the thread."""
    words = _own_words(text, evidence)
    # Those who are called by name at the start are the "you" of what follows, and not its subject.
    reader = Aim("parent")
    if called := _OPENING_MENTIONS.match(words):
        reader, words = _mention(MENTION.findall(called[0])[0]), " " * called.end() + words[called.end() :]
    # A text too short to have a language may be in any, and one of another language may hold an English insult.
    codes = dict.fromkeys([language, "en"]) if language else PERSON_WORDS
    tried = [PERSON_WORDS[code] for code in codes if code in PERSON_WORDS]
    people = next(filter(None, (_people(words, evidence, known, is_done_to_someone) for known in tried)), [])
    if people:
        aims = Counter(_aim(match, reader, is_done_to_someone) for match in people)
        return max(aims, key=lambda aim: (aims[aim], (aim is None) != is_done_to_someone))
    # X puts the parent's author before every reply, so there an opening mention proves no more than a reply does.
    if called and "@" not in called[0]:
        return reader
    # Under an opening post, a bare insult such as "What a crybaby" is mostly about the post's subject.
    is_bare = len(words.split()) <= MOST_BARE_WORDS and not tried[0].subject.search(words)
    return reader if is_bare and (replies_to_comment or called or is_done_to_someone) else None


def _own_words(text: str, evidence: list[dict[str, int]] | None) -> str:
    """With spaces in place of markup, links and quoted lines. Quoted lines stay if they are the attack."""
    whole = _LINK.sub(_blanked, remove_markup(text))
    own = _QUOTED_LINE.sub(_blanked, whole) if ">" in whole else whole
    attack = "".join(own[span["start"] : span["end"]] for span in evidence) if evidence else own
    return own if attack.strip() else whole


def _blanked(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _people(
    words: str, evidence: list[dict[str, int]] | None, known: PersonWords, is_done_to_someone: bool
) -> list[re.Match[str]]:
    """The person words that the attack is about."""
    stops, in_sentence = list(_SENTENCE_END.finditer(words)), dict[tuple[int, int], list[re.Match[str]]]()
    near = []
    for start, end in ((span["start"], span["end"]) for span in evidence or []):
        if (sentence := _sentence(words, stops, start, end)) not in in_sentence:
            in_sentence[sentence] = list(known.people.finditer(words, *sentence))
        near += in_sentence[sentence] if is_done_to_someone else _subject_of(words, start, end, in_sentence[sentence])
    counts = (lambda match: not match["writer"]) if is_done_to_someone else bool
    if not any(map(counts, near)) and (not evidence or len(words.split()) <= MOST_SHORT_WORDS):
        near = list(known.people.finditer(words))
    return list(filter(counts, near))


def _sentence(words: str, stops: list[re.Match[str]], start: int, end: int) -> tuple[int, int]:
    """Where the sentence around a span starts and ends."""
    before, after = bisect_right(stops, start, key=re.Match.end), bisect_left(stops, end, key=re.Match.start)
    return stops[before - 1].end() if before else 0, stops[after].start() if after < len(stops) else len(words)


def _subject_of(words: str, start: int, end: int, people: list[re.Match[str]]) -> list[re.Match[str]]:
    """Of its sentence's `people`, the last up to the end of an insult, or else the first just after it, or nobody."""
    if not words[start:end].strip():
        return []
    at = bisect_left(people, end, key=re.Match.start)
    if at and len(words[people[at - 1].end() : start].split()) <= WORDS_BEFORE:
        return [people[at - 1]]
    return [person for person in people[at : at + 1] if len(words[end : person.start()].split()) <= WORDS_AFTER]


def _aim(person: re.Match[str], reader: Aim, is_done_to_someone: bool) -> Aim | None:
    """An insult to the reader's family is about them, but a threat to them is aimed at the reader."""
    if person["mention"]:
        return _mention(MENTION.findall(person[0])[0])
    if person["reader"] or (person["relative"] and is_done_to_someone):
        return reader
    return Aim("opening_post") if person["poster"] else None


def _mention(name: str) -> Aim:
    return Aim("mention", name.replace("\\", "").lower() if name.strip("\\_") else None)
