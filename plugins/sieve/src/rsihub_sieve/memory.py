"""What the search carries from round to round. Edits, tasks and trees go by their place here."""

from typing import Any, Self

import attrs


@attrs.define(kw_only=True)
class Memory:
    edits: list[str] = attrs.Factory(list)
    """Candidate ids, oldest first."""
    saw: list[list[int]] = attrs.Factory(list)
    """For each edit, the tasks that its proposer was shown."""
    near: list[list[int]] = attrs.Factory(list)
    """For each edit, the other train tasks that are like the failure that it came from."""
    basis: list[list[int]] = attrs.Factory(list)
    """For each edit, the edits of the tree that it was written for."""
    tasks: list[str] = attrs.Factory(list)
    """Opaque ids, in the order in which they come into use."""
    train: list[int] = attrs.Factory(list)
    trees: list[str] = attrs.Factory(list)
    contents: list[list[int]] = attrs.Factory(list)
    """For each tree, its edits."""
    trials: list[tuple[int, int, float | None]] = attrs.Factory(list)
    """Tree, task and score, which a lost trial lacks."""
    failures: dict[str, str] = attrs.Factory(dict)
    """By train task, the id of the latest trial that fell short."""
    kept: list[int] = attrs.Factory(list)
    """The edits of the champion."""
    champion: str = ""
    is_stalled: bool = False
    """The last round found few trials that had not been run."""
    shape: list[Any] = attrs.Factory(list)
    shaped_at: int = 0
    """The number of trials from which `shape` was learned."""
    limits: dict[str, int] = attrs.Factory(dict)
    """The trials that each cap is expected to allow in all."""
    raised_at: int = 0
    """The number of trials at which the search was last given much more room."""
    marks: dict[str, tuple[float, int]] = attrs.Factory(dict)
    """For dollars and seconds, what was left after how many trials."""

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def failing(self, champion: int) -> list[int]:
        """The train tasks whose latest trial fell short, or else those on which that tree did."""
        scored = [(tree, task, score) for tree, task, score in self.trials if score is not None]
        latest = {task: score for _, task, score in scored}
        own = {task for tree, task, score in scored if tree == champion and score < 1}
        failing = [task for task in self.train if latest.get(task, 1) < 1]
        return failing or [task for task in self.train if task in own]

    def save(self, state: dict[str, Any]) -> None:
        state.update(attrs.asdict(self, recurse=False))
