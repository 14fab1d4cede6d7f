import time

from support.guardian_server import GuardianServer
from support.loopback import section
from support.samples import INSULT, START, reddit_comment
from support.x_server import TOKEN, XServer


def test_one_settings_file_pulls_three_services_and_exports_what_changed(
    bigquery, dataset, cli, query, warehouse, tmp_path, monkeypatch
):
    monkeypatch.setenv("X_BEARER_TOKEN", TOKEN)
    lately = int(time.time()) - START - 3 * 86_400  # Just after midnight, the other sources have rows on yesterday.
    bigquery.load(f"{dataset}.comments", [reddit_comment("a"), reddit_comment("b", INSULT, parent="a", at=1)])
    conf = tmp_path / "settings.toml"

    def night():
        outcome = cli("nightly", "--conf", conf, "--warehouse", warehouse, "--verbose")
        assert TOKEN not in outcome.out + outcome.err
        columns = "source, comment_id, score, flagged, target_key, run_id"
        exported = bigquery.query(f"SELECT {columns} FROM `{dataset}.scores` ORDER BY source, comment_id")
        assert exported == query(f"SELECT {columns} FROM scores ORDER BY source, comment_id")
        return outcome.out

    with XServer() as x, GuardianServer() as guardian:
        x.post(f"@bob {INSULT}", reply_to=x.post("I baked.", ago=4000, author="bob"))
        guardian.discussion("/p/abc12").comment(f"<p>{INSULT}</p>")
        conf.write_text(
            f'[export]\ndestination = "bq://{dataset}.scores"\n{bigquery.toml}\n'
            f'[sources.reddit]\nkind = "bigquery"\ntable = "{dataset}.comments"\n{bigquery.toml}\n'
            + section("x", x.settings(keywords=["idiot"]))
            + section("guardian", guardian.settings(discussions=["abc12"]))
        )
        night()
        assert query(
            "SELECT source, count(*) AS n, count_if(flagged) AS flagged FROM scores GROUP BY 1 ORDER BY 1"
        ) == [{"source": source, "n": 2, "flagged": 1} for source in ("guardian", "reddit", "twitter")]
        bigquery.load(f"{dataset}.comments", [reddit_comment("c", at=lately)])
        assert "Exported 1 rows on 1 day(s)" in night()
