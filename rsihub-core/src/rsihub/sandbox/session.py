"""An open sandbox, and the two ways to run a command in it."""

import asyncio
import itertools
import os
import site
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from pathlib import Path

from rsihub.base.errors import InfrastructureError
from rsihub.base.records import Completed
from rsihub.sandbox.backends import CONFINING
from rsihub.sandbox.descriptors import make_room
from rsihub.sandbox.files import Files
from rsihub.sandbox.grants import Grants
from rsihub.sandbox.launcher.command import Command
from rsihub.sandbox.launcher.system import remove_tree
from rsihub.sandbox.network import Network
from rsihub.sandbox.output import KEPT_BYTES, MOST_BYTES, capture
from rsihub.sandbox.paths import native
from rsihub.sandbox.process import Process, Supervisors
from rsihub.sandbox.programs import SYSTEM_PATH, find_program

_ENVIRONMENT = {
    "LANG": "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
} | ({"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {})


@asynccontextmanager
async def open_sandbox(backend: str, *, hidden: Sequence[Path]) -> AsyncIterator["Sandbox"]:
    """A sandbox in which no grant exposes `hidden`. Leaving it ends all that still runs there."""
    if backend not in (*CONFINING, "unconfined"):
        raise ValueError(f"There is no sandbox back end named {backend!r}.")
    most_at_once = make_room()
    async with AsyncExitStack() as cleanup:
        try:
            root = os.path.realpath(tempfile.mkdtemp(prefix="rsihub-"))
            cleanup.callback(remove_tree, root)  # The launcher does it too, unless it was killed.
            supervisors = Supervisors(backend, root)
            cleanup.push_async_callback(supervisors.close)
            sandbox = Sandbox(backend, root, hidden, supervisors, most_at_once)
        except OSError as error:
            raise InfrastructureError(f"The sandbox could not be opened: {error}") from error
        yield sandbox


class Sandbox:
    """Runs commands, any number at once. A failure of its own raises InfrastructureError."""

    def __init__(
        self,
        backend: str,
        root: str,
        hidden: Sequence[Path],
        supervisors: Supervisors,
        most_at_once: int,
    ) -> None:
        self.backend = backend
        self.hidden = tuple(hidden)
        self.scratch = Path(root, "scratch")
        """A temporary folder, of which a process sees only what it is granted."""
        self.scratch.mkdir()
        self._root = root
        self._room = asyncio.Semaphore(most_at_once)
        self._supervisors = supervisors
        self._files = Files(root, list(map(native, hidden)), can_mount=backend == "bubblewrap")
        self._serials = itertools.count()

    @property
    def running(self) -> int:
        """How many commands are running now."""
        return len(self._supervisors.running)

    async def spawn(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], grants: Grants
    ) -> Process:
        """Start a command. A failure to start may also be raised later, by `Process.wait`."""
        try:
            command = self._command(argv, cwd, env, grants)
            network = Network(grants.ports, () if self.backend == "unconfined" else grants.hosts)
            command.ports = sorted(network.ports)
            command.env = _encoded(network.env) | command.env
            process = Process(argv[0], self._supervisors, network)
            if self.backend != "bubblewrap":
                process.private_folders = list(map(os.fsdecode, command.private))
            await process.start(vars(command))
        except (OSError, ValueError) as error:
            raise InfrastructureError(f'The sandbox failed to run "{argv[0]}": {error}') from error
        return process

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        grants: Grants,
        stdin: bytes = b"",
        deadline: Callable[[], Awaitable[None]],
        on_start: Callable[[Process], None] = lambda _: None,
    ) -> Completed:
        """Run a command until it ends or `deadline()` returns. No descendant outlives the call.

        It waits for its turn if open files are short. `deadline` is called once it has started.
        """
        async with self._room, AsyncExitStack() as cleanup:
            began = time.monotonic()
            process = await self.spawn(argv, cwd=cwd, env=env, grants=grants)
            cleanup.push_async_callback(process.kill)
            printed = asyncio.gather(
                capture(process.stdout, process.stop), capture(process.stderr, process.stop)
            )
            on_start(process)
            if not process.ended.done():
                process.stdin.write(stdin)
                process.stdin.close()
            time_up = asyncio.ensure_future(deadline())
            try:
                await asyncio.wait([process.ended, time_up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                time_up.cancel()
            if is_late := not process.ended.done():
                time_up.result()
        (stdout, stdout_size), (stderr, stderr_size) = await printed
        exit_code = await process.wait()
        timed_out = is_late and process.was_stopped
        size = max(stdout_size, stderr_size)
        return Completed(
            exit_code=None if timed_out or size > MOST_BYTES else exit_code,
            stdout=stdout,
            stderr=stderr,
            seconds=time.monotonic() - began,
            timed_out=timed_out,
            truncated=stdout_size > KEPT_BYTES,
        )

    def _command(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], grants: Grants
    ) -> Command:
        # bwrap's options are separated by NUL, so one in a value would add options.
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise ValueError("an argument or a variable holds a NUL character")
        folder = os.path.realpath(native(cwd), strict=True)
        env = {native(name): native(value) for name, value in env.items()}
        users_path = os.environ.get("PATH", os.defpath)
        program = find_program(
            native(argv[0]),
            cwd=folder,
            search=env.get("PATH", os.pathsep.join([users_path, *SYSTEM_PATH])),
            untrusted=[self._root, *(os.path.abspath(native(path)) for path in grants.write)],
            hidden=self._files.hidden,
        )
        if self.backend == "unconfined":
            path, plan = [users_path], None
        else:
            path, plan = [*program.folders], self._files.plan(grants, program.files)
        mounts, links = plan or ([], {})
        script = next((native(word) for word in argv if word.endswith(".py")), None)
        root = os.path.dirname(os.path.realpath(os.path.join(folder, script))) if script else folder
        if mirror := self._files.importable(root, mounts):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [mirror, env.get("PYTHONPATH")]))
        if self.backend == "bubblewrap":
            home, temporary = "/tmp/.home", "/tmp"
        else:
            serial = next(self._serials)
            home, temporary = f"{self._root}/home-{serial}", f"{self._root}/tmp-{serial}"
        search = os.pathsep.join([self._files.tools, *path, *SYSTEM_PATH])
        return Command(
            argv=[os.fsencode(word) for word in (program.path, *map(native, argv[1:]))],
            env=_encoded(_ENVIRONMENT | {"PATH": search, "HOME": home, "TMPDIR": temporary} | env),
            cwd=os.fsencode(folder),
            mounts=[(access, os.fsencode(place)) for access, place in mounts],
            links=_encoded(links),
            private=[os.fsencode(temporary), os.fsencode(home)],
        )


_bytes = lru_cache(maxsize=1024)(os.fsencode)  # Most paths are the same for every command.


def _encoded(mapping: Mapping[str, str]) -> dict[bytes, bytes]:
    return {_bytes(key): _bytes(value) for key, value in mapping.items()}
