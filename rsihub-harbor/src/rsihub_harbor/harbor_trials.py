"""One trial through Harbor's Python API, with the candidate as Harbor's agent."""

import asyncio
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.models.task.task import Task as HarborTask
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition
from harbor.models.trial.config import EnvironmentConfig, TrialConfig
from harbor.trial.trial import Trial
from harbor.verifier.verifier import Verifier

from rsihub import Data, FatalError, InfrastructureError, Outcome, Score, UsageError
from rsihub.runtime import Execution, Job, cancel
from rsihub_harbor import daemon, rewards, shell, task_model
from rsihub_harbor.agents import Agents, Inside, Outside
from rsihub_harbor.config import Config
from rsihub_harbor.folders import Snapshot, Snapshots
from rsihub_harbor.temporary import PLACE

_NEVER_S = 1e9  # The agent's limit is kept by our clock, which stops for the gateway's waits.
_START_GRACE_S = 30
_SCRIPT = "tests/test.sh"
_OVERLAY = {"services": {"main": {"stop_grace_period": "1s"}}}  # `sleep` ignores SIGTERM.


def check_environment(settings: Data) -> None:
    try:
        if unknown := settings.keys() - EnvironmentConfig.model_fields.keys():
            raise ValueError(f"Harbor has no setting {', '.join(sorted(unknown))}")
        EnvironmentConfig.model_validate(settings)
    except ValueError as error:
        raise UsageError(f"environment: {error}. Correct it.") from None


def task_problems(folder: Path, _: Config) -> Iterator[str]:
    try:
        HarborTask(folder)
    except (OSError, ValueError, RuntimeError) as error:
        yield f"Harbor refuses it: {error}"


@attrs.frozen
class _Container:
    environment: Any

    async def execute(
        self, script: str, *, user: str | None, cwd: str | None, env: Mapping[str, str]
    ) -> tuple[int, str]:
        with daemon.translated("a command in the task's container failed"):
            done = await self.environment.exec(script, cwd=cwd, env=dict(env), user=user)
        return done.return_code, (done.stderr or "") + (done.stdout or "")

    async def unpack(self, archive: bytes) -> None:
        failed = "copying into the task's container failed"
        with tempfile.NamedTemporaryFile(dir=PLACE.get()) as file, daemon.translated(failed):
            Path(file.name).write_bytes(archive)
            await self.environment.upload_file(Path(file.name), "/rsihub.tar")
        await shell.require(self, "tar -xf /rsihub.tar && rm /rsihub.tar")


class Candidate(BaseAgent):  # type: ignore[misc]
    """Harbor makes it by name; `bind` then says what it runs."""

    capabilities = AgentCapabilities(mcp_servers=True, skills=True)

    @staticmethod
    def name() -> str:
        return "rsihub"

    def version(self) -> str:
        return "1"

    def bind(self, agent: Inside | Outside, job: Job, task: Snapshot) -> None:
        own = task.config.agent.timeout_sec
        limits = [step.agent.timeout_sec or own for step in task.config.steps] or [own]
        self._limits = (min(job.timeout_s, limit or job.timeout_s) for limit in limits)
        self._agent = agent
        self._needs_relay = job.task_session is not None
        self.started: asyncio.Future[None] = asyncio.Future()
        self.executions: list[Execution] = []

    async def setup(self, environment: Any) -> None:
        self.started.set_result(None)
        await _Container(environment).unpack(shell.pack(self._agent.entries()))
        if self._needs_relay:
            await task_model.start_relay(_Container(environment))

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        container = _Container(environment)
        self.executions.append(await self._agent.run(container, instruction, next(self._limits)))
        await shell.require(container, rewards.CLEAR)


class WatchfulVerifier(Verifier):  # type: ignore[misc]
    """Harbor's own would accept a provisional 0 from a container that died during the tests."""

    def __init__(self, *, task: Any, step_name: str | None, **rest: Any) -> None:
        step = next((each for each in task.config.steps or () if each.name == step_name), None)
        own = resolve_verifier_environment_definition(task.config, task.paths, step)
        bundled = bool(own and own.bundled_tests)
        super().__init__(task=task, step_name=step_name, skip_tests_upload=bundled, **rest)

    async def verify(self) -> Any:
        result = await super().verify()
        await shell.require(_Container(self.environment), "true")
        return result


class Trials:
    def __init__(self, environment: Data, docker: daemon.Daemon | None, agents: Agents) -> None:
        self._environment = environment
        self._docker = docker
        self._agents = agents
        self._scratch = agents.host.sandbox.scratch
        self._snapshots = Snapshots(self._scratch)
        self._overlay = self._scratch / "compose.json"
        self._overlay.write_text(json.dumps(_OVERLAY), encoding="utf-8")

    async def run(self, job: Job) -> Execution:
        task = await self._snapshots.of(job.task)
        agent = await self._agents.prepare(job, task.config)
        name, env = daemon.trial_name(), task_model.variables(job)
        if self._agents.settings.supplied:
            if not env:
                raise FatalError("task_model works only where Harbor is the recipe's own runtime.")
            task_model.make_optional(task.folder)
        outside = PLACE.set(self._scratch)
        try:
            with daemon.translated("Harbor could not set up the trial"):
                trial = await Trial.create(self._config(name, task, agent.mounts, env))
            trial.agent.bind(agent, job, task)
            result = await _finish(trial)
            await self._remove_failed_build(result)
            score = self._score(result, task, trial.paths)
            return attrs.evolve(_joined(trial.agent.executions), score=score)
        finally:
            PLACE.reset(outside)
            if self._docker:
                await self._docker.sweep(lambda label: label.startswith(name))
            shutil.rmtree(self._scratch / name, ignore_errors=True)

    async def _remove_failed_build(self, result: Any) -> None:
        """Without BuildKit, Compose leaves the container of the step that failed, unlabelled."""
        message = result.exception_info.exception_message if result.exception_info else ""
        steps = re.findall(r"---> Running in ([0-9a-f]{12})$", message, re.MULTILINE)
        if self._docker and steps:
            await self._docker.call("cleaning up a build failed", self._docker.remove, steps[-1])

    def _config(
        self, name: str, task: Snapshot, mounts: Mapping[str, Path], env: Mapping[str, str]
    ) -> Any:
        environment = {**self._environment, "env": {**self._environment.get("env", {}), **env}}
        if self._docker:
            binds = [
                {"type": "bind", "source": str(path), "target": at, "read_only": True}
                for at, path in mounts.items()
            ]
            environment["mounts"] = [*binds, *environment.get("mounts", ())]
            overlays = environment.get("extra_docker_compose", ())
            environment["extra_docker_compose"] = [self._overlay, *overlays]
        return TrialConfig(
            task={"path": task.folder},
            trial_name=name,
            trials_dir=self._scratch,
            agent={"import_path": f"{__name__}:Candidate", "override_timeout_sec": _NEVER_S},
            environment=environment,
            verifier={"import_path": f"{__name__}:WatchfulVerifier", "env": dict(env)},
        )

    def _score(self, result: Any, task: Snapshot, paths: Any) -> Score:
        """The feedback is that of the last step that ran."""
        verified = [
            (step, task.folder / "steps" / step.step_name, paths.step_verifier_dir(step.step_name))
            for step in result.step_results or ()
        ] or [(result, task.folder, paths.verifier_dir)]
        logs = verified[-1][2]
        try:
            # The candidate's own crash or time-out raises nothing, so no exception is its fault.
            for error in result.recorded_exceptions():
                message = error.exception_message.rpartition("Stdout: ")[2].strip()[-1000:]
                raise InfrastructureError(f"Harbor reports {error.exception_type}: {message}")
            if not result.reward_valid:
                raise InfrastructureError("the verifier reported no reward")
            for part, folder, logs in verified:
                files = {n: _tail(logs / n) for n in rewards.FILES if _is_plain(logs / n)}
                owner = folder if (folder / _SCRIPT).is_file() else task.folder
                rewards.require_tests_ran(owner / _SCRIPT, part.verifier_result.rewards, files)
            key = self._agents.settings.reward
            return rewards.score_of(result.verifier_result.rewards, key, files)
        except InfrastructureError:
            if _is_plain(printed := logs / "test-stdout.txt"):
                rewards.show_output(task.folder.name, _tail(printed))
            raise


async def _finish(trial: Any) -> Any:
    running = asyncio.create_task(trial.run())
    try:
        with daemon.translated("Harbor failed"):
            return await asyncio.shield(running)
    finally:
        try:
            # Harbor lets a cancelled `compose up` run on, which would outlast the cleanup.
            settled = asyncio.wait(
                [running, trial.agent.started],
                timeout=_START_GRACE_S,
                return_when=asyncio.FIRST_COMPLETED,
            )
            await daemon.uninterrupted(settled)
        finally:
            await cancel([running])


def _joined(steps: list[Execution]) -> Execution:
    """The outcome is that of the first step that went wrong."""
    telling = next((step for step in steps if step.outcome is not Outcome.FINISHED), steps[-1])
    return attrs.evolve(
        telling,
        output="".join(step.output for step in steps),
        stderr="".join(step.stderr for step in steps),
        seconds=sum(step.seconds for step in steps),
    )


def _is_plain(path: Path) -> bool:
    """The container wrote this folder, so a link in it could name any file of ours."""
    return path.is_file() and not path.is_symlink()


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - rewards.MAX_BYTES))
        return file.read().decode(errors="replace")
