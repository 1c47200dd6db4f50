"""The two ends of a link, joined with no Ray between them."""

import asyncio
import time
from types import SimpleNamespace

from rsihub.runtime import Clock, Usage, first_of, use_up
from rsihub_ray.jobs import DriversClock, Jobs
from rsihub_ray.link import Link


def test_time_that_a_node_withholds_from_a_trial_is_given_back_on_the_driver():
    looks = []

    async def look():
        looks.append(time.monotonic())
        return Usage(looks[-1], cpu_s=0, wanted=1 if len(looks) <= 3 else 0)

    async def run():
        driver, node, jobs = Link(), Link(), Jobs()
        up, down = asyncio.Queue(), asyncio.Queue()
        jobs.running[7] = SimpleNamespace(clock=Clock())
        driver.handlers.append(jobs)
        await first_of(
            use_up(DriversClock(node, 7), 0.1, look, every_s=0.05),
            driver.serve(up.get, down.put),
            node.serve(down.get, up.put),
        )

    began = time.monotonic()
    asyncio.run(run())

    assert len(looks) > 3
    assert time.monotonic() - began > 0.2
