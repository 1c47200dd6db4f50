"""Running a command in the sandbox with what a recipe and a gateway session allow it."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

import attrs

from rsihub.base.clock import Clock
from rsihub.base.concurrency import first_of
from rsihub.base.errors import InfrastructureError
from rsihub.base.records import Completed
from rsihub.base.usage import use_up
from rsihub.measure import disk
from rsihub.measure.room import outgrow
from rsihub.recipe.model import Access, Target
from rsihub.sandbox import Grants, Process, Sandbox

_LONG_STALL_S = 3


class ModelAccess(Protocol):
    """A trial's token. Leaving a `with` block revokes it, and entering one restores it."""

    env: Mapping[str, str]

    def __enter__(self) -> object: ...
    def __exit__(self, *exception: object) -> None: ...


def with_access(grants: Grants, access: Access) -> Grants:
    return attrs.evolve(grants, read=grants.read + access.read, hosts=access.network)


def variables_of(access: Access) -> dict[str, str]:
    """Its `env`, and where its `read` paths are."""
    return {**access.environment(), "RSIHUB_READ": os.pathsep.join(map(str, access.read))}


async def run_command(
    sandbox: Sandbox,
    argv: Sequence[str],
    *,
    cwd: Path,
    grants: Grants,
    access: Access,
    timeout_s: float,
    clock: Clock | None = None,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    session: ModelAccess | None = None,
    limits: Target | None = None,
) -> Completed:
    """`clock` is the one that `session` pauses, and is restarted here. `limits` has the
    memory and disk space past which the command is stopped.

    Raises InfrastructureError if the disk may have been full meanwhile, whatever the command made
    of that, and for a crash that our own silence may have caused.
    """
    timer, began = clock or Clock(), time.monotonic()
    process: Process
    crowd, excess = 0, None

    def on_start(started: Process) -> None:
        nonlocal process, crowd
        process, crowd = started, sandbox.running
        starting.close()

    async def deadline() -> None:
        nonlocal excess
        room = [outgrow(process, grants.write, limits)] if limits else []
        excess = await first_of(use_up(timer, timeout_s, process.usage), *room)

    with ExitStack() as starting:
        starting.enter_context(timer.paused())
        completed = await sandbox.run(
            argv,
            cwd=cwd,
            env={**variables_of(access), **(env or {}), **(session.env if session else {})},
            grants=with_access(grants, access),
            stdin=stdin.encode(errors="replace"),
            deadline=deadline,
            on_start=on_start,
        )
    if excess and completed.timed_out:
        return attrs.evolve(completed, timed_out=False, stopped_for=excess)
    scratch, crashed = sandbox.scratch, bool(completed.exit_code)
    if process.left_disk_full:
        disk.note_full(scratch)
    # Those that ran beside it are taken to have written as much. One that we ended tidied nothing.
    written = 0 if process.was_stopped else process.bytes_written * max(crowd, sandbox.running + 1)
    if disk.was_full_since(scratch, began) or disk.may_have_run_out(
        scratch, written, crashed=crashed
    ):
        raise InfrastructureError(disk.describe_full(scratch))
    if crashed and session and timer.longest_stall > _LONG_STALL_S:
        raise InfrastructureError(
            f"the command failed after RSIHub had stood still for {timer.longest_stall:.0f} s, in "
            "which no model call was answered"
        )
    return completed


def describe_end(completed: Completed, timeout_s: float) -> str:
    """How a command that did not succeed ended, as the rest of a sentence about it."""
    if completed.timed_out:
        return f"was stopped at its time limit of {timeout_s:g} s"
    if completed.exit_code is None:
        return f"was stopped for {completed.stopped_for or 'printing too much'}"
    last_words = completed.stderr.strip()[-1000:]
    return f"exited with status {completed.exit_code}" + (f": {last_words}" if last_words else "")
