"""The driver's side of a Ray cluster: the link to each node."""

import asyncio
import itertools
import logging
from contextlib import suppress
from typing import Any, ClassVar

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rsihub import UsageError
from rsihub_ray import pipe
from rsihub_ray.cargo import Sender
from rsihub_ray.jobs import Jobs
from rsihub_ray.link import Link
from rsihub_ray.placement import Machine, Placement
from rsihub_ray.tunnel import Tunnel
from rsihub_ray.versions import fingerprint

log = logging.getLogger("rsihub")

ray.cloudpickle.register_pickle_by_value(pipe)
_Pipe: Any = ray.remote(pipe.Pipe)


class Node:
    """The link to one machine's process, which all runs share."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.link = Link()
        self.cargo = Sender(self.link)
        self.jobs = Jobs()
        self.refusal: str | None = None
        self._tunnel = Tunnel(self.link)
        self.link.handlers += [self.jobs, self]
        # Cancelled with the event loop's other tasks when that ends.
        self._serving = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        here = NodeAffinitySchedulingStrategy(self.machine.id, soft=False)
        actor = _Pipe.options(num_cpus=0, scheduling_strategy=here).remote()
        started = actor.start.remote({name: fingerprint(name) for name in ("rsihub", "rsihub_ray")})

        async def call(method: Any, *arguments: bytes) -> Any:
            if refusal := await started:
                self.refusal = refusal
                raise UsageError(refusal)
            return await method.remote(*arguments)

        try:
            with suppress(RayError, UsageError):
                await self.link.serve(
                    lambda: call(actor.read), lambda data: call(actor.write, data)
                )
        finally:
            self._tunnel.close()
            ray.kill(actor)

    def log(self, level: int, message: str) -> None:
        log.log(level, "On %s: %s", self.machine.name, message)


class Cluster:
    _shared: ClassVar[dict[asyncio.AbstractEventLoop, "Cluster"]] = {}

    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.placement = Placement()
        self._nodes: dict[str, Node] = {}

    @classmethod
    def of_this_loop(cls) -> "Cluster":
        """The runs of a comparison share one."""
        cls._shared = {loop: each for loop, each in cls._shared.items() if not loop.is_closed()}
        return cls._shared.setdefault(asyncio.get_running_loop(), cls())

    def node(self, machine: Machine) -> Node:
        """A new one, if the last was lost."""
        node = self._nodes.get(machine.id)
        if node is None or (node.link.lost and not node.refusal):
            node = self._nodes[machine.id] = Node(machine)
        return node
