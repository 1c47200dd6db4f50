import json
import shutil

import pytest
from click.testing import CliRunner

import rsihub
from rsihub.cli import main
from rsihub.recipe.load import load_recipe
from rsihub.tasks import load_tasks
from rsihub_harbor.config import read_config
from rsihub_harbor.rewards import read_rewards

REVISION = "0123456789" * 4
PASSES_KEY = "services: {main: {environment: [OPENAI_API_KEY]}}"


def cli(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def loaded(recipe):
    parts = load_tasks(load_recipe(recipe).tasks, seed=0)
    return {task.id: task for part in parts.values() for task in part}


@pytest.fixture(autouse=True)
def no_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


def test_tasks_are_listed_without_docker_and_without_canaries(tasks):
    text = "\ufeff<!-- the CANARY guid -->\r\n# canary\r\n\r\nDo it.\r\n"
    tasks.add("saved-on-windows", files={"instruction.md": text})

    listed = json.loads(cli("tasks", "list", tasks.experiment().recipe, "--json").stdout)

    assert {each["split"] for each in listed} == {"train", "gate", "sealed"}
    assert [each["input"] for each in listed if each["id"] == "saved-on-windows"] == ["Do it.\n"]


def test_old_and_new_forms_of_task_toml_mean_the_same(tasks):
    old = 'memory = "2G"\nstorage = "512m"\nallow_internet = false\ncpus = "2"\nnews = 1'
    new = 'memory_mb = 2048\nstorage_mb = 512\nnetwork_mode = "no-network"\ncpus = 2.0'
    tasks.add("old", toml='version = "1.0"\nagent.user = 1000', environment=old)
    tasks.add("new", toml='task.name = "a/b"\nagent.user = "1000"', environment=new)

    assert read_config(tasks.folder / "old") == read_config(tasks.folder / "new")


def test_a_tasks_identity_is_its_contents_wherever_it_lies(tasks):
    recipe = tasks.experiment().recipe
    for name in ("copy", "edited", "executable"):
        shutil.copytree(tasks.folder / "spare-0", tasks.folder / name)
    (tasks.folder / "edited/tests/helper.sh").touch()
    (tasks.folder / "executable/tests/test.sh").chmod(0o755)

    digests = {name: task.digest for name, task in loaded(recipe).items()}

    assert digests["copy"] == digests["spare-0"]
    assert len({digests[name] for name in ("copy", "edited", "executable")}) == 3


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"toml": "agent = ["}, "task.toml"),
        ({"toml": 'agent.timeout_sec = "soon"'}, "agent.timeout_sec"),
        ({"environment": 'memory = "lots"'}, 'such as "2G"'),
        ({"files": {"environment/docker-compose.yaml": ""}}, 'Compose.*"harbor"'),
        ({"toml": 'verifier.environment_mode = "separate"'}, 'separate verifier.*"harbor"'),
        ({"toml": 'steps = [{name = "a"}]', "files": {"steps/a/instruction.md": ""}}, "steps"),
        ({"environment": 'mcp_servers = [{name = "a", url = "u"}]'}, 'MCP.*"harbor"'),
        ({"environment": 'network_mode = "allowlist"'}, 'allowlist.*"harbor"'),
        ({"toml": 'agent.network_mode = "no-network"'}, "no-network and public"),
        ({"environment": "gpus = 1"}, "GPUs"),
        ({"files": {"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}}, "Windows line ends"),
        ({"files": {"environment/Dockerfile": "FROM a\nRUN <<EOF\nEOF"}}, "BuildKit"),
        ({"environment": 'env.A = "${NOT_SET_ANYWHERE}"'}, "NOT_SET_ANYWHERE.*not set"),
        (
            {
                "toml": 'steps = [{name = "a", verifier.env.A = "${NOT_SET_ANYWHERE}"}]',
                "files": {"steps/a/instruction.md": ""},
            },
            "NOT_SET_ANYWHERE.*not set",
        ),
        (
            {"files": {"environment/docker-compose.yaml": PASSES_KEY}},
            "yaml would hand your OPENAI_API_KEY to the agent",
        ),
        ({"environment": 'env.A = "${OPENAI_API_KEY}"'}, "hand your OPENAI_API_KEY to the agent"),
    ],
)
def test_check_names_what_a_task_needs(tasks, monkeypatch, task, message):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-this-test")
    tasks.add("odd", **task)

    with pytest.raises(rsihub.UsageError, match=f"odd.*{message}"):
        rsihub.check(tasks.experiment().recipe)


def test_a_verifier_with_no_reward_is_told_where_to_write_one():
    with pytest.raises(rsihub.InfrastructureError, match=r"/logs/verifier.*exit status"):
        read_rewards({})


def test_a_link_out_of_a_task_is_refused(tasks):
    recipe = tasks.experiment().recipe
    (tasks.folder / "spare-0/tests/shared").symlink_to("../../spare-1/tests")

    with pytest.raises(rsihub.UsageError, match="link that leaves its task"):
        loaded(recipe)


def test_no_daemon_is_a_usage_error_with_a_remedy(tasks):
    result = cli("check", tasks.experiment().recipe)

    assert result.exit_code == 2
    assert "no Docker daemon answers" in result.stderr


def test_a_benchmark_is_pinned_and_runs_with_any_method(tasks, tmp_path):
    for number in range(89):
        tasks.add(f"task-{number}")
    project = tmp_path / "project"
    cli("init", project, "--template", "miniswe", "--method", "gepa")

    assert not cli("harbor", "download", "terminal_bench_2", project, "--from", tmp_path).exit_code

    recipe = load_recipe(project / "terminal_bench_2.toml")
    assert [len(part) for part in load_tasks(recipe.tasks, seed=0).values()] == [50, 19, 20]
    assert recipe.operators["select"][0].name.startswith("gepa.")
    assert recipe.evaluator.runtime.instance.agent == "outside"
    (project / "terminal_bench_2/task-7/tests/test.sh").write_text("true")
    with pytest.raises(rsihub.UsageError, match=r"pins other contents.*task-7"):
        loaded(recipe.path)


def test_tau3_pins_its_grader_and_customer_and_keeps_the_agent_out(tasks, tmp_path):
    clone = "FROM a\nRUN git clone --depth 1 \\\n  https://host/tau2-bench.git /opt/t && make\n"
    customer = 'env.TAU2_USER_MODEL = "${TAU2_USER_MODEL:-other}"'
    for name in ["airline-1", *(f"tau3-banking_knowledge-{number}" for number in range(97))]:
        tasks.add(name, environment=customer, files={"environment/Dockerfile": clone})
    project = tmp_path / "project"
    cli("init", project, "--template", "codex")
    options = ("--from", tasks.folder, "--tau2-revision", REVISION)

    assert not cli("harbor", "download", "tau3_banking", project, *options).exit_code

    recipe = load_recipe(project / "tau3_banking.toml")
    task = project / "tau3_banking/tau3-banking_knowledge-0"
    assert [len(part) for part in load_tasks(recipe.tasks, seed=0).values()] == [50, 20, 27]
    assert not recipe.evaluator.runtime.instance.shell
    assert read_config(task).environment.env["TAU2_USER_MODEL"] == "gpt-5.2"
    assert recipe.models[recipe.evaluator.runtime.instance.task_model].name == "gpt-5.2"
    assert f"git -C /opt/t fetch origin {REVISION}" in (task / "environment/Dockerfile").read_text()
