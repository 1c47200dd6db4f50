"""Paths as plain strings: `pathlib` would cost more than the rest of a short run."""

import os
from collections.abc import Iterable


def native(text: str | os.PathLike[str]) -> str:
    """`text` in the form that reaches the system as UTF-8, whatever the locale."""
    return os.fsdecode(os.fspath(text).encode("utf-8", "surrogateescape"))


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies inside it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple([f"{folder.rstrip('/')}/" for folder in folders]))


def resolve(path: str, links: dict[str, str]) -> str:
    """The real path of `path`. Each symbolic link on the way is added to `links`."""
    real = "/"
    for part in (path if os.path.isabs(path) else os.path.join(os.getcwd(), path)).split("/"):
        step = os.path.normpath(os.path.join(real, part))
        if step in links:
            step = os.path.realpath(step)
        elif os.path.islink(step):
            links[step] = os.readlink(step)
            step = resolve(os.path.join(real, links[step]), links)
        real = step
    return real
