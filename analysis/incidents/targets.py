"""Whom an attack is aimed at, told from its wording. `docs/guides/incidents.md` gives the rule."""

import re
from collections import Counter
from typing import Literal, NamedTuple

NAME = r"(?:[\w-]|\\_)+"  # Reddit's editor escapes underscores.
WORDS_BEFORE, WORDS_AFTER = 8, 4  # How far from an insult its subject may stand.
MOST_BARE_WORDS, MOST_SHORT_WORDS = 6, 30
_MENTION = re.compile(rf"(?<![\w/])(?:@|/?[uU]/)({NAME})")
_OPENING_MENTIONS = re.compile(rf"\s*(?:{_MENTION.pattern}[\s,:]*)+")
_NOT_OWN_WORDS = re.compile(r"(?m)^ *>.*$|https?://\S+")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_RELATION = (
    "mom|mum|mother|dad|father|parent|family|brother|sister|wife|husband|partner|ex|bf|gf|boyfriend|girlfriend|friend"
    "|roommate|neighbou?r|landlord|boss|manager|coworker|colleague|teacher|prof|professor|advis[eo]r|supervisor|pi"
)
_PERSON = re.compile(
    rf"""(?ix)(?P<mention>{_MENTION.pattern})|\b(?:
        (?P<other>(?:your|ur|the|this|that|my)\s+(?:{_RELATION}|guy|dude|man|woman|girl|person)s?
            |he|hes|him|his|she|her|they|them|their|someone|people|i['’]?m|i\ am|myself
            |(?:you(?:['’]?re|\ are)?|ur)\s+(?:not|aren['’]?t)\s+an?)
        |(?P<poster>op(?!-))
        |(?P<reader>you|your|yours|yourself|youre|ya|u|ur|(?<!\bto\ )(?:stfu|gtfo|kys
            |(?:fuck|piss)\ off|get\ (?:out|lost|fucked)|shut\ (?:the\ \w+\ )?up|go\ (?:to\ hell|away|die)))
    )\b"""
)
# With one of these, the sentence has a subject of its own.
_SUBJECT = re.compile(r"(?i)\b(?:these|those|this|that|is|are|was|were|has|it)\b")


class Aim(NamedTuple):
    at: Literal["parent", "mention", "opening_post"]
    name: str | None = None  # Of a mention. None where `forget` has blanked it.


def aim_of(text: str, evidence: list[dict[str, int]] | None, replies_to_comment: bool) -> Aim | None:
    """None where the attack seems to be about somebody outside the thread."""
    words = _NOT_OWN_WORDS.sub(lambda match: " " * len(match[0]), text)
    # Those who are called by name at the start are the "you" of what follows, and not its subject.
    reader = Aim("parent")
    if called := _OPENING_MENTIONS.match(words):
        reader, words = _mention(_MENTION.findall(called[0])[0]), " " * called.end() + words[called.end() :]
    people = [match for span in evidence or [] if (match := _subject_of(words, span["start"], span["end"]))]
    if not people and (not evidence or len(words.split()) <= MOST_SHORT_WORDS):
        people = list(_PERSON.finditer(words))
    if people:
        aims = Counter(_aim(match, reader) for match in people)
        return max(aims, key=lambda aim: (aims[aim], aim is None))
    # X puts the parent's author before every reply, so there an opening mention proves no more than a reply does.
    if called and "@" not in called[0]:
        return reader
    # Under an opening post, a bare insult such as "What a crybaby" is mostly about the post's subject.
    is_bare = len(words.split()) <= MOST_BARE_WORDS and not _SUBJECT.search(words)
    return reader if is_bare and (replies_to_comment or called) else None


def _subject_of(words: str, start: int, end: int) -> re.Match[str] | None:
    """The last person up to the end of an insult, or else the first just after it, within its sentence."""
    first = max((stop.end() for stop in _SENTENCE_END.finditer(words, 0, start)), default=0)
    last = stop.start() if (stop := _SENTENCE_END.search(words, end)) else len(words)
    people = list(_PERSON.finditer(words, first, last)) if words[start:end].strip() else []
    before = [p for p in people if p.start() < end and len(words[p.end() : start].split()) <= WORDS_BEFORE]
    after = [p for p in people if p.start() >= end and len(words[end : p.start()].split()) <= WORDS_AFTER]
    return before[-1] if before else next(iter(after), None)


def _aim(person: re.Match[str], reader: Aim) -> Aim | None:
    if person["mention"]:
        return _mention(_MENTION.findall(person[0])[0])
    return reader if person["reader"] else Aim("opening_post") if person["poster"] else None


def _mention(name: str) -> Aim:
    return Aim("mention", name.replace("\\", "").lower() if name.strip("\\_") else None)
