"""Taking times, in the unit that the framework's own time is given in, and printing them."""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

START = [sys.executable, "-c", "pass"]
RSIHUB = [sys.executable, "-m", "rsihub"]


def seconds_once(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def seconds_of(command, runs=40):
    """The median wall time of a command."""
    return statistics.median(seconds_once(command) for _ in range(runs))


def one_start():
    return seconds_of(START)


def starts_of(command, runs=20):
    """A command's time in starts. The two take turns, so that a busy moment slows both."""
    return statistics.median(seconds_once(command) / seconds_once(START) for _ in range(runs))


def apart(function, *arguments):
    """Call it in a new process, whose caches and peak memory owe nothing to earlier work."""
    # Not "spawn": a process inherits its parent's peak memory through exec.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def print_rows(*sources):
    print("| what | measured |\n|---|---|")
    for source in sources:
        for row in source():
            print(f"| {' | '.join(row)} |", flush=True)
