"""A pile-on in which everything that a stranger controls tries to break out of the page, or to give a name away."""

import csv

from support.samples import INSULT

MARKUP = "</p></article><script>alert(1)</script><img src=x onerror=alert(2)><!-- {{ 7 * 7 }} &amp;"
AUTHORS = ['"><svg onload=alert(3)>', "Zed_Quill9", "Marigold Thorn"]
VICTIM = "vera_victim"
NAMING = (
    "u/vera\\_victim @Outsider https://www.reddit.com/user/lurker1/ https://x.com/tweeter/status/1 r/u_pagekeeper "
    "and zed_quill9 and Marigold Thorn"
)
NAMES = ["vera", "outsider", "lurker", "tweeter", "pagekeeper", "quill", "marigold", "onload"]
LINKS = ["javascript:alert(4)", 'https://example.org/c/1"onmouseover="alert(5)', f"https://example.org/{VICTIM}/2"]


def hostile_table(path):
    """A CSV file for `threadsift run`."""
    rows = [("p", "", VICTIM, f"{MARKUP} {NAMING} {'w' * 3000}", "", f"u_{VICTIM}")]
    rows += [
        (f"c{n}", "p", author, f"{INSULT} You stupid moron.\n> {MARKUP}\u202e", link, "<style>*{display:none}</style>")
        for n, (author, link) in enumerate(zip(AUTHORS, LINKS, strict=True))
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["comment_id", "parent_id", "author", "text", "url", "community", "thread_id", "created_at"])
        writer.writerows([*row, "p", f"2024-01-0{1 + bool(n)}T10:00:0{n}Z"] for n, row in enumerate(rows))
    return path
