"""One round: estimate, choose the champion, fill the places in play, and run a batch."""

import math
from contextlib import suppress
from itertools import chain, islice

import attrs
import numpy as np

from rsihub import (
    BudgetExhausted,
    CheckContext,
    Nomination,
    Proposal,
    SearchContext,
    Status,
    Stop,
    TrialScore,
    hookimpl,
)
from rsihub_sieve import alike, choices, horizon, table
from rsihub_sieve.effects import Effects, Evidence, Shape
from rsihub_sieve.memory import Memory
from rsihub_sieve.trees import Trees

_FIRST = 8
"""The core has tried the seed on so many train tasks, which are therefore free."""
_LEAST_BATCH = 16
_ROUNDS = 60
"""Batches grow with the budget, so that there are about so many at most."""
_TRIALS_A_TREE = 4
"""They run together, and can share a provider's prompt cache."""
_PROPOSING = 0.7
"""The share of the trials after which a new edit could no longer be judged."""
_NEW_EDIT = 0.65
"""A new edit costs a proposal, so it counts for less than one that is there."""
_BARREN = 12
"""So many unusable proposals in a row end the search."""


@attrs.frozen(kw_only=True)
class Sieve:
    """Try many small edits in combination, and keep those that the trials speak for."""

    def most_trials(self, ctx: CheckContext) -> int:
        return horizon.TRIALS_A_PROPOSAL

    @hookimpl
    def rsihub_search(self, ctx: SearchContext) -> Nomination:
        memory = Memory.of(ctx.state)
        earlier, ending = memory.champion, None
        with suppress(BudgetExhausted):
            ending = _Round(ctx, memory).play()
        if ending and memory.champion == earlier:  # A round that stops cannot nominate.
            raise Stop(ending)
        memory.save(ctx.state)
        return Nomination(memory.champion)


class _Round:
    def __init__(self, ctx: SearchContext, memory: Memory) -> None:
        self._ctx, self._memory = ctx, memory
        self._random = np.random.default_rng(ctx.random.getrandbits(64))
        self._trees = Trees(ctx, memory)
        if not memory.tasks:
            self._begin()
        earlier, self._horizon = min(memory.limits.values(), default=0), horizon.plan(ctx, memory)
        is_raised = self._horizon - earlier >= max(3 * _LEAST_BATCH, earlier / 5)
        if earlier and is_raised and len(memory.trials) >= _PROPOSING * earlier:
            memory.raised_at = len(memory.trials)
        self._left = self._horizon - len(memory.trials)
        self._batch = min(self._left, max(_LEAST_BATCH, self._horizon // _ROUNDS))
        self._evidence = Evidence(memory)

    def _begin(self) -> None:
        ctx, memory = self._ctx, self._memory
        train, draw = [*ctx.train_tasks], ctx.random.random
        first, rest = train[:_FIRST], [*train[_FIRST:], *ctx.gate_tasks]
        memory.champion = ctx.archive.seed.id
        tree = self._place([])
        trials = ctx.measure([(memory.trees[tree], task, 0) for task in first])
        # Train tasks tend to come sooner, as only they can be shown to a proposer.
        rest.sort(key=lambda each: draw() * (1 if each in ctx.train_tasks else 2))
        memory.tasks = [*first, *rest]
        memory.train = [place for place, each in enumerate(memory.tasks) if each in ctx.train_tasks]
        for task, trial in enumerate(trials):
            self._note(tree, task, trial)

    def play(self) -> str | None:
        """Why the search should end, if it should."""
        ctx, memory = self._ctx, self._memory
        effects = self._estimate()
        self._crown(effects)
        table.publish(ctx, memory, self._evidence.plain_effects(effects.shape))
        if self._left <= 0:
            return self._at_the_horizon()
        champion = self._place(memory.kept)
        failing = memory.failing(champion)
        known, playing = len(memory.edits), self._fill(effects, failing)
        picker = choices.TaskPicker(
            memory, self._evidence, self._horizon, ctx.repetitions, self._random
        )
        wanted = []
        if not (playing and failing) and self._wants_edits():
            wanted = picker.pick(champion, self._batch, picker.among(memory.train))
        if playing and not wanted:
            wanted = self._design(playing, picker, effects.shape.focus)
        was_stalled, memory.is_stalled = memory.is_stalled, len(wanted) < self._batch / 2
        if wanted:
            self._measure(wanted)
        if self._barren() >= _BARREN and not (wanted and playing):
            return f"the last {self._barren()} proposals gave no new edit"
        if wanted or len(memory.edits) > known or not was_stalled:
            return None
        if not failing:
            return "no train task is left that fails"
        return None if self._wants_edits() else "its edits have no task left to be tried on"

    def _at_the_horizon(self) -> str:
        if len(self._ctx.archive) == 1:
            return "the budget left no room for an edit. Raise it, and run again"
        if not any(score for _, _, score in self._memory.trials):
            return "no trial scored above 0. Check the scorer and the expected answers"
        return "it has run the trials that it planned for this budget and these tasks"

    def _estimate(self) -> Effects:
        memory, evidence = self._memory, self._evidence
        if evidence.count > max(40, 1.35 * memory.shaped_at):
            memory.shape, memory.shaped_at = list(evidence.likeliest()), evidence.count
        return evidence.effects(Shape(*memory.shape))

    def _crown(self, effects: Effects) -> None:
        ctx, memory = self._ctx, self._memory
        scored = {tree for tree, _, score in memory.trials if score is not None}
        tried = set(chain(*(memory.contents[tree] for tree in scored)))
        kept = choices.best(effects, self._trees, memory.kept, tried)
        if kept == memory.kept:
            return
        champion = ctx.archive.seed
        if kept:
            added = [memory.edits[each] for each in kept if each not in memory.kept]
            dropped = [memory.edits[each] for each in memory.kept if each not in kept]
            changes = {"Took in": added, "Left out": dropped}.items()
            champion = ctx.commit(
                memory.trees[self._place(kept)],
                [ctx.archive[each] for each in (memory.champion, *added)],
                summary=" ".join(f"{verb} {', '.join(ids)}." for verb, ids in changes if ids),
                estimate=min(1.0, max(0.0, effects.level + effects.gain(kept))),
            )
        memory.kept, memory.champion = kept, champion.id

    def _wants_edits(self) -> bool:
        if self._ctx.proposals_left is not None:
            return self._ctx.proposals_left > 0
        used, since = len(self._memory.trials), self._memory.raised_at
        return used - since < _PROPOSING * (self._horizon - since)

    def _fill(self, effects: Effects, failing: list[int]) -> list[int]:
        """The edits in play: those most in doubt, and new ones where they promise more."""
        ctx, memory, places = self._ctx, self._memory, choices.places(effects)
        *doubts, of_new = choices.doubts(effects, memory.kept)
        ranked = sorted(range(len(doubts)), key=lambda each: -doubts[each])[:places]
        staying = [each for each in ranked if doubts[each] >= _NEW_EDIT * of_new]
        count = max(places - len(staying), memory.is_stalled) * self._wants_edits()
        if ctx.proposals_left is not None:
            time_left = max(0, 1 - len(memory.trials) / (_PROPOSING * self._horizon))
            overdue = ctx.proposals_left - math.floor(time_left * ctx.generations)
            count = min(max(count, overdue), ctx.proposals_left)
        new = self._propose(count, failing, staying)
        return [*new, *ranked][: max(places, len(new))]

    def _propose(self, count: int, failing: list[int], staying: list[int]) -> list[int]:
        ctx, memory, first = self._ctx, self._memory, len(self._memory.edits)
        offered = choices.groups_of_failures(memory, self._evidence, failing, staying, self._random)
        if not (groups := list(islice(offered, count))):
            return []
        shown = (tuple(memory.failures[memory.tasks[task]] for task in each) for each in groups)
        made = ctx.propose_all([Proposal(memory.champion, each) for each in shown])
        places = {ctx.train_tasks[memory.tasks[each]]: each for each in memory.train}
        earlier = {ctx.archive[each].tree for each in memory.edits}
        for edit, group in zip(made, groups, strict=False):
            if edit.status is Status.PROPOSED and edit.tree not in earlier:
                earlier.add(edit.tree)
                near = ctx.archive.notes(edit).get(alike.NAME, {}).get("tasks", [])
                memory.edits.append(edit.id)
                memory.saw.append(group)
                memory.near.append([places[each] for each in near])
                memory.basis.append(memory.kept)
        return list(range(first, len(memory.edits)))

    def _barren(self) -> int:
        archive = self._ctx.archive
        latest = archive[self._memory.edits[-1]] if self._memory.edits else archive.seed
        later = islice(archive, latest.generation + 1, None)
        return sum(each.status is not Status.ACCEPTED for each in later)

    def _design(
        self, playing: list[int], picker: choices.TaskPicker, focus: float
    ) -> list[tuple[int, int, int]]:
        """Trees that have the champion's settled edits. Each edit in play is in half of them."""
        settled = [each for each in self._memory.kept if each not in playing]
        count, wanted = math.ceil(self._batch / _TRIALS_A_TREE), []
        halves = np.tile(np.arange(count)[:, None] < count / 2, len(playing))
        for row in self._random.permuted(halves, axis=0):
            held = self._random.permutation(np.array(playing)[row]).tolist()
            tree = self._place(self._trees.fitting([*held, *settled]))
            wanted += picker.pick(tree, _TRIALS_A_TREE, picker.favouring(playing, held, focus))
        return wanted[: self._batch]

    def _place(self, edits: list[int]) -> int:
        memory, tree = self._memory, self._trees.of(edits)
        assert tree is not None
        if tree not in memory.trees:
            memory.trees.append(tree)
            memory.contents.append(edits)
        return memory.trees.index(tree)

    def _measure(self, wanted: list[tuple[int, int, int]]) -> None:
        memory = self._memory
        asked = [(memory.trees[tree], memory.tasks[task], number) for tree, task, number in wanted]
        for (tree, task, _), trial in zip(wanted, self._ctx.measure(asked), strict=True):
            self._note(tree, task, trial)

    def _note(self, tree: int, task: int, trial: TrialScore | None) -> None:
        memory, name = self._memory, self._memory.tasks[task]
        memory.trials.append((tree, task, trial.score if trial else None))
        if trial and trial.score < 1 and name in self._ctx.train_tasks:
            memory.failures[name] = trial.id
