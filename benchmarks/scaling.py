"""How time and memory grow with the tasks, the trials of one evaluation, and GEPA's pool."""

import itertools
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median
from types import SimpleNamespace

from benchmarks.simulation import APPEND, SIZES, run_with
from benchmarks.timing import apart, peak_memory, print_rows
from rsihub.archive.events import Finished
from rsihub.testing import Experiment, ScriptedModel

ITERATIONS = 300
MARKS = (10, 100, 200, 300)


def cost_of_run(folder):
    made = SimpleNamespace(recipe=folder / "recipe.toml", workspace=folder / "workspace")
    began, before = time.perf_counter(), peak_memory()
    run_with(lambda edits, task: 0, made)
    return time.perf_counter() - began, peak_memory() - before


def cost(sizes, generations):
    with tempfile.TemporaryDirectory() as folder:
        made = Experiment(
            Path(folder),
            sizes=sizes,
            experiment={"generations": generations},
            operators={"rollout": {"use": "core.train", "size": 10}, "mutate": "ops.py:Append"},
        )
        made.write("ops.py", APPEND)
        return apart(cost_of_run, made.folder)


def tenfold(large, small):
    seconds, memory = (big / little for big, little in zip(large, small, strict=True))
    return f"time {seconds:.1f}x, memory {memory:.1f}x"


def rising(version, task):
    """Each version beats the earlier ones on train, so that every child joins the pool."""
    luck = Random(f"{version}/{task}").random() if task.startswith("g") else 0
    return (int(version) / (ITERATIONS + 10) + luck) / 2


def versions():
    numbers = itertools.count(1)
    return lambda _: f"```\n{next(numbers)}\n```"


def plugin_moments(folder):
    moments = []

    def listen(entry):
        if isinstance(entry.event, Finished):
            moments.append(time.perf_counter())

    with ScriptedModel(versions()) as model:
        made = Experiment(
            Path(folder),
            extends="gepa",
            files={"prompt.md": "0"},
            sizes=SIZES,
            experiment={"generations": ITERATIONS},
            models={"mutator": {"name": "scripted", "base_url": model.base_url}},
        )
        with run_with(lambda edits, task: rising(edits[0], task), made, [listen]) as workspace:
            assert all(each.status == "accepted" for each in workspace.candidates)
    return moments


def library_moments(folder):
    import gepa

    from benchmarks.gepa_library import Adapter

    class Rising(Adapter):
        def evaluate(self, batch, candidate, capture_traces=False):
            scores = [rising(candidate["prompt"], task) for task in batch]
            return gepa.EvaluationBatch(scores, scores, list(batch) if capture_traces else None)

    moments = []

    def is_over(state):
        moments.append(time.perf_counter())
        return len(moments) > ITERATIONS

    result = gepa.optimize(
        {"prompt": "0"},
        [f"t{number}" for number in range(SIZES[0])],
        [f"g{number}" for number in range(SIZES[1])],
        Rising(),
        reflection_lm=versions(),
        stop_callbacks=is_over,
        run_dir=folder,
        logger=SimpleNamespace(log=lambda message: None),
    )
    assert len(result.candidates) == ITERATIONS + 1
    return moments


def curve(moments_in):
    with tempfile.TemporaryDirectory() as folder:
        gaps = [b - a for a, b in itertools.pairwise(apart(moments_in, folder))]
    return ", ".join(f"{median(gaps[mark - 9 : mark]) * 1000:.1f}" for mark in MARKS) + " ms"


def rows():
    tasks = (cost((count - 20, 10, 10), 3) for count in (100_000, 10_000))
    yield "100,000 tasks against 10,000", tenfold(*tasks)
    trials = (cost((1, count, 1), 0) for count in (10_000, 1000))
    yield "10,000 trials in one evaluation against 1,000", tenfold(*trials)
    marks = ", ".join(map(str, MARKS))
    yield f"GEPA's iterations {marks}: this plugin", curve(plugin_moments)
    yield "the same: the `gepa` library, saving its state", curve(library_moments)


def main():
    print_rows(rows)
