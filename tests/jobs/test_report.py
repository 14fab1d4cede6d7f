from support.hostile import NAMES, hostile_table
from support.samples import DAY, INSULT, reddit_comment, write_dump

from threadsift.pipeline.upgrades import open_warehouse


def test_a_report_names_its_model_hides_people_and_says_when_it_is_behind(
    cli, cli_without_spark, query, warehouse, tmp_path, model, monkeypatch
):
    def report(*args):
        cli_without_spark("report", "--warehouse", warehouse, "--out", tmp_path / "new/report.html", *args)
        return (tmp_path / "new/report.html").read_text()

    open_warehouse(str(warehouse), create=True)
    assert "no scores yet" in cli("report", "--warehouse", warehouse, code=1).err
    cli("run", hostile_table(tmp_path / "forum.csv"), "--source", "reddit", "--warehouse", warehouse)
    page, (incident,) = report(), query("FROM incidents")
    assert f"<b>standard</b> <code>{model.model_id}</code> scored 2 days" in page
    assert f"3 people attack <bdi>user-{incident['target_key'][:8]}" in page
    assert f"u/user-{incident['target_key'][:8]} @user-" in page
    secret = (warehouse / "secret.key").read_text()
    assert not any(word in page.lower() for word in (*NAMES, secret, "<script", 'class="warning"'))
    assert "3 people attack <bdi>vera_victim" in report("--show-names")
    assert "Pile-on</span>" not in report("--day", "2024-01-01")
    assert "moron" not in report("--top", 0, "--incidents", 0)
    assert "2024-01-01 to 2024-01-02" in cli("report", "--warehouse", warehouse, "--day", "2020-01-01", code=2).err
    assert "is a folder" in cli("report", "--warehouse", warehouse, "--out", tmp_path, code=2).err

    many = [reddit_comment(f"c{n}", INSULT, at=9 * DAY, subreddit=f"place{n}") for n in range(3000)]
    cli("ingest", write_dump(tmp_path / "many", many), "--warehouse", warehouse)
    assert "1 day(s) await scoring" in report()
    monkeypatch.setattr("threadsift.jobs.score.update_analysis", lambda run: None)  # As if it were killed here.
    cli("score", "--warehouse", warehouse)
    assert "behind the scores on 1 day(s)" in report("--day", "2024-01-10")
    cli("analyse", "--warehouse", warehouse)
    assert len(page := report()) < 100_000
    assert "3,002 in all" in page
