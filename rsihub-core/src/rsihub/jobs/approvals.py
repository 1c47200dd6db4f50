"""`rsihub.questions` and `rsihub.approve`: the person's side of `core.approve`."""

import os
from pathlib import Path

from rsihub.archive.answers import answer_to, give_answer
from rsihub.archive.events import Asked
from rsihub.base.errors import UsageError
from rsihub.evidence.workspace.reader import open


def questions(workspace: str | os.PathLike[str]) -> list[Asked]:
    """What the run has asked and nobody has answered, oldest first. It need not be running."""
    with open(workspace) as run:
        now = run.standing
        return [
            asked
            for name, asked in now.asked.items()
            if name not in now.finished and not answer_to(run.folder, asked)
        ]


def approve(
    workspace: str | os.PathLike[str], candidate: str, approved: bool = True, note: str = ""
) -> None:
    """Record a person's answer. Raises UsageError unless `candidate` waits for one."""
    waiting = {asked.candidate: asked for asked in questions(workspace)}
    if candidate not in waiting:
        others = f"Waiting: {', '.join(waiting)}." if waiting else "Nothing waits there."
        raise UsageError(f'{workspace}: "{candidate}" does not wait for an answer. {others}')
    give_answer(Path(workspace), waiting[candidate], approved, note)
