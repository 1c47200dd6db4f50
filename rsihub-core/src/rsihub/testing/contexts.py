"""Holding a real run at one operator's call, so that a test can take the operator's place."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from rsihub.base import codec
from rsihub.base.clock import Clock
from rsihub.base.concurrency import first_of
from rsihub.base.errors import UsageError
from rsihub.evidence.workspace.reader import Workspace
from rsihub.recipe.load import load_recipe
from rsihub.recipe.model import Binding
from rsihub.search.preflight import prepare
from rsihub.search.run import run_plan
from rsihub.search.workers import lane
from rsihub.search.workers.host import Serve, Worker
from rsihub.search.workers.protocol import Ask, Done
from rsihub.slots import dispatch
from rsihub.slots.contexts import Briefing
from rsihub.slots.views import Candidate, Trial


@contextmanager
def context_at(recipe: Path, workspace: Path, hook: str, generation: int) -> Iterator[Any]:
    """See `Experiment.context`."""
    plan = prepare(load_recipe(recipe))
    reached: Future[Any] = Future()
    released: Future[None] = Future()

    async def run() -> None:
        async def release() -> None:
            await asyncio.shield(asyncio.wrap_future(released))

        await first_of(run_plan(plan, workspace), release())

    with ThreadPoolExecutor(1) as thread:
        try:
            with mock.patch.object(lane, "Worker", _holding(hook, generation, reached)):
                running = thread.submit(asyncio.run, run())
                wait([reached, running], return_when=FIRST_COMPLETED)
            if not reached.done():
                running.result()
                raise UsageError(_not_reached(workspace, hook, generation))
            yield reached.result()
        finally:
            released.set_result(None)


def _holding(held: str, generation: int, reached: Future[Any]) -> type[Worker]:
    known: dict[Worker, dict[str, Candidate]] = {}

    class Holding(Worker):
        async def call(
            self,
            binding: Binding,
            hook: str,
            briefing: Briefing,
            news: Sequence[Candidate],
            serve: Serve,
            clock: Clock,
        ) -> Done:
            known.setdefault(self, {}).update({each.id: each for each in news})
            if (hook, briefing.candidate.generation) == (held, generation):
                reached.set_result(dispatch.context(hook, _Link(serve), briefing, known[self]))
                await asyncio.Event().wait()
            return await super().call(binding, hook, briefing, news, serve, clock)

    return Holding


class _Link:
    """Straight to the desk, but through JSON, as a worker's requests go."""

    def __init__(self, serve: Serve) -> None:
        self._serve = serve
        self.latest_trials: dict[str, Trial] = {}
        self._loop = asyncio.get_running_loop()

    def ask(self, answer: Any, request: str, /, **arguments: object) -> Any:
        async def served() -> object:
            return await self._serve(Ask(number=0, request=request, arguments=_plain(arguments)))

        value = asyncio.run_coroutine_threadsafe(served(), self._loop).result()
        return codec.converter.structure(_plain(value), answer)

    def state(self) -> dict[str, Any]:
        return dict(self.ask(dict[str, Any], "state"))


def _plain(value: object) -> Any:
    return json.loads(codec.dumps(value))


def _not_reached(workspace: Path, hook: str, generation: int) -> str:
    with Workspace(workspace) as run:
        last = run.candidates[: generation + 1][-1]
    return (
        f"The run made no call of rsihub_{hook} in generation {generation}. Bind an operator "
        f"that has it, and see that the candidate gets that far: {last}"
    )
