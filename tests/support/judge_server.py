"""A stand-in on 127.0.0.1 for a server with OpenAI's chat completions."""

import json
import re
import threading
import time

from support.loopback import Answer, Loopback

KEY = "sk-hunter2secret"


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return Answer({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 5}})


def comment_in(asked):
    case = json.loads(asked.body)["messages"][1]["content"]
    return re.search(r'(?s)<comment by="[^"]*">\n(.*)\n</comment>$', case)[1]


class JudgeServer(Loopback):
    """`opinion_of` gives a comment's categories, or a whole `Answer`. With more than `room` at once, it is busy."""

    def __init__(self, opinion_of=lambda text: [], seconds=0, room=1000):
        super().__init__()
        self.opinion_of, self.seconds, self.room = opinion_of, seconds, room
        self.under_way = self.most_at_once = 0
        self.answered = []
        self._lock = threading.Lock()

    def answer(self, asked):
        with self._lock:
            if self.under_way >= self.room:
                return Answer({"error": {"message": "Slow down"}}, 429, {"retry-after-ms": 1})
            self.under_way += 1
            self.most_at_once = max(self.most_at_once, self.under_way)
        time.sleep(self.seconds)
        opinion = self.opinion_of(comment_in(asked))
        with self._lock:
            self.under_way -= 1
            self.answered.append(comment_in(asked))
        return completion(json.dumps({"categories": opinion})) if isinstance(opinion, list) else opinion

    def section(self, **more):
        settings = {"url": f"{self.url}/v1", "model": "big-one", "api_key": KEY} | more
        return "[judge]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value)
