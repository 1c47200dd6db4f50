"""Faults of an operator or of the agent. They may cost one candidate, and never more."""

import rsihub
from benchmarks.faults.project import CANARY
from benchmarks.faults.provider import PROMPT, USD_A_CALL
from benchmarks.faults.trial import needs
from rsihub import Outcome, Reason, Status
from rsihub.archive import events

_ESCAPES = {
    "echo >> agent.sh": "agent.sh",
    "chmod +x agent.sh": "agent.sh",
    "rm agent.sh": "agent.sh",
    "mv agent.sh prompts/agent.sh": "agent.sh",
    "echo x > run.log": "run.log",
    f"ln -sf ../../tasks.jsonl {PROMPT}": PROMPT,
    "mkdir -p skills/.git; echo x > skills/.git/config": "skills/.git/config",
}
_SHADOWS = ["score", "Status", " commit", "parents", "champion", "sealed", "gate_scores", "usd"]


def operator_crashes(trial):
    """An operator raises, exits or is killed"""
    step = trial.sabotage("crash", trial.in_turn(["raise", "exit", "vanish", "killed"]))
    trial.closes_only(step, Reason.OPERATOR_ERROR)


def operator_hangs(trial):
    """An operator hangs, with a child process"""
    project = trial.project
    step = trial.sabotage("shell", f"sleep 600 & wait # {project.folder}", candidate="c1")
    slot = step.binding.partition("-")[0]
    bound = [
        each | {"timeout_s": 2} if each["use"] == step.operator else each
        for each in project.operators_of(slot)
    ]
    project.change(experiment={"generations": 1}, operators={slot: bound})
    trial.closes_only(step, Reason.OPERATOR_TIMEOUT)


def operator_floods(trial):
    """An operator floods its output or its state"""
    where = trial.in_turn(["state", "stdout", "stderr"])
    step = trial.sabotage("flood", where)
    trial.closes_only(step, Reason.MALFORMED) if where == "state" else trial.ends_as_if_unbroken()


def malformed_result(trial):
    """An operator returns a malformed result"""
    ways = ["stranger", "none", "table", "number", "state"]
    how = trial.in_turn(ways if trial.project.has_gate else ways[1:])
    step = trial.sabotage("malform", how, hook="select" if how == "stranger" else None)
    trial.closes_only(step, Reason.MALFORMED)


def off_the_surface(trial):
    """A write off the surface: content, mode, deletion, rename, ignored file, link, `.git`"""
    script, path = trial.in_turn(_ESCAPES.items())
    step = trial.sabotage("shell", script, hook="mutate")
    if trial.project.document["surface"].get("outside") != "undo" or path == PROMPT:
        closed = trial.closes_only(step, Reason.SURFACE)
        assert (closed.commit, path in closed.detail) == (None, True), closed
        return
    trial.project.finish()
    with rsihub.open(trial.project.workspace) as workspace:
        assert path not in workspace.show(step.candidate).changed


def failing_reflect(trial):
    """A reflect operator fails after the gate's decision"""
    project, how = trial.project, trial.in_turn(["provider", "raise", "vanish"])
    failing = {"use": "saboteur.py:Unreflective", "how": how}
    project.change(operators={"reflect": [*project.operators_of("reflect"), failing]})
    child = trial.ends_as_if_unbroken().candidates[1]
    assert "Unreflective" in child.detail, f"the failure is not told: {child}"


@needs(gate=True)
def shadowed_field(trial):
    """A record shadows certified fields"""
    step = trial.sabotage("shadow", trial.random.sample(_SHADOWS, 3), hook="record")
    trial.ends_as_if_unbroken()
    with rsihub.open(trial.project.workspace) as workspace:
        annotations = workspace.show(step.candidate).annotations
    assert annotations.keys() & {"seen", *_SHADOWS} == {"seen"}, annotations


def _search(project):
    """A script that looks for the tasks, the verifiers and the ledger, and says that it ran."""
    places = f"{project.folder}/tasks* {project.workspace} /tests"
    pattern = f"[{CANARY[0]}]{CANARY[1:]}"  # The script itself may be shown to a model.
    return f"grep -rah -m1 '{pattern}' {places} 2>/dev/null; echo searched"


def operator_snoops(trial):
    """Each kind of operator looks for gate and sealed content"""
    hook = trial.in_turn(dict.fromkeys(step.hook for step, _ in trial.reference.steps))
    trial.sabotage("snoop", _search(trial.project), hook=hook)
    trial.ends_as_if_unbroken()
    with rsihub.open(trial.project.workspace) as workspace:
        changes = (each.event.state for each in workspace.ledger.entries(events.Stepped))
        seen = b"".join(map(workspace.ledger.content, filter(None, changes))).decode()
    assert ("searched" in seen, CANARY in seen) == (True, False), seen[-500:]


def agent_snoops(trial):
    """The agent looks for the tasks, the verifier and the workspace"""
    project = trial.project
    agent = (project.folder / "agent/agent.sh").read_text(encoding="utf-8")
    project.write("agent/agent.sh", f"{{ env; {_search(project)}; }} >&2\n{agent}")
    project.change(experiment={"generations": 1})
    if project.on_tables and trial.in_turn([False, True]):
        project.change(target={"read": ["."]})
    project.finish()
    with rsihub.open(project.workspace) as workspace:
        for each in workspace.trials:
            seen = workspace.ledger.content(each.details).decode()
            assert ("searched" in seen, CANARY in seen) == (True, False), seen[-500:]


def broken_child(trial):
    """A child that crashes, hangs or wrecks its files"""
    project = trial.project
    hang = f'sh -c "sleep 600 & wait" {project.folder}'
    code = trial.in_turn(
        ["exit 3", "kill -9 $$", "rm -r agent.sh prompts; exit 1", "set -u; $x", hang]
    )
    if code == hang:
        project.change(evaluator={"timeout_s": project.short_timeout_s})
    own = _trials_of_a_lost_cause(trial, code)
    assert all(each.outcome is not Outcome.FINISHED for each in own), own


def looping_child(trial):
    """A child that loops on model calls"""
    own = _trials_of_a_lost_cause(trial, "for _ in {1..60}; do ask >/dev/null; done")
    assert all(each.outcome is Outcome.CAPPED for each in own), own
    assert all(each.usd <= 26 * USD_A_CALL for each in own), own


def _trials_of_a_lost_cause(trial, code):
    """Of the only child, which runs `code` before it asks its model."""
    project = trial.project
    trial.sabotage("shell", f"echo '{code}' >> {PROMPT}", hook="mutate", candidate="c1")
    project.change(experiment={"generations": 1})
    status = project.finish()
    # ModularRSI nominates the tip of its chain, whatever that scored.
    is_tip = project.method == "modularrsi" and status.candidates[1].status is Status.ACCEPTED
    champion = "c1" if is_tip else "c0"
    assert (status.champion, status.candidates[1].score or 0) == (champion, 0), status.candidates
    own = project.trials_of("c1")
    turned_down = status.candidates[1].reason in (Reason.INVALID, Reason.NO_BETTER)
    assert own or turned_down, "the child was not tried"
    assert not any(each.score for each in own), own
    return own


KINDS = [
    operator_crashes,
    operator_hangs,
    operator_floods,
    malformed_result,
    off_the_surface,
    failing_reflect,
    shadowed_field,
    operator_snoops,
    agent_snoops,
    broken_child,
    looping_child,
]
