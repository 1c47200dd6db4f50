import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rsihub.cli import main


@pytest.mark.thorough
def test_a_new_plugin_installs_type_checks_and_passes_its_tests(tmp_path, pytestconfig):
    folder, site = tmp_path / "My-Method", tmp_path / "site"
    assert CliRunner().invoke(main, ["new-plugin", str(folder)]).exit_code == 0

    def python(*words):
        done = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(site)},
            capture_output=True,
            encoding="utf-8",
            timeout=280,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("uv", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, ".")
    assert "2 passed" in python("pytest")
    assert "Success" in python("mypy", "--cache-dir", pytestconfig.rootpath / ".mypy_cache/plugin")


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("3d", "cannot name"), ("a b", "cannot name"), ("core", "taken by"), ("used", "not empty")],
)
def test_a_name_that_cannot_work_is_refused_and_nothing_is_written(tmp_path, name, complaint):
    (tmp_path / "used/notes").mkdir(parents=True)
    result = CliRunner().invoke(main, ["new-plugin", str(tmp_path / name)])

    assert (result.exit_code, len(list(tmp_path.rglob("*")))) == (2, 2)
    assert complaint in result.output
