"""Starting from another run's champion, and what that champion has already seen."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs

from rsihub.archive.events import Origin
from rsihub.archive.reading import StoredRun, has_run
from rsihub.archive.trees import Content
from rsihub.base.codec import digest
from rsihub.base.errors import UsageError
from rsihub.base.records import SEED, Split, Task
from rsihub.recipe.model import Recipe
from rsihub.recipe.splits import question
from rsihub.recipe.tasks import Draw, draw_tasks


@attrs.frozen(kw_only=True)
class Exposure:
    """The tasks that a lineage has met, as hashes that outlast a new id, file or answer."""

    seen: frozenset[str] = frozenset()
    """Train and gate."""
    train: frozenset[str] = frozenset()
    sealed: frozenset[str] = frozenset()
    opened: int = 0

    def split_of(self, task: Task) -> Split | None:
        """The one that it has had, and keeps for life."""
        marks = _marks([task])
        kinds = ((self.train, Split.TRAIN), (self.seen, Split.GATE), (self.sealed, Split.SEALED))
        return next((split for known, split in kinds if not known.isdisjoint(marks)), None)

    def plus(self, tasks: Mapping[Split, Sequence[Task]]) -> "Exposure":
        seen = _marks([*tasks[Split.TRAIN], *tasks[Split.GATE]])
        return attrs.evolve(
            self,
            seen=self.seen | seen,
            train=self.train | _marks(tasks[Split.TRAIN]),
            sealed=self.sealed | _marks(tasks[Split.SEALED]),
        )


@attrs.frozen(kw_only=True)
class Inheritance:
    origin: Origin
    exposure: Exposure
    files: Mapping[str, Content] = attrs.field(repr=False)


def among(marks: frozenset[str], tasks: Iterable[Task]) -> list[Task]:
    return [task for task in tasks if not marks.isdisjoint(_marks([task]))]


def exposure_of(workspace: StoredRun) -> Exposure:
    """Of a run and of every run that it descends from."""
    stored = workspace.created.exposure
    earlier = workspace.ledger.get(stored, Exposure) if stored else Exposure()
    opened = earlier.opened + workspace.openings(inherited=False)
    return attrs.evolve(earlier.plus(workspace.tasks), opened=opened)


def inherit(folder: Path, sealed: Sequence[Task]) -> Inheritance:
    """Raises UsageError, also if the champion there has seen one of the `sealed` tasks."""
    with StoredRun(folder) as workspace:
        champion = workspace.standing.committed[workspace.id_of("champion")]
        exposure = exposure_of(workspace)
        if leaked := among(exposure.seen, sealed):
            raise UsageError(
                f'{len(leaked)} sealed tasks, such as "{leaked[0].id}", were train or gate tasks '
                f"of {folder} or of a run before it, so they could prove nothing. Take them out "
                "of the sealed split, or let `split` in [tasks] draw it, which keeps each row's."
            )
        return Inheritance(
            origin=Origin(
                workspace=folder.name,
                candidate=champion.candidate,
                commit=champion.commit,
                opened=exposure.opened if among(exposure.sealed, sealed) else 0,
                unproved=_unproved(workspace),
            ),
            exposure=exposure,
            files=files_of(workspace, champion.candidate),
        )


def inherited_by(workspace: Path | None) -> Inheritance | None:
    """What a run under way has kept of its origin, so that it can go on without that."""
    if workspace is None or not has_run(workspace):
        return None
    with StoredRun(workspace) as run:
        origin, exposure = run.created.origin, _kept_exposure(run)
        if not (origin and exposure):
            return None
        return Inheritance(origin=origin, exposure=exposure, files=files_of(run, SEED))


def _kept_exposure(run: StoredRun) -> Exposure | None:
    """Its origin's, as it was at the start. None while the run may still begin anew."""
    stored = run.created.exposure
    return run.ledger.get(stored, Exposure) if stored and run.standing.champion else None


def _unproved(workspace: StoredRun) -> int:
    now, origin = workspace.standing, workspace.created.origin
    if now.compared and (now.compared.champion_id, now.compared.verdict) == (
        now.champion,
        "improved",
    ):
        return 0
    return len(now.chances) + (origin.unproved if origin else 0)


def drawn_for(recipe: Recipe, workspace: Path | None = None) -> Draw:
    """The recipe's splits: as they were in `workspace`, and in the run that it starts from."""
    table, origin = recipe.tasks, recipe.experiment.start_from
    draw = partial(draw_tasks, table, seed=recipe.experiment.seed, needs_gate=recipe.needs_gate)
    if workspace and has_run(workspace):
        with StoredRun(workspace) as run:
            if run.created.format == 1:
                return draw(stratified=False)
            # That run may have drawn more sealed rows since, and this one's splits must hold.
            if origin and (exposure := _kept_exposure(run)):
                return draw(kept=exposure.split_of)
    if origin is None or table.split is None or not has_run(origin):
        return draw()
    with StoredRun(origin) as run:
        return draw(kept=exposure_of(run).split_of)


def files_of(workspace: StoredRun, candidate: str) -> dict[str, Content]:
    repository = workspace.repository
    files = repository.files(workspace.tree(candidate))
    return {path: Content(blob.mode, repository.read(blob.sha)) for path, blob in files.items()}


def _marks(tasks: Iterable[Task]) -> frozenset[str]:
    return frozenset(digest(mark)[:16] for task in tasks for mark in (task.digest, question(task)))
