"""Running the candidate on a container task: inside the container, or outside in the sandbox."""

import json
import shlex
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

import attrs

from rsihub import Data, FatalError, InfrastructureError
from rsihub.runtime import (
    LINK,
    Clock,
    Execution,
    Host,
    Job,
    Processes,
    execution_of,
    first_of,
    variables_of,
)
from rsihub_harbor import shell, time_limit
from rsihub_harbor.config import Config
from rsihub_harbor.settings import Settings, exposed
from rsihub_harbor.task_model import SOCKET

_COPY = f"{shell.HOME}/agent"
_LACKS = "rsihub-image-lacks:"


class Agents:
    """What the trials of one run share."""

    def __init__(self, settings: Settings, host: Host) -> None:
        self.settings = settings
        self.host = host
        self.processes = Processes(host)
        self.socket = host.sandbox.scratch / "gateway.sock"

    @classmethod
    async def start(cls, settings: Settings, host: Host) -> "Agents":
        agents = cls(settings, host)
        if settings.agent == "inside":
            if problem := exposed(host.target.read, host.sandbox.hidden):
                raise FatalError(problem)
            await host.gateway.serve_unix(agents.socket)
        return agents

    async def prepare(self, job: Job, config: Config) -> "Inside | Outside":
        if self.settings.agent == "outside":
            return Outside(self, job, config, {SOCKET: self.socket} if job.task_session else {})
        files, installed = await self.host.installs.installed(job.tree)
        read = self.host.installs.read
        # Anyone may write, because the agent's user is the task's choice.
        entries = [
            (f"{_COPY}/{path}", mode if mode == LINK else mode | 0o022, read(sha))
            for path, (mode, sha) in files.items()
        ]
        mounts = {str(path): path for path in (*installed, *self.host.target.read)}
        if job.session or job.task_session:
            mounts[SOCKET] = self.socket
        return Inside(self, job, config, entries, mounts)


def _user(config: Config) -> str | None:
    # With steps, Harbor makes each step's user the default.
    return None if config.steps else config.agent.user


def _task_env(config: Config) -> dict[str, str]:
    skills = config.environment.skills_dir
    return {"RSIHUB_SKILLS_DIR": skills} if skills else {}


@attrs.define
class Inside:
    _agents: Agents
    _job: Job
    _config: Config
    _files: list[shell.Entry]
    mounts: Mapping[str, Path]
    """What the container must have, read-only, by its path there."""
    _has_run: bool = False

    def entries(self) -> list[shell.Entry]:
        """What must be put into the container before `run`."""
        folders = {str(up) for path, _, _ in self._files for up in PurePosixPath(path).parents[:-2]}
        entries = [(path, shell.FOLDER, b"") for path in sorted({_COPY, *folders})]
        entries.append((f"{shell.HOME}/input", 0o644, self._job.task.input.encode()))
        return [shell.RUN_FOLDER, *entries, *shell.relays(), *self._files]

    def _preflight(self) -> str:
        """What the image lacks is no fault of the candidate, so it is found before that runs."""
        host = self._agents.host
        needs = {}
        program = host.target.command[0]
        if "/" not in program or program.startswith("/"):
            needs[program] = f"command -v -- {shlex.quote(program)}"
        if self._job.session:
            relay = shell.relay_command(SOCKET, f"127.0.0.1:{host.gateway.port}")
            needs["perl or python3 to reach the gateway"] = relay
        return "".join(
            f"{{ {test}; }} &>/dev/null || {{ echo {shlex.quote(_LACKS + name)}; exit 1; }}\n"
            for name, test in needs.items()
        )

    async def run(self, container: shell.Container, instruction: str, limit_s: float) -> Execution:
        job, target = self._job, self._agents.host.target
        if instruction != job.task.input:
            await container.unpack(
                shell.pack([(f"{shell.HOME}/input", 0o644, instruction.encode())])
            )
        env = {**_task_env(self._config), **variables_of(target), **job.env}
        if servers := self._config.environment.mcp_servers:
            env["RSIHUB_MCP_SERVERS"] = json.dumps(servers)
        command = (
            f'export RSIHUB_WORKDIR="$PWD"; cd {_COPY} && '
            f"exec {shlex.join(target.command)} <{shell.HOME}/input"
        )
        if not self._has_run:
            command, self._has_run = self._preflight() + command, True
        cpus = self._config.environment.cpus
        with job.session or nullcontext():
            completed = await shell.run(
                container,
                command,
                env=env | dict(job.session.env if job.session else {}),
                user=_user(self._config),
                deadline=lambda: time_limit.reach(container, job.clock, limit_s, cpus),
            )
        if completed.stdout.startswith(_LACKS):
            raise InfrastructureError(
                f"the task's image has no {completed.stdout.removeprefix(_LACKS).strip()}. "
                'Add it to the image, or set agent = "outside".'
            )
        return execution_of(completed, limit_s)


@attrs.define
class Outside:
    _agents: Agents
    _job: Job
    _config: Config
    mounts: Mapping[str, Path] = attrs.field(factory=dict)

    def entries(self) -> list[shell.Entry]:
        return [shell.RUN_FOLDER]

    async def run(self, container: shell.Container, instruction: str, limit_s: float) -> Execution:
        from rsihub_harbor.bridge import Bridge

        job, config = self._job, self._config
        servers: list[Data] = list(config.environment.mcp_servers)

        async def limit(seconds: float) -> None:
            # The agent waits for its commands, so what is withheld from them is from it too.
            await time_limit.reach(container, Clock(job.clock), seconds, config.environment.cpus)

        bridge = Bridge(container, _user(self._config), servers, self._agents.settings.shell, limit)

        async def watch() -> Execution:
            raise await bridge.broken()

        async with bridge.serving():
            step = attrs.evolve(
                job,
                task=attrs.evolve(job.task, input=instruction),
                env={**_task_env(config), **job.env, **bridge.env},
                timeout_s=limit_s,
            )
            with job.session or nullcontext():
                return await first_of(self._agents.processes.run(step, (bridge.port,)), watch())
