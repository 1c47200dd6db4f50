import json

import pytest

import rsihub
from rsihub import Reason
from rsihub.testing import ScriptedModel, prompts

SLOTS = ["select", "rollout", "analyze", "mutate", "validate", "novelty", "screen", "gate"]
SLOTS += ["record", "reflect"]
HEAD = "import attrs, logging, rsihub\n"


def wrapper(slot, indent=""):
    lines = [
        "@rsihub.hookimpl(wrapper=True)",
        f"def rsihub_{slot}({'self, ' if indent else ''}ctx):",
        f"    print('before {slot}')",
        "    result = yield",
        "    logging.getLogger('mine').info('after %s', type(result).__name__)",
        "    return result",
    ]
    return "".join(f"{indent}{line}\n" for line in lines)


def with_file(experiment, source, /, **tables):
    tables = {"plugins": ["local.py"], "operators": {"mutate": prompts("g1")}, **tables}
    made = experiment(sizes=(1, 2, 1), **tables)
    made.write("local.py", HEAD + source)
    return made


def test_a_files_wrappers_run_around_every_slot_and_show_has_what_they_printed(experiment):
    made = with_file(experiment, "".join(map(wrapper, SLOTS)))
    run = made.run()

    printed = {step.hook: step.printed for step in run.show("c1").steps}
    assert [printed[slot].splitlines()[0] for slot in SLOTS] == [f"before {s}" for s in SLOTS]
    assert (run.champion.id, run.verify().ok) == ("c1", True)
    assert "INFO mine: after Mutation" in made.cli("show", "workspace", "c1").stdout


def test_an_operator_can_wrap_and_change_another_slots_result(experiment):
    source = """
@attrs.frozen
class Veto:
    word: str

    @rsihub.hookimpl(wrapper=True)
    def rsihub_gate(self, ctx):
        return rsihub.Decision(False, f"{self.word} {(yield).accept}")
"""
    gate = [{"use": "local.py:Veto", "word": "overruled"}, "core.better"]
    operators = {"mutate": prompts("g1"), "gate": gate}
    child = with_file(experiment, source, plugins=[], operators=operators).run().candidates[1]

    assert (child.status, child.detail) == ("rejected", "overruled True")


def test_a_files_plain_hooks_join_a_slot_or_are_asked_first(experiment):
    source = """
@rsihub.hookimpl
def rsihub_mutate(ctx):
    if ctx.generation == 2:
        (ctx.workdir / "prompt.md").write_text("g2")
        return rsihub.Mutation()

@rsihub.hookimpl
def rsihub_validate(ctx):
    if ctx.generation == 1:
        return rsihub.Verdict.reject("not the first")
"""
    run = with_file(experiment, source).run(2)

    assert (run.candidates[1].reason, run.files()["prompt.md"]) == (Reason.INVALID, b"g2")


def test_a_hook_may_have_another_name_than_its_spec(experiment):
    source = """
@rsihub.hookimpl(specname="rsihub_validate")
def rsihub_veto(ctx):
    return rsihub.Verdict.reject("never")
"""
    assert with_file(experiment, source).run().candidates[1].reason is Reason.INVALID


def test_a_scorer_keeps_its_own_third_parameter_and_its_prints_stay_out_of_json(experiment):
    source = """
def lenient(task, output, always=False):
    print("scoring")
    return bool(always) or output.strip() == task.expected
"""
    done = with_file(experiment, source, tasks={"scorer": "lenient"}).cli(
        "run", "recipe.toml", "--json"
    )

    assert [each["score"] for each in json.loads(done.stdout)["candidates"]] == [0, 0.5]
    assert "scoring" in done.stderr


def test_what_an_operator_does_to_a_trial_reaches_no_other(experiment):
    source = """
@rsihub.hookimpl
def rsihub_analyze(ctx):
    print(ctx.rollout.trials[0].written.pop("log.txt", None))
"""
    files = {"agent.sh": "printf seen > log.txt; echo no"}
    run = with_file(experiment, source, files=files).run(2)

    for name in ("c1", "c2"):
        assert "seen\n" in [step.printed for step in run.show(name).steps]


def test_a_file_gives_a_scorer_a_source_and_an_observer_with_imports_from_beside_it(experiment):
    source = """
from helpers.words import YES
import helpers.words

def agrees(task, output):
    return rsihub.Score(float(output.strip() == YES), metrics={"length": len(output)})

class Lines:
    def accepts(self, path):
        return path.suffix == ".lines"

    def read(self, table):
        rows = map(str.split, table.path.read_text().splitlines())
        return [rsihub.Task(id=n, input=n, expected=helpers.words.YES, split=s) for n, s in rows]

class Counts:
    seen = 0

    def open(self, run):
        self.path = run.folder / f"{YES}.txt"
        return self

    def take(self, entry):
        self.path.write_text(type(entry.event).__name__)
"""
    tasks = {"path": "tasks.lines", "scorer": "agrees"}
    made = with_file(experiment, source, tasks=tasks, observers=[{"use": "local.py:Counts"}])
    made.write("helpers/words.py", "YES = 'yes'")
    made.write("tasks.lines", "t1 train\ng1 gate\ns1 sealed\n")
    run = made.run()

    assert (run.champion.score, run.trials[0].metrics) == (1, {"length": 3})
    assert (made.workspace / "yes.txt").read_text(encoding="utf-8") == "Stopped"
    made.write("helpers/words.py", "YES = 'yes'  # mended")
    with pytest.raises(rsihub.UsageError, match=r"tasks\.scorer was"):
        made.run()


def test_a_plain_scorer_can_call_a_model_and_is_hidden_from_the_agent(experiment):
    source = """
@attrs.frozen
class Asks:
    model: str

    def score(self, task, output, ctx):
        reply = ctx.chat([{"role": "user", "content": output}], model=self.model)
        return float(reply.text), output
"""
    with ScriptedModel(["0.5"]) as model:
        made = with_file(
            experiment,
            source,
            tasks={"scorer": {"use": "local.py:Asks", "model": "judge"}},
            models={"judge": {"name": "j", "base_url": model.base_url}},
            target={"read": ["."]},
        )
        made.write("agent/agent.sh", f"cat {made.folder}/local.py; echo done")
        trial = made.run(0).show("seed").trials[0]

    assert (trial.score, trial.feedback) == (0.5, "done\n")


def test_verify_runs_no_file_that_a_stored_recipe_names(experiment):
    source = "open('ran', 'w')\ndef one(task, output): return 1\n"
    made = with_file(experiment, source, tasks={"scorer": "local.py:one"})
    assert made.cli().returncode == 0
    (made.folder / "ran").unlink()

    assert json.loads(made.cli("verify", "workspace", "--json").stdout)["ok"]
    assert not (made.folder / "ran").exists()


SCORER = "class S:\n    def score(self, task, output): ...\n"
SOURCE = """
class Own:
    def accepts(self, path): return True
    def read(self, table):
        rows = zip("abc", rsihub.Split)
        return [rsihub.Task(id=n, input=n, expected="many", split=s) for n, s in rows]
"""


@pytest.mark.parametrize(
    ("source", "tables", "complaint"),
    [
        ("def rsihub_gate(ctx): pass", {}, "not marked"),
        ("@rsihub.hookimpl\ndef rsihub_gat(ctx): pass", {}, "rsihub_gat"),
        ("@rsihub.hookimpl\ndef rsihub_gate(context): pass", {}, "context"),
        ("@rsihub.hookimpl\ndef rsihub_gate(ctx): yield", {}, "wrapper=True"),
        ("@rsihub.hookimpl\nasync def rsihub_gate(ctx): pass", {}, "async"),
        ("@rsihub.hookimpl(wrapper=True)\ndef rsihub_gate(ctx): pass", {}, "generator"),
        ("@rsihub.hookimpl\ndef rsihub_check(ctx): yield 'too small'", {}, "too small"),
        ("@rsihub.hookimpl\ndef rsihub_gate(*, ctx): pass", {}, "by position"),
        ("@rsihub.hookimpl(specname='rsihub_gate')\ndef mine(ctx): pass", {}, "named rsihub_"),
        ("def one(task, output): yield 1", {"tasks": {"scorer": "one"}}, "not yield"),
        (wrapper("search"), {}, "never calls"),
        (f"class W:\n{wrapper('gate', '    ')}", {"operators": {"gate": "W"}}, "beside its"),
        ("def one(output): return 1", {"tasks": {"scorer": "one"}}, "a scorer needs"),
        (f"{SCORER}    def right_answer(self): ...", {"tasks": {"scorer": "S"}}, "right_answer"),
        (f"{SCORER}    def check(self, task): 1 / 0", {"tasks": {"scorer": "S"}}, "line 1: .*Zero"),
        (SOURCE, {"tasks": {"scorer": "number"}}, 'task "a": .* is not one number'),
        ("class O: pass", {"observers": ["local.py:O"]}, r"open\(self, run\)"),
        ("class S:\n    def accepts(self, path): pass", {}, r"read\(self, table\)"),
        ("import missing_module", {}, "line 2"),
    ],
)
def test_check_refuses_a_plugin_of_the_wrong_shape(experiment, source, tables, complaint):
    with pytest.raises(rsihub.UsageError, match=complaint):
        rsihub.check(with_file(experiment, source, **tables).recipe)


def test_the_same_file_in_two_projects_reads_what_lies_beside_each(experiment):
    def score(worth):
        made = experiment(
            sizes=(1, 1, 1), tasks={"scorer": "s.py:worth"}, operators={"mutate": prompts("x")}
        )
        made.write("worth.txt", worth)
        made.write(
            "s.py",
            """
            from pathlib import Path
            def worth(task, output):
                return float(Path(__file__).with_name("worth.txt").read_text())
            """,
        )
        return made.run(0).champion.score

    assert (score("0.25"), score("0.75")) == (0.25, 0.75)
