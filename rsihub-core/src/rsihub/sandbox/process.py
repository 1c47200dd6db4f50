"""The driver's handle on one command, and the supervisors that run commands for it."""

import asyncio
import os
import socket
from contextlib import ExitStack, suppress

from rsihub.base.errors import InfrastructureError
from rsihub.base.usage import Stat, Usage
from rsihub.sandbox.backends import start_launcher
from rsihub.sandbox.census import Census
from rsihub.sandbox.launcher import wire
from rsihub.sandbox.network import Network
from rsihub.sandbox.output import Outlet
from rsihub.sandbox.programs import ProgramNotFound

_LONGEST_LINE = 64 << 20


class Supervisors:
    """A launcher, and links to those of its supervisors that are idle."""

    def __init__(self, backend: str, root: str) -> None:
        self.idle: list[socket.socket] = []
        self.running: set[Process] = set()
        self.census = Census()
        self._link, theirs = socket.socketpair()
        with theirs:
            self._launcher = start_launcher(backend, root, theirs.fileno())

    def take(self) -> socket.socket:
        if self._link.fileno() < 0 or self._launcher.poll() is not None:
            raise OSError("its launcher has ended")
        if self.idle:
            return self.idle.pop()
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            wire.send(self._link, "fork", fds=[theirs.fileno()])
            on_failure.pop_all()
        return ours

    async def close(self) -> None:
        self._link.close()
        try:
            await asyncio.gather(*(process.kill() for process in list(self.running)))
        finally:
            while self.idle:
                self.idle.pop().close()
        await asyncio.to_thread(self._launcher.wait)


class Process:
    """A running command. Read `stdout` and `stderr`, or it will stall when their buffers fill."""

    stdin: asyncio.StreamWriter

    def __init__(self, name: str, supervisors: Supervisors, network: Network) -> None:
        self.stdout = asyncio.StreamReader(_LONGEST_LINE)
        self.stderr = asyncio.StreamReader(_LONGEST_LINE)
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        """Done once every descendant is gone and everything is freed. Never cancel it."""
        self.was_stopped = False
        """Whether we ended it. One that ends just before it is told to has ended by itself."""
        self.left_disk_full = False
        """Whether the disk was full just before its private folders were removed."""
        self.bytes_written = 0
        """To anything, by it and its descendants. Known once it has ended, and only on Linux."""
        self.private_folders: list[str] = []
        """Its home and temporary folders, if they lie on the host."""
        self._name = name
        self._supervisor_pid = -1
        self._supervisors = supervisors
        self._network = network
        self._started = asyncio.Event()
        self._stopping = False
        self._outcome: int | InfrastructureError = 0
        self._resources = ExitStack()
        self._resources.callback(network.close)

    async def wait(self) -> int:
        """The exit code, 128 + N after signal N. Raises InfrastructureError if there is none."""
        await asyncio.shield(self.ended)
        if isinstance(self._outcome, InfrastructureError):
            raise self._outcome
        return self._outcome

    async def usage(self) -> Usage:
        return self._supervisors.census.usage(self._supervisor_pid)

    def family(self) -> list[Stat]:
        """It and its descendants."""
        return self._supervisors.census.family(self._supervisor_pid)[1:]

    async def kill(self) -> None:
        """Return once every descendant is gone. A cancellation, too, waits for that."""
        self.stop()
        cancelled = None
        while not self.ended.done():
            try:
                await asyncio.shield(self.ended)
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    def stop(self) -> None:
        """Begin to kill, without waiting."""
        if not self._stopping and not self.ended.done():
            self._stopping = True
            with suppress(OSError):
                wire.send(self._link, "kill")

    async def start(self, command: dict[str, object]) -> None:
        """Hand `command` to a supervisor."""
        try:
            await self._send(command)
        except BaseException:
            self._resources.close()
            raise
        self._supervisors.running.add(self)
        self._loop.add_reader(self._link.fileno(), self._on_message)
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            await self.kill()
            raise
        if self.ended.done():
            await self.wait()

    async def _send(self, command: dict[str, object]) -> None:
        with ExitStack() as theirs:
            reading, writing = os.pipe()
            theirs.callback(os.close, reading)
            stdio = [reading]
            transport, protocol = await self._loop.connect_write_pipe(
                lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()),
                open(writing, "wb", 0),  # noqa: SIM115
            )
            self.stdin = asyncio.StreamWriter(transport, protocol, None, self._loop)
            self._resources.callback(_discard, transport)
            for reader in (self.stdout, self.stderr):
                reading, writing = os.pipe()
                theirs.callback(os.close, writing)
                stdio.append(writing)
                outlet = Outlet(reading, reader)
                self._resources.callback(outlet.close)
            self._stderr_outlet = outlet
            self._link = self._supervisors.take()
            try:
                wire.send(self._link, "run", command, stdio)
            except OSError:
                self._link.close()
                raise

    def _on_message(self) -> None:
        kind, body, listeners = wire.receive(self._link)
        self._started.set()
        if kind == "started" and isinstance(body, int):
            self._supervisor_pid = body
            for fd in listeners:
                self._network.relay(fd)
            return
        self._loop.remove_reader(self._link.fileno())
        self._resources.close()
        self._supervisors.running.remove(self)
        if kind == "exited" and isinstance(body, tuple):
            self._outcome, self.was_stopped, self.left_disk_full, self.bytes_written = body
            self._supervisors.idle.append(self._link)
        else:
            self._outcome = self._failure(kind, body)
            self._link.close()
        self.ended.set_result(None)

    def _failure(self, kind: str, body: object) -> InfrastructureError:
        if kind == "closed":
            body = "its supervisor could not start, or was killed"
        complaint = self._stderr_outlet.first.decode(errors="replace").strip()
        if not body and complaint.startswith("bwrap: execvp") and "too long" not in complaint:
            kind, body = "cannot execute", complaint.rpartition(": ")[2]
        if kind == "cannot execute":
            return ProgramNotFound(
                f'Cannot run "{self._name}": {body}. Check that it and its interpreter exist '
                "and that the sandbox may read them."
            )
        reason = body or (complaint if complaint.startswith("bwrap:") else "bwrap was killed")
        return InfrastructureError(f'The sandbox failed to run "{self._name}": {reason}')


def _discard(transport: asyncio.WriteTransport) -> None:
    # asyncio fails on aborting a pipe that has already finished closing.
    if transport.get_write_buffer_size() or not transport.is_closing():
        transport.abort()
