"""Harbor's temporary folders, put where they are removed even if the run is killed.

Its Compose overrides hold the task's variables. It has no setting for their place, and
`tempfile.tempdir` would also move those of the other runs in this process.
"""

import tempfile
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from harbor.environments import base
from harbor.environments.docker import docker

PLACE: ContextVar[Path | None] = ContextVar("place", default=None)


class _Tempfile:
    def __getattr__(self, name: str) -> Any:
        return getattr(tempfile, name)

    def TemporaryDirectory(self, **options: Any) -> Any:
        return tempfile.TemporaryDirectory(**{"dir": PLACE.get(), **options})


base.tempfile = docker.tempfile = _Tempfile()
