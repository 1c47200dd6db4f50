"""`rsihub.run` and `rsihub.check`."""

from collections.abc import Sequence
from pathlib import Path

from rsihub.archive.store import Listener
from rsihub.base.concurrency import run_to_end
from rsihub.evidence.workspace.reader import Workspace
from rsihub.jobs.places import Place, absolute, default_folder
from rsihub.recipe.load import load_recipe
from rsihub.search.preflight import Plan, check_endpoints, prepare
from rsihub.search.run import run_plan


def check(recipe: Place, workspace: Place | None = None) -> Plan:
    """Find what is wrong with a recipe, its tasks, its agent or its endpoints, with no paid call.

    A run in `workspace`, by default `runs/NAME` beside the recipe, keeps its splits and what it has
    inherited. Raises UsageError.
    """
    folder = absolute(workspace or default_folder(Path(recipe)))
    plan = prepare(load_recipe(Path(recipe)), workspace=folder)
    run_to_end(check_endpoints(plan.recipe))
    return plan


def run(
    recipe: Place,
    workspace: Place,
    *,
    listeners: Sequence[Listener] = (),
) -> Workspace:
    """Evolve the recipe's agent in `workspace`, or go on from where that stopped.

    Each listener is called with every event once it is stored. Raises UsageError before anything
    is spent, and RSIHubError if the run fails; after that, or after KeyboardInterrupt, the same
    call resumes.
    """
    folder = absolute(workspace)
    run_to_end(run_plan(prepare(load_recipe(Path(recipe)), workspace=folder), folder, listeners))
    return Workspace(folder)
