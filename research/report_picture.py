"""Takes `docs/report.png`: the report on four weeks of a made-up forum. Needs Chromium.

python -m research.report_picture EMPTY_DIR
"""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

START, DAY, DAYS = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp()), 86_400, 28
# Each community's titles, and its share of rude comments on the first and the last day.
COMMUNITIES = {
    "citycouncil": (["Mill Street closes to cars", "Parking fees go up in May", "New plan for the docks"], 0.01, 0.09),
    "bikerepair": (["Chain slips on climbs", "Which way do pedals unscrew?", "Brakes squeal in rain"], 0.02, 0.02),
    "sourdough": (["First loaf that rose", "Is my starter dead?", "Rye at 80% water"], 0.004, 0.004),
    "firstyear": (["Exam timetable is out", "Library hours this week", "Anyone else behind?"], 0.01, 0.01),
}
CALM = [
    "Thanks, that is exactly what I needed.",
    "I had the same thing last year and it sorted itself out.",
    "Do you have a source for that? I would like to read more.",
    "I disagree, but I can see why people think so.",
    "Give it another week before you change anything.",
    "This is damn good work, well done.",
]
RUDE = [
    "You are a clueless moron.",
    "Learn to read before you post, idiot.",
    "Shut up, nobody asked you.",
    "What a pathetic liar you are.",
    "You are too stupid to have an opinion.",
    "Go away, you worthless clown.",
]
# On the last day: the community, the title, its author, and the replies.
EVENTS = [
    (
        "citycouncil",
        "I voted for the bus lane. Ask me anything",
        "harbour_wren",
        [*[RUDE[3]] * 14, *RUDE, "I know where you live and I am going to kill you."],
    ),
    ("firstyear", "Results are in", "slate_finch", ["I failed again. I want to die and I don't see another way out."]),
    ("bikerepair", "My first wheel build", "pedal_pine", [*RUDE[:4], "Kill yourself, nobody would miss you."]),
]


def made_up_dump() -> list[dict[str, object]]:
    rng, numbers, rows = random.Random(0), count(), []

    def thread(community: str, title: str, author: str, day: int, replies: list[str]) -> None:
        id, at = f"p{next(numbers)}", START + day * DAY + rng.randrange(DAY // 2)
        rows.append(
            {"id": id, "subreddit": community, "author": author, "created_utc": at, "title": title, "selftext": ""}
        )
        for place, body in enumerate(replies, 1):
            reply = {"id": f"c{next(numbers)}", "link_id": f"t3_{id}", "parent_id": f"t3_{id}", "body": body}
            rows.append(reply | {"subreddit": community, "author": person(), "created_utc": at + 300 * place})

    def person() -> str:
        return f"member_{rng.randrange(900)}"

    for day in range(DAYS):
        for community, (titles, first, last) in COMMUNITIES.items():
            share = first + (last - first) * day / DAYS
            for _ in range(rng.randint(6, 12)):
                replies = [rng.choice(RUDE if rng.random() < share else CALM) for _ in range(rng.randint(3, 12))]
                thread(community, rng.choice(titles), person(), day, replies)
    for community, title, author, replies in EVENTS:
        thread(community, title, author, DAYS - 1, replies)
    return rows


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (dump := folder / "forum.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in made_up_dump()))
    page, picture = folder.resolve() / "report.html", Path(__file__).parents[1] / "docs/report.png"
    for command in ["run", dump], ["report", "--from", "2026-03-15", "--top", "3", "--incidents", "3", "--out", page]:
        subprocess.run([sys.executable, "-m", "threadsift", *command, "--warehouse", folder / "warehouse"], check=True)
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND"]
    subprocess.run(
        ["chromium", *options, "--window-size=1240,900", f"--screenshot={picture}", page.as_uri()], check=True
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
