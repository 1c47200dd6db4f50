"""Calls to the operating system that the launcher and the supervisors share."""

import ctypes
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

LINUX = sys.platform == "linux"
_DEVICES = (b"/dev/null", b"/dev/zero", b"/dev/full", b"/dev/random", b"/dev/urandom")
DEVICES = tuple(filter(os.path.exists, _DEVICES))
"""Those that any command may read and write."""
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
LEAST_BYTES = 1 << 20
"""A disk with less free space is full."""
libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_CHILD_SUBREAPER = 36


def check(result: int, call: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")


def watch_children() -> int:
    """Adopt orphaned descendants, and return a pipe that is written to when a child ends."""
    if LINUX:
        check(libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))), "prctl")
    ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if (inherited := signal.set_wakeup_fd(wake, warn_on_full_buffer=False)) >= 0:
        os.close(inherited)
    return ended


def reap() -> dict[int, int]:
    """The exit code of each child that has ended; negative for a signal."""
    codes = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            codes[child[0]] = os.waitstatus_to_exitcode(child[1])
    return codes


def bytes_written() -> int:
    """By this process and the descendants that it has reaped, to anything. 0 if unknown."""
    with suppress(OSError), open("/proc/self/io", "rb", 0) as counts:
        return int(counts.read(256).split()[3])
    return 0


def is_full(folder: str | bytes | os.PathLike[str]) -> bool:
    disk = os.statvfs(folder)
    has_no_inodes = disk.f_files > 0 and disk.f_favail < 16
    return has_no_inodes or (disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < LEAST_BYTES)


def end_descendants(spare: Collection[int] = ()) -> None:
    """Kill the children, then the orphans that this leaves to us, until none remains."""
    while doomed := [pid for pid in _children() if pid not in spare]:
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)
        for pid in doomed:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    if not LINUX:
        return []
    me = os.getpid()
    with suppress(FileNotFoundError), open(f"/proc/{me}/task/{me}/children", "rb") as listing:
        return [int(pid) for pid in listing.read().split()]
    children = []  # That file is an option of the kernel's build.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if stat.read().rpartition(b")")[2].split()[1:2] == [b"%d" % me]:
                children.append(int(pid))
    return children


def remove_tree(path: str | bytes) -> None:
    """Remove a folder, even if a command has left parts of it read-only."""
    with suppress(OSError):
        return os.rmdir(path)
    import shutil

    folders = [os.fsdecode(path)]
    for folder in folders:
        with suppress(OSError):
            os.chmod(folder, 0o700)
            with os.scandir(folder) as entries:
                folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    try:
        return shutil.rmtree(folders[0], ignore_errors=True)
    except RecursionError:
        import subprocess

        script = 'chmod -R u+rwx "$0"; rm -rf "$0"'  # These go to any depth.
        subprocess.run(["/bin/sh", "-c", script, folders[0]], capture_output=True, timeout=600)
        return None
