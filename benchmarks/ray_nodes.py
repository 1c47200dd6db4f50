"""How much sooner four Ray nodes finish than one, when trials mostly wait."""

import tempfile
import time
from pathlib import Path

import rsihub
from benchmarks.ray_cluster import Cluster
from rsihub.testing import AGENT, Experiment, shell

WAIT_S, SIZES, CPUS = 12, (1, 24, 8), 2


def seconds_of_run(cluster):
    """Of the whole command: joining Ray and starting each node's process are counted."""
    with tempfile.TemporaryDirectory() as folder:
        made = Experiment(
            Path(folder),
            sizes=SIZES,
            files={"agent.sh": f"sleep {WAIT_S}; {AGENT}"},
            experiment={"generations": 0},
            operators={"mutate": shell("true")},
            evaluator={"runtime": {"use": "ray", "cpus": 1}, "concurrency": 64},
        )
        began = time.perf_counter()
        done = made.cli(**cluster.env)
        seconds = time.perf_counter() - began
        assert done.returncode == 0, done.stderr
        with rsihub.open(made.workspace) as run:
            assert len(run.trials) == sum(SIZES[1:])
    return seconds


def main():
    with Cluster() as cluster:
        cluster.add("1", CPUS)
        one = seconds_of_run(cluster)
        cluster.add_all("234", CPUS)
        four = seconds_of_run(cluster)
    print(f"| {sum(SIZES[1:])} trials of {WAIT_S} s, {CPUS} to a node | seconds | sooner |")
    print("|---|---|---|")
    print(f"| one node | {one:.1f} | |\n| four nodes | {four:.1f} | {one / four:.2f}x |")
