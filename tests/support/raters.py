"""Made-up raters' files, and someone who takes them through the labelling loop."""

import csv
import json


def read_sheet(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_sheet(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


class Analyst:
    """Runs the loop's commands on one warehouse."""

    def __init__(self, cli, warehouse, folder):
        self.cli, self.warehouse, self.folder = cli, warehouse, folder

    def run(self, *args, code=0):
        """The results, or for a failure, the complaint."""
        outcome = self.cli(*args, "--warehouse", self.warehouse, code=code)
        return outcome.err if code else outcome.out

    def draw(self, *args):
        """The path of the CSV."""
        return self.run("sample", "--out", self.folder / "batches", "--seed", 0, *args).splitlines()[-1]

    def label(self, sheet, says_yes, rater="ann", first=None):
        rows = read_sheet(sheet)
        for row in rows[:first]:
            row["verdict"] = "yes" if says_yes(row["text"]) else "no"
        return self.report(write_sheet(self.folder / f"{rater}.csv", rows))

    def report(self, *args):
        return json.loads(self.run("import-labels", *args, "--format", "json"))
