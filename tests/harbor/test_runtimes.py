import asyncio
import json
import os
import signal
import subprocess
import time

import pytest

import rsihub
from benchmarks.container_trials import open_trials
from rsihub import InfrastructureError, Outcome
from rsihub.testing import ScriptedModel, shell

pytestmark = pytest.mark.anyio
BASE = "FROM python:3.11-slim-bookworm\n"
REWARD = "/logs/verifier/reward"
WAITS = "touch /waiting; sleep 600"
CALL = """python3 -c '
import os, urllib.request as r
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
print(r.urlopen(r.Request(url, b"{\\"messages\\": []}", headers)).read())'"""


def wait_for(find):
    deadline = time.monotonic() + 200
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


async def run_all(made, *names):
    async with open_trials(made.recipe) as trial:
        return await asyncio.gather(*map(trial, names))


def with_model(tasks, model, runtime="docker", **target):
    models = {"m": {"name": "scripted", "base_url": model.base_url}}
    return tasks.experiment(runtime, {"model": "m", **target}, models=models)


async def test_what_is_not_the_agents_fault_is_never_a_score(tasks, runtime, docker_api):
    tasks.add(
        "build", files={"environment/Dockerfile": f"{BASE}ENV MARK={tasks.mark}\nRUN no-such-tool"}
    )
    tasks.add("missing", f"echo 1 >{REWARD}.txt", "echo assert secret")
    tasks.add("malformed", test=f"echo pass >{REWARD}.txt")
    tasks.add("hung", test="sleep 600", toml="verifier.timeout_sec = 1")
    offline = f"uvx pytest --ctrf /logs/verifier/ctrf.json; echo 0 >{REWARD}.txt"
    in_a_step = {"toml": 'steps = [{name = "a"}]', "files": {"steps/a/instruction.md": "true"}}
    tasks.add("offline", test=offline, **(in_a_step if runtime == "harbor" else {}))
    tasks.add("killed", WAITS)
    tasks.add("killed-later", test=f"echo 0 >{REWARD}.txt; {WAITS}")
    messages = {
        "build": ("building the task's image failed", "no-such-tool"),
        "missing": ("wrote no reward", "RewardFileNotFound"),
        "malformed": ("reward.txt is malformed", None),
        "hung": ("verifier was stopped at its time limit", "VerifierTimeout"),
        "offline": ("tests never ran",) * 2,
        "killed": ("container stopped", None),
        "killed-later": ("container stopped",) * 2,
    }
    # Harbor's trials are slow, so it skips those that would take the same path as another.
    messages = {
        name: text for name, each in messages.items() if (text := each[runtime == "harbor"])
    }
    killed = sum(name.startswith("killed") for name in messages)

    def kill():
        wait_for(lambda: len(tasks.containers(docker_api, having="/waiting")) == killed)
        for container in tasks.containers(docker_api, having="/waiting"):
            docker_api.kill(container)

    made = tasks.experiment(runtime)
    results, _ = await asyncio.gather(run_all(made, *messages), asyncio.to_thread(kill))

    for result, message in zip(results, messages.values(), strict=True):
        assert isinstance(result, InfrastructureError)
        assert message in str(result)
        assert "secret" not in str(result)
    assert not tasks.containers(docker_api)


async def test_the_verifier_decides_however_the_agent_ends(tasks, docker_api):
    tasks.add("crash", "touch /done; echo oops >&2; exit 3")
    tasks.add("flood", "yes")
    late = "(until [ -e /tests ]; do sleep 0.1; done; rm /done) & touch /done; wait"
    test = f"sleep 1; [ -e /done ] && echo 1 >{REWARD}.txt"
    tasks.add("slow", late, test, toml="agent.timeout_sec = 3")

    crash, flood, slow = await run_all(tasks.experiment(), "crash", "flood", "slow")

    assert (crash.outcome, crash.score.value, crash.stderr) == (Outcome.CRASHED, 1, "oops\n")
    assert (flood.outcome, flood.score.value) == (Outcome.CRASHED, 0)
    assert "printing too much" in flood.explanation
    assert len(flood.output) < 2 << 20
    assert (slow.outcome, slow.score.value) == (Outcome.TIMEOUT, 1)
    assert not tasks.containers(docker_api)


@pytest.mark.thorough
async def test_waiting_for_a_processor_is_not_on_the_agents_clock(tasks, docker_api):
    first = min(os.sched_getaffinity(0))
    work = f"taskset -c {first} python3 -Sc 'import time\nwhile time.process_time() < 0.3: pass'"
    tasks.add("starved", f"{work}; touch /done", toml="agent.timeout_sec = 2")
    spin = ["taskset", "-c", str(first), "sh", "-c", "while :; do :; done"]
    others = [subprocess.Popen(spin, start_new_session=True) for _ in range(12)]
    try:
        (starved,) = await run_all(tasks.experiment(), "starved")
    finally:
        for other in others:
            other.kill()
            other.wait()

    assert (starved.outcome, starved.score.value) == (Outcome.FINISHED, 1)


async def test_the_token_ends_before_the_tests_arrive_and_services_stay(tasks, runtime):
    service = f"(until [ -e /tests ]; do echo up; sleep 0.1; done; {CALL} &>/late; touch /end) &"
    test = f"until [ -e /end ]; do sleep 0.1; done; grep -q 401 /late && echo 1 >{REWARD}.txt"
    no_perl = {"environment/Dockerfile": f"{BASE}RUN rm /usr/bin/perl"}
    tasks.add("call", f"ls /tests /solution; {CALL}; {service}", test, files=no_perl)

    with ScriptedModel(["pong"]) as model:
        (result,) = await run_all(with_model(tasks, model, runtime), "call")

    assert "pong" in result.output
    assert result.stderr.count("No such file") == 2
    assert (result.score.value, len(model.requests)) == (1, 1)


async def test_a_container_has_its_tasks_limits_and_the_targets_grants(tasks, docker_api, tmp_path):
    (data := tmp_path / "data").write_text("read")
    script = f"id -un; echo $RSIHUB_WORKDIR $WORD; cat made {data}; echo x >{data}; {CALL}"
    environment = """cpus = 0.5\nmemory_mb = 256\nallow_internet = false\nworkdir = "/srv"
        healthcheck.command = "test -e given" """
    rewards = json.dumps({"reward": 0.5, "style": 1})
    test = f"echo 0 >{REWARD}.txt; echo '{rewards}' >{REWARD}.json; echo the-tests-source"
    files = {"environment/given": ""}
    tasks.add("a", script, test, toml='agent.user = "nobody"', environment=environment, files=files)
    grants = {"env": {"WORD": "env"}, "read": [str(data)], "setup": ["sh", "-c", "echo set >made"]}
    seen = {}

    def inspect(_):
        seen.update(docker_api.inspect_container(*tasks.containers(docker_api))["HostConfig"])
        return "pong"

    with ScriptedModel(inspect) as model:
        (result,) = await run_all(with_model(tasks, model, **grants), "a")

    assert result.output.startswith("nobody\n/srv env\nset\nread")
    assert data.read_text() == "read"
    assert (seen["NanoCpus"], seen["Memory"], seen["NetworkMode"]) == (5e8, 256 << 20, "none")
    assert result.score == rsihub.Score(0.5, "reward: 0.5, style: 1")


@pytest.mark.parametrize(
    ("target", "message"),
    [({"network": ["localhost:1"]}, "target.network"), ({"read": [".."]}, "would show the agent")],
)
def test_a_grant_that_cannot_be_kept_is_refused(tasks, docker_api, target, message):
    with pytest.raises(rsihub.UsageError, match=message):
        rsihub.check(tasks.experiment(target=target).recipe)


def test_check_names_the_cpus_and_the_time_that_a_task_would_not_get(tasks, runtime, caplog):
    tasks.add("large", toml="agent.timeout_sec = 9000", environment="cpus = 4096")

    with pytest.raises(rsihub.UsageError, match="asks for 4096 CPUs"):
        rsihub.check(tasks.experiment(runtime).recipe)

    assert "up to 9000 s" in caplog.text


async def test_an_agent_outside_runs_commands_inside_until_it_ends(tasks, docker_api):
    agent = """if True:
        import json, os, sys, threading, urllib.request
        def run(**body):
            url = os.environ["RSIHUB_EXEC_URL"]
            return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
        threading.Thread(target=run, kwargs={"command": sys.stdin.read()}, daemon=True).start()
        print(run(command="until [ -e /done ]; do sleep 0.1; done; echo hi")["stdout"], end="")
        print(run(command="sleep 60", timeout_s=0.2)["timed_out"], os.path.exists("/done"))
    """
    script = "touch /done; until [ -e /tests ]; do sleep 0.1; done; rm /done"
    tasks.add("a", script, f"sleep 0.5; [ -e /done ] && echo 1 >{REWARD}.txt")
    runtime = {"use": "docker", "agent": "outside"}

    (result,) = await run_all(tasks.experiment(runtime, {"command": ["python3", "-c", agent]}), "a")

    assert (result.output, result.score.value) == ("hi\nTrue False\n", 1)


async def test_an_image_without_the_agents_program_is_not_a_zero(tasks, docker_api):
    (result,) = await run_all(tasks.experiment(target={"command": ["ruby"]}), "spare-0")

    assert "image has no ruby" in str(result)


async def test_a_link_in_a_task_brings_no_file_of_this_machine(tasks, docker_api, tmp_path):
    (own := tmp_path / "own").write_text("private")
    test = f"[ -f /tests/env/given -a ! -e /tests/env/out ] && echo 1 >{REWARD}.txt"
    script = 'cd "$RSIHUB_WORKDIR"; cat out; readlink out gone near'
    tasks.add("a", script, test, files={"environment/given": ""})
    links = {"out": own, "gone": "nowhere", "near": "given", "../tests/env": "../environment"}
    for name, to in links.items():
        (tasks.folder / "a/environment" / name).symlink_to(to)

    (result,) = await run_all(tasks.experiment(), "a")

    assert (result.output, result.score.value) == (f"{own}\nnowhere\ngiven\n", 1)


async def test_editing_a_task_during_a_run_changes_no_score(tasks, docker_api):
    async with open_trials(tasks.experiment().recipe) as trial:
        await trial("spare-0")
        for name in ("spare-0", "spare-1"):
            (tasks.folder / name / "tests/test.sh").write_text(f"echo 0 >{REWARD}.txt")

        assert (await trial("spare-0")).score.value == 1
        with pytest.raises(rsihub.FatalError, match="spare-1: the task changed during the run"):
            await trial("spare-1")


def test_no_container_outlives_an_interrupt_or_the_resume_after_a_kill(tasks, runtime, docker_api):
    for name in "abc":
        tasks.add(name, WAITS)
    made = tasks.experiment(runtime)

    def waiting():
        return set(tasks.containers(docker_api, having="/waiting"))

    with made.start() as first:
        try:
            orphans = wait_for(waiting)
        finally:
            first.kill()
    with made.start() as second:
        try:
            wait_for(lambda: waiting() - orphans)
            assert not waiting() & orphans
        finally:
            second.send_signal(signal.SIGINT)
            second.communicate()

    assert second.returncode == 130
    assert not tasks.containers(docker_api)


def test_an_operator_has_the_agents_set_up_but_no_tests_or_solutions(tasks, docker_api, tmp_path):
    spy = shell(f'(cat {tasks.folder}/*/tests/*; cat "$RSIHUB_EVIDENCE"/trials.jsonl) >prompt.md')
    for name in "abc":
        tasks.add(name, test=f"echo the-tests-source; echo 0 >{REWARD}.txt")
    (data := tmp_path / "data").write_text("")
    target = {"read": [str(data)], "setup": ["sh", "-c", 'cp "$RSIHUB_READ" made']}
    validate = {"use": "core.check", "command": ["cat", "made"]}
    run = tasks.experiment(target=target, operators={"mutate": spy, "validate": validate}).run()

    seen = run.files("c1")["prompt.md"].decode()

    assert run.candidates[1].commit
    assert "reward: 0" in seen
    assert "the-tests-source" not in seen


@pytest.mark.extras
async def test_harbor_serves_steps_and_separate_verifiers(tasks, harbor):
    steps = {
        "steps/one/instruction.md": "touch /done; echo first",
        "steps/two/instruction.md": "rm /done; echo second; exit 3",
        "steps/two/tests/test.sh": f"echo 0 >{REWARD}.txt; echo why >/logs/verifier/feedback.txt",
    }
    tasks.add("steps", toml='steps = [{name = "one"}, {name = "two"}]', files=steps)
    test = f"[ ! -e /done -a -e /logs/artifacts/answer ] && echo 1 >{REWARD}.txt"
    separate = 'verifier.environment_mode = "separate"'
    tasks.add("apart", "touch /done /logs/artifacts/answer", test, toml=separate)

    steps, apart = await run_all(tasks.experiment(harbor), "steps", "apart")

    assert (steps.output, steps.outcome) == ("first\nsecond\n", Outcome.CRASHED)
    assert steps.score == rsihub.Score(0.5, "reward: 0.5\nwhy")
    assert apart.score.value == 1
