import json
import re
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.forum import said, store
from support.samples import DAY, INSULT

# No common word has these letters together, and no key or markup does.
STEMS = st.from_regex(r"(zq|qx|jq)[a-z]{2,5}", fullmatch=True)
SHAPES = ["{a}", "{A}", "{a}_{b}", "{a}77", "{A} {B}", "{a}.{b}", "{A}{B}", "_{a}_", "@{a}", "{a}-{b}", "{A} O'{B}"]
NAMES = st.builds(
    lambda shape, a, b: shape.format(a=a, A=a.title(), b=b, B=b.title()), st.sampled_from(SHAPES), STEMS, STEMS
)


def pages(run, warehouse):
    folder = warehouse.parent / "pages"
    for command in "report", "queue":
        run(command, "--warehouse", warehouse, "--out", folder / f"{command}.html")
    run("sample", "--warehouse", warehouse, "--out", folder)
    return {path.name: path.read_text() for path in folder.iterdir()}


@settings(max_examples=8, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(names=st.lists(NAMES, min_size=6, max_size=6))
def test_no_stored_authors_name_is_anywhere_in_a_page(cli_without_spark, tmp_path, names):
    host, *attackers, stranger, in_link = names
    bare = host.removeprefix("@")
    place = {"community": f"#{bare}", "thread": f"{bare}/1"}
    rows = [said(f"{bare}/1", f"By {host}, for {stranger.upper()}", by=host, at=90 * DAY, **place)]
    for number, name in enumerate(attackers * 2):
        text = f"{INSULT} Ask {stranger.removeprefix('@')}, or https://example.org/{in_link.replace(' ', '%20')}!"
        more = {"by": name, "to": host, "at": 90 * DAY + number, "url": f"https://example.org/{name}", **place}
        rows.append(said(f"{name}-{number}", text, 0.9, "insult", **more))
    rows += [said(f"old{n}", by=name, thread="long ago") for n, name in enumerate([stranger, in_link])]
    warehouse = store(Path(tempfile.mkdtemp(dir=tmp_path)) / "warehouse", rows)
    found = pages(cli_without_spark, warehouse)
    assert len(found) == 4
    assert {name: re.findall(r"(?i).{0,30}(?:zq|qx|jq).{0,20}", page) for name, page in found.items()} == {
        name: [] for name in found
    }


def test_common_words_stay_though_somebody_has_them_for_a_name(warehouse, analyst):
    rows = [said(f"by{n}", by=name, thread="other") for n, name in enumerate(["GOP", "money", "Donald Trump"])]
    store(warehouse, [*rows, said("a", "@GOP The GOP and Trump want money, idiot.", 0.9)])
    (row,) = json.loads(analyst.run("queue", "--format", "json"))
    assert re.sub("user-[0-9a-f]{8}", "X", row["text"]) == "@X The GOP and Trump want money, idiot."
