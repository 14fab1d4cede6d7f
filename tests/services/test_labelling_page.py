import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from selenium.webdriver import Keys
from support.browser import LAPTOP, SMALL_PHONE, Tab
from support.forum import THREAT, raid, said, store
from support.raters import read_sheet
from support.samples import DAY, comment, post
from support.scored import scored_warehouse

from threadsift.analysis.definitions import DEFINITIONS

HOSTILE = [
    "</script><script>alert(1)</script>",
    '<img src="http://127.0.0.1:9/x" onerror="alert(2)"><!-- {{ 7 * 7 }} &amp;',
    "<style>body { display: none }</style>\u2028" + "w" * 400,
]
RATER = 'Zoë "<b>Z</b>", jr'


@pytest.fixture
def sheet(analyst):
    replies = [replace(comment(str(n), text, "p", n + 1), author=HOSTILE[0] + str(n)) for n, text in enumerate(HOSTILE)]
    scored_warehouse(analyst.warehouse, [post(HOSTILE[1] + "\nMore." * 100), *replies], [None, 0.1, 0.5, 0.9])
    return Path(analyst.draw())


def begin(tab, sheet, rater=RATER, screen=LAPTOP):
    tab.open(sheet.with_suffix(".html"), screen).one("#rater").send_keys(rater, Keys.ENTER)


def vote(tab, *keys):
    """Presses each key once the page has rested."""
    for key in keys:
        tab.wait_for(lambda: not tab.all("footer[aria-busy=true]"))
        tab.press(key)


def saved(tab):
    return [(row["verdict"], row["categories"]) for row in read_sheet(tab.download("#save"))]


def test_votes_and_categories_by_key_survive_a_reload_and_are_imported(page, sheet, analyst, query):
    begin(page, sheet)
    page.actions().key_down(Keys.CONTROL).send_keys("y").key_up(Keys.CONTROL).perform()
    vote(page, Keys.RIGHT, "2", "1", "3", "3", "y", "n")
    page.open(sheet.with_suffix(".html"))
    assert page.texts("#count") == ["3 of 3"]
    page.press(Keys.LEFT)
    assert page.texts("[aria-pressed=true]") == ["N No"]
    vote(page, "U", "n", "y")
    assert "All 3 are labelled" in page.one("#done").text
    assert page.texts("#save") == ["Save (3 unsaved)"]
    assert analyst.report(page.download("#save"))["raters"] == {RATER.casefold(): 3}
    assert page.texts("#save") == ["Saved"]
    assert [(row["verdict"], row["categories"]) for row in query("FROM labels ORDER BY item")] == [
        *(("yes", ["insult", "threat"]), ("unsure", None), ("no", None))
    ]

    page.one("#switch").click()
    begin(page, sheet, "Bo")
    assert page.texts("#count") == ["1 of 3"]


def test_no_double_tap_or_press_votes_on_an_unseen_comment(page, sheet):
    page.open(sheet.with_suffix(".html")).one("#rater").send_keys(RATER)
    # In one script, no timer can run between the two halves.
    page.run("for (const id of ['#who button', '[data-verdict=no]']) document.querySelector(id).click()")
    assert page.texts("#count") == ["1 of 3"]
    page.wait_for(page.one("[data-verdict=yes]").is_enabled)
    page.run("for (const key of 'yy') document.dispatchEvent(new KeyboardEvent('keydown', { key }))")
    page.wait_for((button := page.one("[data-verdict=unsure]")).is_enabled)
    page.run("arguments[0].click(); arguments[0].click()", button)
    vote(page, " ", Keys.ENTER)
    assert saved(page) == [("yes", ""), ("unsure", "")]


def test_each_tab_keeps_its_own_rater_through_a_reload(page, sheet):
    begin(page, sheet, "Al")
    vote(page, "y")
    second = Tab(page.driver)
    begin(second, sheet, "Bo")
    vote(second, "n", "n")
    second.close()
    page.front().open(sheet.with_suffix(".html"))
    assert (page.texts("#signed b"), saved(page)) == (["Al"], [("yes", "")])


def test_a_correction_in_one_tab_is_kept_by_another_and_beats_an_older_file(page, sheet, analyst, query):
    begin(page, sheet)
    vote(page, "y")
    older = page.download("#save")
    second = Tab(page.driver)
    begin(second, sheet)
    vote(second, Keys.LEFT, "n")
    second.close()
    vote(page.front(), "u")
    analyst.report(page.download("#save"))
    analyst.report(older)
    assert [row["verdict"] for row in query("FROM labels ORDER BY item")] == ["no", "unsure"]


def test_what_counts_is_a_key_away_and_a_no_drops_the_attacks(page, sheet):
    begin(page, sheet)
    vote(page, "?", "y")
    assert all(definition.it_is in page.one("#definition").text for definition in DEFINITIONS)
    vote(page, "?", "1", "4", "5", "y", Keys.LEFT, "n")
    assert saved(page) == [("no", "distress")]


@pytest.mark.parametrize("screen", [LAPTOP, SMALL_PHONE], ids=["laptop", "phone"])
def test_markup_is_shown_as_text_and_no_bar_covers_the_comment(page, sheet, screen):
    begin(page, sheet, screen=screen)
    for row in read_sheet(sheet):
        assert row["text"] in HOSTILE
        assert page.one(".judged p").get_attribute("textContent") == row["text"]
        assert page.one("article p").get_attribute("textContent").startswith(HOSTILE[1])
        assert page.all("main :is(img, script, style), #signed b b") == []
        assert page.fits(screen)
        assert page.box("header")["bottom"] <= page.box(".judged")["top"] < page.box("footer")["top"]
        page.run("document.querySelector('main').scrollTo(0, 1e6)")
        assert (
            page.box(".judged")["bottom"]
            <= page.box("footer")["top"]
            < page.box("footer")["bottom"]
            < screen["height"] + 1
        )
        page.wait_for((button := page.one("[data-verdict=yes]")).is_enabled)
        button.click()


def test_a_browser_without_storage_warns_and_still_saves(page, sheet):
    page.open(sheet.with_suffix(".html"))
    page.run("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused') } })")
    page.one("#rater").send_keys(RATER, Keys.ENTER)
    vote(page, "y", "n")
    assert 0 <= page.box("#unkept")["top"] < page.box("#unkept")["bottom"] < LAPTOP["height"]
    assert saved(page) == [("yes", ""), ("no", "")]


def test_the_queue_is_decided_on_its_page_with_undo(page, analyst, warehouse, tmp_path):
    store(
        warehouse, [*raid(), said("=zed_q9-1", HOSTILE[1], 0.55, by="zed_q9", at=DAY + 99, url="javascript:alert(1)")]
    )
    analyst.run("queue", "--out", path := tmp_path / "queue.html")
    begin(page, path)
    assert page.texts(".judged p, .reason") == [THREAT, "threat 0.90", "score 0.60"]
    assert "Nobody here can stand you, clown." in page.texts("article:not(.judged) p")
    vote(page, "y", "n", "z", Keys.RIGHT)
    assert page.texts(".judged summary") == ["48 near copies. A decision covers them too."]
    vote(page, "y", Keys.RIGHT)
    assert (page.texts(".judged p"), page.all("main :is(a, img)")) == ([HOSTILE[1]], [])
    vote(page, "n")
    assert "51 new" in analyst.run("import-labels", page.download("#save"))

    def waiting():
        return [row["comment_id"][:3] for row in json.loads(analyst.run("queue", "--format", "json"))]

    assert waiting() == ["hel", "oth"]
    vote(page, "z")
    analyst.run("import-labels", page.download("#save"))
    assert waiting() == ["hel", "oth", "id-"]
