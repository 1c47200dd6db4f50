"""Turns grants and hidden paths into the files that one process sees."""

import glob
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rsihub.base.errors import InfrastructureError
from rsihub.sandbox.grants import Grants
from rsihub.sandbox.paths import native, resolve, within, within_any
from rsihub.sandbox.programs import PYTHON_NAMES, interpreter_files

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib*", "/nix/store", "/sys/devices/system/cpu"),
    *("/System/Library", "/Library/Frameworks", "/private/var/select", "/private/var/db/timezone"),
    *("/etc/alternatives", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
    "/etc/ca-certificates/extracted",
)
_SETTINGS = (
    *("ld.so.cache", "ld-musl-*", "passwd", "group", "nsswitch.conf", "hosts", "localtime"),
    *("timezone", "os-release", "protocols", "services", "mime.types", "locale.alias"),
    *("ssl/openssl.cnf", "ssl/cert.pem", "pki/tls/openssl.cnf", "pki/tls/cert.pem"),
    *("crypto-policies", "fonts/fonts.conf", "java*/security", "java*/*.*", "R"),
)
_MOST_SIBLINGS = 200

Mount = tuple[str, str]
"""An access ("read", "write" or "mask") and a real path."""


class Files:
    """The file policy of one sandbox, whose private folder is `root`."""

    def __init__(self, root: str, hidden: Sequence[str], *, can_mount: bool) -> None:
        self.hidden = [os.path.realpath(path) for path in hidden]
        self.tools = f"{root}/tools"
        """First on PATH; it holds `python3`."""
        self._root = root
        self._can_mount = can_mount
        self._links: dict[str, str] = {}
        self._mirrors: dict[tuple[str, tuple[str, ...]], str] = {}
        self._write_tools()
        paths = [path for pattern in _SYSTEM for path in glob.glob(pattern)] + interpreter_files()
        for setting in (path for pattern in _SETTINGS for path in glob.glob(f"/etc/{pattern}")):
            if not self._copy_setting(setting):
                paths.append(setting)
        self._built_in = self._readable(paths, self._links)

    def plan(self, grants: Grants, extra: Sequence[str]) -> tuple[list[Mount], dict[str, str]]:
        """The mounts, outermost first, and the symbolic links that lead to them."""
        links = dict(self._links)
        wanted = dict.fromkeys(self._built_in + self._readable(extra, links), "read")
        for access, paths in (("read", grants.read), ("write", grants.write)):
            wanted |= {resolve(native(path), links): access for path in paths}
        wanted = {path: how for path, how in wanted.items() if not within_any(path, self.hidden)}
        revealed = [resolve(native(path), links) for path in grants.reveal]
        wanted |= dict.fromkeys([*revealed, self.tools], "read")
        hidden = [path for path in (*self.hidden, self._root) if path not in revealed]
        mounts: dict[str, str] = {}
        for path, access in sorted(wanted.items()):
            if not os.path.exists(path):
                raise InfrastructureError(f"The sandbox cannot grant {path}: it does not exist.")
            # As with Landlock, rights add up: reading takes nothing from a wider write grant.
            if path in revealed or _access(path, mounts) not in (access, "write"):
                inside = [one for one in hidden if one != path and within(one, path)]
                for how, part in self._around(path, access, inside, links):
                    mounts[part] = how
        taken = {folder for path in mounts for folder in _upwards(path)}
        loose = {
            path: target
            for path, target in links.items()
            if path not in taken and _access(path, mounts) in (None, "mask")
        }
        return [(access, path) for path, access in sorted(mounts.items())], loose

    def importable(self, folder: str, mounts: Sequence[Mount]) -> str | None:
        """A folder of links to the Python files that were granted one by one inside `folder`.

        Without mounts such a folder cannot be listed, so Python would find no module in it.
        """
        if self._can_mount or _access(folder, {path: how for how, path in mounts}):
            return None
        inside = [path for _, path in mounts if within(path, folder)]
        parts = tuple(path for path in inside if path.endswith(".py") or os.path.isdir(path))
        if parts and (folder, parts) not in self._mirrors:
            mirror = tempfile.mkdtemp(dir=self.tools)
            for path in parts:
                if not within_any(os.path.dirname(path), parts):
                    link = os.path.join(mirror, os.path.relpath(path, folder))
                    os.makedirs(os.path.dirname(link), exist_ok=True)
                    os.symlink(path, link)
            self._mirrors[folder, parts] = mirror
        return self._mirrors.get((folder, parts))

    def _around(
        self, path: str, access: str, hidden: Sequence[str], links: dict[str, str]
    ) -> Iterator[Mount]:
        """Grant `path` without `hidden`, which lie inside it: by masks, or entry by entry."""
        if path in ("/proc", "/dev"):
            return  # Each back end gives its own.
        are_few = len(hidden) <= _MOST_SIBLINGS or access == "write"  # Each mask is a mount.
        if are_few and path not in ("/", "/tmp") and all(self._can_mask(h, access) for h in hidden):
            yield access, path
            outermost = [one for one in hidden if not within_any(os.path.dirname(one), hidden)]
            for one in outermost:
                yield "mask", one
                # A mount cannot be renamed, which would carry the hidden path to a new name.
                while access == "write" and (one := os.path.dirname(one)) != path:
                    yield access, one
            return
        unseen = set(hidden)
        with suppress(PermissionError, NotADirectoryError), os.scandir(path) as entries:
            for entry in entries:
                if entry.is_symlink():
                    links[entry.path] = os.readlink(entry.path)
                elif entry.path not in unseen and (entry.is_dir() or entry.is_file()):
                    inside = [one for one in hidden if within(one, entry.path)]
                    yield from self._around(entry.path, access, inside, links)

    def _can_mask(self, path: str, access: str) -> bool:
        if not self._can_mount or not os.path.exists(path):
            return False
        # A mask falls off a file that an editor replaces, so a file gets one only as a last resort.
        return (
            os.path.isdir(path)
            or access == "write"
            or len(os.listdir(os.path.dirname(path))) > _MOST_SIBLINGS
        )

    def _readable(self, paths: Sequence[str], links: dict[str, str]) -> list[str]:
        real = [resolve(path, links) for path in paths if os.access(path, os.R_OK)]
        return [path for path in real if not within(path, self._root)]

    def _write_tools(self) -> None:
        os.mkdir(self.tools)
        for name in PYTHON_NAMES:
            # A symbolic link would lose the virtual environment.
            with open(f"{self.tools}/{name}", "wb") as script:
                script.write(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'))
            os.chmod(script.name, 0o755)

    def _copy_setting(self, path: str) -> bool:
        """Stand a link to a copy in for a small part of /etc: a mount costs time in every run."""
        if not self._can_mount or os.path.islink(path) or not os.access(path, os.R_OK):
            return False
        if any(within(path, one) or within(one, path) for one in self.hidden):
            return False
        copy = self.tools + path
        try:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            if os.path.isdir(path):
                shutil.copytree(path, copy, symlinks=True)
            else:
                shutil.copyfile(path, copy)
        except OSError:
            return False
        self._links[path] = copy
        return True


def _upwards(path: str) -> Iterator[str]:
    """It, and the folders that it lies in."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _access(path: str, mounts: dict[str, str]) -> str | None:
    """The access that the innermost mount around `path` gives."""
    while path and path not in mounts:
        path = path.rpartition("/")[0]
    return mounts.get(path or "/")
