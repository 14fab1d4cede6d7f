"""Sends prompts to the judge (a language model) in parallel, and stops when its server has failed."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from enum import StrEnum

from threadsift.analysis.judging.prompt import SCHEMA, Prompt, read_answer
from threadsift.connectors.services.chat import ChatClient, ChatReply, Unanswered
from threadsift.errors import ThreadsiftError
from threadsift.log import log
from threadsift.pipeline.judging.settings import JudgeSettings

ROUND_SECONDS = 1  # A round is one wait for the requests under way. It lasts at most this long.
MOST_FAILURES_IN_A_ROW = 8


class JudgeOutcome(StrEnum):
    """A member says what came of asking the judge about one comment."""

    CONFIRMED = "confirmed"  # The judge named at least one category.
    REJECTED = "rejected"  # It named none.
    REFUSED = "refused"  # It, or its server, would not answer.
    MALFORMED = "malformed"  # Its answer could not be parsed.


@dataclass(frozen=True)
class Answer:
    """An instance is the judge's answer on one comment. Its categories are None if it gave no usable opinion."""

    outcome: JudgeOutcome
    categories: list[str] | None = None


class JudgeFailed(ThreadsiftError):
    """The judge's server is down, or turns every request away."""


def ask_all(judge: JudgeSettings, prompts: Sequence[Prompt], counts: Counter[str]) -> Iterator[dict[int, Answer]]:
    """Yields the answers of each round, by the indexes of their prompts, and adds to `counts`.

    No request starts until the caller has dealt with the answers before it. So a killed caller loses at most
    `parallel_requests` answers. Raises `JudgeFailed` at the end if the server has failed.
    """
    client = ChatClient(judge)
    pace = _Pace(judge.parallel_requests)
    unsent = deque(range(len(prompts)))
    under_way: dict[Future[ChatReply], int] = {}
    turned_away: list[int] = []
    with ThreadPoolExecutor(judge.parallel_requests) as pool:
        while under_way or (unsent and not pace.must_stop):
            while unsent and len(under_way) < pace.at_once and not pace.must_stop:
                index = unsent.popleft()
                future = pool.submit(client.ask, prompts[index].messages, SCHEMA)
                under_way[future] = index
            answers = {}
            for future in wait(under_way, ROUND_SECONDS).done:
                index = under_way.pop(future)
                try:
                    reply = future.result()
                except Unanswered as failure:
                    pace.note_failure(failure)
                    if failure.is_busy:
                        unsent.appendleft(index)
                    elif failure.is_bad_request:
                        turned_away.append(index)
                    continue
                pace.note_answer()
                answers[index] = _parse_reply(reply)
                counts.update(["answered", answers[index].outcome])
                counts.update(tokens_in=reply.tokens_in, tokens_out=reply.tokens_out)
            pace.end_round()
            if answers:
                yield answers

    # If the server answered other requests, then it objects to these comments and not to our settings.
    refused = turned_away if pace.answered and not pace.must_stop else []
    if refused:
        counts.update({"answered": len(refused), JudgeOutcome.REFUSED: len(refused)})
        yield dict.fromkeys(refused, Answer(JudgeOutcome.REFUSED))
    unanswered = len(prompts) - pace.answered - len(refused)
    if unanswered:
        counts["unanswered"] += unanswered
        message = f"The judge left {unanswered:,} of {len(prompts):,} comment(s) unanswered: {pace.last_failure}."
        if pace.must_stop or not pace.answered:
            raise JudgeFailed(f"{message} The next run asks again.")
        log.warning("%s The next run asks again.", message)


class _Pace:
    """An instance decides how many requests may be under way at once, and when to give up on the server."""

    def __init__(self, most_at_once: int) -> None:
        self.at_once = most_at_once
        self.answered = 0
        self.last_failure: Unanswered | None = None
        self.must_stop = False
        self._most_at_once = most_at_once
        self._failures_in_a_row = 0
        self._answered_before_round = 0
        self._was_busy = False

    def note_answer(self) -> None:
        self.answered += 1

    def note_failure(self, failure: Unanswered) -> None:
        """Counts a failed request. A rate limit counts towards giving up only once the pace cannot be lowered."""
        self.last_failure = failure
        self.must_stop |= failure.is_final
        self._was_busy |= failure.is_busy
        if not failure.is_busy or self.at_once == 1:
            self._failures_in_a_row += 1

    def end_round(self) -> None:
        """Halves the pace after a round that met a rate limit, and raises it by one after any other with answers."""
        had_answers = self.answered > self._answered_before_round
        if had_answers:
            self._failures_in_a_row = 0
        if self._was_busy:
            self.at_once = max(1, self.at_once // 2)
        elif had_answers:
            self.at_once = min(self._most_at_once, self.at_once + 1)
        self.must_stop |= self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW
        self._answered_before_round = self.answered
        self._was_busy = False


def _parse_reply(reply: ChatReply) -> Answer:
    """Returns the answer that a reply amounts to: the categories that it names, a refusal, or a malformed one."""
    if reply.is_refusal:
        return Answer(JudgeOutcome.REFUSED)
    categories = read_answer(reply.content)
    if categories is None:
        return Answer(JudgeOutcome.MALFORMED)
    return Answer(JudgeOutcome.CONFIRMED if categories else JudgeOutcome.REJECTED, categories)
