"""Runs one command at a time, and answers only when all its descendants are gone."""

import os
import select
import signal
import socket
from contextlib import ExitStack, suppress

from . import system, wire
from .command import CannotExecute, Command, Unconfined

KILLED = 128 + signal.SIGKILL


def supervise(link: socket.socket, backend: Unconfined) -> None:
    """Serve "run" and "kill" messages until the driver closes `link` or dies."""
    child_ended = system.watch_children()
    while True:
        kind, body, stdio = wire.receive(link)
        if kind == "closed":
            return
        if not isinstance(body, dict):
            continue  # A "kill" that crossed the end of its command.
        try:
            written = system.bytes_written()
            code, was_stopped, left_full = _run(Command(**body), stdio, backend, link, child_ended)
        except CannotExecute as error:
            wire.send(link, "cannot execute", str(error))
        except (OSError, ValueError) as error:
            wire.send(link, "failed", str(error))
        else:
            end = code, was_stopped, left_full, system.bytes_written() - written
            wire.send(link, *(("failed", None) if code is None else ("exited", end)))
            with suppress(OSError):  # `start` will meet it again.
                backend.get_ready()


def _run(
    command: Command, stdio: list[int], backend: Unconfined, link: socket.socket, child_ended: int
) -> tuple[int | None, bool, bool]:
    """The exit code, whether we ended it, and whether its private folders' disk was then full."""
    folders = command.private if backend.needs_folders else []
    with ExitStack() as cleanup:
        with ExitStack() as handed_over:
            for fd in stdio:
                handed_over.callback(os.close, fd)
            for folder in folders:
                os.mkdir(folder, 0o700)
                cleanup.callback(system.remove_tree, folder)
            cleanup.callback(system.end_descendants)
            pid, listeners = backend.start(command, stdio)
            for fd in listeners:
                handed_over.callback(os.close, fd)
            wire.send(link, "started", os.getpid(), fds=listeners)
        code = _wait(pid, link, child_ended)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        left_full = any(system.is_full(os.path.dirname(folder)) for folder in folders[:1])
    own_code = backend.exit_code(-signal.SIGKILL if code is None else code)
    return KILLED if code is None else own_code, code is None, left_full


def _wait(pid: int, link: socket.socket, child_ended: int) -> int | None:
    """The process's exit code, or None as soon as the driver says "kill" or is gone."""
    while (code := system.reap().get(pid)) is None:
        if child_ended not in select.select([link.fileno(), child_ended], [], [])[0]:
            return None
        os.read(child_ended, 4096)
    return code
