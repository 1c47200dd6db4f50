"""The core's side: starting workers, keeping them warm, and trusting nothing that they send."""

import asyncio
import base64
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from cattrs import Converter

from rsihub.base import strict
from rsihub.base.clock import Clock
from rsihub.base.concurrency import cancel, first_of
from rsihub.base.errors import BadReply, FatalError, InfrastructureError
from rsihub.base.usage import use_up
from rsihub.gateway.untrusted import parse_object
from rsihub.measure.commands import with_access
from rsihub.recipe.local import pack
from rsihub.recipe.model import Binding, Plugin
from rsihub.sandbox import Grants, Process, Sandbox
from rsihub.search.workers.protocol import (
    END_OF_CALL,
    HEADER,
    MAX_MESSAGE_BYTES,
    MAX_SEPARATORS,
    Ask,
    BadRequest,
    BadResult,
    Done,
    OutOfBudget,
    describe,
    frame,
)
from rsihub.slots.contexts import Briefing
from rsihub.slots.views import Candidate

Serve: TypeAlias = Callable[[Ask], Awaitable[object]]

_START_TIMEOUT_S = 120
_MAX_REQUESTS_AT_ONCE = 256
_MAX_PRINTED_BYTES = 64_000


class WorkerDied(Exception):
    pass


@cache
def _converter() -> Converter:
    return strict.make_converter()


def checked(value: object, kind: Any, name: str) -> Any:
    """A value from a worker, as `kind`. Raises BadResult."""
    try:
        return _converter().structure(value, kind)
    except Exception as error:
        raise BadResult(" ".join(strict.problems(error, name))[:1000]) from None


class Worker:
    """One process for operators that may see the same things. It is started when first called."""

    def __init__(self, sandbox: Sandbox, bindings: Sequence[Binding], writable: Sequence[Path]):
        self._sandbox = sandbox
        self._bindings = bindings
        self._writable = tuple(writable)
        self._process: Process | None = None
        self._draining: asyncio.Task[None] | None = None
        self._printed = b""
        self._all_printed = asyncio.Event()
        self.knows = 0
        """How many of the archive's candidates it has been sent."""

    async def start(self) -> None:
        if self._process:
            return
        search_path = _search_path(self._bindings)
        access = self._bindings[0].limits
        self._process = process = await self._sandbox.spawn(
            [sys.executable, "-uP", "-m", "rsihub.search.workers"],
            cwd=self._writable[0],
            env={
                **access.environment(),
                "PYTHONPATH": os.pathsep.join(search_path),
                # So that an operator which walks a set still gives one lineage for one seed.
                "PYTHONHASHSEED": "0",
            },
            grants=with_access(
                Grants(read=tuple(map(Path, search_path)), write=self._writable), access
            ),
        )
        self._printed = b""
        self._draining = asyncio.create_task(self._drain(process))
        operators = pack(self._bindings, (each.file for each in _plugins(self._bindings)))
        process.stdin.write(frame(operators=base64.b64encode(operators).decode()))
        try:
            await first_of(self._receive(process), _time_limit(process, Clock(), _START_TIMEOUT_S))
        except (WorkerDied, BadResult, TimeoutError) as error:
            await self.stop()
            names = ", ".join(each.name for each in self._bindings)
            raise FatalError(f"The sandboxed worker for {names} did not start: {error}") from None

    @property
    def printed(self) -> str:
        """The end of what the latest call wrote to its standard output and error."""
        return self._printed.decode(errors="replace")

    async def stop(self) -> None:
        process, self._process, self.knows = self._process, None, 0
        if process and self._draining:
            await process.kill()
            await cancel([self._draining])

    async def call(
        self,
        binding: Binding,
        hook: str,
        briefing: Briefing,
        news: Sequence[Candidate],
        serve: Serve,
        clock: Clock,
    ) -> Done:
        """Raises TimeoutError, WorkerDied or BadResult; the next call then has a new process."""
        try:
            await self.start()
            assert self._process is not None
            order = frame(binding=binding.key, hook=hook, briefing=briefing, candidates=news)
            self._printed = b""
            self._all_printed.clear()
            self._process.stdin.write(order)
            self.knows += len(news)
            limit = _time_limit(self._process, clock, binding.limits.timeout_s)
            return await first_of(self._converse(self._process, serve), limit)
        except BaseException:
            await self.stop()
            raise

    async def _converse(self, process: Process, serve: Serve) -> Done:
        answering: set[asyncio.Task[None]] = set()
        room = asyncio.Semaphore(_MAX_REQUESTS_AT_ONCE)
        # An exhausted budget or a refused key ends the call: the operator cannot swallow it.
        fatal: asyncio.Future[Done] = asyncio.get_running_loop().create_future()

        def answered(task: asyncio.Task[None]) -> None:
            answering.remove(task)
            room.release()
            if not task.cancelled() and (error := task.exception()) and not fatal.done():
                fatal.set_exception(error)

        async def listen() -> Done:
            while isinstance(message := await self._receive(process), Ask):
                await room.acquire()
                answering.add(task := asyncio.create_task(_answer(process, message, serve)))
                task.add_done_callback(answered)
            # What it printed comes by another pipe, unless the operator has closed that.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._all_printed.wait()
            return message

        try:
            return await first_of(fatal, listen())
        finally:
            await cancel(answering)

    async def _receive(self, process: Process) -> Ask | Done:
        try:
            (size,) = HEADER.unpack(await process.stdout.readexactly(HEADER.size))
            if size > MAX_MESSAGE_BYTES:
                raise ValueError(f"{size:,} bytes at once")
            body = await process.stdout.readexactly(size)
            ((name, message),) = _parse(body).items()
        except asyncio.IncompleteReadError:
            status = await process.wait()
            assert self._draining is not None
            await self._draining
            last_words = self.printed[-1000:].strip()
            raise WorkerDied(f"its process exited with status {status}. {last_words}") from None
        except (ValueError, AttributeError, RecursionError) as error:
            raise BadResult(f"it sent the core something unreadable ({error})") from None
        received: Ask | Done = checked(message, Ask if name == "ask" else Done, "its message")
        return received

    async def _drain(self, process: Process) -> None:
        while chunk := await process.stderr.read(1 << 16):
            self._printed = (self._printed + chunk)[-_MAX_PRINTED_BYTES:]
            if END_OF_CALL in self._printed[-len(chunk) - len(END_OF_CALL) :]:
                self._printed = self._printed.replace(END_OF_CALL, b"")
                self._all_printed.set()


async def _time_limit(process: Process, clock: Clock, seconds: float) -> Done:
    await use_up(clock, seconds, process.usage)
    raise TimeoutError


async def _answer(process: Process, ask: Ask, serve: Serve) -> None:
    try:
        reply = frame(answer=ask.number, value=await serve(ask))
    except (BadRequest, BadReply, InfrastructureError, OutOfBudget) as error:
        reply = frame(answer=ask.number, raised=describe(error))
    process.stdin.write(reply)
    with suppress(ConnectionError):
        await process.stdin.drain()


def _parse(body: bytes) -> dict[str, Any]:
    # Counted first: tiny values take many times their size in memory.
    if sum(map(body.count, b",[{")) > MAX_SEPARATORS:
        raise ValueError(f"over the limit of {MAX_SEPARATORS:,} commas and brackets")
    return parse_object(body)


def _plugins(bindings: Sequence[Binding]) -> list[Plugin]:
    return [*bindings, *(each.plugin for binding in bindings for each in binding.around)]


def _search_path(bindings: Sequence[Binding]) -> list[str]:
    """Where the operators are imported from. The folder that we were started in is not shared."""
    roots = []
    for name in (
        "rsihub",
        *(
            type(each.instance).__module__.partition(".")[0]
            for each in _plugins(bindings)
            if not each.file
        ),
    ):
        module = sys.modules[name]
        places = getattr(module, "__path__", None) or [vars(module).get("__file__") or ""]
        roots += [os.path.dirname(place) for place in places]
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    installed = (sys.prefix, sys.base_prefix)
    places = [os.path.abspath(place) for place in (*given, *roots) if place]
    return [place for place in dict.fromkeys(places) if not place.startswith(installed)]
