"""Runs that wait on a model: parallel candidates, and what the gateway adds."""

import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from benchmarks.simulation import decisions
from benchmarks.timing import print_rows
from rsihub import open as open_workspace
from rsihub.testing import AGENT, Experiment, Say, ScriptedModel

STREAMS = 256
MUTATOR = """
    import attrs, rsihub

    @attrs.frozen
    class Ask:
        @rsihub.hookimpl
        def rsihub_mutate(self, ctx):
            ctx.chat("What next?")
            with open(ctx.workdir / "prompt.md", "a") as prompt:
                print(ctx.generation, f"g{ctx.random.randint(1, 8)}", file=prompt)
            return rsihub.Mutation()
"""
CALLER = """
    import http.client, json, os, statistics, sys, time, urllib.parse
    from concurrent.futures import ThreadPoolExecutor

    url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    headers = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}

    def call(connection, **body):
        body = json.dumps({"messages": [{"role": "user", "content": "word " * 400}], **body})
        began = time.perf_counter()
        connection.request("POST", f"{url.path}/chat/completions", body.encode(), headers)
        response = connection.getresponse()
        reply = response.read()
        assert response.status == 200
        return time.perf_counter() - began, reply

    def stream(_):
        return b"[DONE]" in call(http.client.HTTPConnection(url.netloc), stream=True)[1]

    if (task := sys.stdin.read().strip()) == "calls":
        kept = http.client.HTTPConnection(url.netloc)
        print(statistics.median(call(kept)[0] for _ in range(300)))
    elif task.isdigit():
        print(sum(ThreadPoolExecutor(int(task)).map(stream, range(int(task)))))
"""


def models(model):
    free = {"input": 0, "output": 0}
    return {"mutator": {"name": "scripted", "base_url": model.base_url, "price": free}}


def search(parallel):
    """The time and the decisions of a run whose mutator waits about 1 s, and its agent 0.2 s."""
    with (
        ScriptedModel(lambda _: Say("Done", delay_s=random.uniform(0.8, 1.2))) as model,
        tempfile.TemporaryDirectory() as folder,
    ):
        made = Experiment(
            Path(folder),
            files={"agent.sh": f"sleep 0.2; {AGENT}"},
            experiment={"generations": 24, "parallel": parallel},
            models=models(model),
            operators={"mutate": "ops.py:Ask"},
        )
        made.write("ops.py", MUTATOR)
        began = time.perf_counter()
        with made.run() as workspace:
            return time.perf_counter() - began, decisions(workspace)


def through_gateway(folder, model, task):
    """What the caller prints as the agent of a real run, in a process apart from the model's."""
    inputs = {"train": "none", "gate": task, "sealed": "neither"}
    made = Experiment(
        Path(tempfile.mkdtemp(dir=folder)),
        files={"caller.py": CALLER},
        rows=[{"input": text, "expected": "?", "split": split} for split, text in inputs.items()],
        experiment={"generations": 0},
        target={"command": ["python3", "caller.py"], "model": "mutator"},
        evaluator={"concurrency": STREAMS},
        models=models(model),
    )
    done = made.cli()
    assert done.returncode == 0, done.stderr
    with open_workspace(made.workspace) as workspace:
        (trial,) = (each for each in workspace.show("seed").trials if each.split == "gate")
    return float(trial.output), made.folder / "agent" / "caller.py"


def added_to_a_call(folder, model):
    through, caller = through_gateway(folder, model, "calls")
    env = os.environ | {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none"}
    direct = subprocess.check_output([sys.executable, caller], input=b"calls", env=env)
    return through - float(direct)


def gateway_rows():
    everyone = threading.Barrier(STREAMS, timeout=60)

    def once_all_are_open(_):
        everyone.wait()
        return "Done"

    with tempfile.TemporaryDirectory() as folder:
        with ScriptedModel(["Done"]) as model:
            added = median(added_to_a_call(folder, model) for _ in range(3))
        yield "the gateway adds to a call", f"{added * 1000:.2f} ms"
        with ScriptedModel(once_all_are_open) as model:
            whole, _ = through_gateway(folder, model, str(STREAMS))
        result = f"{model.most_at_once} open, {whole:.0f} whole, {len(model.requests)} sent"
        yield f"{STREAMS} streams at once", result


def rows():
    (serial, _), (first, lineage), (second, again) = map(search, (1, 4, 4))
    same = "one lineage" if lineage == again else "two lineages"
    result = f"{serial / max(first, second):.2f}x sooner; {same} in two runs"
    yield "`parallel = 4` against 1", result
    yield from gateway_rows()


def main():
    print_rows(rows)
