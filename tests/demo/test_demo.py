import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import rsihub
import rsihub_demo
from rsihub.testing import ScriptedModel
from rsihub_demo import Endpoint, write_project

RSIHUB = str(Path(sys.executable).with_name("rsihub"))
LOCAL = Endpoint(name="SmolLM2-360M-Instruct", base_url="http://127.0.0.1:1/v1", local=True)


def cli(*arguments, cwd, **env):
    return subprocess.run(
        [RSIHUB, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | env,
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def settings(project):
    return tomllib.loads(project.recipe.read_text(encoding="utf-8"))


def small_project(folder, model, gate, sealed):
    project = write_project(folder, model, generations=1)
    split = f"train = 4, gate = {gate}, sealed = {sealed}"
    edit(project.recipe, "train = 120, gate = 40, sealed = 100", split)
    edit(project.recipe, "search_trials = 30", "search_trials = 12")
    return project


def test_the_real_model_improves_and_the_printed_commands_go_on(tmp_path):
    project = small_project(tmp_path / "rsihub-demo", LOCAL, gate=4, sealed=6)
    edit(project.recipe, "[evaluator]", "[evaluator]\nrepetitions = 1")  # For one sealed look.

    first = cli("demo", "--port", 0, "--json", cwd=tmp_path)

    assert first.returncode == 0, first.stderr
    result = json.loads(first.stdout)
    assert result["state"] == "finished"
    assert result["sealed"]["champion"] > result["sealed"]["seed"]
    assert result["cost"]["usd"] == 0
    assert result["cost"]["output_tokens"] > 0

    serve, run = (shlex.split(line, comments=True)[1:] for line in first.stderr.splitlines()[-2:])
    shutil.rmtree(project.workspace)
    edit(project.recipe, "generations = 1", "generations = 0")
    with subprocess.Popen([RSIHUB, *serve, "--json"], stdout=subprocess.PIPE) as server:
        try:
            served = json.loads(server.stdout.readline())
            second = cli(*run, "--json", cwd=tmp_path)
        finally:
            server.terminate()

    assert served["base_url"] == settings(project)["models"]["solver"]["base_url"]
    assert second.returncode == 0, second.stderr
    assert json.loads(second.stdout)["cost"]["output_tokens"] > 0


def test_another_endpoint_needs_no_download_and_a_second_run_resumes(tmp_path):
    with ScriptedModel(["age_limit"]) as model:
        small_project(tmp_path / "mine", Endpoint(name="big", base_url="old"), gate=2, sealed=2)
        options = ["--base-url", model.base_url, "--model", "big", "--api-key-env", "DEMO_KEY"]
        env = {"DEMO_KEY": "sk-demo-key", "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}

        first = cli("demo", "mine", *options, cwd=tmp_path, **env)
        calls = len(model.requests)
        second = cli("demo", "mine", *options, cwd=tmp_path, **env)

    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert len(model.requests) == calls
    assert model.headers[0]["authorization"] == "Bearer sk-demo-key"
    assert model.requests[0]["model"] == "big"
    assert "max_tokens" not in model.requests[0]
    assert not (tmp_path / "hub").exists()


def test_each_seed_and_model_keeps_its_own_recipe_and_workspace(tmp_path):
    runs = [(LOCAL, 3), (LOCAL, 0), (Endpoint(name="acme/big:1", base_url="http://localhost"), 3)]

    projects = [write_project(tmp_path, model, seed=seed) for model, seed in runs]

    assert [project.workspace.name for project in projects] == [
        "workspace",
        "workspace-seed-0",
        "workspace-acme-big-1-seed-3",
    ]
    assert [settings(project)["experiment"]["seed"] for project in projects] == [3, 0, 3]
    assert [write_project(tmp_path, model, seed=seed) for model, seed in runs] == projects


def test_a_second_run_keeps_the_users_edits(tmp_path):
    project = write_project(tmp_path, LOCAL, generations=9)
    edit(project.recipe, "[operators]", "[operators]  # naïve → 東京")
    (tmp_path / "agent/prompt.md").write_text("Mine.", encoding="utf-8")
    before = project.recipe.read_bytes()

    write_project(tmp_path, LOCAL)

    assert project.recipe.read_bytes() == before
    assert (tmp_path / "agent/prompt.md").read_text(encoding="utf-8") == "Mine."


def test_a_key_does_not_follow_the_model_to_another_endpoint(tmp_path):
    write_project(tmp_path, Endpoint(name="big", base_url="http://a", api_key_env="KEY"))

    project = write_project(tmp_path, Endpoint(name="big", base_url="http://b"))

    assert settings(project)["models"]["solver"] == {"name": "big", "base_url": "http://b"}


def test_the_tasks_come_with_their_credit_and_the_packaged_copy_is_hidden(tmp_path):
    project = write_project(tmp_path, LOCAL)

    [hidden] = map(Path, settings(project)["tasks"]["hide"])
    assert hidden.is_relative_to(Path(rsihub_demo.__file__).parent)
    assert hidden.read_bytes() == (tmp_path / "tasks.jsonl").read_bytes()
    assert "CC BY 4.0" in (tmp_path / "CREDIT.md").read_text(encoding="utf-8")


def test_another_project_is_left_alone(tmp_path):
    (tmp_path / "recipe.toml").write_text("# mine", encoding="utf-8")

    with pytest.raises(rsihub.UsageError, match="another project"):
        write_project(tmp_path, LOCAL)

    assert [path.name for path in tmp_path.iterdir()] == ["recipe.toml"]


@pytest.mark.parametrize("broken", ["[experiment", "[experimnet]"])
def test_a_broken_recipe_is_named_and_kept(tmp_path, broken):
    project = write_project(tmp_path, LOCAL)
    edit(project.recipe, "[experiment]", broken)

    with pytest.raises(rsihub.UsageError, match=r"recipe\.toml: .*Correct it"):
        write_project(tmp_path, LOCAL)

    assert broken in project.recipe.read_text(encoding="utf-8")


def test_a_model_needs_its_endpoint(tmp_path):
    result = cli("demo", "--model", "big", cwd=tmp_path)

    assert result.returncode == 2
    assert "--base-url" in result.stderr
    assert not list(tmp_path.iterdir())


def test_listing_the_command_loads_none_of_the_models_libraries():
    code = "import sys, rsihub_demo.command; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8", timeout=60)

    assert not {"huggingface_hub", "numpy", "tomlkit", "xllamacpp", "attrs"} & set(loaded.split())
