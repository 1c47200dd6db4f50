"""Carries agents' connections from a node's loopback to the driver's gateway, over the link."""

import asyncio
import itertools
from contextlib import suppress

from rsihub_ray.link import Link

_CHUNK_BYTES = 1 << 16
_MOST_UNREAD_BYTES = 256 << 20


class Tunnel:
    """One end. It only moves bytes: tokens are checked, and calls metered, by the gateway."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._numbers = itertools.count()
        self._inboxes: dict[int, _Inbox] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        link.handlers.append(self)

    def accept(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """On a node: join a new connection to the driver's `port`."""
        number = next(self._numbers)
        self._inboxes[number] = _Inbox()
        self._link.tell("dial", number, port)
        self._start(number, (reader, writer))

    def dial(self, number: int, port: int) -> None:
        self._inboxes[number] = _Inbox()
        self._start(number, port)

    def deliver(self, number: int, data: bytes) -> None:
        """No data means that the other side has closed."""
        if inbox := self._inboxes.get(number):
            inbox.put(data)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _start(self, number: int, ends: "int | _Streams") -> None:
        task = asyncio.create_task(self._carry(number, ends))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _carry(self, number: int, ends: "int | _Streams") -> None:
        try:
            with suppress(OSError):
                if isinstance(ends, int):
                    ends = await asyncio.open_connection("127.0.0.1", ends)
                self._inboxes[number].attach(ends[1])
                while data := await ends[0].read(_CHUNK_BYTES):
                    self._link.tell("deliver", number, data)
                    await self._link.drain()
        finally:
            self._inboxes.pop(number).put(b"")
            self._link.tell("deliver", number, b"")


_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Inbox:
    """Writes to a connection, and keeps what comes before that is open."""

    def __init__(self) -> None:
        self._early: list[bytes] = []
        self._writer: asyncio.StreamWriter | None = None

    def attach(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        while self._early:
            self.put(self._early.pop(0))

    def put(self, data: bytes) -> None:
        if (writer := self._writer) is None:
            self._early.append(data)
        elif not data:
            writer.close()
        elif writer.transport.get_write_buffer_size() > _MOST_UNREAD_BYTES:
            writer.transport.abort()
        elif not writer.is_closing():
            writer.write(data)
