"""What the author of a task source needs. `docs/tasks.md` has the contract."""

from rsihub.base.attaching import MEDIA
from rsihub.base.decoding import read_text
from rsihub.base.text import suggestion
from rsihub.recipe.fields import EXPECTED_FIELDS
from rsihub.recipe.model import Tasks
from rsihub.recipe.problems import refuse
from rsihub.recipe.scoring import Grader, ScorerTraits
from rsihub.recipe.splits import question
from rsihub.recipe.tasks import (
    Placing,
    TaskSource,
    divide,
    load_tasks,
    read_sealed,
    read_tasks,
    source_of,
)

__all__ = [
    "EXPECTED_FIELDS",
    "MEDIA",
    "Grader",
    "Placing",
    "ScorerTraits",
    "TaskSource",
    "Tasks",
    "divide",
    "load_tasks",
    "question",
    "read_sealed",
    "read_tasks",
    "read_text",
    "refuse",
    "source_of",
    "suggestion",
]
