"""Running commands in a task's container, in the same way under both runtimes."""

import asyncio
import base64
import io
import re
import secrets
import shlex
import tarfile
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Protocol, TypeAlias

from rsihub import Completed, InfrastructureError
from rsihub.runtime import LINK, cancel

SCRIPTS = Path(__file__).parent / "scripts"
HOME = "/rsihub"
"""Where our own files lie in a container."""
FOLDER = 0o040777
RUN_FOLDER = (f"{HOME}/run", FOLDER, b"")
"""The entry for `pack` that `run` needs."""
STOPPED = "the task's container stopped before the trial's end"

Entry: TypeAlias = tuple[str, int, bytes]
"""A path, a mode as in Git or FOLDER, and the content."""

_RUN = (SCRIPTS / "run.sh").read_text(encoding="utf-8")
_END = re.compile(r"^rsihub-end:(\w+):([\w+/=]*):([\w+/=]*):", re.MULTILINE)
_MOST_BYTES = 256 << 20
_KEPT_BYTES = 1 << 20
_PATIENCE_S = 120
_KILLED = 137


class Container(Protocol):
    """What a runtime provides. Both methods raise InfrastructureError."""

    async def execute(
        self, script: str, *, user: str | None, cwd: str | None, env: Mapping[str, str]
    ) -> tuple[int, str]:
        """The exit status and all output of a bash script. None means the task's default."""

    async def unpack(self, archive: bytes) -> None:
        """Extract a tar archive at the root."""


async def require(
    container: Container, script: str, *, user: str | None = "root", cwd: str | None = "/"
) -> str:
    """The output of a short script of our own, which must succeed."""
    try:
        async with asyncio.timeout(_PATIENCE_S):
            status, output = await container.execute(script, user=user, cwd=cwd, env={})
    except TimeoutError:
        raise InfrastructureError("the task's container stopped answering") from None
    if status:
        raise InfrastructureError(f"{STOPPED}, or is broken: {output.strip()[-500:]}")
    return output


async def run(
    container: Container,
    command: str,
    *,
    deadline: Callable[[], Awaitable[object]],
    user: str | None = None,
    env: Mapping[str, str] | None = None,
) -> Completed:
    """Run until the main process ends. At the deadline, its process group is killed."""
    stem, began = f"{HOME}/run/{secrets.token_hex(8)}", time.monotonic()
    arguments = shlex.join([stem, str(_MOST_BYTES), str(_KEPT_BYTES // 2), command])
    script = f"set -- {arguments}\n{_RUN}"
    stop = f"touch {stem}.stop; kill -9 -- -$(cat {stem}.pid); true"
    running = asyncio.ensure_future(container.execute(script, user=user, cwd=None, env=env or {}))
    time_up = asyncio.ensure_future(deadline())
    try:
        await asyncio.wait([running, time_up], return_when=asyncio.FIRST_COMPLETED)
        if timed_out := not running.done():
            await require(container, stop)
        status, report = await asyncio.wait_for(running, _PATIENCE_S)
    except TimeoutError:
        raise InfrastructureError("a command in the task's container would not stop") from None
    finally:
        await cancel([running, time_up])
    if end := _END.search(report):
        code = int(end[1]) if end[1].isdecimal() else None
        stdout, stderr = (base64.b64decode(end[n]).decode(errors="replace") for n in (2, 3))
        timed_out &= code in (_KILLED, None)  # Else it had ended before it could be stopped.
    else:
        # The command killed its supervisor, or the container is gone, and then this raises.
        await require(container, stop)
        code, stdout, stderr = status or 1, "", report[-1000:]
    return Completed(
        exit_code=None if timed_out else code,
        stdout=stdout,
        stderr=stderr,
        seconds=time.monotonic() - began,
        timed_out=timed_out,
    )


def pack(
    entries: Iterable[Entry],
    folder: Path | None = None,
    target: str = "",
    follow_in: Path | None = None,
) -> bytes:
    """A tar archive of `entries`. What is in `folder` goes to `target`.

    A link stays one, unless it leads to something in `follow_in`.
    """

    def add_contents(source: Path, place: str) -> None:
        for item in sorted(source.iterdir()):
            archive.dereference = bool(
                follow_in and item.exists() and item.resolve().is_relative_to(follow_in.resolve())
            )
            name = f"{place}/{item.name}".lstrip("/")
            archive.add(item, name, recursive=False, filter=_for_root)
            if item.is_dir() and (archive.dereference or not item.is_symlink()):
                add_contents(item, name)

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        if folder:
            add_contents(folder, target)
        for path, mode, data in entries:
            info = tarfile.TarInfo(path.lstrip("/"))
            info.mode, info.mtime = mode & 0o777, int(time.time())
            if mode == FOLDER:
                info.type = tarfile.DIRTYPE
            elif mode == LINK:
                info.type, info.linkname = tarfile.SYMTYPE, data.decode(errors="surrogateescape")
            else:
                info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def _for_root(info: tarfile.TarInfo) -> tarfile.TarInfo:
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    info.mode |= 0o555 if info.name == "tests/test.sh" else 0
    return info


def relays() -> list[Entry]:
    names = ("relay.pl", "relay.py")
    return [(f"{HOME}/{name}", 0o644, (SCRIPTS / name).read_bytes()) for name in names]


def relay_command(socket: str, address: str) -> str:
    """It returns once `host:port` leads to the socket."""
    ends = f"{socket} {address} &>/dev/null"
    return f"perl {HOME}/relay.pl {ends} || python3 {HOME}/relay.py {ends}"
