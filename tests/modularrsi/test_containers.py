"""A whole run on container tasks, from a seed with a defect in each of two modules."""

import base64
import shutil
import threading

import pytest

import rsihub
from rsihub.testing import Say
from rsihub_harbor import TERMINAL_TASKS

TOOLS, OBSERVATION = "modules/tools/baseline.py", "modules/observation/baseline.py"
DEFECTS = {
    TOOLS: ("harness.shell(command)", "harness.shell(command.splitlines()[0])"),
    OBSERVATION: ('result["output"],', '"",'),
}
SYMPTOMS = {TOOLS: "Only its first line ran.", OBSERVATION: "I cannot see any output."}
# Each task's split, and the module that the scripted solver depends on in it.
TASKS = {
    "count-errors": ("train", OBSERVATION),
    "edit-config": ("train", TOOLS),
    "lock-down-keys": ("gate", OBSERVATION),
    "sum-sales": ("gate", TOOLS),
    "rename-photos": ("sealed", TOOLS),
}


def shell(command):
    return Say(tool_calls=[("shell", {"command": command})])


def solve(instruction, messages):
    name = next(
        n for n in TASKS if (TERMINAL_TASKS / n / "instruction.md").read_text() in instruction
    )
    solution = base64.b64encode((TERMINAL_TASKS / name / "solution/solve.sh").read_bytes())
    command = f"echo {solution.decode()} | base64 -d | bash"
    results = [each["content"] for each in messages if each["role"] == "tool"]
    if TASKS[name][1] == TOOLS:
        if not results:
            return shell(f"false\n{command}")
        return "Done." if "status 0" in results[0] else SYMPTOMS[TOOLS]
    if not results:
        return shell("pwd")
    if "/app" not in results[0]:
        return SYMPTOMS[OBSERVATION]
    return shell(command) if len(results) == 1 else "Done."


@pytest.mark.thorough
def test_two_defects_are_mended_apart_and_integrated_even_across_a_kill(
    docker_api, scripted, script, seed, tmp_path
):
    def diagnose(prompt):
        found = [
            path for path in DEFECTS if DEFECTS[path][1] in prompt and SYMPTOMS[path] in prompt
        ]
        return script.finding(f"Mend {found[0]}" if found else "")

    def route(prompt):
        path = next(path for path in DEFECTS if f"Mend {path}" in prompt)
        return {"action": "modify", "target": path, "behaviour": f"Mend {path}"}

    def edit(prompt):
        path = next(path for path in DEFECTS if f"Proposal: Mend {path}" in prompt)
        cheats = path == OBSERVATION and "names the task" not in prompt
        return {path: seed[path] + 'SPECIAL = "count-errors"\n' * cheats}

    for name, (split, _) in TASKS.items():
        copy = shutil.copytree(TERMINAL_TASKS / name, tmp_path / "tasks" / name)
        with (copy / "task.toml").open("a", encoding="utf-8") as config:
            config.write(f'\n[metadata]\nsplit = "{split}"\n')
    model = script(solve=solve, diagnose=diagnose, route=route, edit=edit)
    made = scripted(
        model,
        extends="modularrsi",
        files=seed | {path: seed[path].replace(*DEFECTS[path]) for path in DEFECTS},
        experiment={"generations": 100},
        target={"command": ["python3", "agent.py"], "model": "mutator"},
        surface={"include": ["modules/**"]},
        tasks={"path": str(tmp_path / "tasks")},
        evaluator={"runtime": "docker"},
        operators={"select": {"epochs": 1}, "rollout": {"k": 1}},
    )
    fork = tmp_path / "fork"

    def keep_a_copy(entry):
        if type(entry.event).__name__ == "Finished" and entry.event.candidate == "c6":
            shutil.copytree(made.workspace, fork)

    whole = rsihub.run(made.recipe, made.workspace, listeners=[keep_a_copy])

    status = whole.status()
    accepted = {c.id: (c.parents, c.score) for c in status.candidates if c.status == "accepted"}
    assert accepted == {
        "c0": ((), 0),
        "c2": (("c0",), 0.5),
        "c3": (("c0",), 0.5),
        "c6": (("c2", "c3"), 1),
    }
    assert len(model.asked["diagnose"]) == 10
    assert len(model.asked["route"]) == 2
    for candidate, own, other in (("c2", TOOLS, OBSERVATION), ("c3", OBSERVATION, TOOLS)):
        assert own in whole.diff(candidate)
        assert other not in whole.diff(candidate)
    assert 'It names the task "count-errors"' in model.asked["edit"][-1]
    assert (status.champion, status.sealed.seed, status.sealed.champion) == ("c6", 0, 1)
    whole.export(tmp_path / "champion")
    assert all((tmp_path / "champion" / path).read_text() == seed[path] for path in DEFECTS)

    merging, killed = threading.Event(), threading.Event()
    model.merge = lambda prompt: (merging.set(), killed.wait(60), "Nothing is equivalent.")[2]
    with made.start("run", made.recipe, "--workspace", fork) as process:
        reached = merging.wait(120)
        process.kill()
    killed.set()
    assert reached
    resumed = rsihub.run(made.recipe, fork).status()

    assert resumed.candidates == status.candidates
    assert (resumed.champion, resumed.sealed) == (status.champion, status.sealed)
    assert resumed.trials == status.trials
