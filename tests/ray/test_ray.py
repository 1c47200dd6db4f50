import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import rsihub
import rsihub_ray
from rsihub.recipe.load import load_recipe
from rsihub.search.preflight import prepare
from rsihub.testing import Fail, prompts


def result(made):
    """The lineage, the sealed comparison, and every trial."""
    with rsihub.open(made.workspace) as run:
        assert run.verify().ok
        trials = sorted((each.id, each.score, each.outcome, each.usd) for each in run.trials)
        return run.candidates, run.status().sealed, trials


def status(made):
    with rsihub.open(made.workspace) as run:
        return run.status()


def on_one_machine(rig, made):
    rig.run(made)
    assert status(made).champion == "c1"
    rig.model.requests.clear()
    return result(made)


def test_a_table_gives_the_result_of_one_machine_with_the_key_kept_on_the_driver(rig):
    alone, made = rig.experiment("sandbox"), rig.experiment()
    expected, used = on_one_machine(rig, alone), set()

    def reply(task):
        used.update(path.parent.name for path in rig.cluster.folder.glob("*/rsihub-node-*"))
        assert not rig.processes("rsihub_ray.node", rig.key)
        return "pong"

    rig.answer(reply)
    rig.run(made)

    assert result(made) == expected
    assert used == {"head", "second"}
    assert status(made).cost == status(alone).cost
    assert {request["model"] for request in rig.model.requests} == {"cheap"}
    assert rig.model.headers[-1]["authorization"] == f"Bearer {rig.key}"
    with rsihub.open(made.workspace) as run:
        assert all(trial.trajectory for trial in run.trials)


@pytest.mark.thorough
def test_a_tasks_own_file_reaches_its_node(rig, experiment):
    splits = ("train", "gate", "sealed")
    made = experiment(
        rows=[{"doc": f"docs/{each}.txt", "expected": each, "split": each} for each in splits],
        files={"agent.sh": """cat "$(echo "$RSIHUB_FILES" | cut -d'"' -f2)" """},
        tasks={"files": "doc"},
        evaluator={"runtime": "ray"},
        operators={"mutate": prompts("")},
    )
    for each in splits:
        made.write(f"docs/{each}.txt", each)

    rig.run(made)

    assert status(made).sealed.seed == 1


@pytest.mark.thorough
def test_container_tasks_survive_a_killed_driver_and_need_no_shared_files(
    docker_api, rig, tmp_path
):
    expected = on_one_machine(rig, rig.container_experiment("docker"))
    made, private = rig.container_experiment(), tmp_path / "private"
    rig.answer(lambda task: "hang")
    with made.start(**rig.env) as driver:
        rig.until(rig.hanging)
        driver.kill()
    rig.wait_until_nothing_is_left()

    rig.answer(lambda task: "pong")
    private.mkdir()  # Only the driver sees the project there.
    view = ["bwrap", "--dev-bind", "/", "/", "--bind", made.folder, private, "--chdir", private]
    command = [*view, sys.executable, "-m", "rsihub", "run", "recipe.toml", "-w", "workspace"]
    subprocess.run(command, env=os.environ | rig.env, check=True, timeout=240)

    assert result(made) == expected


@pytest.mark.thorough
def test_a_killed_node_or_worker_costs_no_score_and_counts_no_trial_twice(rig):
    settings = {"sizes": (2, 12, 4)}
    expected = on_one_machine(rig, rig.experiment("sandbox", **settings))
    made = rig.experiment(**settings)
    with rig.cluster.add("doomed", 1):
        rig.answer(lambda task: "hang")
        with made.start(**rig.env) as driver:
            rig.until(lambda: len(rig.hanging()) == 12)  # Four on each node.
            rig.answer(lambda task: "pong")
            workers = [*rig.on("head", "ray::Pipe"), *rig.on("second", "ray::Pipe")]
            for victim in (*rig.on("doomed", "raylet/raylet"), *workers):
                os.kill(victim, signal.SIGKILL)
            _, stderr = driver.communicate(timeout=240)

    assert driver.returncode == 0, stderr
    assert result(made) == expected


@pytest.mark.thorough
def test_ctrl_c_ends_the_remote_trials_of_which_only_as_many_run_as_fit(rig):
    made = rig.experiment({"use": "ray", "cpus": 1})
    rig.answer(lambda task: "hang")
    with made.start(**rig.env) as driver:
        rig.until(lambda: len(rig.hanging()) == 2)
        driver.send_signal(signal.SIGINT)
        _, stderr = driver.communicate(timeout=240)

    assert (driver.returncode, rig.hanging(), len(rig.model.requests)) == (130, [], 2)
    assert "Traceback" not in stderr


@pytest.mark.thorough
def test_the_clock_leaves_out_the_gateways_waits_and_still_ends_an_agent(rig):
    made = rig.experiment(
        sizes=(1, 2, 1), evaluator={"timeout_s": 3}, experiment={"generations": 0}
    )
    waits = [Fail(429, headers={"retry-after": "4"})]
    rig.answer(lambda task: "hang" if task == "g2" else waits.pop() if waits else "pong")
    rig.run(made)

    with rsihub.open(made.workspace) as run:
        trials = {each.task: each for each in run.trials}
    assert (trials["g1"].score, trials["g2"].outcome) == (1, "timeout")
    assert trials["g1"].seconds > 4


@pytest.mark.thorough
def test_early_stop_and_the_budget_end_remote_trials(rig):
    made = rig.experiment(
        sizes=(1, 4, 1),
        experiment={"generations": 2},
        budget={"usd": 0.4},
        operators={"mutate": prompts("g4", "g1 g2 g3 g4")},
    )
    made.write("agent/prompt.md", "g1 g2 g3")
    seen = Counter()

    def reply(task):
        seen[task] += 1
        if task == "g1" and seen[task] == 2:  # Its failure settles the first child.
            rig.until(rig.hanging)
        if task in ("g2", "g3") and seen[task] == 2:
            return "hang"
        return "again" if task == "g1" and seen[task] > 2 else "pong"

    rig.answer(reply)
    rig.run(made)

    assert not rig.hanging()
    _, stopped, starved = result(made)[0]
    assert (stopped.bound, starved.reason) == (0.75, "budget")
    assert 0.3 < status(made).cost.usd <= 0.4


@pytest.mark.thorough
def test_unfit_nodes_are_refused_by_name_and_the_others_do_the_work(rig, tmp_path):
    older = shutil.copytree(Path(rsihub_ray.__file__).parent, tmp_path / "older" / "rsihub_ray")
    (older / "__init__.py").write_text("", encoding="utf-8")
    made = rig.experiment()
    with (
        rig.cluster.add("older", 4, PYTHONPATH=str(older.parent)),
        rig.cluster.add("bare", 4, RSIHUB_SANDBOX="bubblewrap", PATH="/nowhere"),
    ):
        lines = rig.run(made).stderr.splitlines()

    assert any('"older"' in line and "another version of RSIHub" in line for line in lines)
    assert any('"bare"' in line and "bwrap is not installed" in line for line in lines)
    assert status(made).champion == "c1"


def listening(pids):
    files = (path for pid in pids for path in Path(f"/proc/{pid}/fd").glob("*"))
    sockets = {os.path.basename(os.path.realpath(path)) for path in files}
    tables = (Path("/proc/net", name) for name in ("tcp", "tcp6"))
    rows = [row.split() for table in tables for row in table.read_text("ascii").splitlines()]
    return {row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@pytest.mark.thorough
def test_a_comparison_shares_one_local_ray_that_listens_on_loopback_alone(rig):
    made = rig.experiment(sizes=(1, 1, 1))
    made.change(evaluator={"concurrency": 1})  # So its runs come one after the other.
    env = {"PROVIDER_KEY": rig.key, "MARK": rig.mark}
    nodes, addresses = set(), set()

    def reply(task):
        nodes.update(rig.processes("rsihub_ray.node", rig.mark))
        addresses.update(listening(rig.processes("ray", rig.mark)))
        assert not rig.processes("dashboard/dashboard.py", rig.mark)
        return "pong"

    rig.answer(reply)
    done = made.cli("compare", "recipe.toml", "--seeds", 2, "--json", **env)

    assert done.returncode == 0, done.stderr
    assert [run["sealed"] for run in json.loads(done.stdout)["runs"]] == [1, 1]
    assert len(nodes) == 1
    assert addresses
    assert addresses <= {"0100007F", "0000000000000000FFFF00000100007F"}  # 127.0.0.1


def test_a_driver_without_the_clusters_token_is_told_to_set_it(rig):
    done = rig.experiment().cli(**{**rig.env, "RAY_AUTH_TOKEN": "0" * 64})

    assert done.returncode == 2
    assert "RAY_AUTH_TOKEN that the cluster was started with" in done.stderr


def test_under_uv_run_the_current_folder_is_not_sent_to_the_nodes(tmp_path):
    driver = """
import ray
from ray._private.runtime_env import uv_runtime_env_hook
from rsihub_ray.connection import connect
uv_runtime_env_hook._get_uv_run_cmdline = lambda: ["uv", "run", "--no-project", "rsihub"]
ray.init = lambda *_, **__: print(ray._private.worker._maybe_modify_runtime_env(None, False))
ray.init()
connect("127.0.0.1:9")
"""
    printed = subprocess.check_output([sys.executable, "-c", driver], cwd=tmp_path, timeout=240)

    by_default, ours = printed.decode().splitlines()
    assert ("working_dir" in by_default, ours) == (True, "None")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"address": "ray://head:10001"}, "not the address of a Ray head"),
        ({"address": "head"}, "not the address of a Ray head"),
        ({"inside": "ray"}, "cannot be"),
        ({"inside": {"use": "docker", "agnet": "outside"}}, 'inside has no option "agnet"'),
        ({"cpus": 0}, "cpus"),
        ({"inside": {"use": "harbor", "task_model": "m"}}, "task_model does not reach"),
        ({}, "does not leave the driver"),
    ],
)
def test_a_bad_recipe_is_refused_before_ray_starts(experiment, monkeypatch, settings, message):
    monkeypatch.setenv("KEY", "sk-0123456789abcdef")
    made = experiment(
        evaluator={"runtime": {"use": "ray", **settings}},
        models={"m": {"name": "m", "base_url": "http://127.0.0.1:9/v1", "api_key_env": "KEY"}},
        target={"model": "m", "env": {} if settings else {"OWN": "${KEY}"}},
    )
    with pytest.raises(rsihub.UsageError, match=message):
        made.run()
    assert "ray" not in sys.modules


def test_the_key_that_a_model_has_by_default_does_not_leave_the_driver(experiment, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    made = experiment(
        evaluator={"runtime": "ray"},
        models={"m": {"name": "m"}},
        target={"model": "m", "env": {"OWN": "${OPENAI_API_KEY}"}},
    )
    with pytest.raises(rsihub.UsageError, match="does not leave the driver"):
        prepare(load_recipe(made.recipe))  # Unlike a check, it sends nothing to the provider.

    made.change(models={"m": {"api_key_env": "OTHER"}})
    prepare(load_recipe(made.recipe))
