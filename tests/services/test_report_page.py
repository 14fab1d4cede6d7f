import re

import pytest
from support.browser import LAPTOP, PHONE
from support.forum import DISTRESS, THREAT, VICTIM, raid, said, store
from support.hostile import AUTHORS, LINKS, MARKUP, NAMES, NAMING
from support.raters import write_sheet
from support.samples import DAY, INSULT


@pytest.fixture
def report(page, analyst, tmp_path):
    def show(*args):
        analyst.run("report", "--out", path := tmp_path / f"{len(list(tmp_path.glob('*.html')))}.html", *args)
        page.open(path)

    return show


def test_hostile_comments_and_names_show_as_text(page, report, warehouse):
    text, style = f"{INSULT}\n> {MARKUP}\u202e", "</style><style>*{display:none}</style>"
    rows = [said("t3_p", f"{MARKUP} {NAMING} {'w' * 3000}", by=VICTIM, thread="t3_p", community=f"u_{VICTIM}")]
    rows += [
        said(f"<b>{n}", text, 0.9, by=author, to=VICTIM, at=n + 1, thread="t3_p", url=link, community=style)
        for n, (author, link) in enumerate(zip(AUTHORS, LINKS, strict=True))
    ]
    store(warehouse, rows)
    for options in [], ["--show-names"]:
        report(*options)
        assert page.all("body :is(script, img, svg, style, [onmouseover], code b)") == []
        assert [MARKUP in text and "\u202e" not in text for text in page.texts("#incidents .attack .text")] == [
            True
        ] * 3
        links = [link.get_dom_attribute("href") for link in page.all("#incidents .attack a")]
        if options:
            assert (page.texts("#incidents .attack b"), links) == (AUTHORS, LINKS[1:])
        else:
            assert [name for name in NAMES if name in page.driver.page_source.lower()] == []
            assert links == LINKS[1:2]
        assert page.fits(LAPTOP)
        assert page.fits(PHONE)


def test_no_name_of_anyone_in_the_thread_leaks_and_no_word_is_taken_for_one(page, report, warehouse):
    rows = [said(f"by{n}", by=name) for n, name in enumerate(["marigold", "O'Brien", "you"])]
    store(warehouse, [*rows, said("a", "@john.doe Marigold and O’Brien, you are idiots.", 0.9, at=DAY)])
    report("--day", "2024-01-02")
    assert re.sub("user-[0-9a-f]{8}", "X", page.texts("#queue .text")[0]) == "@X X and X, you are idiots."


def test_the_page_opens_with_the_threat_and_its_filters_work(page, report, warehouse):
    long = said("long", f"&#x200B;\n\nClown.{' And so on.' * 100} The end.", 0.7, "insult", at=DAY)
    store(
        warehouse,
        [*raid(), long, *(said(f"f{n}", "…", None, language=code) for n, code in enumerate(["fr", "fr", "hi"]))],
    )
    report()
    for screen in LAPTOP, PHONE:
        assert page.fits(screen)
        assert page.box("#urgent .lead")["bottom"] < screen["height"]
    assert page.texts("#urgent .brief") == page.texts("#queue .attack .text")[:2] == [THREAT, DISTRESS]
    assert page.texts("#queue .attack code") == ["threat", "help", "c0", "other", "long"]
    assert "49 near copies" in page.one("#queue-3").text
    page.one("#queue-3 .copies summary").click()
    assert re.search(r"The others: c1, .* and 28 more", page.one("#queue-3").text)
    assert "52 flags by 52 people" in page.one("#threads").text
    assert THREAT in page.texts("#incidents .text")
    assert page.texts("#threads .brief") == ["My first loaf"]
    assert "50 attacks from 50 people" in page.texts("#people .lead")[0]
    assert re.search(r"3 comments were left unread.*fr \(2\), hi \(1\)\.", page.one("#unread").text)

    assert not re.search("The end|x200B", page.one("#queue-5").text)
    page.one("#queue-5 summary").click()
    assert page.one("#queue-5").text.count("Clown.") == page.one("#queue-5").text.count("The end.") == 1

    page.choose("#category", "Threat")
    assert (page.texts("#queue .attack code"), len(page.texts("#incidents article"))) == (["threat"], 1)
    page.choose("#community", "school")
    assert page.texts("#queue li, #incidents article") == []
    page.choose("#category", "All categories")
    assert page.texts("#queue .attack code, #incidents .rest") == ["help", "None."]
    assert page.texts("#queue .attack .by")[0].endswith("distress 0.90")

    report("--community", "school")
    assert (page.texts("#queue .attack code"), page.texts("dd")[:3]) == (["help"], ["0", "1", "0"])


def test_an_incident_reads_as_the_conversation_did_on_the_days_asked_for(page, report, warehouse):
    rows = [said("p", "Loaf", by=VICTIM), said("v1", "Rye.", by=VICTIM, at=1), said("v2", "Spelt.", by=VICTIM, at=2)]
    rows += [said(f"old{n}", INSULT, 0.9, to=VICTIM, at=10 + n) for n in range(12)]
    rows += [
        said(f"a{n}", INSULT, 0.9, to=VICTIM, parent=parent, at=DAY + n) for n, parent in enumerate(["v2", "v1", "v2"])
    ]
    store(warehouse, rows)
    report("--day", "2024-01-02")
    assert page.texts("#incidents .turn code") == ["v1", "v2", "a0", "a1", "a2"]
    assert [re.findall("“(.*)”", turn) for turn in page.texts("#incidents .attack")] == [[], ["Rye."], ["Spelt."]]
    assert "has the other 12" in page.one("#incidents article").text


def test_charts_have_axes_and_a_small_community_with_a_high_rate_is_shown(page, report, warehouse):
    def day(community, number, flags, comments):
        ids = (f"{community}-{number}-{n}" for n in range(comments))
        return [
            said(id, id, 0.9 if n < flags else 0.1, at=number * DAY, community=community) for n, id in enumerate(ids)
        ]

    rows = [row for n in range(22) for number in (0, 1) for row in day(f"large{n}", number, 4, 100)]
    store(warehouse, [*rows, *day("rough", 1, 6, 10), *day("rough", 2, 1, 1)])
    report()
    assert page.texts("#highest-rates .name")[0] == "rough"
    assert "rough" not in page.texts("#most-flags .name")
    assert page.texts("figure.rate .y-axis span") == ["6%", "3%", "0%"]
    assert page.texts("figure.volume :is(.y-axis, .x-axis) span") == ["4,000", "2,000", "0", "2024-01-01", "2024-01-03"]
    heights = [bar.rect["height"] for bar in page.all("figure.rate i")]
    assert [6 * height / heights[2] for height in heights] == pytest.approx([4, 100 * 94 / 2210, 6], abs=0.1)
    assert (len(page.all("figure.rate .thin")), len(page.all("#most-flags .periods"))) == (1, 15)
    assert "too few flags" in page.texts("#most-flags .community")[0]
    assert page.fits(PHONE)


def days_of(source, community, flags_by_day, first=0, comments=100):
    """Its flags are no copies of each other."""
    return [
        said(id, "".join(chr(97 + int(digit)) + "x" for digit in f"{day}{n:03}"), score, at=day * DAY, **place)
        for place in [{"source": source, "community": community}]
        for day, flags in enumerate(flags_by_day, first)
        for n in range(comments)
        for id, score in [(f"{community}{day}-{n}", 0.9 if n < flags else 0.1)]
    ]


def test_each_filter_has_its_own_rows_and_says_how_many_more_there_are(page, report, warehouse):
    threats = [said(f"t{n}", THREAT, 0.9, "threat", thread=f"thread{n}", source="chat") for n in range(8)]
    hate = said("hate", "Vermin.", 0.1, "identity_attack", source="forum", community="small")
    store(warehouse, [*threats, *days_of("forum", "small", [30]), hate])
    report("--top", 5)
    assert page.texts("#queue .rest") == ["threadsift queue has 34 more comments."]
    page.choose("#community", "small")
    shown = len(page.texts("#queue li"))
    assert (shown >= 5, page.texts("#queue .rest")) == (True, [f"threadsift queue has {31 - shown} more comments."])
    assert set(page.texts("#queue .source")) == {"forum"}
    page.choose("#category", "Identity attack")
    assert page.texts("#queue :is(.attack code, .rest)") == ["hate"]
    page.choose("#community", "All of chat")
    assert page.texts("#queue :is(.attack code, .rest)") == ["None."]


def test_each_source_has_its_own_figures_days_and_warnings(page, report, warehouse):
    old = days_of("chat", "calm", [5] * 6) + days_of("chat", "calm", [120], first=6, comments=200)
    store(warehouse, [*old, *days_of("forum", "rough", [2, 2, 20, 20], first=400)])
    report()
    assert page.texts("#sources td:nth-child(3)") == ["150", "44"]
    assert page.texts("figure.volume .x-axis span")[-2:] == ["2025-02-04", "2025-02-07"]
    assert page.texts("#largest-changes .community")[0].split()[:2] == ["forum", "rough"]
    assert page.texts("#largest-changes .periods")[0].split() == [
        *("2025-02-04", "to", "2025-02-05", "2.00%", "2025-02-06", "to", "2025-02-07", "20.0%")
    ]
    before, after = (bar.rect["width"] for bar in page.all("#largest-changes .meter i")[:2])
    assert after == pytest.approx(10 * before, rel=0.1)
    assert (page.texts("header .warning"), page.fits(PHONE)) == ([], True)
    report("--source", "chat")
    assert "chat on 2024-01-07: a flag rate of 60" in page.texts("header .warning")[0]
    assert set(page.texts(".source")) == {"chat"}


def test_an_excerpt_shows_the_threat_and_a_dismissed_one_is_not_counted(page, report, warehouse, analyst, tmp_path):
    text = f"You clown. {'And so on. ' * 100}{THREAT} {'And so on. ' * 100}"
    spans = [{"category": "threat", "start": text.index("bullet"), "end": text.index("bullet") + 6}]
    rows = [said(id, text, 0.9, "threat", thread=thread) for id, thread in [("a", "123"), ("b", "123"), ("c", "4")]]
    for _, verdict, _ in rows:
        verdict |= {"evidence": [{"start": 4, "end": 9}], "category_evidence": spans}
    store(warehouse, rows)
    analyst.run("import-labels", write_sheet(tmp_path / "no.csv", [{"comment_id": "c", "verdict": "no"}]))
    report()
    assert [THREAT in shown for shown in page.texts("#urgent .brief, #threads .brief, #queue .text")] == [True] * 3
    assert (page.texts("dt")[0], page.texts("dd")[0]) == ("Likely threats besides 1 dismissed", "2")
