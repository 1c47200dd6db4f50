import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from rsihub.testing import prompts, shell


def test_plain_lines_give_the_whole_runs_best_and_log_draws_the_lineage(experiment):
    edits = [f"echo {text} | tee prompt.md" for text in ("g1", "no", "g1", "g1 g2")]
    made = experiment(sizes=(1, 2, 1), operators={"mutate": shell(*edits)})
    made.run(1)
    made.change(experiment={"generations": 4})

    progress = made.cli().stderr

    assert "\x1b" not in progress
    assert re.search(r"\[2/4\] c2 .* \| best 50.0% \(c1\) \| \d+ trials, \$0.00 \(in the", progress)
    assert re.search(r"\[4/4\] c4 .* best 100.0% \(c4\).*\n  edit: g1 g2\n", progress)
    tree = [line.split("  ")[0] for line in made.cli("log", "workspace").stdout.splitlines()]
    assert tree[1:] == ["● c0", "● c1", "├─○ c2", "├─✕ c3", "● c4 *"]


def test_a_terminal_shows_the_step_trials_best_score_spend_and_time_left(experiment):
    made = experiment(
        sizes=(1, 2, 1),
        files={"agent.sh": "grep -q stall prompt.md && sleep 5; echo yes"},
        experiment={"generations": 999},
        operators={"mutate": prompts("a", "stall"), "gate": "core.complete"},
    )
    wanted = re.compile(
        r"c2: running gate tasks, \d/2 trials [█░]{20}\s+best 100.0% \(c0\) \| \d trials, \$0.00 "
        r"\(in the end about [\d,]+ trials\) \| about [\w ]+ left"
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "rsihub", "run", made.recipe]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while b"[2/" not in screen and not wanted.search(screen.decode(errors="replace")):
                screen += os.read(ours, 4096)
        process.terminate()
    os.close(ours)

    assert wanted.search(screen.decode(errors="replace")), screen
