import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import rsihub
from rsihub.cli import main
from rsihub.testing import ScriptedModel

PAGE = (Path(__file__).parents[2] / "docs/tutorials/author.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', PAGE, re.DOTALL))


@pytest.fixture
def folder(tmp_path):
    with ScriptedModel(["Be exact."]) as model:
        init = [
            "init",
            str(tmp_path),
            "--method=hill_climb",
            "--model=m",
            "--base-url",
            model.base_url,
        ]
        assert CliRunner().invoke(main, init).exit_code == 0
        for name, text in FILES.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        yield tmp_path


def test_the_method_needs_under_40_lines_and_fits_a_new_project(folder):
    recipe = rsihub.check(folder / "method.toml").recipe

    assert len(FILES["ops.py"].splitlines()) < 40
    assert {"ops.py:AddRule", "ops.py:Helps"} < {each.name for each in recipe.bindings}


@pytest.mark.thorough
def test_the_tutorials_own_tests_pass(folder):
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True, timeout=280
    )
    assert "2 passed" in done.stdout, done.stdout
