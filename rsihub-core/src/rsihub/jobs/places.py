"""The files and folders that a job is given, and where it keeps its work by default."""

import os
from pathlib import Path
from typing import TypeAlias

Place: TypeAlias = str | os.PathLike[str]


def absolute(place: Place) -> Path:
    """With no `..`, and without following a link."""
    return Path(os.path.abspath(place))


def default_folder(recipe: Path, suffix: str = "") -> Path:
    """With no suffix, the workspace of its run."""
    return recipe.parent / "runs" / f"{recipe.stem}{suffix}"
