"""A stand-in for X's recent and full-archive search, with made-up posts."""

import re
import time
from datetime import UTC, datetime

from support.loopback import Answer, Loopback

TOKEN = "AAAA-made-up-bearer%2Ftoken"
PROBLEMS = "https://api.twitter.com/2/problems/"
_RATE = {"title": "Too Many Requests", "detail": "Too Many Requests", "type": "about:blank", "status": 429}
_CAP = {"title": "UsageCapExceeded", "detail": "Usage cap exceeded: Monthly product cap", "period": "Monthly"}
MONTHLY_CAP = Answer(_CAP | {"type": PROBLEMS + "usage-capped"}, 429, {"x-rate-limit-remaining": 0})
NO_CREDIT = Answer({"title": "CreditsDepleted", "type": "https://api.x.com/2/problems/credits"}, 402)
FORBIDDEN = Answer({"title": "Client Forbidden", "detail": "No project", "type": PROBLEMS + "client-forbidden"}, 403)
_RENAMED = {"referenced_tweets": "referenced_posts", "note_tweet": "note_post"}
_RENAMED |= {"edit_history_tweet_ids": "edit_history_post_ids", "tweets": "posts"}


def rate_limit(remaining=None, reset=None):
    headers = {"x-rate-limit-remaining": remaining, "x-rate-limit-reset": reset}
    return Answer(_RATE, 429, {name: value for name, value in headers.items() if value is not None})


def invalid(message):
    errors = [{"parameters": {}, "message": message}]
    return Answer({"errors": errors, "title": "Invalid Request", "type": PROBLEMS + "invalid-request"}, 400)


def post_id(seconds, serial=0):
    return str((int(seconds * 1000) - 1_288_834_974_657 << 22) + serial)


def _seconds(spelled):
    return datetime.fromisoformat(spelled).timestamp()


class XServer(Loopback):
    """`with XServer() as x: x.post("…")`, then `x.settings(keywords=[…])`, with TOKEN in X_BEARER_TOKEN."""

    def __init__(self, clock=time):
        super().__init__()
        self.clock, self.posts, self.users, self.gone, self.superseded = clock, {}, {}, {}, set()
        self.sold = []  # The id of each result, as often as it was sent.
        self.cost = 0  # In thousandths of a dollar, expansions included.
        self.new_names = False

    def settings(self, **more):
        return {"kind": "x", "api_url": self.url} | more

    def post(self, text, ago=3600, author="ann", reply_to=None, quotes=None, retweets=None, edits=None):
        """Adds a post that is `ago` seconds old, and returns its id."""
        at = int(self.clock.time()) - ago
        own = post_id(at, len(self.posts))
        links = {"replied_to": reply_to, "quoted": quotes, "retweeted": retweets}
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        post = {
            "id": own,
            "text": text if len(text) <= 280 else text[:279] + "…",
            "created_at": f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S}.000Z",
            "author_id": self.users.setdefault(author, str(100 + len(self.users))),
            "conversation_id": self.posts[reply_to]["conversation_id"] if reply_to else own,
            "referenced_tweets": [{"type": how, "id": other} for how, other in links.items() if other],
            "note_tweet": {"text": text} if len(text) > 280 else None,
            "edit_history_tweet_ids": self.posts[edits]["edit_history_tweet_ids"] if edits else [],
        }
        post["edit_history_tweet_ids"].append(own)
        self.superseded.add(edits)
        self.posts[own] = {name: value for name, value in post.items() if value}
        return own

    def answer(self, asked):
        if asked.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Answer({"title": "Unauthorized", "type": "about:blank", "status": 401}, 401)
        params, now, is_recent = asked.params, self.clock.time(), asked.path == "/2/tweets/search/recent"
        size = int(params.get("max_results", 10))
        start = _seconds(params["start_time"]) if "start_time" in params else now - (7 if is_recent else 30) * 86_400
        end = _seconds(params["end_time"]) if "end_time" in params else now - 30
        search = f"{start:.0f}.{end:.0f}"
        before, _, issued_for = params.get("next_token", f"{2**63}/{search}").partition("/")
        for is_wrong, message in [
            (not 10 <= size <= (100 if is_recent else 500), "max_results is out of range"),
            (len(params["query"]) > (512 if is_recent else 1024), "the query is too long"),
            (params["query"].count('"') % 2, "There were errors processing your request: unbalanced quotes"),
            (params.keys() & {"since_id", "until_id"}, "ids and times cannot be mixed"),
            (is_recent and start < now - 7 * 86_400, "start_time is more than 7 days ago"),
            (end > now - 10 or start >= end, "end_time is out of range"),
            (issued_for != search, "next_token is of another search"),
        ]:
            if is_wrong:
                return invalid(message)
        found = [
            post
            for own, post in sorted(self.posts.items(), reverse=True)
            if int(own) < int(before) and start <= _seconds(post["created_at"]) < end
            if own not in self.gone and own not in self.superseded and self._matches(post, params["query"])
        ]
        page = self.page(found[:size], params)
        if found[size:]:
            page["meta"]["next_token"] = f"{found[size - 1]['id']}/{search}"
        return Answer(page)

    def _matches(self, post, query):
        if term := re.search(r"conversation_id:(\d+)", query):
            return post["conversation_id"] == term[1] != post["id"]
        words = re.search(r'"([^"]*)"|(@?\w+)', query)
        return (words[1] or words[2]).lower() in post["text"].lower()

    def page(self, posts, params):
        """A reply that holds `posts`, with only the fields and expansions that `params` ask for."""
        fields = {"id", "text", "edit_history_tweet_ids", *params.get("tweet.fields", "").split(",")}
        expansions = params.get("expansions", "").split(",")
        others = {link["id"] for post in posts for link in post.get("referenced_tweets", [])}
        others = sorted(others) if "referenced_tweets.id" in expansions else []
        included = [self.posts[other] for other in others if other not in self.gone]
        authors = {post["author_id"] for post in posts if "author_id" in expansions}
        authors |= {post["author_id"] for post in included if "referenced_tweets.id.author_id" in expansions}
        self.sold += [post["id"] for post in posts]
        self.cost += 5 * len({post["id"] for post in posts + included}) + 10 * len(authors)
        names = _RENAMED if self.new_names else {}

        def shown(post):
            return {names.get(name, name): value for name, value in post.items() if name in fields}

        users = [{"id": own, "username": name} for name, own in self.users.items() if own in authors]
        errors = [
            {"resource_type": "tweet", "resource_id": other, "type": PROBLEMS + self.gone[other]}
            for other in others
            if other in self.gone
        ]
        page = {
            "data": list(map(shown, posts)),
            "includes": posts and {"users": users, names.get("tweets", "tweets"): list(map(shown, included))},
            "errors": errors,
            "meta": {"result_count": len(posts)},
        }
        return {name: value for name, value in page.items() if value}
