import re

import pytest
from support.browser import LAPTOP, PHONE
from support.forum import DISTRESS, THREAT, VICTIM, raid, said, store
from support.hostile import AUTHORS, LINKS, MARKUP, NAMES, NAMING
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
    assert (page.texts("#queue .attack code"), page.texts(".community bdi")) == (["help"], ["school"])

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
    assert page.texts("#highest-rates bdi")[0] == "rough"
    assert "rough" not in page.texts("#most-flags bdi")
    assert page.texts("figure.rate .y-axis span") == ["6%", "3%", "0%"]
    assert page.texts("figure.volume :is(.y-axis, .x-axis) span") == ["4,000", "2,000", "0", "2024-01-01", "2024-01-03"]
    heights = [bar.rect["height"] for bar in page.all("figure.rate i")]
    assert [6 * height / heights[2] for height in heights] == pytest.approx([4, 100 * 94 / 2210, 6], abs=0.1)
    assert (len(page.all("figure.rate .thin")), len(page.all("#most-flags .spark"))) == (1, 15)
    assert "too few flags" in page.texts("#most-flags .community")[0]
    assert page.fits(PHONE)
