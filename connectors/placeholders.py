"""The notices, such as `[removed]`, that stand in for a text that was taken down."""

import re
from typing import Literal

Status = Literal["visible", "deleted", "removed"]
PLACEHOLDERS: dict[str | None, Status] = {
    "[deleted]": "deleted",
    "[deleted by user]": "deleted",
    "[removed]": "removed",
    "[ Removed by Reddit ]": "removed",
    "[ Removed by moderator ]": "removed",
}
# Anyone can start a comment like a notice, so only a whole one counts.
_LONG_PLACEHOLDER = re.compile(
    r"\[ Removed by Reddit (?:in response to a copyright notice"
    r"|on account of violating the (?:content policy|\[content policy\]\(/help/contentpolicy\)))\.? \]"
)


def status_of(text: str) -> Status:
    if text[:1] != "[":
        return "visible"
    return "removed" if _LONG_PLACEHOLDER.fullmatch(text) else PLACEHOLDERS.get(text, "visible")


def title_and_body(title: str | None, body: str | None) -> tuple[Status, str | None]:
    """A post's status and its text. A removed post's title stays public, so it remains as the text."""
    if not (title and title[0] == "[") and not (body and body[0] == "["):
        return "visible", f"{title}\n\n{body}" if title and body else title or body or None
    parts = [(part, status_of(part)) for part in (title, body) if part]
    statuses = [status for _, status in parts]
    if "deleted" in statuses:
        return "deleted", None
    shown = "\n\n".join(part for part, status in parts if status == "visible")
    return "removed" if "removed" in statuses else "visible", shown or None
