"""Times scoring with no rules, and with 200 rules that have 1,000 watched patterns and 400 allowed phrases.

python -m research.benchmarks.rules DUMP EMPTY_DIR [MODEL]
"""

import json
import random
import string
import subprocess
import sys
from pathlib import Path

RULES, ROUNDS = 200, 3
EVERYWHERE, IN_EACH = 600, 2  # Patterns that hold for all comments, and further ones in each rule.


def threadsift(*args: object) -> str:
    command = [sys.executable, "-m", "threadsift", *map(str, args)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def made_up_rules(communities: list[str], seed: int) -> str:
    rng = random.Random(seed)

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 9)))

    def patterns(count: int) -> str:
        shapes = [r"\b{0}\b", r"{0}\s+{1}", r"{0}\d{{2,4}}", r"{0}\.(com|net)/\w+", r"\b{0}s?\W{{1,3}}{1}"]
        return json.dumps([rng.choice(shapes).format(word(), word()) for _ in range(count)])

    rules = [f"[[rules]]\nwatch.everywhere = {patterns(EVERYWHERE + IN_EACH)}"]
    for number in range(RULES - 1):
        community = communities[number] if number < len(communities) else word()
        rules.append(
            f"[[rules]]\ncommunity = {json.dumps(community)}\nthresholds.score = {rng.uniform(0.3, 0.6):.3f}\n"
            f'allow = ["get rekt", "{word()} {word()}"]\nwatch.own = {patterns(IN_EACH)}'
        )
    return "\n".join(rules)


def main(dump: str, folder: Path, model: str = "fast") -> None:
    place = "--warehouse", folder / "warehouse"
    threadsift("run", dump, *place, "--model", model)

    def answer(query: str) -> list[dict[str, str]]:
        return json.loads(threadsift("sql", query, *place, "--format", "json"))

    largest = answer(
        "SELECT community FROM daily_rates WHERE community IS NOT NULL GROUP BY 1 ORDER BY sum(comments) DESC"
    )
    seconds: dict[str, list[float]] = {"with rules": [], "without": []}
    for number in range(ROUNDS):
        with_rules = made_up_rules([row["community"] for row in largest], number)
        for name, rules in zip(seconds, [with_rules, ""], strict=True):
            (conf := folder / "settings.toml").write_text(rules)
            threadsift("score", "--conf", conf, *place, "--model", model)
            (last,) = answer("SELECT timings ->> 'score' AS seconds FROM runs ORDER BY started_at DESC LIMIT 1")
            seconds[name].append(float(last["seconds"]))
    print(seconds, f"ratio of the best: {min(seconds['with rules']) / min(seconds['without']):.2f}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
