"""The bubblewrap back end: namespaces for files, processes and the network."""

import os
import signal
from contextlib import ExitStack

from . import namespaces
from .command import Command, Unconfined
from .system import IGNORED_BY_PYTHON

_ISOLATION = (
    b"--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --die-with-parent --new-session"
    b" --proc /proc --dev /dev --tmpfs /tmp"
)


class Bubblewrap(Unconfined):
    needs_folders = False

    def __init__(self, program: str) -> None:
        self._program = program
        self._creates_network = namespaces.may_create()
        self._has_new_network = False
        self._status = -1

    def get_ready(self) -> None:
        if self._creates_network and not self._has_new_network:
            namespaces.create()
            self._has_new_network = True

    def start(self, command: Command, stdio: list[int]) -> tuple[int, list[int]]:
        if self._creates_network:
            self.get_ready()
            self._has_new_network = False
            listeners = namespaces.listen(command.ports)
            return self._spawn(command, stdio, []), listeners
        gate, release = os.pipe()
        with open(gate, "rb", 0), open(release, "wb", 0), ExitStack() as on_failure:
            os.set_inheritable(gate, True)
            pid = self._spawn(command, stdio, [b"--unshare-net", b"--block-fd", b"%d" % gate])
            on_failure.callback(os.killpg, pid, signal.SIGKILL)
            # It reports `{ "child-pid": N, ...` once the namespaces exist, and then waits.
            report = os.read(self._status, 4096).replace(b",", b" ").split()
            ready = report and command.ports
            listeners = namespaces.visit(int(report[2]), command.ports) if ready else []
            on_failure.pop_all()
        return pid, listeners

    def exit_code(self, code: int) -> int | None:
        # bwrap reports an exit code only if it got as far as executing the program.
        os.set_blocking(self._status, False)
        with open(self._status, "rb", 0) as status:
            return code if code >= 0 and b'"exit-code"' in (status.read() or b"") else None

    def _spawn(self, command: Command, stdio: list[int], extra: list[bytes]) -> int:
        self._status, report = os.pipe()
        # A file keeps the environment off the command line and away from bwrap's own loader.
        with open(os.memfd_create("options"), "w+b") as options, open(report, "wb", 0):
            options.write(b"\0".join(_options(command)) + b"\0")
            options.seek(0)
            os.set_inheritable(options.fileno(), True)
            os.set_inheritable(report, True)
            files = [b"--args", b"%d" % options.fileno(), b"--json-status-fd", b"%d" % report]
            return os.posix_spawn(
                self._program,
                [b"bwrap", *files, *extra, b"--", *command.argv],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(stdio)],
                setsid=True,
                setsigdef=IGNORED_BY_PYTHON,
            )


def _options(command: Command) -> list[bytes]:
    options = _ISOLATION.split()
    sealed = [b"/"]
    for access, path in command.mounts:
        if access != "mask":
            options += [b"--bind" if access == "write" else b"--ro-bind", path, path]
        elif os.path.isdir(path):
            options += [b"--tmpfs", path]
            sealed.append(path)
        else:
            options += [b"--ro-bind", b"/dev/null", path]
    for path, target in command.links.items():
        options += [b"--symlink", target, path]
    for folder in (*command.private, command.cwd):
        options += [b"--dir", folder]
    for folder in sealed:
        options += [b"--remount-ro", folder]
    for name, value in command.env.items():
        options += [b"--setenv", name, value]
    return [*options, b"--chdir", command.cwd]
