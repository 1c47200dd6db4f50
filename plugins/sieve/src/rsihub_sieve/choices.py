"""The search's decisions: which edits to keep, which to try, and on which tasks.

The constants were chosen on replay worlds that the benchmark does not report.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from rsihub_sieve.effects import Effects, Evidence, Floats
from rsihub_sieve.memory import Memory
from rsihub_sieve.trees import Trees

_PRICE = 0.0002
"""What an edit must add to the score to earn its tokens."""
_LOOK_AHEAD = 15
_CHALLENGERS = 4
_SHOWN = 3
_TRIALS_A_TASK = 4
_JITTER = 0.2
_NORMAL = NormalDist()


def best(effects: Effects, trees: Trees, kept: list[int], tried: set[int]) -> list[int]:
    """The edits of the tree with the highest estimate, less a price for each."""

    def worth(edits: Sequence[int]) -> float:
        return effects.gain(edits) - _PRICE * len(edits)

    wanted, gain = [], 0.0
    for edit in sorted(tried):
        if (more := effects.mean[edit] - effects.shape.fading * gain) > _PRICE:
            wanted.append(edit)
            gain += more
    adds = effects.within(wanted)[0]
    wanted = sorted((each for each in wanted if adds[each] > _PRICE), key=lambda each: -adds[each])
    if trees.of(wanted):
        return max(kept, sorted(wanted), key=worth)
    # There are rivals, so let each of the most promising take the place of its own.
    kept = max([kept, trees.fitting(wanted), []], key=worth)
    adds = effects.within(kept)[0]
    for edit in sorted(tried - set(kept), key=lambda each: -adds[each])[:_CHALLENGERS]:
        others = sorted(set(kept) - {edit}, key=lambda each: -adds[each])
        kept = max(kept, trees.fitting([edit, *others]), key=worth)
    return kept


def doubts(effects: Effects, kept: list[int]) -> Floats:
    """For each edit, what some more trials of it are expected to add to the champion's score.

    This is the knowledge gradient of Frazier, Powell and Dayanik (2008).
    """
    mean, deviation = effects.within(kept)
    move = deviation**2 / np.sqrt(deviation**2 + effects.spread**2 / _LOOK_AHEAD)
    margins = (np.abs(mean) / np.maximum(move, 1e-12)).tolist()
    found: Floats = move * np.array([_NORMAL.pdf(z) - z * _NORMAL.cdf(-z) for z in margins])
    return found


def places(effects: Effects) -> int:
    """The number of edits in play. Large ones drown each other out."""
    return min(16, round(1.8 / effects.shape.reach))


def groups_of_failures(
    memory: Memory, evidence: Evidence, failed: list[int], playing: list[int], random: Generator
) -> Iterator[list[int]]:
    """One for each proposer: tasks that fail surely, and that no edit has yet been written for."""
    covered = [*chain(*memory.saw), *(task for edit in playing for task in memory.near[edit])]
    times = np.bincount(covered, minlength=len(memory.tasks))
    while failed:
        weight = -2 * evidence.means[failed] - np.log1p(times[failed])
        order = np.argsort(-weight - _JITTER * random.gumbel(size=len(failed)))
        group = [failed[each] for each in order[:_SHOWN]]
        times[group] += 1
        yield group


class TaskPicker:
    """Hands out one round's tasks. Weights are on a log scale."""

    def __init__(
        self,
        memory: Memory,
        evidence: Evidence,
        horizon: int,
        repetitions: int,
        random: Generator,
    ) -> None:
        self._memory, self._repetitions, self._random = memory, repetitions, random
        self._done: defaultdict[int, list[int]] = defaultdict(list)
        for tree, task, _ in memory.trials:
            self._done[tree].append(task)
        runs = np.bincount([task for _, task, _ in memory.trials], minlength=len(memory.tasks))
        self._weight = 1.5 * np.log(evidence.telling) - 0.15 * runs
        # A task's first trial mostly tells how hard it is, so use few enough to come back to each.
        self._weight[max(16, horizon // _TRIALS_A_TASK) :] -= 4

    def favouring(self, playing: list[int], held: list[int], focus: float) -> Floats:
        """Tasks like an edit's failure, with it and without it, and not those that it saw."""
        memory, favour = self._memory, np.zeros(len(self._weight))
        for edits, share in ((playing, 0.7), (held, 1)):
            favour[[task for each in edits for task in memory.near[each]]] = share
        favour *= 0.2 + 3 * focus
        favour[[task for each in playing for task in memory.saw[each]]] -= 0.5
        return favour

    def among(self, tasks: list[int]) -> Floats:
        favour = np.full(len(self._weight), -np.inf)
        favour[tasks] = 0
        return favour

    def pick(self, tree: int, count: int, favour: Floats) -> list[tuple[int, int, int]]:
        """Tree, task and repetition. Fewer, if the tree has run the rest `repetitions` times."""
        runs = np.bincount(self._done[tree], minlength=len(favour))
        weight = self._weight + favour - 3 * runs + _JITTER * self._random.gumbel(size=len(favour))
        weight[runs >= self._repetitions] = -np.inf
        tasks = [int(each) for each in np.argsort(-weight)[:count] if weight[each] > -np.inf]
        self._done[tree] += tasks
        self._weight[tasks] -= 0.35
        return [(tree, task, int(runs[task])) for task in tasks]
