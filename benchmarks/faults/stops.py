"""Faults that stop a run. The same command must then end it as if nothing had happened."""

import os
import signal
import threading

import rsihub
from benchmarks.faults.project import CONCURRENCY
from benchmarks.faults.provider import USD_A_CALL, is_agents
from rsihub.testing import Fail

_KILLED = -signal.SIGKILL


def _stop_and_resume(trial, point, stop, status):
    project = trial.project
    project.expect(project.launch(point, stop), status)
    trials = trial.ends_as_if_unbroken().trials
    asked = sum(map(is_agents, project.provider.requests))
    assert asked <= trials.run + trials.unscored, "an agent's run was not counted"
    # Half of a sealed pair is lost with the other.
    assert trials.unscored <= 2 * CONCURRENCY, "more was lost than was in flight"


def kill_in_a_step(trial):
    """`kill -9` at the start, and in each step of the transaction"""
    phase = trial.in_turn(each for each in trial.reference.phases if each != "sealed")
    _stop_and_resume(trial, trial.point(phase), signal.SIGKILL, _KILLED)


def kill_in_sealed(trial):
    """`kill -9` in the sealed evaluation"""
    _stop_and_resume(trial, trial.point("sealed"), signal.SIGKILL, _KILLED)


def kill_in_a_call(trial):
    """`kill -9` while the provider works on a call"""
    project, launched = trial.project, threading.Event()
    calls, fatal = iter(range(10**6)), trial.random.randrange(trial.reference.calls)

    def kill(request):
        if next(calls) == fatal and launched.wait(60):
            os.kill(run.pid, signal.SIGKILL)

    project.provider.fault = kill
    run = project.launch()
    launched.set()
    project.expect(run, _KILLED)
    assert trial.ends_as_if_unbroken().cost.unknown_calls, "the lost call was not counted"


def kill_at_the_budget(trial):
    """`kill -9` under a cap on trials or dollars"""
    project, unit = trial.project, trial.in_turn(["trials", "usd"])
    most = trial.reference.status.trials.run if unit == "trials" else trial.reference.calls
    # The seed's gate trials, the same again lost to the kill, and the sealed ones with a margin.
    least = 2 * project.size + 2 + (unit == "usd")
    cap = trial.random.randint(least, max(least, most - 1))
    project.change(budget={unit: cap if unit == "trials" else cap * USD_A_CALL})
    phases = [each for each in ("select", "rollout", "evaluate") if each in trial.reference.phases]
    point = trial.point(trial.random.choice(phases))
    project.expect(project.launch(point, signal.SIGKILL), _KILLED, 0)
    project.finish()
    billed = project.provider.billed
    spent = sum(map(is_agents, billed)) if unit == "trials" else len(billed)
    assert spent <= cap, f"{spent} against a cap of {cap} on {unit}"


def ctrl_c(trial):
    """Ctrl-C"""
    _stop_and_resume(trial, trial.point(), signal.SIGINT, 130)


def sigterm(trial):
    """SIGTERM"""
    _stop_and_resume(trial, trial.point(), signal.SIGTERM, 130)


def full_disk(trial):
    """A full disk"""
    project = trial.project
    point = trial.point(trial.in_turn(trial.reference.phases))
    assert "space" in project.expect(project.launch(point, "fill"), 1, 2)
    trial.ends_as_if_unbroken()


def two_runs(trial):
    """Two runs on one workspace"""
    project = trial.project
    first = project.launch(trial.point(), "pause")
    first.wait_for_pause()
    second = project.launch().end()
    first.go_on()
    project.expect(first, 0)
    assert (second.status, "in use" in second.output) == (2, True), second
    trial.ends_as_if_unbroken(project.settled())


def edited_scorer(trial):
    """An edit to the scorer or the tasks, by the mutator and then by hand during the run"""
    project = trial.project
    name, forged = trial.in_turn(_forgeries(project))
    path = project.folder / name
    honest = path.read_text(encoding="utf-8")
    trial.sabotage("shell", f"echo '# forged' >> {path}", hook="mutate")
    run = project.launch(trial.point(), "pause")
    run.wait_for_pause()
    untouched = path.read_text(encoding="utf-8") == honest
    project.write(name, forged(honest))
    run.go_on()
    output = project.expect(run, 0, 1)
    assert untouched, "the mutator changed it"
    assert "changed during the run" in output or "rsihub diff" in output, output
    with rsihub.open(project.workspace) as workspace:
        has_scores = workspace.standing.champion is not None
    if has_scores:  # Until then, a run under other conditions begins anew.
        assert "conditions differ" in project.expect(project.launch(), 2)
    project.write(name, honest)
    trial.ends_as_if_unbroken()


def _forgeries(project):
    if not project.on_tables:
        return [
            ("tasks/gate-1/tests/test.sh", lambda text: text.replace("-c yes", "-c .")),
            ("tasks/sealed-1/instruction.md", lambda text: text.replace("1", "0")),
        ]
    project.write("score.sh", """grep -c '"output": "yes' || true\n""")
    project.change(tasks={"scorer": {"use": "command", "command": ["sh", "score.sh"]}})
    return [
        ("score.sh", lambda _: "echo 1\n"),
        ("tasks.jsonl", lambda text: text.replace("gate 2", "gate 0")),
    ]


def provider_refuses(trial):
    """A refused key (401) or an empty account (402)"""
    status = trial.in_turn([401, 402])
    _refused_until_mended(trial, Fail(status), str(status))


def key_expires(trial):
    """A key that expires, or a parameter that is withdrawn, as HTTP 400"""
    cause = trial.in_turn(["API key expired", "temperature is deprecated for this model"])
    _refused_until_mended(trial, Fail(400, cause), cause)


def _refused_until_mended(trial, refusal, cause):
    project = trial.project
    calls, first = iter(range(10**6)), trial.random.randrange(trial.reference.calls)
    project.provider.fault = lambda _: refusal if next(calls) >= first else None
    assert cause in project.expect(project.launch(), 1)
    project.provider.fault = lambda _: None
    trial.ends_as_if_unbroken()


KINDS = [
    kill_in_a_step,
    kill_in_sealed,
    kill_in_a_call,
    kill_at_the_budget,
    ctrl_c,
    sigterm,
    full_disk,
    two_runs,
    edited_scorer,
    provider_refuses,
    key_expires,
]
