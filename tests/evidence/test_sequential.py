import json
import shutil
import subprocess

import pytest

import rsihub
from benchmarks import sequential
from rsihub.testing import AGENT, prompts
from tests.integrity.test_verify import Forger

KINDS = 'read -r t; grep -qw -e "$t" -e "${t%%-*}" prompt.md && echo yes || echo no\n'
"""It passes any task of a kind that its prompt names."""


def rows(split=None, **counts):
    names = [f"{kind}-{n}" for kind, count in counts.items() for n in range(count)]
    own = {"split": split} if split else {}
    return [{"id": name, "input": name, "expected": "yes", **own} for name in names]


def made_of(experiment, sealed, *edits, **tables):
    every = [*rows("train", t=1), *rows("gate", g=1, h=1), *sealed]
    operators = {"mutate": prompts(*edits)}
    return experiment(files={"agent.sh": KINDS}, rows=every, operators=operators, **tables)


def sealed_trials(run):
    return sum(trial.split == "sealed" for trial in run.trials)


def test_a_deterministic_agent_is_hardly_repeated_and_gets_the_interval_of_one_look(experiment):
    made = made_of(experiment, rows("sealed", a=3, b=17), "g a")
    run = made.run()
    sealed, advice = run.status().sealed, rsihub.report(run).sealed.advice

    assert (sealed.ending, sealed.repetitions, sealed_trials(run)) == ("deterministic", 1, 48)
    assert sealed.interval == pytest.approx(rsihub.paired([0] * 20, [1] * 3 + [0] * 17).interval)
    assert (advice.largest_gain, advice.largest_loss) == (sealed.interval[1], -sealed.interval[0])
    assert advice.tasks > 20
    assert advice.text in made.cli("status", "workspace").stdout
    assert run.verify().problems == ()


def test_a_noisy_agent_is_repeated_while_the_answer_is_open_unless_repetitions_is_set(experiment):
    def run(**evaluator):
        made = made_of(experiment, rows("sealed", a=10), "g a", evaluator=evaluator)
        made.change(tasks={"scorer": "noise.py:jitter"})
        made.write(
            "noise.py",
            """
            import random
            def jitter(task, output):
                return 0.3 + 0.3 * (output == "yes\\n") + random.random() / 100
            """,
        )
        return made.run()

    repeated, fixed = run(), run(repetitions=1)

    assert repeated.status().sealed.repetitions > 1
    assert sealed_trials(repeated) == 20 * repeated.status().sealed.repetitions
    assert (sealed_trials(fixed), fixed.status().sealed.looks) == (20, 1)
    assert (repeated.verify().problems, fixed.verify().problems) == ((), ())


def with_spare_rows(experiment, **tables):
    return experiment(
        files={"agent.sh": KINDS},
        rows=rows(a=40, b=60),
        tasks={"split": {"train": 1, "gate": 12, "sealed": 6}},
        **{"operators": {"mutate": prompts("a", "a b")}, **tables},
    )


def test_unused_rows_settle_what_the_split_cannot_and_a_later_opening_takes_fresh_ones(experiment):
    made = with_spare_rows(experiment)
    assert "19 of 100 rows" in made.cli("check", "recipe.toml").stdout
    run = made.run(1)
    first, used = run.status().sealed, {t.task for t in run.trials if t.split == "sealed"}
    assert (first.verdict, first.ending) == ("improved", "settled")
    assert 6 < first.tasks == len(used) == rsihub.report(run).split("sealed").tasks < 87

    report = rsihub.report(made.run(2))
    assert (report.sealed.verdict, report.sealed.chance) == ("improved", 2)
    assert used.isdisjoint(row.task for row in report.split("sealed").scores)
    assert run.verify(replay=3).problems == ()


def test_unused_rows_that_are_edited_between_openings_leave_a_run_that_verifies(experiment):
    table = [row | {"expected": ["yes", row["id"]]} for row in rows(a=10, b=14)]
    tables = {"tasks": {"split": {"train": 1, "gate": 8, "sealed": 3}}, "rows": table}
    made = experiment(
        files={"agent.sh": KINDS}, operators={"mutate": prompts("a", "a b")}, **tables
    )
    spare = {task.id for task in rsihub.check(made.recipe).spare}
    drawn = spare & {trial.task for trial in made.run(1).trials}
    edited = [row | {"expected": row["expected"] + ["y"] * (row["id"] in drawn)} for row in table]
    made.write("tasks.jsonl", "".join(f"{json.dumps(row)}\n" for row in edited))
    run = made.run(2)

    assert drawn
    assert (run.status().sealed.opened, run.verify().problems) == (2, ())


def test_the_budget_ends_the_looks_and_more_of_it_takes_them_up_again(experiment):
    made = with_spare_rows(experiment, budget={"trials": 12 + 13 + 12})
    run = made.run(1)
    assert (run.status().sealed.ending, run.status().sealed.tasks) == ("budget", 6)
    assert "Raise it by about" in rsihub.report(run).sealed.advice.text
    assert run.verify().problems == ()

    made.change(budget={"trials": 300})
    assert (made.run(1).status().sealed.verdict, run.status().sealed.opened) == ("improved", 2)


def test_each_further_opening_must_clear_a_higher_bar_also_after_start_from(experiment):
    made = made_of(experiment, rows("sealed", a=7, b=13), "g a", "g h a")
    run = made.run(1)
    first, second = run.status().sealed, made.run(2).status().sealed
    assert (first.verdict, second.champion) == ("improved", first.champion)
    assert second.interval[0] < first.interval[0]

    made.change(experiment={"start_from": "workspace", "generations": 1})
    made.change(
        operators={"mutate": prompts("g h a b"), "gate": "core.complete", "record": "n.py:N"}
    )
    made.write(
        "n.py",
        """
        import attrs, rsihub
        @attrs.frozen
        class N:
            @rsihub.hookimpl
            def rsihub_record(self, ctx):
                return rsihub.Annotations(nominate=ctx.candidate.id)
        """,
    )
    assert rsihub.report(rsihub.run(made.recipe, made.folder / "next")).sealed.chance == 3


@pytest.mark.parametrize(
    "change",
    [{"ending": "settled"}, {"looks": 2}, {"schedule": {"size": 8, "rows": 8, "chance": 2}}],
)
def test_verify_works_each_stop_out_again(experiment, change):
    made = made_of(experiment, rows("sealed", a=3, b=5), "g a")
    made.run()
    forger = Forger(made.workspace)
    forger.find("Compared").update(change)

    assert "the sealed result" in forger.save().verify().problems[0]


def splits_of(run):
    return {task.input: split for split, part in run.tasks.items() for task in part}


def test_a_row_keeps_its_split_when_the_table_grows_and_its_answers_are_reused(experiment):
    made = experiment(
        rows=rows(a=20),
        tasks={"split": {"train": 0.4, "gate": 0.3, "sealed": 0.3}},
        experiment={"generations": 0},
        operators={"mutate": prompts("x")},
    )
    before = splits_of(made.run())
    grown = [*rows(b=10), *rows(a=20)]
    grown[-1]["expected"] = "no"
    made.write("tasks.jsonl", "".join(f"{json.dumps(row | {'id': None})}\n" for row in grown))
    made.change(experiment={"start_from": "workspace", "seed": 5})
    run = rsihub.run(made.recipe, made.folder / "next")

    assert before.items() < splits_of(run).items()
    assert [len(run.tasks[split]) for split in rsihub.Split] == [12, 9, 9]
    assert run.status().trials.reused == 6


@pytest.mark.parametrize("seed", range(5))
def test_every_split_has_its_share_of_each_class(experiment, seed):
    sizes = {"billing": 150, "bugs": 40, "sales": 7, "legal": 3}
    table = [{"input": f"{c} {n}", "expected": c} for c, size in sizes.items() for n in range(size)]
    tasks = {"split": {"train": 20, "gate": 20, "sealed": 20}, "split_seed": seed}
    plan = rsihub.check(
        experiment(rows=table, tasks=tasks, operators={"mutate": prompts("x")}).recipe
    )

    for part in plan.tasks.values():
        labels = [task.expected for task in part]
        assert (len(labels), set(labels)) == (20, set(sizes))
        assert 12 <= labels.count("billing") <= 15


def test_a_field_names_its_class_in_any_letter_case_as_it_is_scored(experiment):
    table = [
        {"input": f"{split}{n}", "Team": team, "Priority": "high", "split": split}
        for split in ("train", "gate", "sealed")
        for n, team in enumerate(["bugs", "billing"] * (2 if split == "sealed" else 1))
    ]
    made = experiment(
        rows=table,
        files={"agent.sh": "cat prompt.md", "prompt.md": '{"team": "bugs", "priority": "low"}'},
        tasks={"metric": "balanced", "expected": ["Team", "Priority"]},
        operators={"mutate": prompts('{"team": "bugs", "priority": "high"}')},
    )
    found = rsihub.report(made.run())

    assert (found.sealed.seed, found.sealed.champion) == pytest.approx((1 / 3, 2 / 3))


def test_an_empty_object_is_a_class_like_any_other(experiment):
    answers = {"train": [{"a": 1}], "gate": [{"a": 2}], "sealed": [{"a": 1}, {"a": 2}] * 2 + [{}]}
    table = [
        {"input": f"{split}{n}", "expected": answer, "split": split}
        for split, part in answers.items()
        for n, answer in enumerate(part)
    ]
    made = experiment(
        rows=table,
        files={"agent.sh": """echo '{"a": 1}'"""},
        tasks={"scorer": "json"},
        operators={"mutate": prompts("x")},
    )

    assert "{}" in [each.label for each in rsihub.report(made.run(0)).breakdown.classes]


@pytest.mark.parametrize(
    ("metric", "before", "after"),
    [("mean", 0.8, 0.9), ("balanced", 1 / 3, 2 / 3), ("macro_f1", 8 / 27, (1 + 2 / 3) / 3)],
)
def test_classes_are_reported_and_the_verdict_is_on_the_metric(experiment, metric, before, after):
    labels = {"train": ["bugs"], "gate": ["bugs"], "sealed": ["billing"] * 8 + ["bugs", "sales"]}
    table = [
        {"input": f"{label}-{split}{n}", "expected": label, "split": split}
        for split, part in labels.items()
        for n, label in enumerate(part)
    ]
    agent = "read -r t; case $t in billing*) echo billing;; *) cat prompt.md;; esac"
    made = experiment(
        rows=table,
        files={"agent.sh": agent, "prompt.md": "billing"},
        tasks={"metric": metric},
        operators={"mutate": prompts("bugs")},
    )
    run = made.run()
    found = rsihub.report(run)

    assert (found.sealed.seed, found.sealed.champion) == pytest.approx((before, after))
    assert found.sealed.interval[0] < found.sealed.mean == pytest.approx(after - before)
    assert [(it.label, it.recall) for it in found.breakdown.classes][1] == ("bugs", (0, 1))
    worst = found.breakdown.confusions[0]
    assert (worst.expected, worst.answered, worst.tasks) == ("sales", "bugs", (0, 1))
    assert (found.breakdown.majority, run.verify().problems) == (0.8, ())


def test_the_rule_keeps_its_error_rate_and_beats_one_look():
    null = sequential.simulate("test", sequential.real(0), 50, runs=150)
    gain = sequential.simulate("test", sequential.real(0.1), 89, runs=100)

    assert (null.improved <= 0.04, null.cost < 3) == (True, True)
    assert gain.improved > gain.one_look + 0.1


@pytest.fixture
def two(experiment):
    made = made_of(experiment, rows("sealed", a=10, b=2), "g a")
    made.write("better/agent.sh", KINDS)
    made.write("better/prompt.md", "a")
    return made


def test_ab_runs_two_folders_afresh_each_time_and_is_a_check(two):
    def ab(*words):
        return two.cli("ab", *words, "--recipe", "recipe.toml")

    first, again = (json.loads(ab("agent", "better", "--json").stdout) for _ in range(2))
    assert (first["a"], first["b"], first["tasks"]) == (0, pytest.approx(10 / 12), 12)
    assert (first["verdict"], len(first["won"]), first["lost"]) == ("improved", 10, [])
    assert 24 <= first["trials"] == again["trials"] <= 28

    worse = ab("better", "agent", "--require", "not-worse")
    assert (worse.returncode, "| a-3 | lost |" in worse.stdout) == (3, True)
    assert ab("agent", "better", "--require", "improved").returncode == 0
    assert ab("agent", "agent", "--require", "improved").returncode == 3
    assert ab("agent", "agent", "--require", "not-worse").returncode == 0
    missing = ab("agent", "nowhere")
    assert (missing.returncode, "no git revision" in missing.stderr) == (2, True)


def test_ab_takes_git_revisions_and_runs_but_no_task_that_a_run_has_seen(two):
    def git(*words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *words], cwd=two.folder, check=True, capture_output=True)

    run = two.run()
    git("init")
    git("add", "agent")
    git("commit", "-m", "first")
    two.write("agent/prompt.md", "b")
    git("commit", "-am", "second")

    result = rsihub.ab("HEAD~1", "HEAD", recipe=two.recipe)
    assert ([each.task for each in result.won], result.verdict) == (["b-0", "b-1"], "inconclusive")
    assert rsihub.ab("HEAD@{now}", "HEAD", recipe=two.recipe).trials == 0
    assert rsihub.ab(run.folder, run.folder, recipe=two.recipe).trials == 0
    assert rsihub.ab("HEAD~1", run.folder, recipe=two.recipe).b == pytest.approx(10 / 12)
    assert run.status().sealed.opened == 2
    with pytest.raises(rsihub.UsageError, match="could prove nothing"):
        rsihub.ab("HEAD", run.folder, recipe=two.recipe, split="all")


def test_ab_of_two_agents_that_cannot_run_passes_no_check(two):
    for name in ("agent", "better"):
        two.write(f"{name}/agent.sh", f"echo {name} is broken >&2; exit 1; {AGENT}")

    with pytest.raises(rsihub.FatalError, match="is broken"):
        rsihub.ab(
            two.folder / "agent",
            two.folder / "better",
            recipe=two.recipe,
            require="not-worse",
            margin=0.5,
        )


def test_ab_proves_nothing_against_an_a_that_cannot_run(two):
    two.write("checkout/agent/agent.sh", KINDS)
    wrong, better = two.folder / "checkout", two.folder / "better"
    for _ in range(2):
        with pytest.raises(rsihub.FatalError, match=r"A \(.*checkout\) gave no answer"):
            rsihub.ab(wrong, better, recipe=two.recipe, require="improved")
    with pytest.raises(rsihub.UsageError, match="is empty"):
        rsihub.ab("", better, recipe=two.recipe)

    assert rsihub.ab(better, wrong, recipe=two.recipe).verdict == "worse"


def test_ab_says_what_a_check_that_is_still_open_would_take(two):
    def ab():
        sides = two.folder / "better", two.folder / "alike"
        return rsihub.ab(*sides, recipe=two.recipe, require="not-worse", margin=0.05)

    two.write("alike/agent.sh", KINDS)
    two.write("alike/prompt.md", "a z")
    two.change(budget={"trials": 20})
    with pytest.raises(rsihub.RSIHubError, match="at least trials = 24"):
        ab()
    two.change(budget={"trials": 24})
    assert "The budget ended" in ab().advice.text

    two.change(budget={"trials": 100})
    result = ab()
    assert (result.met, "fresh tasks would settle it" in result.advice.text) == (False, True)
    assert rsihub.paired(*[[1] * result.advice.tasks] * 2).interval[0] > -0.05


def test_ab_gives_a_run_the_same_chance_after_an_interruption(two):
    def interval(workspace):
        sides = two.folder / "agent", two.folder / workspace
        return rsihub.ab(*sides, recipe=two.recipe).interval

    shutil.copytree(two.run().folder, two.folder / "copy")
    straight = interval("copy")
    two.change(budget={"trials": 20})
    with pytest.raises(rsihub.RSIHubError, match="budget reached"):
        interval("workspace")
    two.change(budget={"trials": 100})

    assert interval("workspace") == straight


def commit_all(folder, *paths):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "--force", *paths], ["commit", "-m", "all"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def test_ab_gives_a_revision_the_tracked_files_that_a_rule_would_ignore(two):
    two.write("agent/.gitignore", "*.md\n")
    two.write("agent/prompt.md", "a")
    commit_all(two.folder, "agent")

    assert rsihub.ab("HEAD", two.folder / "agent", recipe=two.recipe).trials == 0


@pytest.mark.parametrize("kind", ["submodule", "Git LFS"])
def test_ab_refuses_a_revision_that_only_points_at_some_of_its_files(two, kind):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    two.write("agent/lib/index", pointer if kind == "Git LFS" else "")
    if kind == "submodule":
        commit_all(two.folder / "agent/lib", "index")
    commit_all(two.folder, "agent")

    with pytest.raises(rsihub.UsageError, match=f"lib.*{kind}"):
        rsihub.ab("HEAD", two.folder / "better", recipe=two.recipe)
