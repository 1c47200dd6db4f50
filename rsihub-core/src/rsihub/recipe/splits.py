"""Dividing tasks into train, gate and sealed, so that no input is in two of them."""

import math
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import attrs

from rsihub.base.codec import sha256
from rsihub.base.errors import UsageError
from rsihub.base.records import Split, Task
from rsihub.recipe.labels import classes_of, labels_of
from rsihub.recipe.problems import refuse

_DEALT = (Split.SEALED, Split.GATE, Split.TRAIN)
_EXAMPLES = {
    3: "split = { train = 0.5, gate = 0.25, sealed = 0.25 }",
    2: "split = { train = 0.75, gate = 0.25 }",
}


def question(task: Task) -> str:
    """Equal for two tasks if seeing one gives the other away."""
    if task.folder is not None:  # containers may share an instruction and differ in their files
        return task.digest
    said = [str(turn.get("content")) if len(turn) == 2 else str(turn) for turn in task.messages]
    parts = [*(said or task.fields.values() or [task.input]), *sorted(f.sha256 for f in task.files)]
    return unicodedata.normalize("NFC", "\n".join(" ".join(part.split()) for part in parts))


def declared_splits(
    path: Path,
    placed: Sequence[tuple[str, Task]],
    sealed: Sequence[tuple[str, Task]] = (),
    needs_gate: bool = True,
) -> dict[Split, tuple[Task, ...]]:
    """The splits that the tasks name, in the file's order, with another set's `sealed`."""
    example = _EXAMPLES[2 if sealed else 3]
    if all(task.split is None for _, task in placed):
        raise UsageError(
            f"{path} does not say which tasks are train, gate and sealed. Give it a `split` "
            f"column, or add this line to [tasks]:\n{example}"
        )
    placed = [*sealed, *placed]
    first: dict[str, tuple[str, Task]] = {}
    problems = []
    for place, task in placed:
        if task.split is None:
            where = " as `split` under [metadata] in its task.toml" if task.folder else ""
            problems.append((place, f"the split is empty. Write train, gate or sealed{where}."))
            continue
        other_place, other = first.setdefault(question(task), (place, task))
        if other.split is not task.split:
            clash = f"this {task.split} task has the same input as the {other.split} task"
            problems.append((place, f"{clash} at {other_place}. Remove one of them."))
    refuse(path, problems)
    splits = {split: tuple(task for _, task in placed if task.split is split) for split in Split}
    for split, tasks in splits.items():
        if not tasks and (needs_gate or split is not Split.GATE):
            raise UsageError(
                f'{path}: the {split} split is empty. Write "{split}" in the `split` column of '
                f"some tasks, or add this line to [tasks]:\n{example}"
            )
    return splits


def seeded_splits(
    path: Path,
    tasks: Sequence[Task],
    shares: Mapping[Split, int | float],
    seed: int,
    parts: Sequence[Split],
    *,
    stratified: bool = True,
    kept: Callable[[Task], Split | None] = lambda _: None,
) -> dict[Split, tuple[Task, ...]]:
    """A draw that depends on the seed and the inputs, not on the order of the rows.

    A row that `kept` knows stays in its split, even past that split's size. Only sealed rows past
    it are left spare, which keeps them sealed. The rest are drawn.
    """
    sizes = _sizes(path, shares, len(tasks), parts)
    by_lot: dict[str, list[Task]] = {}
    for task in sorted(tasks, key=lambda task: task.id):
        by_lot.setdefault(sha256(f"{seed}:{question(task)}".encode()), []).append(task)
    groups, held = [], dict[Split, list[Task]]({split: [] for split in parts})
    for group in (by_lot[lot] for lot in sorted(by_lot)):
        if (split := kept(group[0])) is None:
            groups.append(group)
        elif split in held and (split is not Split.SEALED or len(held[split]) < sizes[split]):
            held[split] += group
    if stratified and classes_of(tasks):
        groups = _spread(groups, held, sizes)

    # Sealed is drawn first, so that asking for more train tasks leaves it as it was.
    dealt, spare = _deal(groups, sizes, reversed(parts), held)
    if any(len(dealt[split]) < sizes[split] for split in parts):
        # Repeated inputs did not fit. Largest first, the sizes are the same for every seed.
        dealt, spare = _deal(sorted(groups, key=len, reverse=True), sizes, parts, held)
        if sum(sizes.values()) == len(tasks):
            dealt[Split.TRAIN] += spare
    for split in parts:
        if not dealt[split]:
            raise UsageError(
                f"{path}: the {split} split is empty, because tasks with the same input stay "
                f"together and the {len(tasks)} tasks have {len(by_lot)} different inputs. "
                "Remove the repeats, or add tasks."
            )
    return {s: tuple(attrs.evolve(task, split=s) for task in dealt[s]) for s in parts}


def _spread(
    groups: Sequence[list[Task]], held: dict[Split, list[Task]], sizes: Mapping[Split, int]
) -> list[list[Task]]:
    """Give each split a task of each class, and order the rest so that any run is a fair share."""
    by_class: dict[object, list[list[Task]]] = {}
    for group in groups:
        by_class.setdefault(labels_of(group[0].expected or ""), []).append(group)
    places = {
        id(group): (rank + 0.5) / len(members)
        for members in by_class.values()
        for rank, group in enumerate(members)
    }
    # A class's last task is left for train, as nothing could be learnt of it otherwise.
    for split, spared in ((Split.SEALED, 1), (Split.TRAIN, 0), (Split.GATE, 0)):
        hand = held.get(split, [])
        # From the split's own stretch of the order, so that its share stays fair.
        before = sum(sizes.get(each, 0) for each in _DEALT[: _DEALT.index(split)])
        start = before / max(1, sum(map(len, groups)))
        known = {labels_of(task.expected or "") for task in hand}
        for label, members in sorted(by_class.items(), key=lambda item: -len(item[1])):
            fits = len(members) > spared and len(hand) + len(members[0]) <= sizes.get(split, 0)
            if fits and label not in known:
                hand += members.pop(
                    min(bisect_left(members, start, key=lambda g: places[id(g)]), len(members) - 1)
                )
    return sorted(
        (g for members in by_class.values() for g in members), key=lambda g: places[id(g)]
    )


def _deal(
    groups: Iterable[list[Task]],
    sizes: Mapping[Split, int],
    order: Iterable[Split],
    held: Mapping[Split, list[Task]],
) -> tuple[dict[Split, list[Task]], list[Task]]:
    """Each group goes whole to the first split that has room for it, or else is spare."""
    dealt: dict[Split, list[Task]] = {split: list(held[split]) for split in order}
    spare: list[Task] = []
    for group in groups:
        roomy = (hand for split, hand in dealt.items() if len(hand) + len(group) <= sizes[split])
        next(roomy, spare).extend(group)
    return dealt, spare


def _sizes(
    path: Path, shares: Mapping[Split, int | float], total: int, parts: Sequence[Split]
) -> dict[Split, int]:
    where, example = f"{path}: `split` in [tasks]", _EXAMPLES[3 if Split.SEALED in parts else 2]
    for split in parts:
        if not 0 < shares.get(split, 0) < math.inf:
            raise UsageError(
                f"{where} leaves the {split} split empty. Give each split a count or a "
                f"fraction above 0, as in:\n{example}"
            )
    if all(share == int(share) for share in shares.values()):
        sizes = {split: int(shares[split]) for split in parts}
        if sum(sizes.values()) > total:
            raise UsageError(
                f"{where} asks for {sum(sizes.values())} tasks, and there are {total}. "
                f"Lower the counts, or use fractions:\n{example}"
            )
        return sizes
    exact = {split: Fraction(shares[split]).limit_denominator(10**6) for split in parts}
    if sum(exact.values()) > 1:
        count = "three" if len(parts) == 3 else "two"
        raise UsageError(
            f"{where} must be {count} whole counts, or {count} fractions that add up to 1 or "
            f"less, as in:\n{example}"
        )
    sizes = {split: int(exact[split] * total) for split in parts}
    left = round(sum(exact.values()) * total) - sum(sizes.values())
    for split in sorted(parts, key=lambda s: (sizes[s] > 0, sizes[s] - exact[s] * total))[:left]:
        sizes[split] += 1
    for split in parts:
        if not sizes[split]:
            raise UsageError(
                f"{where} leaves the {split} split empty: {shares[split]} of {total} tasks is "
                "less than one. Raise that fraction, or add tasks."
            )
    return sizes
