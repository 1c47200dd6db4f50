"""One call, between the caller who waits for it and the task that carries it out."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import attrs

from rsihub.base.errors import RSIHubError
from rsihub.base.records import Call, Data
from rsihub.gateway.apis import CHAT, Api, Turn
from rsihub.gateway.conversion import Dialect
from rsihub.gateway.conversion.chat import as_events
from rsihub.gateway.provider import Provider
from rsihub.gateway.untrusted import parse_object, table


class Meter(Protocol):
    def reserve(self, role: str, candidate: str) -> AbstractAsyncContextManager[None]:
        """Held around each attempt. It may wait, or raise BudgetExhausted or FatalError."""

    def sending(self, cut: Call) -> Callable[[Call | None], None]:
        """Called inside `reserve`, just before an attempt. `cut` stands if we are killed.

        What it returns is called once, before the caller sees the reply end: with the call, or
        with None if nothing can have been billed. Both may raise FatalError.
        """


@attrs.frozen
class Piece:
    """A whole reply, or the next events of a streamed one."""

    content: bytes
    status: int = 200
    streamed: bool = False
    last: bool = True


@attrs.frozen
class Answer:
    """The end of a reply, or a refusal that is the caller's own."""

    piece: Piece
    turn: Turn
    call: Call | None = None
    """None if nothing was billed."""
    at_limit: bool = False


@attrs.define(eq=False)
class Exchange:
    provider: Provider
    spoken: Api
    """The API of `request`, and of the reply that its caller gets."""
    request: Data
    headers: Mapping[str, str] = attrs.field(factory=dict)
    query: Mapping[str, str] = attrs.field(factory=dict)
    dialect: Dialect | None = None
    """What it is converted to on its way."""
    any_api: bool = False
    """Its caller wants a chat completion, by whatever API."""
    began: float = 0
    """In monotonic time."""
    quiet_since: float = 0
    """On the session's own clock."""
    pieces: asyncio.Queue[Piece | RSIHubError] = attrs.field(factory=asyncio.Queue)
    task: asyncio.Task[None] = attrs.field(init=False)
    in_flight: bool = False
    streaming: bool = False
    """The caller has part of the reply, so the call cannot be tried again."""
    trouble: str | None = None
    """Why the provider has kept the caller waiting, if it has."""
    unadorned: bool = False
    """It is sent without the `stream_options` that the gateway would add."""

    @property
    def api(self) -> Api:
        """The one in which it reaches the provider."""
        return self.dialect.api if self.dialect else self.spoken

    @property
    def fingerprint(self) -> int:
        """Equal when a caller sends the same request again, with its keys in any order."""
        return hash((self.spoken.path, json.dumps(self.request, sort_keys=True)))

    @property
    def hides_usage(self) -> bool:
        """It is a chat stream whose caller did not ask for the usage that the meter needs."""
        asked = table(self.request.get("stream_options")).get("include_usage")
        return self.spoken is CHAT and bool(self.request.get("stream")) and not asked

    @property
    def adorned(self) -> bool:
        wanted = self.hides_usage and not self.dialect and not self.unadorned
        return wanted and self.provider.takes_stream_options

    def pinned(self) -> Data:
        """The request as it is sent."""
        model = self.provider.model
        # These two name other models for a router to fall back on.
        body = {k: v for k, v in self.request.items() if k not in ("models", "fallbacks")}
        if not self.api.serves:
            limits = {"max_tokens", "max_completion_tokens"}  # One limit, under two names.
            if limits & model.parameters.keys():
                body = {k: v for k, v in body.items() if k not in limits}
            body |= model.parameters
            # The reply must come in the form that its caller will read.
            for name in model.parameters.keys() & {"stream", "background"}:
                body[name] = bool(self.request.get(name))
        body["model"] = model.name
        if self.adorned:
            body["stream_options"] = {**table(body.get("stream_options")), "include_usage": True}
        return self.dialect.request(body) if self.dialect else body

    def for_caller(self, answer: Answer) -> Piece:
        """An error goes back as it came: the clients of all three APIs read the same shape."""
        if not self.dialect or answer.piece.status != 200:
            return answer.piece
        reply = parse_object(answer.piece.content)
        completion = self.dialect.completion(self.request, reply, answer.turn)
        if self.request.get("stream"):
            return Piece(as_events(completion, with_usage=not self.hides_usage), streamed=True)
        return Piece(json.dumps(completion).encode())
