from pathlib import Path

import pytest
from msgspec.structs import replace
from selenium.webdriver import Keys
from support.browser import LAPTOP, PHONE, Tab
from support.raters import read_sheet
from support.samples import comment, post
from support.scored import scored_warehouse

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


def saved(tab):
    return [(row["verdict"], row["categories"]) for row in read_sheet(tab.download("#save"))]


def test_votes_and_categories_by_key_survive_a_reload_and_are_imported(page, sheet, analyst, query):
    begin(page, sheet)
    assert "abuse aimed at a person" in page.one("#definition").text
    page.actions().key_down(Keys.CONTROL).send_keys("y").key_up(Keys.CONTROL).perform()
    page.press(Keys.RIGHT, "2", "1", "3", "3", "y", "n")
    page.open(sheet.with_suffix(".html"))
    assert page.texts("#count") == ["3 of 3"]
    page.press(Keys.LEFT)
    assert page.texts("[aria-pressed=true]") == ["N No"]
    page.press("U", "n", "y")
    assert "All 3 are labelled" in page.one("#done").text
    assert analyst.report(page.download("#save"))["raters"] == {RATER.casefold(): 3}
    assert [(row["verdict"], row["categories"]) for row in query("FROM labels ORDER BY item")] == [
        *(("yes", ["insult", "threat"]), ("unsure", None), ("no", None))
    ]

    page.one("#switch").click()
    begin(page, sheet, "Bo")
    assert page.texts("#count") == ["1 of 3"]


def test_neither_a_double_click_nor_space_votes_on_an_unseen_comment(page, sheet):
    begin(page, sheet)
    page.actions().double_click(button := page.one("[data-verdict=yes]")).perform()
    page.wait_for(button.is_enabled)
    page.press(" ", Keys.ENTER)
    assert saved(page) == [("yes", "")]


def test_a_correction_in_one_tab_is_kept_by_another_and_beats_an_older_file(page, sheet, analyst, query):
    begin(page, sheet)
    page.press("y")
    older = page.download("#save")
    second = Tab(page.driver).open(sheet.with_suffix(".html"))
    second.press(Keys.LEFT, "n")
    second.close()
    page.front().press("u")
    analyst.report(page.download("#save"))
    analyst.report(older)
    assert [row["verdict"] for row in query("FROM labels ORDER BY item")] == ["no", "unsure"]


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_markup_is_shown_as_text_with_the_raters_name_on_the_screen(page, sheet, screen):
    begin(page, sheet, screen=screen)
    for row in read_sheet(sheet):
        assert row["text"] in HOSTILE
        assert page.one(".judged p").get_attribute("textContent") == row["text"]
        assert page.one("article p").text.startswith(HOSTILE[1])
        assert page.all("main :is(img, script, style), #signed b b") == []
        assert page.fits(screen)
        assert 0 <= page.box("#signed")["top"] < page.box(".judged")["top"] < page.box("footer")["top"]
        page.wait_for((button := page.one("[data-verdict=yes]")).is_enabled)
        button.click()


def test_a_browser_without_storage_warns_and_still_saves(page, sheet):
    page.open(sheet.with_suffix(".html"))
    page.run("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused') } })")
    page.one("#rater").send_keys(RATER, Keys.ENTER)
    page.press("yn")
    assert page.one("#unkept").is_displayed()
    assert saved(page) == [("yes", ""), ("no", "")]
