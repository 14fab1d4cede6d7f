"""Lists classes of words, such as "violence" and "praise", spelled as the tokeniser spells them.

Sequences of classes, such as "intent, violence, you", let a model generalise to words that it never saw in training.
A model stores the hashes of these words, so a change here takes effect at the next training.
"""

# A class's number is its position in `WORD_CLASSES`, counted from 1. The first four classes say whom a word points at.
NOBODY, YOU, SELF, THIRD_PERSON, OTHERS, NAME_CALLING, DEMEANING = range(7)
WORD_CLASSES = {
    "you": """you your yours youre youll youve youd yourself yourselves u ur urself ya yall
        tu tus te ti eres usted ustedes du dich dir dein deine deinen deiner bist voce voces vc vcs teu tua""",
    "self": "i im ive id me my myself ill imma estoy ich mich sou",
    "third person": "he hes him his himself she shes her herself guy dude op author commenter",
    "others": "it its this that thats they theyre them their these those we people",
    "name-calling": """idiot moron imbecile loser fool clown jerk asshole arsehole dumbass jackass dipshit prick dick
        dickhead twat cunt bitch bastard scumbag scum douchebag douche creep coward liar hypocrite cretin halfwit dimwit
        nitwit buffoon wanker tosser pig slob freak parasite lowlife degenerate disgrace embarrassment shithead fuckwit
        motherfucker fucker whore slut skank retard psycho muppet numbskull bonehead simpleton dunce maggot troll fraud
        ignoramus pillock knobhead bellend weirdo hack bigot pervert lunatic dumbfuck asshat dolt oaf vermin filth trash
        garbage faggot fag cuck incel shill sociopath narcissist airhead dweeb wimp pussy slimeball cockroach leech
        idiots morons losers assholes fools cunts bitches bastards retards""",
    "demeaning": """stupid stupidest dumb dumbest dumber pathetic worthless useless disgusting ugly ugliest brainless
        idiotic moronic ignorant clueless incompetent vile repulsive spineless braindead retarded delusional
        insufferable hideous dense illiterate obnoxious despicable revolting gutless witless witted talentless filthy
        arrogant deranged unlovable loathsome contemptible pitiful cowardly mindless daft stupidity idiocy ignorance""",
    "swearing": "fuck fucking fuckin fucked fck fuk shit shitty damn goddamn bloody hell crap piss ass arse",
    "dismissal": "shut stfu gtfo kys screw crawl",
    "violence": """kill killed murder murdered stab stabbed shoot strangle strangled choke choked rape raped gut bury
        buried burn torch torture cripple smash smashed slap punch punched stomp slit slash snap crush bash batter maim
        wring rip drown throttle butcher slaughter behead lynch hang beaten beating beat hurt break broken kick kicked
        knock drag dragged carve skin poison destroy ruin mutilate pummel thrash""",
    "death": "die dies dead dying death funeral grave coffin corpse morgue rot bleed bleeding blood ambulance ditch",
    "body": """legs leg neck face skull arms arm jaw throat teeth knees kneecaps fingers nose spine bones bone ribs
        tongue guts brains mouth""",
    "weapon": "gun guns knife blade bullet bullets bat rifle shotgun crowbar axe machete noose rope petrol acid fist",
    "intent": "will gonna going wont swear promise",
    "pursuit": "find hunt track catch coming watching follow waiting",
    "home": "house home address door family kids wife children daughter live sleep",
    "dread": "regret suffer scream beg pay afraid scared disappear hide warning alive",
    "wish": "hope wish deserve deserves should",
    "negation": "not dont never arent isnt no stop nobody cant",
    "report": "said say saying says called calling call calls told telling tell wrote",
    "praise": """love loved great amazing awesome brilliant beautiful proud congrats congratulations thanks thank
        wonderful lovely kind legend genius incredible best good luck happy""",
    # This is the tokeniser's placeholder for @name. It is not in "you", because X puts mentions before every reply.
    "mention": "\x02",
}
LISTED_WORDS = frozenset(" ".join(WORD_CLASSES.values()).split())
NEGATION = list(WORD_CLASSES).index("negation") + 1
REPORT = list(WORD_CLASSES).index("report") + 1

# `joined_words.py` splits a phrase without spaces, such as "shutupmoron", into these words and those above.
LINKING_WORDS = """a an the are is am r be of off up go to and so such big fat little real total absolute complete piece
    face head hole bag get lost eat suck sucks mom mum just all like look"""
