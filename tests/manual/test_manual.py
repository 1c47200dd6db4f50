"""The manual's code blocks, taken from the pages themselves."""

import ast
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
import tomli_w
from markdown_it import MarkdownIt

import rsihub
from rsihub.cli.group import main
from rsihub.jobs.design import read_design
from rsihub.recipe.document import overlay, read_document
from rsihub.recipe.load import load_recipe
from rsihub.testing import ScriptedModel, prompts

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
RUN = re.compile(r"cd |rsihub (?!view|drive|approve)")
"""The other lines install things, start servers or wait for someone."""
PROMPT = "Answer billing."


def blocks(page):
    """Each block's language, the file that its title names, and its text."""
    for token in MarkdownIt().parse((ROOT / page).read_text(encoding="utf-8")):
        if token.type == "fence":
            language, _, title = token.info.partition(" title=")
            yield language, title.strip('"'), token.content


def reply(body):
    first = body["messages"][0]
    if first["role"] == "system" and len(first["content"]) < 600:
        return "billing" if PROMPT in first["content"] else "Happy to help."
    return f"```\n{PROMPT}\n```"


class Reader:
    """Follows a page in a folder. Recipes are made small, and pointed at the scripted model."""

    def __init__(self, folder, model):
        self.generations = 1
        self.root = self.folder = folder
        self.model = model
        self.output = ""

    def follow(self, page):
        for language, title, text in blocks(page):
            if title:
                (self.folder / title).write_text(text, encoding="utf-8")
            elif language == "python":
                self.shell(shlex.join(["python", "-c", text]))
            elif language == "sh":
                for line in filter(RUN.match, text.splitlines()):
                    self.shell(line.replace(" DIR", " my-run").replace(" RECIPE", " recipe.toml"))

    def shell(self, line):
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return
        for recipe in self.root.rglob("*.toml"):
            self._shrink(recipe)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "-c", line],
            cwd=self.folder,
            env=os.environ | {"PATH": path, "OPENAI_API_KEY": "scripted"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        print(f"$ {line}\n{done.stderr}{done.stdout}")
        self.output += done.stdout

    def _shrink(self, recipe):
        document = tomllib.loads(recipe.read_text(encoding="utf-8"))
        if "compare" in document:
            document["compare"]["seeds"] = 1
        if "target" in document:
            document["experiment"]["generations"] = self.generations
            if "search_trials" in document.get("budget", {}):
                document["budget"]["search_trials"] = 20 * self.generations
            document["tasks"]["split"] = {"train": 4, "gate": 3, "sealed": 3}
            for model in document["models"].values():
                model["base_url"] = self.model.base_url
                # Another endpoint has no known price, and `init` wrote a cap in dollars.
                model.setdefault("price", {"input": 1, "output": 1})
        recipe.write_text(tomli_w.dumps(document), encoding="utf-8")


@pytest.fixture
def reader(tmp_path):
    with ScriptedModel(reply) as model:
        yield Reader(tmp_path, model)


@pytest.fixture
def project(reader):
    """With the files that the topic pages take for granted."""
    rows = "".join(f"ticket {number},billing\n" for number in range(10))
    (reader.folder / "tasks.csv").write_text(f"input,expected\n{rows}", encoding="utf-8")
    for name in ("other.csv", "benchmark.csv"):
        (reader.folder / name).write_text("input,expected\nA refund?,billing\n", encoding="utf-8")
    (reader.folder / "prompt.md").write_text("Route the ticket.", encoding="utf-8")
    reader.shell("rsihub init --prompt prompt.md --tasks tasks.csv && cp -r agent by-hand")
    with (reader.folder / "recipe.toml").open("a", encoding="utf-8") as recipe:
        recipe.write('\n[models.large]\nname = "large"\nprice = { input = 5, output = 25 }\n')
    return reader


def test_the_engineer_gets_a_better_prompt_and_a_verdict(reader):
    reader.follow("docs/tutorials/engineer.md")

    assert PROMPT in (reader.folder / "best/prompt.md").read_text(encoding="utf-8")
    assert "inconclusive" in reader.output


def test_the_readme_gives_the_tutorials_two_commands():
    def starts(page):
        return [text for _, _, text in blocks(page) if text.startswith("rsihub init")]

    assert starts("README.md") == starts("docs/tutorials/engineer.md") != []


@pytest.mark.thorough
def test_the_researcher_gets_a_table_of_three_methods(reader):
    reader.follow("docs/tutorials/researcher.md")

    table = (reader.folder / "results.csv").read_text(encoding="utf-8")
    assert all(method in table for method in ("hill_climb", "gepa", "pareto"))


def test_a_run_that_kept_nothing_points_to_what_was_tried(experiment):
    done = experiment(operators={"mutate": prompts("no help")}).cli()

    assert "rsihub log" in done.stdout


def test_the_examples_on_a_finished_run_work(project):
    for page in ("recipe", "viewer", "task-checks", "integrity", "evidence", "gateway"):
        project.follow(f"docs/{page}.md")

    assert PROMPT in (project.folder / "best/prompt.md").read_text(encoding="utf-8")
    assert "<html" in (project.folder / "report.html").read_text(encoding="utf-8")
    assert (project.folder / "my-run/evaluations").is_dir()
    assert project.output.count("replayed trials") == 1


@pytest.mark.thorough
def test_a_run_can_be_steered_step_by_step(project):
    project.generations = 2
    project.follow("docs/steering.md")

    assert rsihub.open(project.folder / "my-run").status().sealed.champion == 1


def commands(page):
    for language, _, text in blocks(page):
        for line in text.splitlines() if language == "sh" else ():
            if found := re.search(r"(?:^| )rsihub ([^#>;|]*)", line):
                yield shlex.split(found[1].replace("$seed", "1"))


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_every_command_shown_has_the_options_shown(page):
    for words in commands(page):
        command = main
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        _, left, _ = command.make_parser(click.Context(command)).parse_args(words)
        assert not left


def test_every_recipe_shown_loads(project, monkeypatch):
    for name in ("MY_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MLFLOW_TRACKING_TOKEN"):
        monkeypatch.setenv(name, "scripted")
    base = tomllib.loads((project.folder / "recipe.toml").read_text(encoding="utf-8"))
    del base["extends"]
    shown = project.folder / "shown.toml"
    for name in ("mine.toml", "pareto.toml"):
        (project.folder / name).write_text('extends = "recipe.toml"', encoding="utf-8")
    loaded = 0
    for page in PAGES:
        for language, title, text in blocks(page):
            if title.endswith(".py") and page != "docs/extend.md":
                (project.folder / title).write_text(text, encoding="utf-8")
            if language == "toml" and page != "docs/extend.md":
                print(page, text)  # shown on a failure
                shown.write_text(text, encoding="utf-8")
                if "[compare]" in text:
                    methods = read_design([shown], {})[1]
                    documents = [method.document for method in methods]
                else:
                    documents = [overlay(base, read_document(shown))]
                loaded += len([load_recipe(shown, document) for document in documents])
    assert loaded >= 20


@pytest.mark.parametrize("example", ["langchain", "node", "openai_agents"])
def test_each_frameworks_recipe_passes_its_check(example, reader):
    recipe = reader.folder / "recipe.toml"
    source = ROOT / "examples/agents" / example
    document = read_document(source / "recipe.toml")
    for table in ("target", "tasks"):
        document[table]["path"] = str(source / document[table]["path"])
    document["models"]["solver"]["base_url"] = reader.model.base_url
    recipe.write_text(tomli_w.dumps(document), encoding="utf-8")

    assert "prompt.md" in rsihub.check(recipe).seed


def test_the_reference_is_that_of_todays_code():
    # In a process of its own, whose commands and plugins no other test has touched.
    script = (
        "from docs.hooks.write_reference import pages;"
        "print([p.name for p, text in pages().items() if p.read_text(encoding='utf-8') != text])"
    )
    stale = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)

    assert stale == "[]\n", "run `make docs`"


def test_each_message_under_troubleshooting_is_one_that_the_product_prints():
    packages = ("rsihub-core", "rsihub-harbor", "plugins/ray")
    paths = (path for package in packages for path in ROOT.glob(f"{package}/src/**/*.py"))
    trees = (ast.parse(path.read_bytes()) for path in paths)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = "\n".join(str(node.value) for node in nodes)
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    quoted = re.findall(r"^\| `([^`]+)`", page, re.MULTILINE)

    assert len(quoted) > 20
    assert [words for words in quoted if words not in texts] == []


def test_the_example_of_each_entry_point_group_works(experiment):
    made = experiment(
        extends="acme",
        tasks={"path": "my.lines", "scorer": "first_line", "split": dict.fromkeys(rsihub.Split, 1)},
        evaluator={"runtime": "shouting"},
        operators={"mutate": prompts("a b c")},
        observers=[{"use": "scores"}],
    )
    made.write("my.lines", "a -> YES\nb -> YES\nc -> YES\n")
    made.write("site/acme/__init__.py", "")
    for _, title, text in blocks("docs/extend.md"):
        made.write(f"site/{title}", text)
    project = tomllib.loads((made.folder / "site/pyproject.toml").read_text(encoding="utf-8"))
    groups = project["project"]["entry-points"].items()
    lines = (f"[{g}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items()) for g, own in groups)
    made.write("site/rsihub_acme-0.1.0.dist-info/entry_points.txt", "".join(lines))
    made.write("site/rsihub_acme-0.1.0.dist-info/METADATA", "Name: rsihub-acme\nVersion: 0.1.0\n")
    path = {"PYTHONPATH": str(made.folder / "site")}

    assert (done := made.cli(**path)).returncode == 0, done.stderr
    assert made.cli("champion", "workspace", **path).stdout == "c1\n"
    assert (made.workspace / "scores.txt").read_text(encoding="utf-8") == "c0 0.0\nc1 1.0\n"
    made.write("t.csv", "input,expected\na,yes\nb,yes\nc,yes\n")
    assert made.cli("init", "new", "--template", "echo", "--tasks", "t.csv", **path).returncode == 0
    assert (made.folder / "new/agent/prompt.md").read_text(encoding="utf-8") == "yes\n"

    (made.folder / "site/acme/acme.toml").unlink()
    assert "was installed without" in made.cli("check", made.recipe, **path).stderr


def test_the_guides_to_ab_and_to_plugins_from_a_file_work(project):
    (project.folder / "by-hand/prompt.md").write_text(PROMPT, encoding="utf-8")
    project.follow("docs/guides/ab.md")
    assert "B AGAINST A" in project.output

    project.follow("docs/plugins.md")
    settings = "".join(
        text for language, _, text in blocks("docs/plugins.md") if language == "toml"
    )
    (project.folder / "own.toml").write_text(
        f'extends = "recipe.toml"\n{settings}', encoding="utf-8"
    )
    project.shell("rsihub run own.toml --workspace own && rsihub show own c1")
    assert "edited:" in project.output
    assert rsihub.open(project.folder / "own").status().sealed.champion == 1
