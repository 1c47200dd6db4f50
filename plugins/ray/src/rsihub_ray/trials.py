"""One run's trials on the cluster."""

import asyncio
import logging
import os
from collections.abc import Callable
from functools import cache, partial

from rsihub import FatalError, InfrastructureError, RSIHubError, Task, UsageError
from rsihub.runtime import Execution, Host, Job, Requirements, cancel
from rsihub_ray.cluster import Cluster, Node
from rsihub_ray.node import Order, Setup
from rsihub_ray.placement import Machine, Size

log = logging.getLogger("rsihub")


class Trials:
    def __init__(
        self,
        host: Host,
        setup: Setup,
        requirements: Callable[[Task], Requirements],
        default: Size,
        can_grow: bool,
    ) -> None:
        self._host = host
        self._setup = setup
        self._requirements = cache(requirements)
        self._default = default
        self._can_grow = can_grow
        self._cluster = Cluster.of_this_loop()
        self._number = next(self._cluster.numbers)
        self._openings: dict[Node, asyncio.Task[None]] = {}
        self._refused: dict[str, str] = {}
        self._failed_on: dict[tuple[str, str], set[str]] = {}
        self._warn_once = cache(log.warning)

    async def open(self) -> None:
        """Before anything is spent. Raises UsageError if every node is refused."""
        machines = self._cluster.placement.machines(newest=True)
        await asyncio.gather(*map(self._admit, machines.values()), return_exceptions=True)
        if machines and machines.keys() <= self._refused.keys():
            raise UsageError(self._no_node())
        for refusal in self._refused.values():
            self._warn_once(refusal)

    async def close(self) -> None:
        await cancel(self._openings.values())
        closings = (node.link.ask("close_run", self._number) for node in self._openings)
        await asyncio.gather(*closings, return_exceptions=True)

    async def run(self, job: Job) -> Execution:
        needs, key = self._requirements(job.task), (job.tree, job.task.id)
        size = Size(needs.cpus or self._default.cpus, needs.memory_mb or self._default.memory_mb)
        failed_on = self._failed_on.pop(key, set())
        shunned = partial(self._shunned, size, failed_on)
        while True:
            async with self._cluster.placement.reserve(size, shunned) as machine:
                try:
                    if node := await self._admit(machine):
                        return await self._run_on(node, job, needs)
                except InfrastructureError as error:
                    self._failed_on[key] = failed_on | {machine.id}
                    raise InfrastructureError(f"on {machine.name}: {error}") from None
                except FatalError as error:
                    raise FatalError(f"on {machine.name}: {error}") from None
            self._warn_once(self._refused[machine.id])

    def _shunned(self, size: Size, failed_on: set[str]) -> set[str]:
        """The refused nodes, and those that have failed this trial if another can take it."""
        machines = self._cluster.placement.machines()
        refused = machines.keys() & self._refused.keys()
        if machines and len(refused) == len(machines):
            raise FatalError(self._no_node())
        for ids in (refused | failed_on, refused):
            if any(each.id not in ids and each.fits(size) for each in machines.values()):
                return ids
        if not self._can_grow:
            raise FatalError(
                f"a trial asks for {size}, which this machine lacks. Join a cluster, or lower "
                "`cpus` and `memory_mb` in the task or the runtime's table."
            )
        self._warn_once(f"No Ray node can take a trial of {size}. Waiting for one to join.")
        return refused

    def _no_node(self) -> str:
        return "\n".join(["No node of the cluster can run trials.", *self._refused.values()])

    async def _admit(self, machine: Machine) -> Node | None:
        """Its node with this run open there, or None if it is refused."""
        node = self._cluster.node(machine)
        if node not in self._openings:
            self._openings[node] = asyncio.create_task(self._open_on(node))
        await asyncio.shield(self._openings[node])
        return None if machine.id in self._refused else node

    async def _open_on(self, node: Node) -> None:
        try:
            await node.link.ask("open_run", self._number, self._setup)
        except RSIHubError as error:
            if node.link.lost and not node.refusal:
                raise
            reason = node.refusal or error
            self._refused[node.machine.id] = f"Refused {node.machine.name}: {reason}"

    async def _run_on(self, node: Node, job: Job, needs: Requirements) -> Execution:
        await node.cargo.send_tree(job.tree, self._host.trees)
        order = Order(
            run=self._number,
            trial=next(self._cluster.numbers),
            tree=job.tree,
            task=await node.cargo.send_task(job.task),
            env=dict(job.env),
            session_env=job.session.env if job.session else None,
            borrowed={
                name: os.environ.get(name) for name in (*self._host.target.borrowed, *needs.env)
            },
            timeout_s=job.timeout_s,
            keep_written=job.keep_written,
        )
        node.jobs.running[order.trial] = job
        try:
            execution: Execution = await node.link.ask("run_trial", order)
        finally:
            del node.jobs.running[order.trial]
        return execution
