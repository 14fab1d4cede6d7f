"""Defines patterns for the words that say whom a sentence is about, such as "you" and "she", in several languages.

`features.context.targets` uses them to find whom an attack is aimed at.
"""

import re
from typing import NamedTuple

NAME = r"(?:[\w-]|\\_)+"  # A user's name. Reddit's editor puts a backslash before each underscore.
MENTION = re.compile(rf"(?<![\w/])(?:@|/?[uU]/)({NAME})")  # @name, u/name or /u/name.
_RELATION = (
    "mom|mum|mother|dad|father|parent|family|brother|sister|wife|husband|partner|ex|bf|gf|boyfriend|girlfriend|friend"
    "|roommate|neighbou?r|landlord|boss|manager|coworker|colleague|teacher|prof|professor|advis[eo]r|supervisor|pi"
)


class PersonWords(NamedTuple):
    """The two patterns of one language."""

    # This matches a word or phrase for a person. The name of the group that matched says which person:
    #   mention   a named user, as in "@sam"
    #   writer    the comment's author, as in "I am"
    #   relative  somebody close to the reader, as in "your sister"
    #   other     a third person, as in "she" or "my boss"
    #   poster    the author of the thread's opening post, "OP"
    #   reader    the person spoken to, as in "you"
    people: re.Pattern[str]
    # This matches a word such as "it", "that" or "is". Such a word shows that the sentence names what it is about
    # ("That is stupid"), unlike a bare insult ("Stupid!"), which may be meant for the reader.
    subject: re.Pattern[str]


def _compile_patterns(reader: str, writer: str, relative: str, other: str, subject: str) -> PersonWords:
    """Compiles one language's patterns. Each argument is a regex of alternatives, as `PersonWords` describes."""
    # The first group that matches wins. `reader` is last, so that "your sister" is not matched as "your".
    groups = {"writer": writer, "relative": relative, "other": other, "poster": "op(?!-)", "reader": reader}
    words = "|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items())
    return PersonWords(
        re.compile(rf"(?ix)(?<!\w)(?:(?P<mention>{MENTION.pattern})|(?:{words})\b)"),
        re.compile(rf"(?i)\b(?:{subject})\b"),
    )


# The keys are ISO 639-1 codes. All patterns but `subject` are in verbose mode, so a literal space is escaped.
# A denial such as "you are not an idiot" does not insult the reader, so "you are not an" is listed under `other`.
# Spanish and Portuguese often omit the pronoun, so verb forms such as "eres" (you are) and "sou" (I am) are listed too.
PERSON_WORDS = {
    "en": _compile_patterns(
        # A command such as "stfu" or "shut up" speaks to the reader without a "you". After "to" it does not count,
        # because it is then meant for somebody else, as in "tell him to shut up".
        reader=r"""you|your|yours|yourself|youre|ya|u|ur|(?<!\bto\ )(?:stfu|gtfo|kys
            |(?:fuck|piss)\ off|get\ (?:out|lost|fucked)|shut\ (?:the\ \w+\ )?up|go\ (?:to\ hell|away|die))""",
        writer=r"i['’]?m|i\ am|myself",
        relative=rf"(?:your|ur)\s+(?:{_RELATION}|guy|dude|man|woman|girl|person)s?",
        other=rf"""(?:the|this|that|my)\s+(?:{_RELATION}|guy|dude|man|woman|girl|person)s?
            |he|hes|him|his|she|her|they|them|their|someone|people
            |(?:you(?:['’]?re|\ are)?|ur)\s+(?:not|aren['’]?t)\s+an?""",
        subject="these|those|this|that|is|are|was|were|has|it",
    ),
    "es": _compile_patterns(
        reader=r"""t[uú]|tus|te|ti|contigo|usted(?:es)?|uds?|vos|vosotr[oa]s|eres|sos|sois|estás|tienes
            |tenés|pareces|das|c[aá]ll[aá]te|vete|l[aá]rgate|mu[eé]rete|m[aá]tate|j[oó]dete
            |(?:mat|viol|peg|busc|encontr|revent)arte""",
        writer="soy|estoy",
        relative=r"tus?\s+(?:herman[oa]|novi[oa]|amig[oa]|profesora?|jef[ea]|familia)s?",
        other=r"""él|ellas?|ellos|alguien|la\ gente|no\ eres\ una?
            |es[et]?[ea]?\s+(?:t[ií][oa]|tip[oa]|chic[oa]|hombre|mujer)""",
        subject="es|son|era|fue|está|están|esto|eso|este|esta|ese|esa",
    ),
    "de": _compile_patterns(
        # Only the capital letter tells the formal "you" from "she" and "they".
        reader=r"""du|dich|dir|dein(?:e[mnrs]?)?|euch|eure[mnrs]?|ihr\ seid|seid\ ihr|bist
            |halt['’]?s?\ (?:die\ )?(?:maul|fresse|klappe)|(?-i:Sie|Ihnen|Ihre?[mnrs]?)""",
        writer=r"ich\ bin|bin\ ich",
        relative=r"deine?\s+(?:bruder|schwester|freund(?:in)?|lehrer(?:in)?|chef(?:in)?|familie)",
        other=r"""er|ihn|ihm|seine?[mnrs]?|(?-i:sie|Sie\ (?:ist|hat|war))|jemand|leute
            |d(?:ies)?er\ (?:typ|mann|kerl)|du\ bist\ keine?""",
        subject="ist|sind|war|waren|hat|das|es|diese[mnrs]?",
    ),
    "pt": _compile_patterns(
        reader=r"""voc[eê]s?|vcs?|c[eê]|tu|te|ti|contigo|teus?|tuas?|seus?|suas?|és
            |cal[ae]\ a\ boca|vai\ (?:se|tomar|pro|pra)|vtnc|vsf""",
        writer="sou|estou",
        relative=r"(?:seu|sua|teu|tua)\s+(?:irmão?|namorad[oa]|amig[oa]|professora?|chefe|família)",
        other=r"""el[ea]s?|del[ea]s?|alguém|ess[ea]\s+(?:cara|mina|homem|mulher|menin[oa])
            |(?:voc[eê]|vc|tu)\ não\ é\ uma?""",
        subject="é|são|era|foi|está|tá|isso|isto|esse|essa",
    ),
    "tr": _compile_patterns(
        # The suffix -sin and its variants mean "you are", as in "kötüsün" (you are bad).
        reader=r"sen(?:i|in|den|inle|de)?|sana|siz(?:e|i|in|den)?|\w{3,}s[ıiuü]n(?:[ıiuü]z)?|defol|siktir",
        writer="ben|kendimi",
        relative="kardeşin|sevgilin|arkadaşın|ailen",
        other=r"onu|ona|onun|onlar\w*|bunlar\w*|bu\ (?:adam|kadın|kız|herif)\w*",
        subject="bu|şu|o",
    ),
}
