import subprocess
import sys
from pathlib import Path

import pytest

import rsihub
from rsihub.testing import ScriptedModel

ROOT = Path(__file__).parents[2]


@pytest.mark.thorough
def test_one_method_runs_alone_and_another_is_named_by_its_distribution(experiment, tmp_path):
    uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True, timeout=60)
    install = ["pip", "install", "--python", venv, "--constraint", "constraints.txt"]
    subprocess.run(
        [*uv, *install, "./rsihub-core", "./plugins/gepa"], cwd=ROOT, check=True, timeout=200
    )

    def cli(*words):
        command = [venv / "bin" / "rsihub", *words]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=200)

    with ScriptedModel(["t1 g1"]) as model:
        models = {"mutator": {"name": "scripted", "base_url": model.base_url}}
        made = experiment(extends="gepa", sizes=(1, 1, 1), models=models)
        done = cli("run", made.recipe, "--workspace", made.workspace)
    assert done.returncode == 0, done.stderr
    assert rsihub.open(made.workspace).champion.id == "c1"

    for tables, missing in [
        ({"extends": "gepa", "operators": {"analyze": "ahe.debugger"}}, "rsihub-ahe"),
        ({"extends": "meta_harness"}, "rsihub-meta-harness"),
    ]:
        refused = cli("check", experiment(**tables).recipe)
        assert refused.returncode != 0
        assert f"is not installed. It comes with {missing}." in refused.stderr
