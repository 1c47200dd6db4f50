import json
import re
import venv

import pytest

import rsihub
from rsihub.testing import prompts, shell

PACKAGE = {"src/pkg/__init__.py": "ANSWER = 'no'\n", "app/main.py": "import pkg; print(pkg.ANSWER)"}
EDIT = shell("echo \"ANSWER = 'yes'\" > src/pkg/__init__.py")
FINDER = """
import importlib.util, sys
MAPPING = {{'{name}': '{place}'}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


def packaged(experiment, **target):
    made = experiment(
        files=PACKAGE, sizes=(1, 1, 1), surface={"include": ["src/**"]}, operators={"mutate": EDIT}
    )
    venv.create(made.folder / "agent/.venv", symlinks=True)
    command = [str(made.folder / "agent/.venv/bin/python"), "app/main.py"]
    made.change(target={"command": command, "read": ["agent"], **target})
    return made, next(made.folder.glob("agent/.venv/lib/*/site-packages"))


@pytest.mark.parametrize("way", ["pth", "finder", "copy", "variable", "command"])
def test_the_candidates_files_run_where_the_set_up_points_at_the_original(experiment, way):
    made, packages = packaged(experiment)
    agent = made.folder / "agent"
    if way == "pth":
        (packages / "pkg.pth").write_text(f"{agent}/src\n")
        made.change(target={"read": [], "command": [".venv/bin/python", "app/main.py"]})
    elif way == "finder":
        (packages / "pkg.pth").write_text("import hook\n")
        (packages / "hook.py").write_text(FINDER.format(name="pkg", place=agent / "src/pkg"))
    elif way == "copy":
        (packages / "pkg.py").write_text(PACKAGE["src/pkg/__init__.py"])
        made.write(f"{packages}/p-1.dist-info/direct_url.json", json.dumps({"url": agent.as_uri()}))
    elif way == "variable":
        made.change(target={"env": {"PYTHONPATH": f"/nowhere:{agent}/src"}})
    else:
        made.write("agent/src/main.py", PACKAGE["app/main.py"])
        made.change(target={"command": ["sh", "-c", f"python3 '{agent}/src/main.py'"]})

    run = made.run()

    assert [trial.output.strip() for trial in run.show("c0").trials][:1] == ["no"]
    assert run.champion.score == 1


@pytest.mark.parametrize("way", ["renamed", "isolated", "written", "above"])
def test_a_way_to_the_original_that_cannot_be_turned_is_refused(experiment, way):
    made, packages = packaged(experiment)
    agent = made.folder / "agent"
    if way == "renamed":
        (packages / "pkg.pth").write_text("import hook\n")
        (packages / "hook.py").write_text(FINDER.format(name="other", place=agent / "src/pkg"))
    elif way == "isolated":
        (packages / "pkg.pth").write_text(f"{agent}/src\n")
        made.change(target={"command": [f"{agent}/.venv/bin/python", "-I", "app/main.py"]})
    elif way == "written":
        made.write("agent/app/main.py", f"import sys; sys.path.insert(0, '{agent}/src')")
    else:
        (packages / "pkg.pth").write_text(f"{made.folder}\n")
        made.write("agent/app/main.py", "from agent.src import pkg")

    with pytest.raises(rsihub.UsageError, match=r"the original.*no edit would run"):
        rsihub.check(made.recipe)


def test_ignored_dependencies_and_granted_files_reach_a_trial_as_links(experiment):
    script = (
        "test -L index.db && test ! -e a.pem && cat node_modules/dep/y index.db node_modules/own/s"
    )
    made = experiment(
        files={
            ".gitignore": "node_modules/\n*.db\n*.pem",
            "node_modules/dep/y": "y",
            "index.db": "e",
            "a.pem": "",
            "own/s": "",
            "agent.sh": script,
        },
        sizes=(1, 1, 1),
        target={"read": ["agent/index.db"]},
        surface={"include": ["own/s"]},
        operators={"mutate": shell("echo s > own/s")},
    )
    (made.folder / "agent/node_modules/own").symlink_to("../own")

    run = made.run()

    assert run.champion.score == 1
    assert sorted(run.files("c1")) == [".gitignore", "agent.sh", "own/s", "prompt.md"]


def counted_setup(experiment, condition):
    """Unconfined, so that it can keep count outside its folder."""
    made = experiment(evaluator={"runtime": "unconfined"}, operators={"mutate": prompts("broken")})
    log = made.write("log", "")
    made.change(target={"setup": ["sh", "-c", f"echo >> {log}; {condition.format(log=log)}"]})
    return made, log


def test_a_setup_that_an_edit_broke_runs_once(experiment):
    made, log = counted_setup(experiment, "! grep broken prompt.md")

    assert made.run().champion.id == "c0"
    assert log.read_text().count("\n") == 2


def test_the_seeds_setup_outlasts_a_passing_failure(experiment):
    made, log = counted_setup(experiment, "test $(wc -l < {log}) -gt 2")

    assert made.run(0).champion.score == 0
    assert log.read_text().count("\n") == 3


@pytest.mark.parametrize(
    "host",
    ["https://search.example/v1", "search.example/v1", "*", "a.example, b.example", "a:99999"],
)
def test_a_network_grant_that_no_host_could_match_is_refused(experiment, host):
    hosts = ["*.Example.com", "[::1]:80", "my_db.:5432", host]
    made = experiment(target={"network": hosts}, operators={"mutate": prompts("")})

    with pytest.raises(rsihub.UsageError, match=rf'target.*network.*"{re.escape(host)}"'):
        rsihub.check(made.recipe)


@pytest.mark.parametrize("is_made", [False, True])
def test_a_program_is_found_on_a_path_from_the_agents_folder(experiment, is_made):
    target = {"command": ["tool"], "env": {"PATH": "bin:${PATH}"}}
    made = experiment(sizes=(1, 1, 1), target=target, operators={"mutate": prompts("")})
    with pytest.raises(rsihub.UsageError, match=r'"tool" of target\.command was not found'):
        rsihub.check(made.recipe)

    made.write(f"agent/{'src' if is_made else 'bin'}/tool", "#!/bin/sh\necho yes").chmod(0o755)
    made.change(target={"setup": ["cp", "-r", "src", "bin"] if is_made else []})

    assert made.run(0).champion.score == 1
