"""Everything that can be known to be wrong before anything is spent."""

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import attrs

from rsihub.archive.artifacts import Snapshot
from rsihub.archive.events import Schedule
from rsihub.archive.reading import has_run
from rsihub.archive.trees import Content
from rsihub.base import plugins
from rsihub.base.errors import UsageError
from rsihub.base.records import Data, Split, Task
from rsihub.gateway import check_models, price_known
from rsihub.measure import sequence
from rsihub.measure.conditions import conditions_of, scorer_model
from rsihub.measure.opening import Rig
from rsihub.recipe.hooks import bind, hooks_for, object_of
from rsihub.recipe.labels import classes_of
from rsihub.recipe.model import Binding, Limits, Recipe
from rsihub.recipe.scoring import Grader
from rsihub.sandbox import choose_backend
from rsihub.search.access import (
    access_problems,
    hidden_paths,
    kept_from_operators,
    operators_grants,
    secret_values,
    written_keys,
)
from rsihub.search.heldout import HeldOut
from rsihub.search.origin import Inheritance, among, drawn_for, inherit, inherited_by
from rsihub.search.relocation import aimed_at_copy, is_installed, with_dependencies
from rsihub.search.seed import AgentFolder, read_seed, with_reset
from rsihub.slots.dispatch import hooks_of
from rsihub.slots.preflight import CheckContext


@attrs.frozen(kw_only=True)
class Plan(Rig):
    """A recipe that has passed its checks, with what it points at."""

    tasks: Mapping[Split, Sequence[Task]]
    spare: Sequence[Task] = attrs.field(default=(), repr=False)
    """The rows that no split has."""
    seed: Mapping[str, Content] = attrs.field(repr=False)
    conditions: Data
    inherited: Inheritance | None = attrs.field(default=None, repr=False)
    left_out: tuple[str, ...] = ()
    """What the agent's folder holds that is private or installed, and so is never stored."""

    @cached_property
    def left_out_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{path.rstrip('/')}/" for path in self.left_out)

    @cached_property
    def train_tasks(self) -> dict[str, Task]:
        return {task.id: task for task in self.tasks[Split.TRAIN]}

    @cached_property
    def opaque_train_tasks(self) -> dict[str, Task]:
        """By the ids that a `search` operator sees."""
        return {f"t{index}": task for index, task in enumerate(self.tasks[Split.TRAIN])}

    @property
    def detectable_gain(self) -> float | None:
        """The least true gain that the sealed split would call improved four times in five."""
        return sequence.detectable_gain(self.schedule())

    def schedule(self, chance: int = 1, *, alone: bool = False) -> Schedule:
        """Of the sealed comparison. A seed that is `alone` has nothing to settle."""
        own = {task.digest for task in self.tasks[Split.SEALED]}
        is_fixed = alone or "repetitions" in self.recipe.document.get("evaluator", {})
        return Schedule(
            size=len(own),
            rows=len(own if is_fixed else own | {task.digest for task in self.spare}),
            repetitions=self.recipe.evaluator.repetitions if is_fixed else None,
            chance=chance,
        )

    def most_sealed_trials(self) -> int:
        tasks, repetitions = sequence.looks_of(self.schedule())[-1]
        return 2 * tasks * repetitions

    def under(self, recipe: Recipe) -> "Plan":
        """With a recipe that differs in nothing that was checked, such as its random seed."""
        return attrs.evolve(self, recipe=attrs.evolve(recipe, target=self.recipe.target))

    def trials_on(self, split: Split) -> int:
        """What one candidate needs there."""
        return len(self.tasks[split]) * self.recipe.evaluator.repetitions

    def check_context(self) -> CheckContext:
        recipe = self.recipe
        return CheckContext(
            files={path: content.data for path, content in self.seed.items()},
            surface=recipe.surface.narrowed(
                *(each.limits.surface for each in recipe.operators["mutate"])
            ),
            command=recipe.target.command,
            parallel=recipe.experiment.parallel,
            sizes={split: len(part) for split, part in self.tasks.items()},
            default_model=recipe.operator_model,
            operators={each.name: each.instance for each in recipe.bindings},
            repetitions=recipe.evaluator.repetitions,
        )

    def snapshot(self) -> Snapshot:
        recipe = self.recipe
        around = (each.plugin for binding in recipe.bindings for each in binding.around)
        used = (
            *recipe.bindings,
            *around,
            *recipe.plugins,
            recipe.tasks.scorer,
            recipe.evaluator.runtime,
        )
        core, version = plugins.origin(plugins.find("runtimes", "sandbox"))
        return Snapshot(
            document=recipe.document,
            operators={binding.key: binding.fingerprint for binding in recipe.bindings},
            sources={k: v for each in used if each.file for k, v in each.file.texts.items()},
            versions={
                "python": platform.python_version(),
                core: version,
                **{plugin.distribution: plugin.version for plugin in used},
            },
        )


def prepare(
    recipe: Recipe,
    tasks: Mapping[Split, Sequence[Task]] | None = None,
    workspace: Path | None = None,
) -> Plan:
    """For a run in `workspace`. Raises UsageError. It makes no request; `check_endpoints` does."""
    tasks, spare = (tasks, ()) if tasks else drawn_for(recipe, workspace)
    _refuse(recipe, access_problems(recipe))
    every = (task for part in (*tasks.values(), spare) for task in part)
    hidden, secrets = hidden_paths(recipe, every), secret_values(recipe)
    with _about(recipe, "experiment.start_from: "):
        origin = recipe.experiment.start_from
        kept = inherited_by(workspace) if origin and not has_run(origin) else None
        inherited = kept or (inherit(origin, tasks[Split.SEALED]) if origin else None)
    if inherited:
        spare = tuple(task for task in spare if not among(inherited.exposure.seen, [task]))
    folder, reset = recipe.target.path, recipe.experiment.reset
    is_read = bool(reset) or not inherited
    with _about(recipe, "target.path: "):
        exists = is_read or folder.is_dir()
        own = read_seed(folder, hidden, secrets, contents=is_read) if exists else AgentFolder()
    with _about(recipe, "experiment.reset: "):
        earlier = own.without_left_out(inherited.files) if inherited else {}
        seed = with_reset(earlier, own.files, reset) if inherited else own.files
    written, recipe = recipe, with_dependencies(recipe, folder, own)
    runtime = recipe.evaluator.runtime.instance
    with _about(recipe, "evaluator.runtime: ", _lending(written, recipe)):
        runtime.check(recipe, [task for part in tasks.values() for task in part])
    _refuse(recipe, _missing_files(recipe, own.left_out))
    with _about(recipe):
        recipe = attrs.evolve(recipe, target=aimed_at_copy(recipe, seed, own.left_out))
    plan = Plan(
        recipe=recipe,
        tasks=tasks,
        spare=_runnable(recipe, spare),
        seed=seed,
        conditions=conditions_of(recipe, tasks),
        backend=choose_backend() if runtime.confined else "unconfined",
        hidden=(*hidden, *kept_from_operators(recipe, own.left_out)),
        secrets=secrets,
        inherited=inherited,
        left_out=own.left_out,
    )
    _refuse(recipe, written_keys(written, secrets))
    _refuse(recipe, _leaks(plan, own))
    _refuse(recipe, _spending_problems(plan))
    _refuse(recipe, _operator_problems(plan))
    return plan


def _runnable(recipe: Recipe, spare: Sequence[Task]) -> Sequence[Task]:
    """Rows that the recipe did not ask for must not be a reason to refuse it."""
    try:
        if spare:
            recipe.evaluator.runtime.instance.check(recipe, spare)
    except UsageError:
        return ()
    return spare


def with_agent(plan: Plan, folder: Path, tracked: Sequence[str] = ()) -> Plan:
    """The plan with another folder as its seed. Raises UsageError."""
    own = read_seed(folder, (*plan.hidden, plan.recipe.path), plan.secrets, tracked=tracked)
    recipe = with_dependencies(plan.recipe, folder, own)
    plan = attrs.evolve(plan, recipe=recipe, seed=own.files, left_out=own.left_out)
    _refuse(recipe, HeldOut(plan.tasks).in_files(folder, own.files))
    return plan


async def check_endpoints(recipe: Recipe) -> None:
    with _about(recipe):
        await check_models(recipe.models)


@contextmanager
def _about(recipe: Recipe, place: str = "", note: str = "") -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{recipe.path}: {place}{error}{note}") from None


def _refuse(recipe: Recipe, problems: Iterator[str]) -> None:
    if lines := [f"{recipe.path}: {problem}" for problem in problems]:
        raise UsageError("\n".join(lines))


def _lending(written: Recipe, recipe: Recipe) -> str:
    lent = ", ".join(str(path) for path in recipe.target.read if path not in written.target.read)
    return f" (Git ignores {lent}, so it counts as part of target.read.)" if lent else ""


def _missing_files(recipe: Recipe, left_out: Sequence[str]) -> Iterator[str]:
    """Without its script or its prompt, the agent would fail for no cause that shows."""
    target = recipe.target
    lent = [each for each in target.read if target.path in each.parents]
    words = () if target.setup else target.command
    for place, names in (("target.command", words), ("surface", recipe.surface.include)):
        for name in map(os.path.normpath, names):
            path = target.path / name
            is_out = any(f"{name}/".startswith(f"{each}/") for each in left_out)
            is_lent = any(path.is_relative_to(each) for each in lent)
            if is_out and path.is_file() and not is_lent and not is_installed(path):
                yield f"{place} names {name}, which Git ignores. Track it: `git add -f {path}`."


def _leaks(plan: Plan, own: AgentFolder) -> Iterator[str]:
    recipe, held_out = plan.recipe, HeldOut(plan.tasks)
    fresh = {name: each for name, each in plan.seed.items() if own.files.get(name) is each}
    yield from held_out.in_files(recipe.target.path, fresh)
    if origin := recipe.experiment.start_from:
        # A champion may quote its own train tasks, which a new split may put in the gate.
        earlier = {name: each for name, each in plan.seed.items() if name not in fresh}
        yield from HeldOut({**plan.tasks, Split.GATE: ()}).in_files(origin, earlier, stored=True)
    yield from held_out.in_grants([*recipe.target.read, *operators_grants(recipe)], plan.hidden)


def _spending_problems(plan: Plan) -> Iterator[str]:
    recipe = plan.recipe
    if Grader(recipe.tasks.scorer.instance).calls_a_model and not scorer_model(recipe):
        yield 'tasks.scorer calls a model. Add a [models.NAME] table, and `model = "NAME"` to it.'
    metric, every = recipe.tasks.metric, [task for part in plan.tasks.values() for task in part]
    if metric != "mean" and plan.tasks[Split.SEALED] and not classes_of(every):
        yield f'tasks.metric: "{metric}" needs expected answers that are a few short classes.'
    gate = 0 if recipe.operators["search"] else plan.trials_on(Split.GATE)
    least = gate + plan.trials_on(Split.SEALED)
    if recipe.budget.trials is not None and recipe.budget.trials < least:
        yield f"budget.trials: the seed alone needs {least} trials on gate and sealed. Raise it."
    for name, model in recipe.models.items():
        caps = {
            "usd": recipe.budget.usd,
            "champion_usd": name in recipe.target.tables and recipe.budget.champion_usd,
            "trial_usd": name in recipe.target.tables and recipe.budget.trial_usd,
        }
        if (cap := next(filter(caps.get, caps), None)) and not price_known(model):
            yield (
                f'models.{name}: the price of "{model.name}" is unknown at its base_url, so '
                f"budget.{cap} cannot be kept. "
                "Add `price = { input = ..., output = ... }` to that table, in dollars per "
                f"million tokens (0 for a free model), or cap [budget] by `trials` and not `{cap}`."
            )


def _operator_problems(plan: Plan) -> Iterator[str]:
    recipe = plan.recipe
    provided = {label for each in recipe.bindings for label in (each.name, *each.traits.provides)}
    for binding in recipe.bindings:
        place = f'operators.{binding.slot}: "{binding.name}"'
        for label in binding.traits.needs:
            if label not in provided:
                yield f'{place} needs "{label}", which no operator here provides. Bind one.'
        for problem in _own_check(binding, plan):
            yield f"{place}: {problem}"
    for file in recipe.plugins:
        if not any(each.name == file.name for each in recipe.bindings):
            problems = _own_check(bind(file, "check", (), Limits()), plan)
            yield from (f"{file.name}: {problem}" for problem in problems)


def _own_check(binding: Binding, plan: Plan) -> list[str]:
    if not (binding.around or "check" in hooks_of(object_of(binding))):
        return []
    ctx = plan.check_context()
    try:
        return list(hooks_for([binding]).call(binding.key, "check", ctx) or ())
    except Exception as error:
        return [f"its check failed with {error!r}. Report this to {binding.distribution}."]
