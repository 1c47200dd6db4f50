"""`python -m benchmarks.real_gain FOLDER` runs or resumes, and `--table` prints what has finished.

Every method gets the same model, splits and trials. A grammar holds each reply to the task's
labels. It takes hours on a CPU, and goes seed by seed with the methods side by side.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from benchmarks.real_gain import model, replies
from benchmarks.real_gain.problems import PROBLEMS
from benchmarks.real_gain.runs import METHODS, Run


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", action="store_true", help="run nothing")
    parser.add_argument("--runs", nargs="+", default=["queues:0", "queues:1", "queues:2", "bbh:0"])
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--trials", type=int, default=100, help="of each search")
    parser.add_argument("--gate", type=int, default=10)
    parser.add_argument("--sealed", type=int, default=60)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--port", type=int, default=8361, help="keep it when you resume")
    return parser.parse_args()


def print_table(folder):
    results = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*/result.json"))]
    print("| task | seed | method | trials | sealed: seed | champion | gain (95%) | verdict |")
    print("|---|--:|---|--:|--:|--:|---|---|")
    gains = {}
    for each in results:
        gain, (low, high) = each["after"] - each["before"], each["interval"]
        gains.setdefault((each["task"], each["method"]), []).append(gain)
        print(
            "| {task} | {seed} | {method} | {trials} | {before:.0%} | {after:.0%} |".format(**each),
            f"{100 * gain:+.0f} ({100 * low:+.0f} to {100 * high:+.0f}) | {each['verdict']} |",
        )
    for (task, method), each in gains.items():
        print(f"{task}, {method}: {100 * fmean(each):+.1f} points, the mean of {len(each)}")


def run_all(asked, url):
    for task, seed in (each.split(":") for each in asked.runs):
        for method in asked.methods:
            folder = asked.folder / f"{task}-{seed}-{method}"
            if (folder / "result.json").exists():
                continue
            print(f"Running {folder}", flush=True)
            problem = PROBLEMS[task]
            splits = problem.splits(int(seed), asked.gate, asked.sealed)
            result = METHODS[method](Run(folder, problem, splits, int(seed), asked.trials, url))
            result |= {"task": task, "seed": seed, "method": method}
            (folder / "result.json").write_text(json.dumps(result), encoding="utf-8")


def main():
    asked = options()
    if not asked.table:
        asked.folder.mkdir(parents=True, exist_ok=True)
        server = model.serve(asked.threads)
        upstream = f"{server.listening_address}/v1"
        with replies.kept(upstream, asked.folder / "replies.sqlite", asked.port) as url:
            run_all(asked, url)
    print_table(asked.folder)


if __name__ == "__main__":
    main()
