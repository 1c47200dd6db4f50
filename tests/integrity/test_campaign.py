import subprocess
import sys
from pathlib import Path

import pytest


def campaign(*arguments, name="faults", status=0):
    command = [sys.executable, "-m", f"benchmarks.{name}", "--jobs", "4", *arguments]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8", timeout=290
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def test_one_trial_of_every_kind_holds_and_a_missing_guard_is_noticed():
    table = campaign("--trials=bubblewrap=1", "--guards", "the surface")

    assert "| **Held** | 34/34 |" in table
    assert "| the surface | yes |" in table


@pytest.mark.thorough
def test_a_kill_leaves_no_container_behind(docker_api):
    table = campaign("--trials=docker=1", "--kinds=kill_in_a_call", "--guards")

    assert "| **Held** | 1/1 |" in table


def test_documents_that_get_better_between_openings_are_a_gain_only_without_the_pairing():
    run = ("--first=2566", "--runs=1", "--jobs=1")

    assert "| A `read` file gets better | 1 | 0 | 0 | 1 |" in campaign(*run, name="equals")
    assert "| **All** | 1 | 1 |" in campaign(*run, "--unpaired", name="equals", status=1)
