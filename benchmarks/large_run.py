"""A workspace of any size, written straight into a ledger. No agent runs, and no score is real."""

import itertools
import random
from contextlib import closing

import attrs

from rsihub import Candidate, Outcome, Reason, Split, Status, Task
from rsihub.archive import events, layout
from rsihub.archive.artifacts import Contract, Snapshot, TrialDetails
from rsihub.archive.ledger import Ledger
from rsihub.archive.repository import Repository
from rsihub.archive.trees import Content
from rsihub.base.records import Call
from rsihub.measure.sequence import RISK, Conclusion
from rsihub.measure.sides import Scoreboard, Sides
from rsihub.search.sealed import compared

_USD = 0.002


class LargeRun:
    """`candidates` with a trial and a call for each task. c0's first trial has `trajectory`."""

    def __init__(self, folder, candidates, trajectory=None, tasks=100):
        self._size = tasks
        folder.mkdir(parents=True)
        self._random, self._clock = random.Random(0), itertools.count(1.8e9, 0.1)
        self._repository = Repository.create(folder / layout.REPOSITORY)
        self._totals, self._skill, self._scores = events.Totals(), {}, {}
        with closing(Ledger(folder / layout.LEDGER, write=True)) as self._ledger:
            self._begin(candidates, trajectory)
            for generation in range(candidates):
                self._candidate(generation)
            self._end()

    def _add(self, event):
        self._ledger.append(event, moment=next(self._clock), sync=False)
        return event

    def _begin(self, candidates, trajectory):
        put = self._ledger.put
        self._trajectory = trajectory and put(trajectory)
        self._details = put(TrialDetails(output="An answer.", feedback="The scorer's words."))
        self._trees = [
            self._repository.write({}, {"prompt.md": Content(0o100644, b"Give %d reasons.\n" % n)})
            for n in range(7)
        ]
        self._tasks = {
            split: [
                Task(id=f"{split}-{n}", input=f"Question {n}", expected="yes", digest=f"{split}{n}")
                for n in range(self._size)
            ]
            for split in Split
        }
        budget = {"budget": {"usd": 0.25 * (candidates + 2)}}
        self._recipe = put(Snapshot(document=budget, operators={}, versions={}))
        seed, tasks = self._trees[0], put(self._tasks)
        self._add(events.Created(format=layout.FORMAT, seed_tree=seed, conditions={}, tasks=tasks))
        self._add(events.Started(recipe=self._recipe, sandbox="none", generations=candidates - 1))

    def _candidate(self, generation):
        name, draw = f"c{generation}", self._random
        leaders = sorted(self._scores, key=self._scores.get)[-8:]
        count = min(len(leaders), 2 if generation % 9 == 0 else 1)
        parents = tuple(draw.sample(leaders, count))
        tree = self._trees[generation % len(self._trees)]
        self._add(events.Opened(candidate=name, generation=generation, recipe=self._recipe))
        ids = {"candidate": name, "tree": tree, "commit": tree, "parents": parents}
        terms = {"recipe": self._recipe, "conditions": "", "retries": 2, "sandbox": "none"}
        self._contract = self._ledger.put(Contract(**ids, **terms))
        self._add(events.Committed(**ids, contract=self._contract))
        skill = self._skill[parents[0]] + draw.gauss(-0.03, 0.025) if parents else 0.3
        self._skill[name] = min(skill, 0.85)
        score = sum(trial.score for trial in self._evaluate(name, tree, Split.GATE)) / self._size
        status, failure = Status.REJECTED, None
        if generation % 13 == 12:
            status = Status.CLOSED
            failure = events.Failure(reason=Reason.OPERATOR_TIMEOUT, detail="record took too long")
        elif not parents or score >= self._scores[parents[0]] - 0.01:
            status, self._scores[name] = Status.ACCEPTED, score
        view = Candidate(id=name, generation=generation, summary=f"Edit number {generation}.")
        result = {"status": status, "failure": failure, "score": score, "totals": self._totals}
        view = self._ledger.put(view)
        self._add(events.Finished(**ids, **result, generation=generation, view=view))

    def _evaluate(self, name, tree, split):
        payer, trials = name if split is Split.GATE else "sealed", []
        for number, task in enumerate(self._tasks[split]):
            self._add(events.Called(call=Call(role="agent", candidate=payer, model="m", usd=_USD)))
            passes = self._random.gauss(number / self._size, 0.05) < self._skill[name]
            trial = events.Tried(
                id=f"{name}-{task.id}",
                tree=tree,
                task=task.id,
                split=split,
                repetition=0,
                candidate=payer,
                request=f"{name}/{split}",
                score=float(passes),
                outcome=Outcome.FINISHED,
                seconds=1.0,
                usd=_USD,
                details=self._details,
                trajectory=self._trajectory if (name, number) == ("c0", 0) else None,
            )
            trials.append(self._add(trial))
        run = self._totals.trials_run + self._size
        self._totals = attrs.evolve(self._totals, trials_run=run, calls=run, known_usd=run * _USD)
        result = {
            "score": sum(trial.score for trial in trials) / self._size,
            "usd": self._size * _USD,
        }
        result |= {"trials": self._ledger.put([trial.id for trial in trials])}
        self._add(events.Evaluated(candidate=name, split=split, contract=self._contract, **result))
        return trials

    def _end(self):
        best = max(self._scores, key=self._scores.get)
        self._add(events.Unsealed(champion=best))
        sides = [self._evaluate(name, self._trees[0], Split.SEALED) for name in ("c0", best)]
        board = Scoreboard(self._tasks[Split.SEALED])
        for side, trials in enumerate(sides):
            board.add(side, trials)
        both = Sides(board, self._size, 1)
        conclusion = Conclusion(both, both.gain((RISK, RISK)), "complete", 1)
        self._add(compared(best, conclusion, None, "mean", None))
        self._add(events.Stopped(state=events.RunState.FINISHED, message=""))


def long_trajectory(turns, size=5_000_000):
    """About `size` characters in all, of which tools' results are nearly all."""
    result = {"content": "a line of a tool's output\n" * (size // turns // 26)}
    call = {"function_name": "read", "arguments": {"path": "notes.txt"}}
    step = {"source": "agent", "tool_calls": [call], "observation": {"results": [result]}}
    return {"steps": [step] * turns}
