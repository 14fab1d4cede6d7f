from support.browser import LAPTOP, PHONE
from support.hostile import AUTHORS, LINKS, MARKUP, NAMES, hostile_table
from support.samples import ROOT


def fits_every_screen(tab):
    for screen in LAPTOP, PHONE:
        tab.set_viewport_size(screen)
        assert tab.evaluate("document.documentElement.scrollWidth") <= screen["width"]


def test_hostile_comments_and_names_show_as_text(page, cli, warehouse, tmp_path):
    cli("run", hostile_table(tmp_path / "forum.csv"), "--warehouse", warehouse)
    for name, options in ("hidden", []), ("named", ["--show-names"]):
        cli("report", "--warehouse", warehouse, "--out", tmp_path / f"{name}.html", *options)
        page.goto((tmp_path / f"{name}.html").as_uri())
        assert page.locator("body :is(script, img, svg, style, [onmouseover])").count() == 0
        attacks = page.locator("#incidents .attack .text").all_inner_texts()
        assert [MARKUP in text and "\u202e" not in text for text in attacks] == [True] * 3
        links = page.eval_on_selector_all("#incidents a", "links => links.map(a => a.getAttribute('href'))")
        if options:
            assert page.locator("#incidents .attack b").all_inner_texts() == AUTHORS
            assert links == LINKS[1:]
        else:
            assert not any(name in page.content().lower() for name in NAMES)
            assert links == LINKS[1:2]
        fits_every_screen(page)


def test_the_demo_shows_charts_an_incident_of_each_kind_and_a_queue(page, cli, warehouse, tmp_path):
    cli("run", ROOT / "docs/sample", "--warehouse", warehouse)
    cli("report", "--warehouse", warehouse, "--out", tmp_path / "report.html", "--top", 4)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".kind").all_inner_texts() == ["Pursuit", "Pile-on", "Feud"]
    heights = [bar.bounding_box()["height"] for bar in page.locator(".volume i").all()]
    page.get_by_text("The figures by day").click()
    volumes = [int(cell) for cell in page.locator("details td:nth-child(2)").all_inner_texts()]
    assert (len(volumes), sum(volumes)) == (5, 58)
    assert [round(height / max(heights) * max(volumes)) for height in heights] == volumes
    page.get_by_role("link", name="Review queue").click()
    assert page.evaluate("scrollY") > 0
    assert page.locator("#queue li:has(.context):has(mark):has(a)").count() == 4
    fits_every_screen(page)
