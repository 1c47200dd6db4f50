"""A `SearchContext` in this process, so that sieve's own code can play thousands of worlds.

A test in tests/sieve shows that it makes the same choices as a real run.
"""

from contextlib import suppress
from functools import cache
from random import Random
from types import SimpleNamespace

from benchmarks.replay.world import EDIT_COST
from rsihub import BudgetExhausted, Conflict, Remaining, Status, Stop, TrainTask
from rsihub_sieve import alike
from rsihub_sieve.search import Sieve

_SIGNS_OF_LIFE = 8


class Archive(dict):
    def __iter__(self):
        return iter(self.values())

    @property
    def seed(self):
        return self["c0"]

    def notes(self, candidate):
        return candidate.notes


class StandIn:
    """A trial costs a dollar, and an edit what the world says. A tree's id lists its edits."""

    proposals_left, repetitions = None, 1

    def __init__(self, world, dollars, gate=None):
        """`gate` has those tasks in the order of their opaque ids."""
        self.world, self._dollars = world, dollars
        train = {f"t{place}": task for place, task in enumerate(world.train)}
        gate = {f"g{place}": task for place, task in enumerate(gate or world.gate)}
        self.train_tasks, self.gate_tasks, self._tasks = train, list(gate), train | gate
        self._texts = [TrainTask(id=n, input=world.text(n), expected="yes") for n in world.train]
        self._trial, self._nearest = cache(self._trial), cache(self._nearest)
        self.state, self.archive, self.tables, self._edits = {}, Archive(), {}, {}
        self._is_over = False
        seed = self._add(())
        for task in world.train[:_SIGNS_OF_LIFE]:
            self._trial(seed.tree, task, 0)

    def run(self):
        """The champion's edits."""
        champion, self.generation = self.archive.seed.id, 0
        with suppress(Stop):
            while not self._is_over:
                self.generation += 1
                step = "search-sieve.search/search/0"
                self.random = Random(f"{self.world.number}/{self.generation}/{step}")
                self.budget = self.remaining()
                champion = Sieve().rsihub_search(self).candidate
        return self._edits[self.archive[champion].tree]

    def remaining(self):
        return Remaining(usd=self._dollars - self.world.spent)

    def measure(self, pairs):
        self._afford(len(pairs))
        return [self._trial(tree, self._tasks[task], number) for tree, task, number in pairs]

    def propose_all(self, proposals):
        self._afford(EDIT_COST * len(proposals))
        made = []
        for proposal in proposals:
            base = self._edits[self.archive[proposal.base].tree]
            edit = self.world.edit(base, proposal.shown)
            notes = {alike.NAME: {"tasks": self._nearest(tuple(proposal.shown))}}
            made.append(self._add((*base, edit), status=Status.PROPOSED, edit=edit, notes=notes))
        return made

    def compose(self, base, edits):
        tree = tuple(sorted({*self._edits[base.tree], *(each.edit for each in edits)}))
        clash = self.world.clash(tree)
        return self._name(tree) if clash is None else Conflict(edit=str(clash), path="")

    def commit(self, tree, parents, *, summary, estimate):
        return self._add(self._edits[tree])

    def publish(self, name, rows, note):
        self.tables[name] = rows

    def _trial(self, tree, task, repetition):
        return SimpleNamespace(id=task, task=task, score=self.world.trial(self._edits[tree], task))

    def _nearest(self, shown):
        others = [each for each in self._texts if each.id not in shown]
        return alike.nearest(self._texts[shown[0]], others)

    def _afford(self, cost):
        if self.world.spent + cost > self._dollars:
            self._is_over = True
            raise BudgetExhausted("budget reached")

    def _name(self, edits):
        self._edits[name := str(edits)] = edits
        return name

    def _add(self, edits, status=Status.ACCEPTED, **more):
        name, tree = f"c{len(self.archive)}", self._name(edits)
        self.archive[name] = SimpleNamespace(
            id=name,
            generation=len(self.archive),
            tree=tree,
            changed=(),
            summary=name,
            status=status,
            **more,
        )
        return self.archive[name]
