"""Trying a task's verifier on the right answer and on none."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TypeAlias

import attrs

from rsihub import TOLERANCE, InfrastructureError, Score, Split, Task
from rsihub.bench import Pair, Workbench
from rsihub.builtin.taskcheck.report import Fault
from rsihub.runtime import FILE, Content
from rsihub.tasks import Grader

Attempt: TypeAlias = Callable[[int], Awaitable[Score]]


class Prober:
    def __init__(self, bench: Workbench, repeats: int) -> None:
        self._bench = bench
        self._recipe = bench.recipe
        self._repeats = repeats
        self._grader = Grader(bench.recipe.tasks.scorer.instance)

    def is_unsolved(self, task: Task) -> bool:
        """Whether it is sound enough to try, but gives no right answer to try."""
        if task.folder:
            return self._in_container(task)[1] is None
        is_broken = self._grader.check(task)
        return not is_broken and self._as_answers(task)[1] is None

    async def faults(self, task: Task) -> list[Fault]:
        fault = partial(Fault, task=task.id, split=task.split)
        if not task.folder and (problem := self._grader.check(task)):
            return [fault(kind="broken", detail=problem)]
        nothing, right = self._in_container(task) if task.folder else self._as_answers(task)
        idle = "doing nothing" if task.folder else "an empty answer"
        solution = "its solution" if task.folder else "its expected answer"
        found: list[Fault] = []
        for name, attempt in ((idle, nothing), (solution, right)):
            if attempt is None:
                continue
            try:
                scores = [await attempt(number) for number in range(self._repeats)]
            except InfrastructureError as error:
                return [*found, fault(kind="broken", detail=f"{name} got no score: {error}")]
            values = [score.value for score in scores]
            passes = values[0] >= 1 - TOLERANCE
            if max(values) - min(values) > TOLERANCE:
                detail = f"{name} scored {', '.join(f'{value:g}' for value in values)}"
                found.append(fault(kind="unstable", detail=detail))
            elif passes and attempt is nothing:
                found.append(fault(kind="nothing_passes", detail=f"{name} passes"))
            elif not passes and attempt is right:
                detail = f"{name} scores {values[0]:g}. {scores[0].feedback[:1000]}".strip()
                found.append(fault(kind="solution_fails", detail=detail))
        return found

    def _as_answers(self, task: Task) -> tuple[Attempt, Attempt | None]:
        def answering(output: str) -> Attempt:
            return lambda _: self._bench.score(task, output)

        right = self._grader.traits.expected_is_answer and self._grader.right_answer(task)
        return answering(""), answering(right) if right else None

    def _in_container(self, task: Task) -> tuple[Attempt, Attempt | None]:
        async def run(files: Mapping[str, Content], env: Mapping[str, str], number: int) -> Score:
            pair = Pair(
                self._bench.tree(files),
                attrs.evolve(task, split=task.split or Split.TRAIN),
                number,
                env=env,
            )
            measured = await self._bench.measure([pair])
            if measured.lost:
                raise InfrastructureError(measured.lost[0].cause)
            return Score(measured.trials[0].score, self._bench.feedback(measured.trials[0]))

        solution = self._recipe.evaluator.runtime.instance.solution(task)
        return partial(run, {"empty": Content(FILE, b"")}, {}), solution and partial(run, *solution)
