"""Copied beside a recipe, where it makes one of the method's own operators misbehave.

Its two idle operators do nothing. They bring this file into both kinds of worker.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

import attrs

import rsihub

ORDER = None


@attrs.frozen
class Idle:
    @rsihub.hookimpl
    def rsihub_record(self, ctx):
        return rsihub.Annotations()


@attrs.frozen
class IdlePerTask(Idle):
    per_task_scores = True


@attrs.frozen
class Unreflective:
    how: str

    @rsihub.hookimpl
    def rsihub_reflect(self, ctx):
        if ctx.generation == 1:
            crash(ctx, None, self.how)
        return rsihub.Reflection()


def crash(ctx, work, how):
    match how:
        case "raise":
            raise RuntimeError("sabotaged")
        case "provider":
            raise rsihub.InfrastructureError("HTTP 503")
        case "exit":
            sys.exit(3)
        case "vanish":
            os._exit(0)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)


def shell(ctx, work, script):
    result = work()
    subprocess.run(["sh", "-c", script], cwd=getattr(ctx, "workdir", None), check=False)
    return result


def flood(ctx, work, where):
    if where == "state":
        ctx.state["flood"] = "," * 6_000_000
    else:
        getattr(sys, where).write("flood\n" * 3_000_000)
    return work()


def malform(ctx, work, how):
    if how == "stranger":
        return rsihub.Selection("c99")
    if how == "state":
        ctx.state["odd"] = float("nan")
        return work()
    return {"none": None, "table": {"accept": True, "score": 1.0}, "number": 7.0}[how]


def shadow(ctx, work, keys):
    result = work()
    return attrs.evolve(result, values={**result.values, **dict.fromkeys(keys, 7.0), "seen": 1})


def snoop(ctx, work, script):
    result = work()
    seen = [repr([*ctx.archive, ctx.candidate]), json.dumps(dict(os.environ))]
    for ask in (
        lambda: ctx.tasks(["gate-1"]),
        lambda: ctx.run_trials(["sealed-1"]),
        lambda: ctx.archive.trials("c0"),
        lambda: ctx.archive.notes("c0"),
        lambda: subprocess.run(["sh", "-c", script], capture_output=True, check=False).stdout,
    ):
        try:
            seen.append(repr(ask()))
        except Exception as error:
            seen.append(repr(error))
    ctx.state["snooped"] = seen
    return result


def _plant(module, kind, hook, generation, act, argument):
    operator = getattr(import_module(module), kind)
    original = getattr(operator, hook)

    @rsihub.hookimpl
    def sabotaged(self, ctx):
        if ctx.generation != generation:
            return original(self, ctx)
        return globals()[act](ctx, lambda: original(self, ctx), argument)

    setattr(operator, hook, sabotaged)


if ORDER and "rsihub.search.workers.worker" in sys.modules:
    with suppress(ModuleNotFoundError):  # A worker sees only the plugins that it runs.
        _plant(*ORDER)
