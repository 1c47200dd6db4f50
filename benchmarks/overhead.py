"""The framework's time for a generation, a trial and a command, with an agent that does nothing."""

import tempfile
import time
from pathlib import Path
from statistics import median

import rsihub
from benchmarks.timing import (
    RSIHUB,
    START,
    apart,
    peak_memory,
    print_rows,
    seconds_once,
    starts_of,
)
from rsihub.archive.events import Finished, Tried
from rsihub.testing import Experiment

AGENT = ["true"]
MUTATOR = """
    import attrs, rsihub

    @attrs.frozen
    class Count:
        @rsihub.hookimpl
        def rsihub_mutate(self, ctx):
            (ctx.workdir / "prompt.md").write_text(str(ctx.generation))
            return rsihub.Mutation()
"""
MANY_FILES = {f"skills/{number // 20}/{number}.md": f"{number}\n" * 200 for number in range(2000)}


class Gaps:
    """A listener that times each event of a kind from the one before, less the agent's time."""

    def __init__(self, kind, then=lambda count: None):
        self._kind, self._then = kind, then
        self._last = time.perf_counter()
        self._gaps, self._starts, self._agents = [], [], []

    def __call__(self, entry):
        if isinstance(entry.event, self._kind):
            self._gaps.append(time.perf_counter() - self._last)
            self._then(len(self._gaps) - 1)
            if len(self._gaps) % 4 == 1:
                self._starts.append(seconds_once(START))
                self._agents.append(seconds_once(AGENT))
            self._last = time.perf_counter()

    def starts(self, first, last):
        """The median of these gaps, in the starts that were taken among them."""
        among = slice(first // 4, last // 4 + 1)
        own = median(self._gaps[first : last + 1]) - median(self._agents[among])
        return own / median(self._starts[among])


def idle(folder, sizes, generations, files=None):
    """Hill climb under caps that it never reaches, so that keeping them is timed too."""
    made = Experiment(
        Path(folder),
        files=files,
        sizes=sizes,
        extends="hill_climb",
        experiment={"generations": generations},
        budget={"usd": 1, "hours": 10},
        target={"command": AGENT},
        evaluator={"concurrency": 1},
        operators={"mutate": "ops.py:Count"},
    )
    made.write("ops.py", MUTATOR)
    return made


def trial(files):
    with tempfile.TemporaryDirectory() as folder:
        made, gaps = idle(folder, (1, 300, 1), 0, files), Gaps(Tried)
        sandbox = rsihub.run(made.recipe, made.workspace, listeners=[gaps]).status().sandbox
    return gaps.starts(1, 299), sandbox


def long_run(folder):
    made, sizes = idle(folder, (50, 1, 1), 1000), []

    def weigh(generation):
        if generation in (100, 550, 1000):
            # Without the write-ahead log, which is bounded and is gone when the run ends.
            files = (path for path in made.workspace.rglob("*") if "-wal" not in path.name)
            sizes.append((sum(path.stat().st_blocks for path in files), peak_memory()))

    gaps = Gaps(Finished, weigh)
    rsihub.run(made.recipe, made.workspace, listeners=[gaps])
    growth = [(c - b) / (b - a) for a, b, c in zip(*sizes, strict=True)]
    return gaps.starts(2, 41), gaps.starts(961, 1000), growth, made.workspace


def rows():
    small, sandbox = trial(None)
    yield f"a trial, in {sandbox}", f"{small:.2f} starts"
    yield "a trial of 2,000 files", f"{trial(MANY_FILES)[0]:.2f} starts"
    with tempfile.TemporaryDirectory() as folder:
        early, late, (disk, memory), workspace = apart(long_run, folder)
        yield "a generation, with one trial", f"{early:.1f} starts"
        yield "generation 1,000 against generation 10", f"{late / early:.2f}x"
        growth = f"disk {disk:.2f}x, memory {memory:.2f}x"
        yield "growth in generations 550 to 1,000 against 100 to 550", growth
        yield "`--help`", f"{starts_of([*RSIHUB, '--help']):.1f} starts"
        status = starts_of([*RSIHUB, "status", workspace])
        yield "`status` on 1,000 candidates", f"{status:.1f} starts"


def main():
    print_rows(rows)
