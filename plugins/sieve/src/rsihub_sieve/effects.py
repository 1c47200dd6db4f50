"""What each edit does, estimated from all trials at once.

It is a Bayesian linear model. A trial's score is the seed's level, plus the effects of its tree's
edits, plus errors that trials of one task share: wholly for the task's difficulty, and the more,
the fewer edits their trees differ by.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from rsihub_sieve import alike
from rsihub_sieve.memory import Memory

Floats: TypeAlias = NDArray[np.float64]

_REACHES = (0.08, 0.25, 0.6)
_FOCUSES = (0.0, 0.8)
_SIZE = 0.6
"""How much edits differ where they reach, in standard deviations of a score."""
_ANY_SIZE = 0.35
"""Likewise over all tasks, where nothing is assumed of their reach."""
_KINSHIP = 0.3
"""The variance of the mean of a run's edits, as a share of the variance among them."""
_NOISE = 0.25
"""The share of a score's variance that running the same trial again would show."""
_DIFFICULTY = 0.55
"""Of the rest, the share that belongs to the task whatever the tree."""


class Shape(NamedTuple):
    """How this run's edits behave. It is learned, as the likeliest of a few."""

    reach: float = 0.25
    """The share of the tasks whose result one edit can change."""
    focus: float = 0.0
    """The share of an edit's effect that falls on tasks like the failure that it came from."""
    displaces: bool = True
    """Whether an edit overrules the earlier ones where it reaches."""

    @property
    def fading(self) -> float:
        """The share of the earlier edits' gain that one more edit replaces."""
        return self.displaces * self.reach * (1 - self.focus)


@attrs.frozen(kw_only=True)
class Effects:
    """In units of score. After the edits comes one more, which is yet to be proposed."""

    shape: Shape
    level: float
    """The seed's score."""
    spread: float
    """The standard deviation of a trial's score."""
    mean: Floats
    covariance: Floats

    def gain(self, edits: Sequence[int]) -> float:
        """Of a tree, over the seed."""
        ages = np.arange(len(edits))[::-1]
        return float(self.mean[sorted(edits)] @ (1 - self.shape.fading) ** ages)

    def within(self, edits: Sequence[int]) -> tuple[Floats, Floats]:
        """What that tree gains by having each edit, and the standard deviation of that."""
        held = np.zeros(len(self.mean))
        held[list(edits)] = 1
        left = 1 - self.shape.fading
        later = left ** (held.sum() - held.cumsum())
        # An edit adds its own effect, and fades those of the edits before it.
        faded = np.tril(np.outer(np.where(held, 1 - 1 / left, left - 1), held * later), -1)
        contrasts = faded + np.diag(later)
        variance = ((contrasts @ self.covariance) * contrasts).sum(axis=1)
        return contrasts @ self.mean, np.sqrt(variance)


class Evidence:
    """The scored trials, arranged for the model."""

    def __init__(self, memory: Memory) -> None:
        scored = np.array([each for each in memory.trials if each[2] is not None]).reshape(-1, 3)
        self._trees, self._tasks = scored[:, :2].astype(int).T
        scores = scored[:, 2]
        self.count = len(scores)
        self._centre = float(scores.mean()) if self.count else 0.0
        self._spread = float(
            np.sqrt((np.square(scores - self._centre).sum() + 0.25) / (self.count + 1))
        )
        self._scores = (scores - self._centre) / self._spread
        self._holds = _table(memory.contents, len(memory.edits) + 1)
        self._saw = _table([*memory.saw, []], len(memory.tasks)).T
        self._near = _table([*memory.near, []], len(memory.tasks)).T
        self._train = memory.train
        self._runs = np.bincount(self._tasks, minlength=len(memory.tasks))
        self.means = np.bincount(self._tasks, scores, len(self._runs)) / np.maximum(self._runs, 1)
        """By task, as is `telling`."""
        squares = np.bincount(
            self._tasks, np.square(scores - self.means[self._tasks]), len(self._runs)
        )
        freedom = np.maximum(self._runs - 1, 0)
        usual = (squares.sum() + self._spread**2) / (freedom.sum() + 2)
        self.telling = (squares / usual + 2) / (freedom + 2)
        """How much its scores vary, where 1 is usual. A task that never moves tells nothing."""
        self._groups = list(self._by_task())
        self._known_whiteners: dict[float, list[Floats]] = {}

    def _by_task(self) -> Iterator[tuple[NDArray[np.intp], Floats, Floats]]:
        """Tasks with equally many trials, to be solved at once."""
        order = np.argsort(self._tasks, kind="stable")
        runs = self._runs[self._tasks[order]]
        for count in np.unique(runs):
            rows = order[runs == count].reshape(-1, count)
            held = self._holds[self._trees[rows]]
            sizes = held.sum(axis=2)
            apart = sizes[:, :, None] + sizes[:, None, :] - 2 * held @ held.swapaxes(1, 2)
            seen = held * self._saw[self._tasks[rows]]
            yield rows, apart, seen @ seen.swapaxes(1, 2)

    def likeliest(self) -> Shape:
        found: dict[Shape, float] = {}
        for reach in _REACHES:
            whiteners = self._whiteners(reach)
            scale = sum(np.log(np.diagonal(each, axis1=1, axis2=2)).sum() for each in whiteners)
            prior = -(np.log(reach / Shape().reach) ** 2) / 2
            for focus in _FOCUSES if self._near.any() else [0.0]:
                shape = Shape(reach, focus)
                found[shape] = prior + scale + self._likelihood(shape, self._sums(shape))
        return max(found, key=found.__getitem__)

    def effects(self, shape: Shape) -> Effects:
        return self._fit(shape, self._prior_precision(shape))

    def plain_effects(self, shape: Shape) -> Effects:
        """For people. What makes for good choices in `effects` would make their intervals lie.

        Here edits add up, and each may be large whatever the rest do.
        """
        precision = np.diag([*[_ANY_SIZE**-2] * self._holds.shape[1], 1])
        return self._fit(shape._replace(displaces=False), precision)

    def _fit(self, shape: Shape, prior_precision: Floats) -> Effects:
        sums = self._sums(shape)
        covariance = np.linalg.inv(sums[:-1, :-1] + prior_precision)
        mean = covariance @ sums[:-1, -1] * self._spread
        return Effects(
            shape=shape,
            level=self._centre + mean[-1],
            spread=self._spread,
            mean=mean[:-1],
            covariance=covariance[:-1, :-1] * self._spread**2,
        )

    def _exposure(self, focus: float) -> Floats:
        """By task and edit, the multiple of the edit's mean effect that the task should feel."""
        share = self._near.sum(axis=0) / len(self._train)
        near = 1 - focus + focus / np.maximum(share, alike.SHARE)
        exposure = np.ones_like(self._near)  # Nothing is known of what a gate task is like.
        exposure[self._train] = np.where(
            self._near[self._train], near, (1 - share * near) / (1 - share)
        )
        return exposure

    def _whiteners(self, reach: float) -> list[Floats]:
        if reach not in self._known_whiteners:
            self._known_whiteners[reach] = self._make_whiteners(reach)
        return self._known_whiteners[reach]

    def _make_whiteners(self, reach: float) -> list[Floats]:
        """For each task, the matrix that makes its trials' errors independent."""
        return [
            np.linalg.inv(
                np.linalg.cholesky(
                    (1 - _NOISE) * (_DIFFICULTY + (1 - _DIFFICULTY) * (1 - reach) ** apart)
                    + _NOISE * np.eye(rows.shape[1])
                    # An edit may do anything on a task that its proposer saw, and gets no credit.
                    + seen
                )
            )
            for rows, apart, seen in self._groups
        ]

    def _sums(self, shape: Shape) -> Floats:
        """The sums of products of the edits' weights, the level and the score."""
        holds = self._holds
        weights = holds * (1 - shape.fading) ** (
            holds.sum(axis=1, keepdims=True) - holds.cumsum(axis=1)
        )
        columns = np.column_stack(
            [
                weights[self._trees] * self._exposure(shape.focus)[self._tasks],
                np.ones(self.count),
                self._scores,
            ]
        )
        sums = np.zeros((columns.shape[1],) * 2)
        for (rows, _, _), whitener in zip(self._groups, self._whiteners(shape.reach), strict=True):
            white = (whitener @ columns[rows]).reshape(-1, len(sums))
            sums += white.T @ white
        return sums

    def _prior_precision(self, shape: Shape) -> Floats:
        """Edits scatter about a mean of their own, which is learned with them."""
        count = self._holds.shape[1]
        precision = np.eye(count + 1)
        precision[:-1, :-1] -= _KINSHIP / (1 + _KINSHIP * count)
        precision[:-1, :-1] /= (_SIZE * shape.reach) ** 2
        return precision

    def _likelihood(self, shape: Shape, sums: Floats) -> float:
        """Its logarithm, but for the whiteners' part and a constant."""
        precision = sums[:-1, :-1] + self._prior_precision(shape)
        misfit = sums[-1, -1] - sums[:-1, -1] @ np.linalg.solve(precision, sums[:-1, -1])
        room = np.linalg.slogdet(precision)[1] + 2 * self._holds.shape[1] * np.log(
            _SIZE * shape.reach
        )
        return float(-(misfit + room) / 2)


def _table(rows: Sequence[Sequence[int]], width: int) -> Floats:
    table = np.zeros((len(rows), width))
    for place, row in enumerate(rows):
        table[place, row] = 1
    return table
