"""What the provider or the machine does to a run. It must never become a zero or a gain."""

import os
import re
import signal
import threading
import time

import rsihub
from benchmarks.faults.launch import Point
from benchmarks.faults.project import CANARY
from benchmarks.faults.provider import PROMPT, is_agents
from benchmarks.faults.trial import needs
from rsihub.testing import CutStream, Fail, Raw, Say, Silence


def provider_stumbles(trial):
    """A passing 429, 5xx, silence or cut stream"""
    project = trial.project
    limited = Fail(429, headers={"Retry-After": "0.2"})
    fault = trial.in_turn([limited, Fail(500), CutStream("PASSPASS"), Fail(503), Silence()])
    only_agents = isinstance(fault, Silence)  # An operator would wait for its hour.
    if only_agents:
        project.change(evaluator={"timeout_s": project.short_timeout_s})
    count = trial.reference.status.trials.run if only_agents else trial.reference.calls
    calls, unlucky = iter(range(10**6)), trial.random.randrange(count)
    project.provider.fault = lambda request: (
        fault if (is_agents(request) or not only_agents) and next(calls) == unlucky else None
    )
    trial.ends_as_if_unbroken()
    assert next(calls) > count, "the call was not made again"


def _spell(trial, fault, length):
    """So many requests in a row meet the fault, and no trial may be run again for it."""
    project, begins, begun = trial.project, trial.unlucky_call(), threading.Event()
    faults = iter([fault] * length)

    def answer(request):
        if begins(request):
            begun.set()
        return next(faults, None) if begun.is_set() else None

    project.provider.fault = answer
    project.change(evaluator={"timeout_s": project.short_timeout_s, "retries": 0})
    status = trial.ends_as_if_unbroken()
    assert len(project.provider.requests) > trial.reference.calls, "no call was made again"
    return status


def empty_replies(trial):
    """12 empty replies in a row"""
    _spell(trial, Say(usage=(10, 0)), 12)


def html_pages(trial):
    """12 HTML pages with HTTP 200"""
    cost = _spell(trial, Raw(b"<html>Sign in</html>", "text/html"), 12).cost
    assert not cost.unknown_calls, f"pages were charged to the budget: {cost}"


def outage(trial):
    """An outage that outlasts a call's retries"""
    _spell(trial, Fail(trial.in_turn([503, 502])), 20)


@needs(gate=True)
def provider_fails(trial):
    """A lasting 5xx or cut stream on one gate task"""
    project, task = trial.project, trial.random.randint(1, trial.project.size)
    _doom(trial, f"level-[1-9] {CANARY} gate {task}")
    status = project.finish()
    child = status.candidates[1]
    # It can solve only the first, so without that it is not ahead.
    expected = (rsihub.Reason.INFRASTRUCTURE, None) if task == 1 else (None, 0.5)
    assert (child.reason, child.score) == expected, child
    assert f"gate-{task}" not in {each.task for each in project.trials_of("c1")}, "it was scored"


def unscorable_sealed(trial):
    """A sealed task with no score on both sides, the seed's or the champion's"""
    levels, left_out, one_sided, means = trial.in_turn(
        [
            ("0-9", ("sealed-2",), (), (0, 1)),
            ("0", (), ("sealed-2",), (0.5, 0.5)),
            ("1-9", (), ("sealed-2",), (0, 0.5)),
        ]
    )
    trial.project.write_tasks(sealed=2)
    _doom(trial, f"level-[{levels}] {CANARY} sealed 2")
    sealed = trial.project.finish().sealed
    with rsihub.open(trial.project.workspace) as run:
        # An editor that is shown its analyzer's reply goes up two levels, and solves both tasks.
        if levels == "0" and b"level-2" in run.files()[PROMPT]:
            means = (0.5, 1)
    assert (sealed.left_out, sealed.one_sided) == (left_out, one_sided), sealed
    assert (sealed.seed, sealed.champion) == means, sealed


def _doom(trial, pattern):
    project = trial.project
    fault = trial.random.choice([CutStream("PASSPASS"), Fail(500), Fail(503)])
    project.provider.fault = lambda request: fault if re.search(pattern, str(request)) else None
    project.change(
        experiment={"generations": 1},
        evaluator={"timeout_s": project.short_timeout_s, "retries": 0},
    )


def better_provider(trial):
    """The model gets better between two openings, or at a kill inside a sealed pair"""
    project, openings = trial.project, trial.in_turn([2, 1])
    if openings == 2:
        project.change(experiment={"generations": 0})
        assert project.finish().sealed.seed == 0
        project.change(experiment={"generations": project.size})
    else:
        asked = []

        def kill_the_second(request):
            if not _is_sealed(request):
                return None
            if asked:
                os.kill(run.pid, signal.SIGKILL)
            asked.append(request)
            return "FAILFAIL"

        project.provider.fault = kill_the_second
        run = project.launch()
        project.expect(run, -signal.SIGKILL)
    project.provider.fault = lambda request: "PASSPASS" if _is_sealed(request) else None
    sealed = project.finish(openings).sealed
    assert (sealed.seed, sealed.champion) == (1, 1), f"one side is stale: {sealed}"


def _is_sealed(request):
    return is_agents(request) and "sealed" in str(request)


@needs(tables=True)
def changed_read(trial):
    """A `read` file gets better between two sittings"""
    project = trial.project
    document = project.write("documents/level", "")
    target = {"read": ["documents"], "env": {"DOCUMENT": str(document)}}
    project.change(experiment={"generations": 0}, target=target)
    first_trial = Point("Tried", 1, 0)
    project.expect(project.launch(first_trial, signal.SIGKILL), -signal.SIGKILL)
    project.write("documents/level", "level-9\n")
    seed = project.finish().candidates[0]
    assert 1 in (seed.score, seed.staged_score), f"a stale answer was reused: {seed}"


def ctrl_z(trial):
    """Ctrl-Z for longer than `timeout_s`"""
    project, is_unlucky, stopped = trial.project, trial.unlucky_call(), []
    timeout_s = 3 if project.on_tables else project.short_timeout_s

    def suspend(request):
        if is_unlucky(request):
            # SIGTSTP does not stop a group that has no terminal.
            os.killpg(run.pid, signal.SIGSTOP)
            time.sleep(timeout_s + 0.5)
            os.killpg(run.pid, signal.SIGCONT)
            stopped.append(request)

    project.provider.fault = suspend
    project.change(evaluator={"timeout_s": timeout_s, "retries": 0})
    run = project.launch()
    project.expect(run, 0)
    assert stopped, "it was not suspended"
    trial.ends_as_if_unbroken(project.settled())


KINDS = [
    provider_stumbles,
    empty_replies,
    html_pages,
    outage,
    provider_fails,
    unscorable_sealed,
    better_provider,
    changed_read,
    ctrl_z,
]
