"""Detects id clashes, in which an input reuses the ids of other comments, as when two files each count from 1."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from threadsift.tables.comments.versions import Likeness


@dataclass
class SharedIds:
    """This tally counts the ids that each staged file shares with other rows, by how alike those rows are.

    A staged file holds new rows that are written but not yet committed.
    """

    counts: Counter[tuple[str, Likeness]] = field(default_factory=Counter)  # By file name and likeness.
    examples: dict[tuple[str, Likeness], tuple[str, str]] = field(default_factory=dict)  # A source and an id.

    def add_rows(self, merged: pa.Table) -> None:
        """Counts the shared ids among some rows that `merge_versions` returned."""
        shared = merged.select(["source", "comment_id", "likeness", "files"]).filter(pc.field("likeness").is_valid())
        if not len(shared):
            return
        files = shared["files"].combine_chunks()
        # This explodes `files`, giving one row for each shared id and each file that holds it.
        by_file = shared.take(pc.list_parent_indices(files)).append_column("file", files.flatten())
        groups = by_file.group_by(["file", "likeness", "source"]).aggregate([([], "count_all"), ("comment_id", "min")])
        for group in groups.to_pylist():
            key = group["file"], Likeness(group["likeness"])
            self.counts[key] += group["count_all"]
            self.examples.setdefault(key, (group["source"], group["comment_id_min"]))

    def add_copies(self, counts: Counter[str]) -> None:
        """Adds the counts, by file name, of rows that went through no merge because they are copies."""
        for file, count in counts.items():
            self.counts[file, Likeness.SAME] += count

    def add(self, other: "SharedIds") -> None:
        """Adds another tally to this one. Where both have an example, this one's stays."""
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples

    def clash_in(self, files: Collection[str], was_stored: bool) -> tuple[str, str] | None:
        """Returns the source and id of one clash if the input in these files must be refused, and otherwise None.

        One id whose rows are clearly different comments is enough. Ids that could be either edits or clashes count as
        clashes if they outnumber the ids whose rows are the same comment. If the input `was_stored` before, a single
        such id is always taken for an edit.
        """
        totals: dict[Likeness, int] = {}
        for likeness in Likeness:
            totals[likeness] = sum(self.counts[file, likeness] for file in files)
        if totals[Likeness.DIFFERENT]:
            clashing = Likeness.DIFFERENT
        elif totals[Likeness.UNKNOWN] > max(totals[Likeness.SAME], int(was_stored)):
            clashing = Likeness.UNKNOWN
        else:
            return None
        return min(self.examples[file, clashing] for file in files if (file, clashing) in self.examples)
