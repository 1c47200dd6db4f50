"""The `docker` runtime: one container for each trial, through the Docker SDK."""

import asyncio
import base64
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import attrs
from docker.types import Mount

from rsihub import InfrastructureError, Score, Task
from rsihub.runtime import Clock, Execution, Host, Job, Recipe, Runner, describe_end
from rsihub_harbor import daemon, rewards, shell, time_limit
from rsihub_harbor.agents import Agents
from rsihub_harbor.config import Config, Healthcheck, resolved
from rsihub_harbor.folders import Snapshot, Snapshots
from rsihub_harbor.images import Images
from rsihub_harbor.settings import Settings, require_cpus

_BUILDKIT = re.compile(
    rb"^\s*(RUN\s+--|(COPY|ADD)\s.*--(chmod|link|parents|exclude|checksum)\b"
    rb"|(RUN|COPY)\s.*(?<!<)<<-?[\"']?[a-z_]\w*[\"']?(\s|$))",
    re.MULTILINE | re.IGNORECASE,
)
_LOGS = [(f"/logs/{name}", shell.FOLDER, b"") for name in ("agent", "verifier", "artifacts")]
_MAX_OUTPUT_BYTES = 32 << 20
# One command, because starting each costs a tenth of a trial.
_VERIFY = f"""
set -m
({rewards.CLEAR}) || exit
/tests/test.sh >&2
cd /logs/verifier && for name in {" ".join(rewards.FILES)}; do
    [ -f $name ] && echo "$name:$(head -c {rewards.MAX_BYTES} $name | base64 -w0)"
done
"""


@attrs.frozen(kw_only=True)
class Docker(Settings):
    """Run each trial of a container task in a new Docker container."""

    def check(self, recipe: Recipe, tasks: Sequence[Task]) -> None:
        configs = self.check_tasks(recipe, tasks, _problems)
        info = daemon.describe()
        self.check_target(recipe, can_mount=daemon.shares_files(info))
        require_cpus(configs, info["NCPU"])

    def check_anywhere(self, recipe: Recipe, tasks: Sequence[Task]) -> None:
        self.check_tasks(recipe, tasks, _problems)
        self.check_target(recipe, can_mount=True)

    @asynccontextmanager
    async def open(self, host: Host) -> AsyncIterator[Runner]:
        with closing(daemon.Daemon()) as docker:
            await docker.sweep(daemon.is_orphan)
            yield _Trials(docker, await Agents.start(self, host)).run


def _problems(folder: Path, config: Config) -> Iterator[str]:
    environment, verifier = config.environment, config.verifier
    dockerfile = folder / "environment" / "Dockerfile"
    builds = dockerfile.is_file() and not environment.docker_image
    modes = {environment.network_mode, config.agent.network_mode, verifier.network_mode} - {None}
    features = {
        "Compose": (folder / "environment" / "docker-compose.yaml").exists(),
        "MCP servers": environment.mcp_servers,
        "steps": config.steps,
        "a separate verifier": verifier.environment_mode == "separate"
        or verifier.environment is not None,
        "verifier.collect": verifier.collect,
        "GPUs or TPUs": environment.gpus or environment.tpu,
        f"the network mode {' and '.join(sorted(map(str, modes)))}": modes
        not in ({"public"}, {"no-network"}),
        "BuildKit syntax": builds and _BUILDKIT.search(dockerfile.read_bytes()),
        ".harborignore": any(folder.rglob(".harborignore")),
    }
    if used := [name for name, is_used in features.items() if is_used]:
        yield f'it uses {", ".join(used)}, which "docker" does not serve. Use runtime = "harbor".'
    elif not builds and not environment.docker_image:
        yield "it has no image. Add environment/Dockerfile, or environment.docker_image."
    elif not (script := folder / "tests" / "test.sh").is_file():
        yield "it has no verifier. Add tests/test.sh."
    elif re.match(rb"#![^\n]*\r\n", script.read_bytes()):
        yield "tests/test.sh has Windows line ends, so it cannot start. Save it with LF."


@attrs.frozen
class _Container:
    docker: daemon.Daemon
    name: str
    workdir: str | None

    async def execute(
        self, script: str, *, user: str | None, cwd: str | None, env: Mapping[str, str]
    ) -> tuple[int, str]:
        return await self.docker.call(shell.STOPPED, self._execute, script, user, cwd, dict(env))

    def _execute(
        self, script: str, user: str | None, cwd: str | None, env: dict[str, str]
    ) -> tuple[int, str]:
        api, command = self.docker.api, ["bash", "-c", script]
        made = api.exec_create(
            self.name, command, user=user or "", workdir=cwd or self.workdir, environment=env
        )
        output = bytearray()
        with closing(api.exec_start(made["Id"], stream=True)) as stream:
            for chunk in stream:
                output += chunk
                del output[:-_MAX_OUTPUT_BYTES]
        while (state := api.exec_inspect(made["Id"]))["Running"]:
            time.sleep(0.02)
        return state["ExitCode"], output.decode(errors="replace")

    async def unpack(self, archive: bytes) -> None:
        failed = "copying into the task's container failed"
        await self.docker.call(failed, self.docker.api.put_archive, self.name, "/", archive)


class _Trials:
    def __init__(self, docker: daemon.Daemon, agents: Agents) -> None:
        self._docker = docker
        self._agents = agents
        self._images = Images(docker)
        self._snapshots = Snapshots(agents.host.sandbox.scratch)

    async def run(self, job: Job) -> Execution:
        task = await self._snapshots.of(job.task)
        agent = await self._agents.prepare(job, task.config)
        async with self._container(task, agent.mounts) as container:
            await _copy_environment(container, task)
            await container.unpack(shell.pack([*_LOGS, *agent.entries()]))
            if healthcheck := task.config.environment.healthcheck:
                await _wait_until_healthy(container, healthcheck)
            execution = await agent.run(container, job.task.input, job.timeout_s)
            return attrs.evolve(execution, score=await self._verify(container, task))

    @asynccontextmanager
    async def _container(
        self, task: Snapshot, mounts: Mapping[str, Path]
    ) -> AsyncIterator[_Container]:
        docker, environment, name = self._docker, task.config.environment, daemon.trial_name()
        image = await self._images.of(task)
        limits = docker.api.create_host_config(
            nano_cpus=int((environment.cpus or 0) * 1e9),
            mem_limit=(environment.memory_mb or 0) << 20,
            network_mode="none" if environment.network_mode == "no-network" else None,
            mounts=[Mount(at, str(path), "bind", read_only=True) for at, path in mounts.items()],
        )

        def start() -> None:
            docker.api.create_container(
                image,
                ["sh", "-c", "sleep infinity"],
                name=name,
                labels={daemon.LABEL: name, "rsihub.task": task.folder.name},
                environment=resolved(environment.env),
                host_config=limits,
            )
            docker.api.start(name)

        try:
            await daemon.uninterrupted(docker.call("the task's container did not start", start))
            yield _Container(docker, name, environment.workdir)
        finally:
            await daemon.uninterrupted(docker.call(f"removing {name} failed", docker.remove, name))

    async def _verify(self, container: _Container, task: Snapshot) -> Score:
        verifier, tests = task.config.verifier, task.folder / "tests"
        folders = [shell.RUN_FOLDER, *_LOGS]  # The agent may have removed them.
        packed = await asyncio.to_thread(shell.pack, folders, tests, "/tests", task.folder)
        await container.unpack(packed)
        done = await shell.run(
            container,
            _VERIFY,
            user=verifier.user,
            env=resolved(verifier.env),
            deadline=partial(
                time_limit.reach,
                container,
                Clock(),
                verifier.timeout_sec,
                task.config.environment.cpus,
            ),
        )
        try:
            if done.exit_code is None:
                raise InfrastructureError(
                    f"the verifier {describe_end(done, verifier.timeout_sec)}"
                )
            files = {
                name: base64.b64decode(data).decode(errors="replace")
                for name, data in re.findall(r"^(\w+\.\w+):([\w+/=]*)$", done.stdout, re.MULTILINE)
            }
            reported = rewards.read_rewards(files)
            rewards.require_tests_ran(tests / "test.sh", reported, files)
            return rewards.score_of(reported, self._agents.settings.reward, files)
        except InfrastructureError:
            rewards.show_output(task.folder.name, done.stderr)
            raise


async def _copy_environment(container: _Container, task: Snapshot) -> None:
    """As in Harbor, an environment/ with no Dockerfile holds files for the working folder."""
    folder = task.folder / "environment"
    if any(folder.glob("*")) and not (folder / "Dockerfile").exists():
        workdir = container.workdir or (await shell.require(container, "pwd", cwd=None)).strip()
        await container.unpack(await asyncio.to_thread(shell.pack, (), folder, workdir))


async def _wait_until_healthy(container: _Container, check: Healthcheck) -> None:
    grace_ends, failures = time.monotonic() + check.start_period_sec, 0
    while True:
        counts = time.monotonic() >= grace_ends
        deadline = partial(asyncio.sleep, check.timeout_sec)
        done = await shell.run(container, check.command, deadline=deadline)
        if done.exit_code == 0:
            return
        failures += counts
        if counts and failures >= check.retries:
            raise InfrastructureError(f"the healthcheck {describe_end(done, check.timeout_sec)}")
        await asyncio.sleep(check.interval_sec if counts else check.start_interval_sec)
