"""Reading what a process prints, in bounded memory."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

KEPT_BYTES = 16 << 20
"""Of each stream: half from its start, and half from its end."""
MOST_BYTES = 256 << 20
_CHUNK = 1 << 16
_FIRST_BYTES = 4096
_LARGEST_PIPE = 1 << 20


class Outlet(asyncio.ReadTransport):
    """Feeds a pipe to `reader`. Closing takes what is left, without waiting for the writers."""

    def __init__(self, fd: int, reader: asyncio.StreamReader) -> None:
        super().__init__()
        self.first = b""
        """The first bytes that came."""
        self._fd = fd
        self._reader = reader
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        reader.set_transport(self)
        self.resume_reading()

    def pause_reading(self) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)

    def resume_reading(self) -> None:
        if self._fd >= 0:
            self._loop.add_reader(self._fd, self._on_readable)

    def close(self) -> None:
        if self._fd < 0:
            return
        with suppress(BlockingIOError):
            for _ in range(_LARGEST_PIPE // _CHUNK):
                if not self._read():
                    break
        self.pause_reading()
        os.close(self._fd)
        self._fd = -1
        self._reader.feed_eof()

    def _on_readable(self) -> None:
        with suppress(BlockingIOError):
            if not self._read():
                self.close()

    def _read(self) -> bool:
        if data := os.read(self._fd, _CHUNK):
            self.first += data[: _FIRST_BYTES - len(self.first)]
            self._reader.feed_data(data)
        return bool(data)


async def capture(stream: asyncio.StreamReader, on_flood: Callable[[], None]) -> tuple[str, int]:
    """Its head and tail, and its whole size. `on_flood` is called once it passes `MOST_BYTES`."""
    head, tail, size = bytearray(), bytearray(), 0
    while data := await stream.read(_LARGEST_PIPE):
        size += len(data)
        room = KEPT_BYTES // 2 - len(head)
        head += data[:room]
        tail += data[room:]
        del tail[: -KEPT_BYTES // 2]
        if size > MOST_BYTES:
            on_flood()
    cut = size - KEPT_BYTES
    mark = f"\n[... {cut} bytes cut ...]\n".encode() if cut > 0 else b""
    return (head + mark + tail).decode(errors="replace"), size
