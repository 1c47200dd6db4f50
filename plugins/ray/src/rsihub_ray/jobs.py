"""A job's clock and session, which stay with the driver, and their stand-ins on a node."""

from collections.abc import Mapping

import attrs

from rsihub.runtime import Clock, Job
from rsihub_ray.link import Link


class Jobs:
    """On the driver: what the stand-ins of one node call."""

    def __init__(self) -> None:
        self.running: dict[int, Job] = {}

    def restart_clock(self, trial: int) -> None:
        if job := self.running.get(trial):
            job.clock.restart()

    def refund_clock(self, trial: int, seconds: float) -> None:
        if job := self.running.get(trial):
            job.clock.refund(seconds)

    async def reach_clock(self, trial: int, seconds: float) -> None:
        await self.running[trial].clock.reach(seconds)

    def enter_session(self, trial: int) -> None:
        if (job := self.running.get(trial)) and job.session:
            job.session.__enter__()

    def exit_session(self, trial: int) -> None:
        if (job := self.running.get(trial)) and job.session:
            job.session.__exit__(None, None, None)


class DriversClock(Clock):
    """Only the driver knows how long the gateway has kept the agent waiting."""

    def __init__(self, link: Link, trial: int) -> None:
        self._link, self._trial = link, trial
        super().__init__()

    def restart(self) -> None:
        super().restart()
        self._link.tell("restart_clock", self._trial)

    def refund(self, seconds: float) -> None:
        if seconds:
            self._link.tell("refund_clock", self._trial, seconds)

    async def reach(self, seconds: float) -> None:
        await self._link.ask("reach_clock", self._trial, seconds)


@attrs.define
class DriversSession:
    _link: Link
    _trial: int
    env: Mapping[str, str]

    def __enter__(self) -> None:
        self._link.tell("enter_session", self._trial)

    def __exit__(self, *exception: object) -> None:
        self._link.tell("exit_session", self._trial)
