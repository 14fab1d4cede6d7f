from pathlib import Path

import pytest
from msgspec.structs import replace
from support.browser import LAPTOP, PHONE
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


def begin(tab, sheet, rater=RATER):
    tab.goto(sheet.with_suffix(".html").as_uri())
    tab.get_by_label("Your name").press_sequentially(rater)
    tab.keyboard.press("Enter")


def saved(tab, folder):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save votes").click()
    download.value.save_as(folder / "votes.csv")
    return folder / "votes.csv"


def test_votes_by_key_survive_a_reload_and_are_imported(page, sheet, analyst, query):
    begin(page, sheet)
    assert "abuse aimed at a person" in page.inner_text("#definition")
    for key in "ArrowRight", "Control+y", "y", "n":
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#count") == "3 of 3"
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("[aria-pressed=true]") == "N No"
    for key in "U", "n", "y":
        page.keyboard.press(key)
    assert "All 3 are labelled" in page.inner_text("#done")
    assert analyst.report(saved(page, analyst.folder))["raters"] == {RATER.casefold(): 3}
    assert [row["verdict"] for row in query("FROM labels ORDER BY item")] == ["yes", "unsure", "no"]

    page.get_by_role("button", name="Change rater").click()
    begin(page, sheet, "Bo")
    assert page.inner_text("#count") == "1 of 3"


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_markup_is_shown_as_text_within_the_screen(page, sheet, size):
    page.set_viewport_size(size)
    begin(page, sheet)
    for row in read_sheet(sheet):
        assert row["text"] in HOSTILE
        assert page.text_content(".judged p") == row["text"]
        assert page.text_content("article p").startswith(HOSTILE[1])
        assert page.locator("main :is(img, script, style), #signed b b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.locator(".judged").bounding_box()["y"] < page.locator("footer").bounding_box()["y"]
        page.get_by_role("button", name="Harassment").click()


def test_a_browser_without_storage_warns_and_still_saves(page, sheet, tmp_path):
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused') } })")
    begin(page, sheet)
    page.keyboard.type("yn")
    assert page.is_visible("#unkept")
    assert [row["verdict"] for row in read_sheet(saved(page, tmp_path))] == ["yes", "no"]
