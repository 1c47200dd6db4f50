"""The requests that only a `search` operator may make."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import attrs

from rsihub.archive.merge import merged
from rsihub.archive.trees import BadTree, Tree, changed_paths
from rsihub.base.codec import digest
from rsihub.base.errors import BudgetExhausted, FatalError, InfrastructureError
from rsihub.base.records import SEARCH, SEED, Reason
from rsihub.measure.pairs import Pair
from rsihub.search.desk.call import OperatorCall
from rsihub.search.desk.lookups import score_of
from rsihub.search.desk.serving import request
from rsihub.search.desk.trials import MAX_REPETITIONS, Trials
from rsihub.search.generations import Course, Generations
from rsihub.search.preflight import Plan
from rsihub.search.results import require_sound
from rsihub.search.transaction import Transaction
from rsihub.search.workers.protocol import BadRequest, BadResult, OutOfBudget
from rsihub.slots.results import Mutation, Proposal, Selection
from rsihub.slots.views import Candidate, Conflict, StoredRollout, TrialScore

_ALL_LOST = 8
"""So many lost trials and none scored are the machinery's fault, and no task's."""


class Round:
    def __init__(
        self,
        plan: Plan,
        generations: Generations,
        endings: list[str],
        call: OperatorCall,
        trials: Trials,
    ) -> None:
        """`endings` gets each reason why this round must be the last."""
        self._plan = plan
        self._generations = generations
        self._endings = endings
        self._call = call
        self._trials = trials
        self._draft = call.draft
        self._history = call.store.history
        self._repository = call.store.repository
        self._made = 0
        self._proposals = call.draft.proposals
        self._making = asyncio.Lock()

    @request(SEARCH)
    async def opaque_train_tasks(self) -> list[tuple[str, str]]:
        """Pairs, as a mapping would lose its order on the way."""
        return [(opaque, task.id) for opaque, task in self._plan.opaque_train_tasks.items()]

    @request(SEARCH)
    async def measure_pairs(self, pairs: list[tuple[str, str, int]]) -> list[TrialScore | None]:
        for tree in {tree for tree, _, _ in pairs}:
            self._files(tree)
        if not all(0 <= repetition < MAX_REPETITIONS for _, _, repetition in pairs):
            raise BadRequest(f"a repetition's number must be from 0 to {MAX_REPETITIONS - 1}")
        train = self._plan.opaque_train_tasks
        wanted = {
            (tree, name, number): Pair(
                tree, train.get(name) or self._trials.gate_task(name), number
            )
            for tree, name, number in pairs
        }
        with self._within_budget():
            measured = await self._trials.obtain([*wanted.values()], self._trials.purpose(pairs))
        if len(measured.lost) >= _ALL_LOST and not measured.trials:
            raise InfrastructureError(str(measured.failure()))
        trials = {(each.tree, each.task, each.repetition): each for each in measured.trials}
        found = ((key[1], trials.get((key[0], wanted[key].task.id, key[2]))) for key in pairs)
        return [
            attrs.evolve(score_of(trial), task=name) if trial else None for name, trial in found
        ]

    @request(SEARCH)
    async def propose(self, proposals: list[Proposal]) -> list[Candidate]:
        for each in proposals:
            self._require(Selection(each.base, plan=each.plan), StoredRollout(trials=each.shown))
        with self._within_budget():
            if self._proposals is not None:
                if proposals and not self._proposals:
                    raise BudgetExhausted("every generation has been proposed")
                proposals = proposals[: self._proposals]
                self._proposals -= len(proposals)
            courses = [(each, partial(Transaction.propose, proposal=each)) for each in proposals]
            made = await self._make("propose", courses)
            if made and all(each.reason is Reason.BUDGET for each in made):
                raise BudgetExhausted(made[0].detail)
        return made

    @request(SEARCH)
    async def compose(self, base: str, edits: list[str]) -> tuple[str, Conflict | None]:
        repository, tree = self._repository, base
        self._files(base)
        for edit in map(self._call.candidate, edits):
            if not edit.parents or edit.id not in self._history.committed:
                raise BadRequest(f"{edit.id} is no edit that passed its review")
            onto, before, after = map(
                repository.files, (tree, self._call.tree(edit.parents[0]), self._call.tree(edit.id))
            )
            try:
                tree = repository.write(onto, merged(repository, onto, before, after))
            except BadTree as clash:
                return tree, Conflict(edit=edit.id, path=str(clash))
        return tree, None

    @request(SEARCH)
    async def commit(
        self, tree: str, parents: list[str], summary: str, estimate: float | None
    ) -> Candidate:
        self._files(tree)
        self._require(Selection(tuple(parents[:1])), Mutation(summary))
        committed = {
            each.id for each in map(self._call.candidate, parents)
        } & self._history.committed.keys()
        if len(committed) < len(parents):
            raise BadRequest("the parents must be distinct, and have passed their review")
        if estimate is None:
            estimate = self._call.candidate(parents[0]).standing
        if not 0 <= estimate <= 1:
            raise BadRequest("an estimate must be from 0 to 1")
        made = Candidate(
            id="",
            generation=0,
            parents=tuple(parents),
            tree=tree,
            summary=summary,
            staged_score=estimate,
        )
        return (await self._make("commit", [(made, partial(Transaction.adopt, made=made))]))[0]

    async def _make(self, kind: str, courses: Sequence[tuple[object, Course]]) -> list[Candidate]:
        """A candidate for each, unless this round had made it before it was interrupted."""
        names, generations = [], self._generations
        with self._call.clock.paused():
            async with self._making:
                visible = self._draft.visible
                async with generations.window():
                    for asked, course in courses:
                        self._made += 1
                        token = f"{kind}/{self._draft.steps}/{self._made}/{digest(asked)[:16]}"
                        name = self._history.requested.get(token, "")
                        if (
                            name not in self._history.finished
                            or self._history.opened[name].request != token
                        ):
                            await generations.make_room()
                            name = generations.begin(course, visible, token)
                        names.append(name)
                made = [self._history.views[self._history.finished[n].generation] for n in names]
                self._draft.visible = max([visible, *(each.generation + 1 for each in made)])
        return made

    def _files(self, tree: str) -> Tree:
        try:
            files = self._repository.files(tree)
        except (FatalError, ValueError, IndexError):
            raise BadRequest(f"there is no tree {tree!r:.50}") from None
        for path in changed_paths(self._repository.files(self._call.tree(SEED)), files):
            if not self._plan.recipe.surface.allows(path):
                raise BadRequest(f"the tree {tree} differs from the seed outside the surface")
        return files

    def _require(self, *results: object) -> None:
        try:
            for result in results:
                require_sound(result, self._history, (), self._draft)
        except BadResult as error:
            raise BadRequest(str(error)) from None

    @contextmanager
    def _within_budget(self) -> Iterator[None]:
        try:
            yield
        except BudgetExhausted as error:
            self._endings.append(str(error))
            raise OutOfBudget(str(error)) from None
