"""The notices, such as `[removed]`, that stand in for a text that was taken down."""

from typing import Literal

Status = Literal["visible", "deleted", "removed"]
PLACEHOLDERS: dict[str | None, Status] = {
    "[deleted]": "deleted",
    "[deleted by user]": "deleted",
    "[removed]": "removed",
    "[ Removed by Reddit ]": "removed",
    "[ Removed by moderator ]": "removed",
}
_LONG_PLACEHOLDER = "[ Removed by Reddit "


def status_of(text: str) -> Status:
    if text[:1] != "[":
        return "visible"
    return "removed" if text.startswith(_LONG_PLACEHOLDER) else PLACEHOLDERS.get(text, "visible")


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
