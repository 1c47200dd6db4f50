"""What one driver can keep going on Ray.

Everything is real but the provider, which answers at once, and the runtime on the nodes, which
starts no process: this one machine could not hold the agents.
"""

import asyncio
import itertools
import multiprocessing
import os
import resource
import socket
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import attrs
from aiohttp import web

import rsihub
from benchmarks.ray_cluster import Cluster
from rsihub.runtime import Execution
from rsihub.search.run import run_plan
from rsihub.testing import Experiment

NODES, HELD, HOLD_S = 4, 2000, 30
REQUEST = {"messages": [{"role": "user", "content": "word " * 4000}]}
REPLY = {
    "choices": [{"message": {"role": "assistant", "content": "word " * 200}}],
    "usage": {"prompt_tokens": 4000, "completion_tokens": 200},
}


@attrs.frozen
class Pretend:
    """A runtime whose gate trials call the model and wait."""

    calls: int = 0
    wait_s: float = 0
    confined = True

    @asynccontextmanager
    async def open(self, host):
        async def run(job):
            began, env = time.monotonic(), job.session.env
            if job.task.split == "gate":
                for _ in range(self.calls):
                    url = f"{env['OPENAI_BASE_URL']}/chat/completions"
                    headers = {"authorization": f"Bearer {env['OPENAI_API_KEY']}"}
                    async with client.post(url, json=REQUEST, headers=headers) as reply:
                        await reply.read()
                await asyncio.sleep(self.wait_s)
            seconds = time.monotonic() - began
            return Execution(outcome=rsihub.Outcome.FINISHED, output="yes", seconds=seconds)

        async with aiohttp.ClientSession(raise_for_status=True) as client:
            yield run


def serve(listener):
    async def answer(request):
        await request.read()
        return web.json_response(REPLY)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)


@contextmanager
def provider():
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("spawn").Process(target=serve, args=(listener,))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


async def measure(url, trials, at_once, pretend):
    """The run's seconds, the driver's CPU seconds in all threads, and the most trials at once."""
    with tempfile.TemporaryDirectory() as folder:
        made = Experiment(
            Path(folder),
            sizes=(1, trials, 1),
            experiment={"generations": 0},
            target={"model": "m"},
            models={"m": {"name": "m", "base_url": url, "price": {"input": 1, "output": 1}}},
            evaluator={"runtime": {"use": "ray", "cpus": 1}, "concurrency": at_once},
        )
        plan = await asyncio.to_thread(rsihub.check, made.recipe)
        object.__setattr__(plan.recipe.evaluator.runtime.instance.inner, "instance", pretend)
        changes = []

        def listen(entry):
            if type(entry.event).__name__ == "Tried":
                now = time.monotonic()
                changes.extend([(now - entry.event.seconds, 1), (now, -1)])

        began, cpu = time.perf_counter(), time.process_time()
        await run_plan(plan, made.workspace, [listen])
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        with rsihub.open(made.workspace) as run:
            assert (len(run.trials), run.status().cost.calls) == (
                trials + 1,
                trials * pretend.calls,
            )
    return seconds, cpu, max(itertools.accumulate(change for _, change in sorted(changes)))


async def report(url):
    await measure(url, 20, 20, Pretend(calls=1))  # Joins Ray, and starts the nodes' processes.
    print("| driver | a second, here | its CPU for each | a second, on a core of its own |")
    print("|---|---|---|---|")
    seconds, cpu, _ = await measure(url, 2000, 100, Pretend())
    trial = cpu / 2000
    print(f"| trials | {2000 / seconds:.0f} | {trial * 1000:.1f} ms | {1 / trial:.0f} |")
    seconds, cpu, _ = await measure(url, 100, 100, Pretend(calls=50))
    call = (cpu - 100 * trial) / 5000
    print(
        f"| model calls of 20 kB | {5000 / seconds:.0f} | {call * 1000:.1f} ms | {1 / call:.0f} |"
    )
    _, cpu, most = await measure(url, HELD, HELD, Pretend(wait_s=HOLD_S))
    trial, memory = cpu / HELD, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"\nOf {HELD:,} trials of {HOLD_S} s, {most:,} ran at once. The driver took {memory} MB,")
    print(f"and {trial * 1000:.1f} ms of CPU for each. From that figure and the one for a call:\n")
    print("| model calls in a trial | five-minute trials kept going |\n|---|---|")
    for calls in (0, 10, 30, 100):
        print(f"| {calls} | {round(300 / (trial + calls * call), -2):,.0f} |")


def main():
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # The nodes import `Pretend`.
    with provider() as url, Cluster() as cluster:
        cluster.add("head", 0)
        cluster.add_all(map(str, range(NODES)), HELD // NODES)
        os.environ.update(cluster.env)
        try:
            asyncio.run(report(url))
        finally:
            import ray

            ray.shutdown()
