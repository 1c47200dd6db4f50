"""Carries each call through the queue, the meter, its retries and the controls that place blame."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack

import aiohttp

from rsihub.base.errors import FatalError, InfrastructureError, RSIHubError
from rsihub.gateway.attempt import Attempt
from rsihub.gateway.backoff import Backoff
from rsihub.gateway.control import Health, with_a_tool
from rsihub.gateway.conversion import DIALECTS
from rsihub.gateway.exchange import Answer, Exchange, Meter
from rsihub.gateway.faults import Fault, Refusal, takes_no_tools
from rsihub.gateway.provider import Provider
from rsihub.gateway.session import Session

_log = logging.getLogger("rsihub.gateway")

_CONTROL_ROLE = "control"
_LONGEST_CONTROL_S = 300
_ROUNDS = 8
"""How often one call may start over, with a provider that keeps coming and going."""


class Relay:
    def __init__(self, providers: Iterable[Provider], meter: Meter, slots: asyncio.Semaphore):
        self._meter = meter
        self._slots = slots
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        self._tasks: set[asyncio.Task[None]] = set()
        self._health = {provider: Health(provider) for provider in providers}
        self._unheard: FatalError | None = None
        """Met by a call that nobody waited for."""

    def start(self, session: Session, exchange: Exchange) -> asyncio.Task[None]:
        task = asyncio.create_task(self._carry(session, exchange))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self, *, drain: bool) -> None:
        try:
            if drain and self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._client.close()
        if drain and self._unheard:
            raise self._unheard

    async def _carry(self, session: Session, exchange: Exchange) -> None:
        try:
            if self._unheard:
                raise self._unheard
            await self._settle(session, exchange)
        except RSIHubError as error:
            if isinstance(error, FatalError) and not session.awaits(exchange):
                self._unheard = error
            session.fail(exchange, error)
        except Exception as error:
            # Whatever went wrong, it must not be scored, nor leave the caller waiting.
            _log.debug("a call failed in the gateway", exc_info=True)
            cause = exchange.provider.redact_error(f"{type(error).__name__}: {error}")
            session.fail(exchange, InfrastructureError(f"the gateway failed: {cause}"))

    async def _settle(self, session: Session, exchange: Exchange) -> None:
        """Answer the caller, or raise. A failure stands only if it recurs after a control."""
        provider, health = exchange.provider, self._health[exchange.provider]
        patience_s = session.patience_s
        if health.in_doubt:
            exchange.trouble = "an outage"
            await self._confirm(session, exchange)
            exchange.trouble = None
        backoff = Backoff(provider, session.timeout_s)
        earlier: Fault | None = None
        for rounds_left in reversed(range(_ROUNDS)):
            began = time.monotonic()
            if (fault := await self._retry(session, exchange, backoff)) is None:
                return
            if earlier and _alike(earlier, fault):
                refused = fault if isinstance(fault, Refusal) else None
                if refused and exchange.adorned and not exchange.streaming:
                    exchange.unadorned = True  # Our own field must not be held against the caller.
                    continue
                if refused and refused.answer:
                    if await self._moved_for_tools(session, exchange):
                        backoff, earlier = Backoff(provider, session.timeout_s), None
                        continue
                    session.answer(exchange, refused.answer)
                    return
                break
            if exchange.streaming or patience_s <= 0 or not rounds_left:
                health.suspect()
                break
            asked = time.monotonic()
            await self._confirm(session, exchange)
            if health.recovered_since(began):
                # However long, an outage costs a fixed share, so that endless ones end the trial.
                session.patience_s = max(session.patience_s, patience_s - session.timeout_s / 4)
                backoff, earlier = Backoff(provider, session.timeout_s), None
            else:
                session.lose(time.monotonic() - asked, 0)
                earlier = fault
        message = f"{provider.label}: the provider failed with {fault}"
        raise InfrastructureError(provider.redact_error(message))

    async def _moved_for_tools(self, session: Session, exchange: Exchange) -> bool:
        """Before a request with tools is blamed, see whether any is taken, and in which API."""
        if not (exchange.any_api and exchange.request.get("tools")):
            return False
        provider, causes = exchange.provider, []
        dialects = [exchange.dialect]
        if not (exchange.dialect or provider.model.api):
            dialects.append(DIALECTS["responses"])
        for dialect in dialects:
            with session.waiting():
                outcome, _ = await self._try(session, with_a_tool(provider, dialect), exchange)
            if isinstance(outcome, Answer):
                if dialect is exchange.dialect:
                    return False
                exchange.dialect = provider.for_tools = dialect
                return True
            causes.append(provider.redact_error(str(outcome)))
            if not isinstance(outcome, Refusal):
                raise InfrastructureError(f"{provider.label}: the provider failed with {causes[0]}")
        if session.role == "agent":  # An edit may have given it the tools.
            return False
        raise takes_no_tools(provider, causes[0])

    async def _retry(self, session: Session, exchange: Exchange, backoff: Backoff) -> Fault | None:
        """The fault that trying again did not mend. None if the caller is answered, or gone."""
        while session.awaits(exchange):
            outcome, seconds = await self._try(session, exchange, exchange)
            if isinstance(outcome, Answer):
                session.answer(exchange, outcome)
                return None
            if not session.awaits(exchange):
                return None
            exchange.trouble = exchange.provider.redact_error(str(outcome))
            if isinstance(outcome, Refusal):
                return outcome
            session.refund(exchange, seconds)
            delay = None if exchange.streaming else backoff.after(outcome, seconds)
            if exchange.streaming or not (outcome.limited or outcome.wait_s):
                session.lose(seconds, delay or 0)
                delay = delay if session.patience_s > 0 else None
            if delay is None:
                return outcome
            if delay >= 60:
                label = exchange.provider.label
                _log.warning("%s: the provider asks for a wait of %.0f s", label, delay)
            with session.waiting():
                await asyncio.sleep(delay)
        return None

    async def outlast(self, session: Session, failed: Exchange) -> bool:
        """Wait until the provider answers. True if it was down at any time since `failed` began."""
        await self._confirm(session, failed)
        return self._health[failed.provider].recovered_since(failed.began)

    async def _confirm(self, session: Session, failed: Exchange) -> None:
        async def send(control: Exchange) -> Fault | None:
            outcome, _ = await self._try(session, control, failed)
            if isinstance(outcome, Fault):
                return outcome
            return None if outcome.turn.source == "agent" else Refusal(outcome.turn.text, None)

        with session.waiting():
            await self._health[failed.provider].confirm(failed, send, session.timeout_s)

    async def _try(
        self, session: Session, sent: Exchange, call: Exchange
    ) -> tuple[Answer | Fault, float]:
        """Send `call` itself or a control for it. Returns the outcome and the time that it took."""
        provider, own = call.provider, sent is call
        throttle = provider.throttle
        role = session.role if own else _CONTROL_ROLE
        timeout_s = session.timeout_s if own else min(session.timeout_s, _LONGEST_CONTROL_S)
        async with AsyncExitStack() as held:
            with session.waiting():
                await held.enter_async_context(throttle.slot())
                await held.enter_async_context(self._slots)
                await held.enter_async_context(self._meter.reserve(role, session.candidate))
                await throttle.wait_out_hold()
            if own:
                session.require_room()
                held.enter_context(session.excusing_silence(call))
            attempt = Attempt(session, sent, role, timeout_s)
            call.in_flight = True
            try:
                answer = await attempt.run(self._client, self._meter)
            except Fault as fault:
                if fault.limited:
                    throttle.limited(attempt.sent_at)
                throttle.hold(fault.wait_s or 0)
                return fault, time.monotonic() - attempt.sent_at
            finally:
                call.in_flight = False
            if answer.turn.source == "agent" and not sent.api.counts:
                self._health[provider].answered(sent.api, attempt.sent_at)
                provider.takes_stream_options &= not sent.unadorned
                if own:
                    throttle.answered()
            return answer, time.monotonic() - attempt.sent_at


def _alike(first: Fault, second: Fault) -> bool:
    if isinstance(first, Refusal) and isinstance(second, Refusal):
        return first.status == second.status
    return type(first) is type(second)
