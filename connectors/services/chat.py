"""Sends the judge's prompts to a server with OpenAI's chat completions API, through the official client.

The judge is a language model that gives a second opinion on comments.
"""

import logging
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from threadsift.errors import MissingExtra, ThreadsiftError

if TYPE_CHECKING:
    import openai

RETRIES = 2  # The client waits longer before each, and as long as a Retry-After header asks.
LONGEST_ANSWER = 2048  # In tokens. A reasoning model's thoughts count too.
# The judge's setting that is at fault, by HTTP status.
_WRONG_SETTINGS = {401: "api_key", 403: "api_key", 404: "url and judge.model"}


class ChatSettings(BaseModel):
    """These settings say which server and model to ask."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    url: SecretStr  # It may hold a password.
    model: str = Field(min_length=1, max_length=200)
    api_key: SecretStr | None = None
    timeout_seconds: float = Field(default=60, gt=0)


class Unanswered(ThreadsiftError):
    """This error says that the server gave no answer.

    The message never quotes the server, which may repeat the key or the comment.
    """

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.is_busy = status == 429  # Fewer requests at once may help.
        self.is_final = status in _WRONG_SETTINGS  # No other request will fare better.
        self.is_bad_request = status in (400, 413, 422)  # Either this request is at fault, or all of them are.


@dataclass(frozen=True)
class ChatReply:
    """A reply is the model's answer to one request, with the tokens that it took."""

    content: str = ""
    is_refusal: bool = False
    tokens_in: int = 0
    tokens_out: int = 0


class _ChatMessage(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _CompletionChoice(msgspec.Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_CompletionChoice]
    usage: _Usage | None = None


class ChatClient:
    """A client asks one model on one server. Several threads may share it."""

    def __init__(self, settings: ChatSettings) -> None:
        try:
            import openai
        except ImportError as error:
            raise MissingExtra("judge") from error
        for name in "openai", "httpx2", "httpx":  # Their messages quote addresses and requests.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._model = settings.model
        self._options: dict[str, Any] = {"temperature": 0}
        # The placeholder key "none" keeps the client from sending the environment's OpenAI key to this server.
        key = os.path.expandvars(settings.api_key.get_secret_value()).strip() if settings.api_key else ""
        self._client = openai.OpenAI(
            base_url=os.path.expandvars(settings.url.get_secret_value()),
            api_key=key or "none",
            timeout=settings.timeout_seconds,
            max_retries=RETRIES,
        )

    def ask(self, messages: list[Any], schema: dict[str, Any]) -> ChatReply:
        """Returns the model's reply to the messages, asking for JSON that fits `schema`. Raises Unanswered."""
        import openai

        options = self._options
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._model,
                messages=messages,
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": "opinion", "strict": True, "schema": schema},
                },
                max_completion_tokens=LONGEST_ANSWER,
                **options,
            )
        except openai.APIStatusError as error:
            if error.param in options:  # Reasoning models refuse a temperature.
                self._options = {}
                return self.ask(messages, schema)
            if error.code in ("content_filter", "invalid_prompt"):
                return ChatReply(is_refusal=True)
            raise _error_for_status(error) from None
        except openai.APITimeoutError:
            raise Unanswered("it did not answer within judge.timeout_seconds") from None
        except openai.APIError:
            raise Unanswered("it could not be reached at judge.url") from None
        return _parse_reply(response.content)


def _error_for_status(error: "openai.APIStatusError") -> Unanswered:
    """Returns our error for an HTTP error status, naming the setting to check where the status points to one."""
    cause = f"it answered with HTTP status {error.status_code}"
    if error.status_code in _WRONG_SETTINGS:
        cause += f". Check judge.{_WRONG_SETTINGS[error.status_code]}"
    return Unanswered(cause, error.status_code)


def _parse_reply(body: bytes) -> ChatReply:
    """Returns the reply in a response's body. It is empty if the body holds no completion."""
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except (ValueError, msgspec.DecodeError, IndexError):
        return ChatReply()
    usage = completion.usage or _Usage()
    is_refusal = bool(choice.message.refusal) or choice.finish_reason == "content_filter"
    return ChatReply(choice.message.content or "", is_refusal, usage.prompt_tokens or 0, usage.completion_tokens or 0)
