"""`rsihub run` in a process of its own, which meets its fault at a chosen point of its ledger.

Runs are forked from a server that has imported RSIHub, which is half of a tiny run's time.
"""

import math
import multiprocessing
import os
import resource
import select
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from typing import NamedTuple

from benchmarks.faults.guards import GUARDS
from rsihub.archive.ledger import Ledger
from rsihub.cli.group import main

_PATIENCE_S = 600
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, "rsihub.jobs.run", "rsihub.cli.progress", "rsihub.gateway.relay", "aiohttp.web"]
)
# Starting a process reads the exit status of every other.
_PROCESSES = threading.Lock()


class Point(NamedTuple):
    """`delay_s` after the `nth` event of a kind, or else just before the next event is written."""

    kind: str | None
    """None for the start of the process."""
    nth: int
    delay_s: float


class Ended(NamedTuple):
    status: int
    output: str


def kind_of(event):
    return f"{type(event).__name__} {getattr(event, 'hook', '')}".strip()


class Run:
    """`act` is a signal, `fill` the disk, or `pause` until `go_on`."""

    def __init__(self, folder, env, guard, point=None, act=None):
        self._output, theirs = _CONTEXT.Pipe(duplex=False)
        self._line, their_line = _CONTEXT.Pipe()
        arguments = (folder, env, guard, point, act, theirs, their_line)
        self._process = _CONTEXT.Process(target=_run, args=arguments, daemon=True)
        with _PROCESSES, theirs, their_line:
            self._process.start()
        self.pid = self._process.pid

    def wait_for_pause(self):
        assert self._line.poll(_PATIENCE_S), "the run did not reach its point"
        self._line.recv()

    def go_on(self):
        self._line.send(None)

    def end(self):
        output, deadline = b"", time.monotonic() + _PATIENCE_S
        with self._output, self._line:
            while select.select([self._output], [], [], max(0, deadline - time.monotonic()))[0]:
                if not (chunk := os.read(self._output.fileno(), 1 << 16)):
                    break
                output += chunk
            else:
                self._process.kill()
        while True:
            with _PROCESSES:
                if (status := self._process.exitcode) is not None:
                    return Ended(status, output.decode(errors="replace"))
            time.sleep(0.01)


def _run(folder, env, guard, point, act, output, line):
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.update(env)
    tempfile.tempdir = None
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    sys.stdout = sys.stderr = open(2, "w", 1, encoding="utf-8")  # noqa: SIM115
    if guard:
        GUARDS[guard].switch_off()
    if point:
        _Trap(point, act, line).set()
    main(["run", "recipe.toml", "--workspace", "workspace"])


class _Trap:
    def __init__(self, point, act, line):
        self._point, self._act, self._line = point, act, line
        self._seen = Counter()
        self._armed = False
        self._once = threading.Lock()

    def set(self):
        append = Ledger.append

        def watched(ledger, *events, **options):
            if self._armed:
                self._spring()
            entries = append(ledger, *events, **options)
            for kind in map(kind_of, events):
                self._seen[kind] += 1
                if (kind, self._seen[kind]) == self._point[:2]:
                    self._arm()
            return entries

        Ledger.append = watched
        if self._point.kind is None:
            self._arm()

    def _arm(self):
        self._armed = True
        if not self._point.delay_s:
            self._spring()
        elif self._act != "pause" and math.isfinite(self._point.delay_s):
            timer = threading.Timer(self._point.delay_s, self._spring)
            timer.daemon = True
            timer.start()

    def _spring(self):
        if not self._once.acquire(blocking=False):
            return
        if self._act == "pause":
            self._line.send(None)
            self._line.recv()
        elif self._act == "fill":
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        elif self._act == signal.SIGINT:
            os.killpg(0, self._act)  # As a terminal sends it.
        else:
            os.kill(os.getpid(), self._act)
