import pytest

import rsihub
from rsihub.bench import load_recipe
from rsihub.testing import prompts


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"experimnt": {}}, 'no table "experimnt". Did you mean "experiment"?'),
        ({"experiment": {"generatons": 3}}, 'experiment has no option "generatons". Did you mean'),
        ({"experiment": {"generations": 2.9}}, "experiment.generations: must be a whole number"),
        ({"experiment": {"parallel": 0}}, "experiment: 'parallel' must be >= 1"),
        ({"evaluator": {"reuse": "false"}}, "evaluator.reuse: must be true or false"),
        ({"evaluator": {"runtime": "sandbx"}}, 'Did you mean "sandbox"?'),
        ({"budget": {"usd": float("nan")}}, "budget.usd: must be a finite number"),
        ({"budget": {"trials": 3}}, "the seed alone needs 8 trials"),
        ({"surface": {"include": "prompt.md"}}, "surface.include: must be a list"),
        ({"surface": {"within": []}}, 'surface has no option "within"'),
        ({"target": {"command": ["sh", 3]}}, "target.command[1]: must be text"),
        ({"target": {"command": ["no-such-agent"]}}, '"no-such-agent" of target.command'),
        ({"target": {"command": ["sh"], "entry": "a:b"}}, "`command` and `entry` exclude each"),
        ({"target": {"path": "nowhere"}}, "nowhere is not a folder"),
        ({"target": {"model": "solver"}}, "there is no [models.solver] table"),
        ({"target": {"env": {"A": "${NOT_SET_HERE}"}}}, "${NOT_SET_HERE}, which is not set"),
        ({"models": {"m": {"base_url": "x"}}}, 'models.m needs the key "name"'),
        ({"tasks": {"split": {"train": 1, "test": 2}}}, "tasks.split.test: cannot be 'test'"),
        ({"extends": "hill_clim"}, 'Did you mean "hill_climb"?'),
        ({"operators": {"select": "acme.pick"}}, "is not installed. It comes with rsihub-acme."),
        ({"operators": {"select": "core.better"}}, '"core.better" is for gate'),
        ({"operators": {"gate": ["core.better", "core.paired"]}}, "takes one operator"),
        (
            {"operators": {"rollout": {"use": "core.train", "sise": 2}}},
            'operators.rollout has no option "sise". Did you mean "size"?',
        ),
    ],
)
def test_a_bad_recipe_is_refused_with_its_place_and_remedy(experiment, tables, message):
    made = experiment(operators={"mutate": prompts("g1")})
    made.change(**tables)

    with pytest.raises(rsihub.UsageError) as refusal:
        made.run()

    assert str(refusal.value).startswith(f"{made.recipe}: ")
    assert message in str(refusal.value)
    assert not made.workspace.exists()


def test_extends_lays_a_recipe_over_another_and_a_table_without_use_adjusts(experiment):
    made = experiment(extends="hill_climb", operators={"mutate": prompts("g1")})
    child = made.write("child.toml", 'extends = "recipe.toml"\n[operators]\nrollout.size = 2\n')

    operators = rsihub.check(child).recipe.operators

    assert (operators["rollout"][0].name, operators["rollout"][0].instance.size) == (
        "core.train",
        2,
    )
    assert [each.name for each in operators["analyze"]] == ["core.failures"]


def test_a_command_and_a_model_replace_the_entry_and_the_models_below_them(experiment):
    made = experiment(
        target={"entry": "app:answer", "python": "python", "models": ["a", "b"]},
        models={name: {"name": name, "base_url": "http://127.0.0.1:1/v1"} for name in "ab"},
        operators={"mutate": prompts("g1")},
    )
    text = 'extends = "recipe.toml"\n[target]\ncommand = ["sh", "agent.sh"]\nmodel = "b"\n'
    target = load_recipe(made.write("child.toml", text)).target

    assert (target.command, target.tables) == (("sh", "agent.sh"), ("b",))


def test_a_recipe_saved_with_a_byte_order_mark_and_crlf_reads_the_same(experiment):
    made = experiment(operators={"mutate": prompts("g1")})
    clean = rsihub.check(made.recipe).recipe.document
    made.recipe.write_bytes(b"\xef\xbb\xbf" + made.recipe.read_bytes().replace(b"\n", b"\r\n"))

    assert rsihub.check(made.recipe).recipe.document == clean
