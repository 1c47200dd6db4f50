"""From the files that a verifier left to a score, or to a failure that is not one."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rsihub import InfrastructureError, Score

FILES = ("reward.json", "reward.txt", "ctrf.json", "feedback.txt")
"""What is read from /logs/verifier."""
MAX_BYTES = 190_000
"""Of each. Together, in Base64, they fit what is kept of a command's output."""
CLEAR = f"mkdir -p -m 777 /logs/verifier && cd /logs/verifier && rm -rf {' '.join(FILES)}"
"""Run after the agent, so that nothing it wrote is taken for the verifier's."""

_CTRF = re.compile(r"^[^#\n]*--ctrf[ =]+[\"']?/logs/verifier/ctrf\.json", re.MULTILINE)
_FEEDBACK_CHARACTERS = 4000

log = logging.getLogger("rsihub")


def read_rewards(files: Mapping[str, str]) -> Mapping[str, object]:
    name = next((name for name in FILES[:2] if name in files), None)
    if name is None:
        raise InfrastructureError(
            "the verifier wrote no reward.txt or reward.json in /logs/verifier. "
            "tests/test.sh must write one, also when the tests fail: its exit status is no score."
        )
    try:
        rewards = json.loads(files[name]) if name == FILES[0] else {"reward": float(files[name])}
        return dict(rewards.items())
    except (ValueError, AttributeError, RecursionError):
        raise InfrastructureError(
            f"the verifier's {name} is malformed: {files[name][:80]!r}"
        ) from None


def score_of(rewards: Mapping[str, object], key: str, files: Mapping[str, str]) -> Score:
    """The feedback holds nothing that the verifier printed, since that quotes the tests."""
    if key == "reward" and len(rewards) == 1:
        (key,) = rewards
    value = rewards.get(key)
    if value is None:
        raise InfrastructureError(
            f'the verifier reported {list(rewards)} and no "{key}". '
            "Name one as `reward` in the runtime's table."
        )
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InfrastructureError(f"the verifier's reward must be from 0 to 1, not {value!r:.80}")
    lines = [", ".join(f"{name}: {each}" for name, each in rewards.items())]
    if failed := _failed_tests(files.get("ctrf.json", "")):
        lines.append(f"Failed tests: {', '.join(failed)}")
    lines.append(files.get("feedback.txt", ""))
    return Score(float(value), "\n".join(lines).strip()[:_FEEDBACK_CHARACTERS])


def _failed_tests(report: str) -> list[str]:
    try:
        tests: Any = json.loads(report)["results"]["tests"]
        return [str(test["name"]) for test in tests if test["status"] == "failed"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def require_tests_ran(
    script: Path, rewards: Mapping[str, object], files: Mapping[str, str]
) -> None:
    """Terminal-Bench's scripts download pytest, and write a reward of 0 when that fails too."""
    if any(rewards.values()) or "ctrf.json" in files or not script.is_file():
        return
    if _CTRF.search(script.read_text(encoding="utf-8", errors="replace")):
        raise InfrastructureError(
            "the verifier wrote a reward of 0 but no ctrf.json, so its tests never ran. "
            "Check that the container can download what tests/test.sh installs."
        )


def show_output(task: str, output: str) -> None:
    """For the user alone. An error's message is stored, and operators may read it."""
    if output.strip():
        log.warning("The verifier of %s ended with: %r", task, output.strip()[-1000:])
