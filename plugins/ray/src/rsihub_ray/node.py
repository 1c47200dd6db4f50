"""The process that runs a node's trials. It serves a socket that it gets as standard input.

It is no child of Ray's worker, because Ray kills those without notice. However the worker, the
node or the driver ends, the socket closes, and this process removes what it started.
"""

import asyncio
import json
import logging
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import attrs

from rsihub import Task, UsageError
from rsihub.runtime import (
    Execution,
    Host,
    Job,
    Runner,
    Runtime,
    Target,
    choose_backend,
    open_sandbox,
)
from rsihub_ray.cargo import Store
from rsihub_ray.jobs import DriversClock, DriversSession
from rsihub_ray.link import Link
from rsihub_ray.tunnel import Tunnel
from rsihub_ray.versions import mismatch

_BACKLOG = 1024


@attrs.frozen(kw_only=True)
class Setup:
    """What a node needs to open a run."""

    versions: Mapping[str, str]
    runtime: bytes
    """Pickled, as it can be read only if `versions` match."""
    target: Target
    hidden: tuple[Path, ...]
    gateway_port: int


@attrs.frozen(kw_only=True)
class Order:
    """A `Job` as it travels."""

    run: int
    trial: int
    tree: str
    task: Task
    env: Mapping[str, str]
    session_env: Mapping[str, str] | None
    borrowed: Mapping[str, str | None]
    """The driver's values of the variables that the recipe or the task refers to."""
    timeout_s: float
    keep_written: bool


class _DriversGateway:
    def __init__(self, tunnel: Tunnel, drivers_port: int, cleanup: AsyncExitStack) -> None:
        self.port = 0
        self._drivers_port = drivers_port
        self._accept = partial(tunnel.accept, drivers_port)
        self._cleanup = cleanup

    async def serve(self) -> None:
        if self._drivers_port:
            server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=_BACKLOG)
            self._cleanup.callback(server.close)
            self.port = server.sockets[0].getsockname()[1]

    async def serve_unix(self, path: Path) -> None:
        if self._drivers_port:
            server = await asyncio.start_unix_server(self._accept, path, backlog=_BACKLOG)
            self._cleanup.callback(server.close)
            path.chmod(0o666)  # For a container's user. The token and the folder guard it.

    def readdressed(self, env: Mapping[str, str]) -> dict[str, str]:
        there, here = (f"//127.0.0.1:{port}" for port in (self._drivers_port, self.port))
        return {name: value.replace(there, here) for name, value in env.items()}


class _Runs:
    def __init__(self, link: Link, store: Store) -> None:
        self._link = link
        self._store = store
        self._tunnel = Tunnel(link)
        self._open: dict[int, tuple[Runner, _DriversGateway, AsyncExitStack]] = {}
        link.handlers += [store, self]

    async def open_run(self, run: int, setup: Setup) -> None:
        if problem := mismatch(setup.versions):
            raise UsageError(problem)
        for path in setup.target.read:
            if not path.exists():
                raise UsageError(f"target.read names {path}, which it lacks. Put it there.")
        runtime: Runtime = pickle.loads(setup.runtime)
        backend = await asyncio.to_thread(choose_backend) if runtime.confined else "unconfined"
        # The driver's files may be here too: on its own node, or on a shared disk.
        hidden = [self._store.folder, *filter(os.path.exists, setup.hidden)]
        async with AsyncExitStack() as cleanup:
            sandbox = await cleanup.enter_async_context(open_sandbox(backend, hidden=hidden))
            gateway = _DriversGateway(self._tunnel, setup.gateway_port, cleanup)
            await gateway.serve()
            host = Host(target=setup.target, trees=self._store, sandbox=sandbox, gateway=gateway)
            runner = await cleanup.enter_async_context(runtime.open(host))
            self._open[run] = runner, gateway, cleanup.pop_all()

    async def run_trial(self, order: Order) -> Execution:
        runner, gateway, _ = self._open[order.run]
        for name, value in order.borrowed.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        session = None
        if order.session_env:
            env = gateway.readdressed(order.session_env)
            session = DriversSession(self._link, order.trial, env)
        job = Job(
            tree=order.tree,
            task=await self._store.task(order.task),
            env=order.env,
            session=session,
            clock=DriversClock(self._link, order.trial),
            timeout_s=order.timeout_s,
            keep_written=order.keep_written,
        )
        return await runner(job)

    async def close_run(self, run: int) -> None:
        if opened := self._open.pop(run, None):
            await opened[-1].aclose()

    async def close(self) -> None:
        self._tunnel.close()
        await asyncio.gather(*map(self.close_run, list(self._open)))


class _ToDriver(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link, self._loop = link, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._link.tell, "log", record.levelno, record.getMessage())


async def _serve() -> None:
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=0))

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    link = Link()
    logging.getLogger("rsihub").addHandler(_ToDriver(link))
    with tempfile.TemporaryDirectory(prefix="rsihub-node-") as folder:
        runs = _Runs(link, Store(Path(folder)))
        try:
            with suppress(ConnectionError):
                await link.serve(partial(reader.read, 1 << 20), write)
        finally:
            await runs.close()


def main() -> None:
    """Every version must keep this: exit 0 once it serves, or else say why not."""
    if problem := mismatch(json.loads(sys.argv[1])):
        sys.exit(problem)
    if os.fork():
        os._exit(0)
    os.dup2(1, 2)  # The worker's log, in place of the pipe that it waits on.
    asyncio.run(_serve())
