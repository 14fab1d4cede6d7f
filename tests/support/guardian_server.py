"""A stand-in for the Guardian's Discussion API, Content API and article pages, with made-up comments."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from support.loopback import Answer, Loopback

API_KEY = "made-up-content-key"
NOTICE = "This comment was removed by a moderator because it didn't abide by our <a href='/s'>community standards</a>."


def error(status, code=None, message="It went wrong"):
    return Answer({"status": "error", "statusCode": status, "message": message, "errorCode": code}, status)


def _spelled(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Discussion:
    key: str
    title: str
    section: str
    published: int
    ids: count
    is_closed: bool = False
    linear_status: int | None = None  # If set, a request for threads is refused with this HTTP status.
    uncounted: int = 0  # Added to `commentCount`.
    exists: bool = True
    comments: dict = field(default_factory=dict)

    @property
    def path(self):
        day = f"{datetime.fromtimestamp(self.published, UTC):%Y/%b/%d}".lower()
        return f"/{self.section}/{day}/about-{self.key[3:]}"

    @property
    def url(self):
        return "https://www.theguardian.com" + self.path

    def comment(self, body="<p>Sounds fine.</p>", author="ann", reply_to=None, after=60):
        """Adds a comment written `after` seconds after the article, and returns its id as we store it."""
        own = next(self.ids)
        self.comments[str(own)] = {
            "id": own,
            "body": body,
            "isoDateTime": _spelled(self.published + after),
            "status": "visible",
            "webUrl": f"https://discussion.theguardian.com/comment-permalink/{own}",
            "userProfile": {"userId": str(sum(author.encode())), "displayName": author},
        } | ({"responseTo": {"commentId": reply_to}} if reply_to else {})
        return str(own)

    def block(self, own):
        self.comments[own] |= {"status": "blocked", "body": NOTICE}

    def threads(self, most_replies=None):
        tops, replies = {}, {}
        for own, comment in self.comments.items():
            tops[own] = tops[comment["responseTo"]["commentId"]] if "responseTo" in comment else own
            replies.setdefault(tops[own], []).append(comment)
        return [
            top | ({"responses": rest[:most_replies], "metaData": {"responseCount": len(rest)}} if rest else {})
            for top, *rest in replies.values()
        ]

    def page(self, number=1, size=100, threaded=True, most_replies=None):
        comments = self.threads(most_replies) if threaded else list(self.comments.values())
        discussion = {
            "key": self.key,
            "webUrl": self.url,
            "title": self.title,
            "commentCount": len(self.comments) + self.uncounted,
            "isClosedForComments": self.is_closed,
            "comments": comments[(number - 1) * size : number * size],
        }
        pages = -(-len(comments) // size)
        return {"status": "ok", "currentPage": number, "pages": pages, "orderBy": "oldest", "discussion": discussion}

    def content(self):
        fields = {"shortUrl": "https://gu.com" + self.key, "commentable": "true"}
        return {"id": self.path[1:], "webPublicationDate": _spelled(self.published), "fields": fields}


class GuardianServer(Loopback):
    """`with GuardianServer() as g: g.discussion("/p/abc12").comment("…")`, then `g.settings(discussions=[…])`."""

    def __init__(self, clock=time):
        super().__init__()
        self.clock, self.discussions, self._ids = clock, {}, count(1001)

    def settings(self, **more):
        urls = {f"{name}_url": f"{self.url}/{name}-api" for name in ("discussion", "content")}
        return {"kind": "guardian", **urls, "site_url": self.url, "pause": 0} | more

    def discussion(self, key="/p/abc12", title="On bread", section="food", ago=7200, **more):
        self.discussions[key] = Discussion(key, title, section, int(self.clock.time()) - ago, self._ids, **more)
        return self.discussions[key]

    def answer(self, asked):
        path, params = asked.path, asked.params
        if path.startswith("/discussion-api/discussion/"):
            return self._discussion(path.removeprefix("/discussion-api/discussion"), params)
        if path.startswith("/discussion-api/comment/"):
            threads = (thread for discussion in self.discussions.values() for thread in discussion.threads())
            return Answer({"status": "ok", "comment": next(one for one in threads if path.endswith(f"/{one['id']}"))})
        article = next((one for one in self.discussions.values() if path.endswith(one.path)), None)
        if not path.startswith("/content-api/"):
            config = json.dumps({"config": {"page": {"shortUrlId": article and article.key}}})
            html = f'<a href="/p/other1">Also</a><script>window.guardian = {config};</script>'
            return Answer(html.encode(), 200 if article else 404)
        if params.get("api-key") != API_KEY:
            return Answer({"message": "Unauthorized"}, 401)
        if path == "/content-api/search":
            return self._search(params)
        if article:
            return Answer({"response": {"status": "ok", "content": article.content()}})
        return Answer({"response": {"status": "error", "message": "The requested resource could not be found."}}, 404)

    def _discussion(self, key, params):
        discussion, threaded = self.discussions.get(key), params.get("displayThreaded") != "false"
        if not discussion or not discussion.exists:
            return error(404, "DISCUSSION_NOT_FOUND")
        if threaded and discussion.linear_status:
            return error(discussion.linear_status, "DISCUSSION_ONLY_AVAILABLE_IN_LINEAR_FORMAT")
        if int(params["pageSize"]) > 100 or params["orderBy"] != "oldest":
            return error(400)
        most_replies = int(params.get("maxResponses", 3))
        return Answer(discussion.page(int(params["page"]), int(params["pageSize"]), threaded, most_replies))

    def _search(self, params):
        found = [
            one.content()
            for one in sorted(self.discussions.values(), key=lambda one: one.published)
            if params.get("section", one.section) == one.section and params.get("q", "") in one.title
            if params.get("from-date", "0") <= _spelled(one.published)[:10] <= params.get("to-date", "9")
        ]
        size, number = int(params["page-size"]), int(params["page"])
        results = found[(number - 1) * size : number * size]
        return Answer({"response": {"status": "ok", "pages": -(-len(found) // size), "results": results}})
