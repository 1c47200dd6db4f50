"""The `ray` runtime. Reading and checking a recipe does not import Ray."""

import asyncio
import os
import pickle
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

import attrs
from attrs.validators import ge

from rsihub import Data, Task, UsageError
from rsihub.runtime import Host, Plugin, Recipe, Requirements, Runner, Tasks
from rsihub_ray.connection import LOCAL, check_address, connect
from rsihub_ray.node import Setup
from rsihub_ray.versions import fingerprint


@attrs.frozen(kw_only=True)
class Ray:
    """Run each trial on a node of a Ray cluster, in the sandbox or in a container there."""

    address: str | None = None
    """The head's `HOST:PORT`. By default `RAY_ADDRESS`, or else a Ray on this machine."""
    inside: Any = None
    """The runtime on the nodes. By default `sandbox` for a table, and `docker` for a folder."""
    cpus: float = attrs.field(default=0.25, validator=ge(0.001))
    """What a trial reserves if its task does not say."""
    memory_mb: int = attrs.field(default=0, validator=ge(0))
    """Likewise."""
    inner: Any = attrs.field(default=None, metadata={"internal": True})
    """The `Plugin` that `inside` names."""

    def with_inner(self, tasks: Tasks, load: Callable[[object], Plugin]) -> Self:
        default = "docker" if tasks.path.is_dir() else "sandbox"
        return attrs.evolve(self, inner=load(default if self.inside is None else self.inside))

    @property
    def conditions(self) -> Data:
        return {"use": self.inner.name, **self.inner.settings}

    @property
    def confined(self) -> bool:
        return bool(self.inner.instance.confined)

    @property
    def _address(self) -> str:
        return self.address or os.environ.get("RAY_ADDRESS") or LOCAL

    def solver(self) -> tuple[Self, tuple[str, ...]]:
        instance, command = self.inner.instance.solver()
        return attrs.evolve(self, inner=attrs.evolve(self.inner, instance=instance)), command

    def solution(self, task: Task) -> Any:
        return self.inner.instance.solution(task)

    def check(self, recipe: Recipe, tasks: Sequence[Task]) -> None:
        inner = self.inner.instance
        if isinstance(inner, Ray):
            raise UsageError('`inside` cannot be "ray". Name the runtime for the nodes.')
        if getattr(inner, "task_model", None):
            raise UsageError(
                "task_model does not reach other machines. Remove it, and give the tasks a key of "
                "their own, whose calls are outside the budget. Or run them without Ray."
            )
        is_here = self._address == LOCAL
        (inner.check if is_here else getattr(inner, "check_anywhere", inner.check))(recipe, tasks)
        keys = {
            name
            for model in recipe.models.values()
            for name in (model.api_key_env or model.usual_key_env, *model.borrowed)
        }
        borrowers = {f'the task "{task.id}"': self._requirements(task).env for task in tasks}
        for borrower, names in {"target.env": recipe.target.borrowed, **borrowers}.items():
            if name := next((name for name in names if name in keys), None):
                raise UsageError(
                    f"{borrower} refers to ${{{name}}}, the provider's key, which does not leave "
                    "the driver. Use two keys, and name the other's variable as `api_key_env`."
                )
        check_address(self._address)

    def _requirements(self, task: Task) -> Requirements:
        ask = getattr(self.inner.instance, "requirements", None)
        return ask(task) if ask else Requirements()

    @asynccontextmanager
    async def open(self, host: Host) -> AsyncIterator[Runner]:
        await asyncio.to_thread(connect, self._address)
        from rsihub_ray.placement import Size
        from rsihub_ray.trials import Trials

        package = type(self.inner.instance).__module__.partition(".")[0]
        setup = Setup(
            versions={package: fingerprint(package)},
            runtime=pickle.dumps(self.inner.instance),
            target=host.target,
            hidden=host.sandbox.hidden,
            gateway_port=host.gateway.port,
        )
        default = Size(self.cpus, self.memory_mb)
        trials = Trials(host, setup, self._requirements, default, can_grow=self._address != LOCAL)
        try:
            await trials.open()
            yield trials.run
        finally:
            await trials.close()
