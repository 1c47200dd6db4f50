"""Ordered messages and cancellable requests, both ways, over one stream of bytes."""

import asyncio
import itertools
import pickle
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from rsihub import InfrastructureError, RSIHubError
from rsihub.runtime import cancel, first_of

_SIZE = struct.Struct("!Q")
_HIGH_WATER_BYTES = 4 << 20
_CLEANUP_S = 120


class Link:
    """One end. Both run the same code, and Ray already trusts them with each other's pickles."""

    def __init__(self) -> None:
        self.handlers: list[object] = [self]
        """Those whose methods the other end may `tell`, or `ask` if they are coroutines."""
        self.lost: InfrastructureError | None = None
        self._outgoing = bytearray()
        self._filled = asyncio.Event()
        self._taken = asyncio.Event()
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[tuple[Any, RSIHubError | None]]] = {}
        self._answering: dict[int, asyncio.Task[Any]] = {}

    def tell(self, name: str, *arguments: object) -> None:
        if not self.lost:
            message = pickle.dumps((name, arguments))
            self._outgoing += _SIZE.pack(len(message)) + message
            self._filled.set()

    async def drain(self) -> None:
        """Wait while much is unsent."""
        while len(self._outgoing) > _HIGH_WATER_BYTES and not self.lost:
            self._taken.clear()
            await self._taken.wait()

    async def ask(self, name: str, *arguments: object) -> Any:
        """When cancelled, it waits for the other end to clean up."""
        if self.lost:
            raise InfrastructureError(str(self.lost))
        number = next(self._numbers)
        self._asked[number] = answer = asyncio.get_running_loop().create_future()
        self.tell("_request", number, name, arguments)
        try:
            result, error = await asyncio.shield(answer)
        except asyncio.CancelledError:
            self.tell("_withdraw", number)
            await asyncio.wait([answer], timeout=_CLEANUP_S)
            raise
        finally:
            del self._asked[number]
        if error:
            raise error
        return result

    async def serve(
        self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[object]]
    ) -> None:
        """Until `read` gives nothing or either raises. Then all requests, both ways, are ended."""
        try:
            await first_of(self._receive(read), self._send(write))
        finally:
            self.lost = InfrastructureError("it was lost")
            self._taken.set()
            for number in self._asked:
                self._reply(number, None, InfrastructureError(str(self.lost)))
            await cancel(self._answering.values())

    async def _send(self, write: Callable[[bytes], Awaitable[object]]) -> None:
        """Whatever gathers during one write goes in the next, so a busy link makes few calls."""
        while await self._filled.wait():
            batch = bytes(self._outgoing)
            self._outgoing.clear()
            self._filled.clear()
            self._taken.set()
            await write(batch)

    async def _receive(self, read: Callable[[], Awaitable[bytes]]) -> None:
        incoming = bytearray()
        while chunk := await read():
            incoming += chunk
            while len(incoming) >= _SIZE.size:
                if (end := _SIZE.size + _SIZE.unpack_from(incoming)[0]) > len(incoming):
                    break
                name, arguments = pickle.loads(incoming[_SIZE.size : end])
                del incoming[:end]
                self._handle(name, arguments)

    def _handle(self, name: str, arguments: tuple[object, ...]) -> Any:
        [method] = (getattr(each, name) for each in self.handlers if hasattr(each, name))
        return method(*arguments)

    def _request(self, number: int, name: str, arguments: tuple[object, ...]) -> None:
        def reply(task: "asyncio.Task[Any]") -> None:
            del self._answering[number]
            error = InfrastructureError("it was stopped") if task.cancelled() else task.exception()
            if error and not isinstance(error, RSIHubError):
                error = InfrastructureError(f"{type(error).__name__}: {error}")
            self.tell("_reply", number, None if error else task.result(), error)

        self._answering[number] = task = asyncio.create_task(self._handle(name, arguments))
        task.add_done_callback(reply)

    def _reply(self, number: int, result: object, error: RSIHubError | None) -> None:
        with suppress(KeyError, asyncio.InvalidStateError):
            self._asked[number].set_result((result, error))

    def _withdraw(self, number: int) -> None:
        if task := self._answering.get(number):
            task.cancel()
