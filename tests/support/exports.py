"""A made-up forum's exports, as CSV files."""

import csv

HEADER = ["id", "thread_id", "author", "community", "created_at", "text"]


def row(id, text, author=None, day=1, **more):
    author = f"writer_{id}" if author is None else author
    cells = [id, "t1", author, "bread", f"2024-01-{day:02}T10:{int(id) % 60:02}:07Z", text]
    return dict(zip(HEADER, cells, strict=True)) | more


def write_export(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
