"""From a dump to a moderator's morning, with the bundled model."""

import json
import re

from support.raters import write_sheet
from support.samples import INSULT, reddit_comment, reddit_post, write_dump
from support.webhook import webhook

THREAT = "Somebody should find her and kill her."
OTHERS = ["Shut up, you stupid moron.", "What a pathetic loser you are.", "Go away, you ugly clown.", "You dumb bitch."]


def test_a_threat_in_a_raid_is_first_everywhere_alerts_once_and_leaves_when_decided(cli, query, analyst, tmp_path):
    bodies = [*(INSULT + "!" * (n % 3) for n in range(49)), *OTHERS * 4]
    bodies.insert(40, THREAT)
    rows = [reddit_post(), *(reddit_comment(f"c{n}", body, at=60 * n) for n, body in enumerate(bodies))]
    write_dump(tmp_path / "dump.jsonl", [*rows, reddit_post("calm"), reddit_comment("fine", thread="calm")])
    with webhook() as hook:
        (conf := tmp_path / "night.toml").write_text(
            f'[alerts]\nurls = ["{hook.url}"]\n[sources.dumps]\nkind = "files"\npaths = ["dump.jsonl"]'
        )
        nights = [cli("nightly", "--conf", conf, "--warehouse", analyst.warehouse) for _ in range(2)]
    assert [digest["title"] for digest in hook.received] == ["threadsift: 1 likely threat, 1 new incident"]
    assert hook.secret not in f"{nights}{query('FROM runs')}"

    queue = json.loads(analyst.run("queue", "--format", "json"))
    (incident,) = query("FROM incidents")
    assert (queue[0]["text"], queue[0]["incident_id"]) == (THREAT, incident["incident_id"])
    assert sorted(row["count"] for row in queue) == [1, 4, 4, 4, 4, 49]
    analyst.run("report", "--out", tmp_path / "report.html")
    page = re.sub("</?mark>", "", (tmp_path / "report.html").read_text())
    assert page.index(THREAT) < min(map(page.index, [INSULT, *OTHERS]))

    decisions = [{"comment_id": row["comment_id"], "verdict": "removed"} for row in queue[:2]]
    analyst.run("import-labels", write_sheet(tmp_path / "decisions.csv", decisions))
    after = json.loads(analyst.run("queue", "--format", "json"))
    assert (len(after), sum(row["count"] for row in after)) == (5, 64)
