"""The built-in runtimes: the agent as a process on this machine."""

import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import ClassVar

import attrs

from rsihub.archive.checkout import Copies
from rsihub.archive.folders import Found, descend, opened
from rsihub.archive.trees import LINK, BadTree, Tree, TreeSource
from rsihub.base.errors import InfrastructureError, UsageError
from rsihub.base.records import Completed, Outcome, Task
from rsihub.measure.commands import describe_end, run_command
from rsihub.measure.delivery import delivered
from rsihub.measure.runtime import Execution, Host, Job, Runner
from rsihub.recipe.entry import files_of
from rsihub.recipe.model import Recipe, Target
from rsihub.recipe.paths import to_path
from rsihub.sandbox import Grants, ProgramNotFound

_INTERPRETERS = ("python", "python3", "node", "sh", "bash")
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_MAX_WRITTEN_BYTES = 256_000
_MAX_WRITTEN_ENTRIES = 200


@attrs.frozen
class Sandboxed:
    """Run each trial in the kernel's sandbox, in a private copy of the candidate."""

    confined: ClassVar[bool] = True

    def check(self, recipe: Recipe, tasks: Sequence[Task]) -> None:
        if any(task.folder for task in tasks):
            raise UsageError('container tasks need `runtime = "docker"` or "harbor".')
        require_program(recipe.target)

    @asynccontextmanager
    async def open(self, host: Host) -> AsyncIterator[Runner]:
        yield Processes(host).run


@attrs.frozen
class Unconfined(Sandboxed):
    """Run agents and operators with all of your rights. They can read the sealed answers."""

    confined: ClassVar[bool] = False


def require_program(target: Target) -> None:
    """Raises UsageError if the sandbox could not start the agent."""
    program = target.command[0]
    require_script(target)
    folders = [target.path / it for it in os.get_exec_path(os.environ | target.environment())]
    may_be_made = target.setup and any(it.is_relative_to(target.path) for it in folders)
    if program in ("python", "python3") or _is_own(program) or may_be_made:
        return
    if not shutil.which(program, path=os.pathsep.join(map(str, folders))):
        hint = "Write each word as its own item." if " " in program else "Install it."
        raise UsageError(f'the program "{program}" of {_setting(target)} was not found. {hint}')


def require_script(target: Target) -> None:
    """Without its script the agent would score 0 on every task, while the mutator is paid."""
    program, script = (*target.command, "")[:2]
    if target.entry and target.path.is_dir() and not target.setup:
        places = files_of(target.entry, target.environment().get("PYTHONPATH", "").split(":"))
        if not any((target.path / place).is_file() for place in places):
            raise UsageError(
                f'target.entry is "{target.entry}", but {target.path} has no {places[0]}, nor has '
                "its src/. Name the module as you would import it from that folder."
            )
    if _is_own(program):
        script = program
    elif program not in _INTERPRETERS or not script.endswith((".py", ".js", ".mjs", ".sh")):
        return
    if target.path.is_dir() and not target.setup and not to_path(script, target.path).exists():
        raise UsageError(
            f'{_setting(target)} names "{script}", which is not in {target.path}. '
            "Write its path from that folder."
        )


def _setting(target: Target) -> str:
    return "target.python" if target.entry else "target.command"


def _is_own(program: str) -> bool:
    return "/" in program and not program.startswith("/")


class Processes:
    """Runs agents in the sandbox. A container runtime uses it for an agent that stays outside."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._copies = Copies(host.sandbox.scratch / "trials", host.installs)
        self._killed: set[tuple[str, str]] = set()

    async def run(self, job: Job, ports: tuple[int, ...] = ()) -> Execution:
        """`ports` are the loopback ports that the agent may reach, beside the gateway's."""
        host = self._host
        files, installed = await host.installs.installed(job.tree)
        oom_kills = _oom_kills()
        written = _Written(files, host.installs)
        ports += (host.gateway.port,) if job.session else ()
        try:
            with (
                delivered(job.task, host.sandbox.scratch) as task,
                self._copies.lend(files, written.keep if job.keep_written else None) as copy,
            ):
                completed = await run_command(
                    host.sandbox,
                    host.target.command,
                    cwd=copy,
                    grants=Grants(read=(*installed, *task.read), write=(copy,), ports=ports),
                    access=host.target,
                    stdin=job.task.input,
                    env={**job.env, **task.env},
                    session=job.session,
                    clock=job.clock,
                    timeout_s=job.timeout_s,
                    limits=host.target,
                )
        except ProgramNotFound as error:
            if not _is_own(host.target.command[0]):
                raise
            return Execution(outcome=Outcome.CRASHED, output="", seconds=0, explanation=str(error))
        if completed.exit_code and _oom_kills() > oom_kills:
            raise InfrastructureError(
                "the agent failed while the machine was out of memory. Lower evaluator.concurrency."
            )
        self._require_own_end(job, completed)
        return attrs.evolve(execution_of(completed, job.timeout_s), written=written.files)

    def _require_own_end(self, job: Job, completed: Completed) -> None:
        """A kill is the agent's own doing only if it comes twice in a row."""
        key = job.tree, job.task.digest
        if completed.exit_code not in _KILLED:
            self._killed.discard(key)
        elif key not in self._killed:
            self._killed.add(key)
            raise InfrastructureError(
                f"the agent was killed (status {completed.exit_code}), and not by RSIHub"
            )


def _oom_kills() -> int:
    """How many processes Linux has ended for want of memory."""
    with suppress(OSError):
        if count := re.search(rb"oom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(count[1])
    return 0


def execution_of(completed: Completed, timeout_s: float) -> Execution:
    outcome, explanation = Outcome.FINISHED, ""
    if completed.exit_code != 0:
        outcome = Outcome.TIMEOUT if completed.timed_out else Outcome.CRASHED
        explanation = f"The agent {describe_end(completed, timeout_s)}"
    elif completed.truncated:
        # What is left of it could score better, or worse, than the whole.
        outcome, explanation = Outcome.CRASHED, "The agent's answer was too long to be scored."
    return Execution(
        outcome=outcome,
        output=completed.stdout,
        stderr=completed.stderr,
        seconds=completed.seconds,
        explanation=explanation,
    )


class _Written:
    """The text that an agent wrote, as far as it fits the limits. See `Trial.written`."""

    def __init__(self, before: Tree, source: TreeSource) -> None:
        self._before, self._source = before, source
        self.files: dict[str, str] = {}
        self._bytes_left = _MAX_WRITTEN_BYTES
        self._entries_left = _MAX_WRITTEN_ENTRIES

    def keep(self, found: Found) -> None:
        with suppress(BadTree, OSError):
            if self._take(found) and found.is_folder:
                with opened(found.name, found.folder) as folder:
                    list(descend(folder, f"{found.path}/", lambda inner: not self._take(inner)))

    def _take(self, found: Found) -> bool:
        self._entries_left -= 1
        if self._entries_left < 0:
            return False
        blob = self._before.get(found.path)
        old = self._source.read(blob.sha) if blob else b""
        if not found.is_folder and found.status.st_size <= len(old) + self._bytes_left:
            with suppress(BadTree, UnicodeDecodeError):
                content = found.read()
                new = content.data.removeprefix(old)
                if content.mode != LINK and len(new) <= self._bytes_left:
                    self.files[found.path] = new.decode()
                    self._bytes_left -= len(new)
        return True
