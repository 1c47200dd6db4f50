import json
from contextlib import nullcontext

import pytest

import rsihub
from rsihub.testing import ScriptedModel, prompts

APP = """
import dataclasses, os, types

print("starting up")

def plain(question):
    os.system("echo a log line")
    return "yes"

async def later(question):
    return types.SimpleNamespace(content="yes")

async def streamed(question):
    yield "y"
    yield "es"

@dataclasses.dataclass
class Reply:
    said: str

class Bot:
    def invoke(self, question):
        return Reply(question)

bot = Bot()

def forgetful(question):
    pass
"""


def project_of(experiment, entry, **tables):
    files = {"src/app/__init__.py": "", "src/app/main.py": APP}
    tables = tables or {"operators": {"mutate": prompts("unused")}}
    return experiment(files=files, sizes=(1, 1, 1), target={"entry": entry}, **tables)


@pytest.mark.parametrize(
    ("name", "output"),
    [("plain", "yes"), ("later", "yes"), ("streamed", "yes"), ("bot.invoke", '{"said": "g1"}')],
)
def test_what_the_function_returns_is_the_answer(experiment, name, output):
    run = project_of(experiment, f"app.main:{name}").run(generations=0)

    assert [t.output for t in run.show("seed").trials if t.split == "gate"] == [output]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("app/main.py:plain", "package.module:function"),
        ("app.main", "package.module:function"),
        ("app.mian:plain", "has no app/mian.py"),
        ("app.main:forgetful", "returned None"),
    ],
)
def test_a_wrong_entry_is_explained(experiment, entry, complaint):
    with pytest.raises(rsihub.RSIHubError) as error:
        project_of(experiment, entry).run()

    assert complaint in error.value.in_full()


def test_an_editor_is_shown_the_function_and_its_module(experiment):
    with ScriptedModel(["```\nBe brief.\n```"]) as model:
        mutator = {"name": "m", "base_url": model.base_url}
        project_of(experiment, "app.main:bot.invoke", models={"mutator": mutator}).run()

    request = json.dumps(model.requests)
    assert "function `app.main:bot.invoke`" in request
    assert "class Bot" in request


@pytest.mark.parametrize(
    ("module", "is_there"),
    [
        ("def answers(task):\n    answer = task", False),
        ("class Bot:\n    def answer(self, task): ...\n    def __getattr__(self, _): ...", False),
        ("try:\n    from other import reply as answer\nfinally: ...", True),
        ("def start():\n    global answer\n    answer = str\nstart()", True),
        ("from other import *", True),
        ("def __getattr__(name): ...", True),
        ("globals().update(answer=str)", True),
        ("def answer(in a later Python): ...", True),
    ],
)
def test_check_finds_a_misspelt_function_without_running_its_module(experiment, module, is_there):
    made = project_of(experiment, "app:answer")
    made.write("agent/src/app/__init__.py", f"raise SystemExit\n{module}")

    refusal = pytest.raises(rsihub.UsageError, match=r'__init__.py has no "answer"\. (Did|Choose)')
    with nullcontext() if is_there else refusal:
        rsihub.check(made.recipe)
