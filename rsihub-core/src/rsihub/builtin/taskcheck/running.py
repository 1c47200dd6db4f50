"""The checks that run something: verifiers, a reviewing model and the seed agent."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

import attrs

from rsihub import TOLERANCE, BudgetExhausted, Split, Task, UsageError, digest
from rsihub.bench import Workbench, check_endpoints, open_workbench, pairs_of, scorer_model
from rsihub.builtin.taskcheck.journal import Work, journalled
from rsihub.builtin.taskcheck.probes import Prober
from rsihub.builtin.taskcheck.report import Fault
from rsihub.builtin.taskcheck.review import review as review_task
from rsihub.observe import events
from rsihub.runtime import Recipe, Solving, Target, cancel


@attrs.frozen
class _Passes:
    """A rule that stops nothing. It is told of each trial, so an interruption loses none."""

    by_task: dict[str, list[bool]]
    settled = False

    def add(self, result: events.Tried | events.Lost) -> None:
        if isinstance(result, events.Tried):
            self.by_task[result.task].append(result.score >= 1 - TOLERANCE)

    def admits(self, running: object) -> bool:
        return True


@attrs.define
class Checks:
    """What has been found so far. `run` adds each result as it comes, so a stop loses none."""

    recipe: Recipe
    tasks: list[Task]
    faults: list[Fault]
    folder: Path
    """Where it keeps what it has paid for."""
    notes: list[str] = attrs.field(factory=list)
    rates: dict[str, float] = attrs.field(factory=dict)
    usd: float | None = 0.0
    results: int = 0
    """How many probes, reviews and trials of the seed have ended."""

    async def run(self, repeats: int, review: bool, pass_rates: int) -> None:
        if review or pass_rates or (repeats and scorer_model(self.recipe)):
            await check_endpoints(self.recipe)
        if repeats:
            await self._probe(repeats)
        if review or pass_rates:
            async with self._bench(self.recipe, self._sound() or self.tasks) as bench:
                if review:
                    await self._review(bench)
                if pass_rates:
                    await self._measure(bench, pass_rates)

    def _sound(self) -> list[Task]:
        faulty = {fault.task for fault in self.faults}
        return [task for task in self.tasks if task.id not in faulty]

    async def _probe(self, repeats: int) -> None:
        recipe, tasks = self.recipe, self.tasks
        runtime = recipe.evaluator.runtime
        if tasks[0].folder and isinstance(runtime.instance, Solving):
            solver, command = runtime.instance.solver()
            recipe = attrs.evolve(
                recipe,
                target=Target(path=recipe.target.path, command=command),
                evaluator=attrs.evolve(
                    recipe.evaluator, runtime=attrs.evolve(runtime, instance=solver)
                ),
            )
            tasks = self._runnable(recipe)
        elif tasks[0].folder:
            raise UsageError(f'{recipe.path}: set `runtime = "docker"` or "harbor" in [evaluator].')
        async with self._bench(recipe, tasks) as bench:
            prober = Prober(bench, repeats)
            await self._examine(
                f"probe {repeats}", prober.faults, tasks, "were not tried on their verifiers"
            )
        unsolved = [task.id for task in tasks if prober.is_unsolved(task)]
        self._note(unsolved, "had no solution or literal answer to try")

    def _runnable(self, recipe: Recipe) -> list[Task]:
        """Without those that the runtime refuses. If it refuses all, they are not the cause."""
        refusals = {}
        for task in self.tasks:
            try:
                recipe.evaluator.runtime.instance.check(recipe, [task])
            except UsageError as error:
                refusals[task] = str(error)
        self.faults += [
            Fault(task=task.id, split=task.split, kind="broken", detail=detail)
            for task, detail in refusals.items()
        ]
        return [task for task in self.tasks if task not in refusals] or self.tasks

    async def _review(self, bench: Workbench) -> None:
        assert self.recipe.operator_model is not None
        review = partial(review_task, bench, self.recipe.operator_model)
        await self._examine("review", review, self._sound(), "got no verdict from the model")

    async def _measure(self, bench: Workbench, k: int) -> None:
        # Gate or sealed tasks that were chosen by the seed's luck would show a false gain.
        tasks = [task for task in self._sound() if task.split is Split.TRAIN]
        passes = _Passes({task.id: [] for task in tasks})
        try:
            await bench.measure(pairs_of(bench.seed, tasks, range(k)), passes)
        finally:
            self.results += sum(map(len, passes.by_task.values()))
            self.rates = {task: fmean(each) for task, each in passes.by_task.items() if each}
            short = [task for task, each in passes.by_task.items() if len(each) < k]
            self._note(short, f"had fewer than {k} scored trials of the seed")

    def _note(self, tasks: list[str], what: str) -> None:
        if tasks:
            names = ", ".join(tasks[:5]) + (", ..." if len(tasks) > 5 else "")
            self.notes.append(f"{len(tasks):,} of the tasks {what}: {names}")

    @asynccontextmanager
    async def _bench(self, recipe: Recipe, tasks: list[Task]) -> AsyncIterator[Workbench]:
        async with open_workbench(recipe, tasks, self.folder) as bench:
            try:
                yield bench
            finally:
                self.usd = bench.cost.usd

    async def _examine(self, check: str, work: Work, tasks: list[Task], lack: str) -> None:
        """`lack` is said of the tasks for which `work` gave None, or did not end."""
        recipe = self.recipe
        conditions = [check, {**recipe.document, "budget": None}, recipe.tasks.scorer.fingerprint]
        work = journalled(work, self.folder / "examined.jsonl", digest(conditions))
        waiting, examined = iter(tasks), set[str]()
        errors: list[BudgetExhausted] = []

        async def worker() -> None:
            try:
                for task in waiting:
                    if (faults := await work(task)) is not None:
                        self.faults += faults
                        self.results += 1
                        examined.add(task.id)
            except BudgetExhausted as error:  # The others' calls are paid for, so they may end.
                errors.append(error)

        workers = [asyncio.create_task(worker()) for _ in range(recipe.evaluator.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            await cancel(workers)
            self._note([task.id for task in tasks if task.id not in examined], lack)
        if errors:
            raise errors[0]
