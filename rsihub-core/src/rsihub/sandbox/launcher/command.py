"""One command in the hands of a supervisor, and the back end that does not confine it."""

import errno
import os
import signal
from types import SimpleNamespace

from .system import IGNORED_BY_PYTHON

_NOT_RUNNABLE = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.ELOOP, errno.EPERM)
_CANNOT_EXECUTE, _CANNOT_CONFINE = 127, 126


class Command(SimpleNamespace):
    argv: list[bytes]
    env: dict[bytes, bytes]
    cwd: bytes
    mounts: list[tuple[str, bytes]]
    """Each an access ("read", "write" or "mask") and a real path, the outermost first."""
    links: dict[bytes, bytes]
    """Symbolic links that no mount holds, with their targets."""
    private: list[bytes]
    """Folders that exist for as long as the command runs."""
    ports: list[int]


class CannotExecute(Exception):
    """The sandbox stands, but the program does not run in it."""


class Unconfined:
    needs_folders = True
    """Whether the private folders of a command must be made on the host."""

    def get_ready(self) -> None:
        """Do, while nothing waits for it, what the next `start` would have to."""

    def start(self, command: Command, stdio: list[int]) -> tuple[int, list[int]]:
        """Start `command` in a new session. Returns its id, and sockets for the driver to relay."""
        reading, writing = os.pipe()
        with open(reading, "rb", 0) as failure:
            try:
                if not (pid := os.fork()):
                    self._become(command, stdio, writing)
            finally:
                os.close(writing)
            if not (reason := failure.read().decode(errors="replace")):
                return pid, []
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        raise (CannotExecute if code == _CANNOT_EXECUTE else OSError)(reason)

    def exit_code(self, code: int) -> int | None:
        """The command's own exit code, given that of the process. None if the back end failed."""
        return code if code >= 0 else 128 - code

    def confine(self, command: Command) -> None:
        """Restrict the calling process, which is about to execute `command`."""

    def _become(self, command: Command, stdio: list[int], failure: int) -> None:
        code = _CANNOT_CONFINE
        try:
            os.setsid()
            for target, fd in enumerate(stdio):
                os.dup2(fd, target)
            for number in IGNORED_BY_PYTHON:
                signal.signal(number, signal.SIG_DFL)
            os.chdir(command.cwd)
            self.confine(command)
            try:
                os.execve(command.argv[0], command.argv, command.env)
            except OSError as error:
                code = _CANNOT_EXECUTE if error.errno in _NOT_RUNNABLE else code
                raise OSError(error.strerror) from None
        except BaseException as error:
            os.write(failure, (str(error) or repr(error)).encode(errors="replace"))
        finally:
            os._exit(code)
