"""What the author of a runtime or a task source needs. `docs/containers.md` has the contract."""

from rsihub.archive.trees import FILE, LINK, Content, Tree, TreeSource
from rsihub.base.clock import Clock
from rsihub.base.concurrency import cancel, first_of, run_to_end
from rsihub.base.usage import Stat, Usage, usage_of, use_up
from rsihub.measure.commands import describe_end, variables_of
from rsihub.measure.local import Processes, execution_of, require_program, require_script
from rsihub.measure.runtime import (
    Execution,
    Host,
    Job,
    Portable,
    Requirements,
    Runner,
    Runtime,
    ServesTaskModel,
    Solving,
)
from rsihub.recipe.model import Plugin, Recipe, Target, Tasks
from rsihub.recipe.problems import refuse
from rsihub.recipe.shapes import Spreading
from rsihub.recipe.tasks import TaskSource
from rsihub.sandbox import choose_backend, open_sandbox

__all__ = [
    "FILE",
    "LINK",
    "Clock",
    "Content",
    "Execution",
    "Host",
    "Job",
    "Plugin",
    "Portable",
    "Processes",
    "Recipe",
    "Requirements",
    "Runner",
    "Runtime",
    "ServesTaskModel",
    "Solving",
    "Spreading",
    "Stat",
    "Target",
    "TaskSource",
    "Tasks",
    "Tree",
    "TreeSource",
    "Usage",
    "cancel",
    "choose_backend",
    "describe_end",
    "execution_of",
    "first_of",
    "open_sandbox",
    "refuse",
    "require_program",
    "require_script",
    "run_to_end",
    "usage_of",
    "use_up",
    "variables_of",
]
