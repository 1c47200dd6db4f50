import shutil
import subprocess

import pytest
from click.testing import CliRunner

import rsihub
from rsihub.cli import main
from rsihub.testing import Experiment, shell

EDIT = r"echo g1 s1 > prompt.md; mv old.md 'né w.md'; printf '\377\0' > data.bin"
CHANGED = {"prompt.md": b"g1 s1\n", "né w.md": b"kept\n", "data.bin": b"\xff\0"}
INSIDE = "services/my bot/agent"


def git(folder, *words, stdin=None):
    done = subprocess.run(["git", *words], cwd=folder, input=stdin, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    made = Experiment(
        tmp_path / "services/my bot",
        files={"prompt.md": "none\n", "old.md": "kept\n"},
        sizes=(1, 1, 1),
        surface={"include": ["*.md", "*.bin"]},
        operators={"mutate": shell(EDIT)},
    )
    git(tmp_path, "init", "-q")
    git(tmp_path, "config", "user.name", "User")
    git(tmp_path, "config", "user.email", "user@example.com")
    git(tmp_path, "add", "-A")
    git(tmp_path, "commit", "-qm", "Start")
    return made


def test_the_champion_lands_on_a_branch_and_nothing_else_moves(project, tmp_path, monkeypatch):
    project.write("agent/draft.py", "# not committed\n")
    project.run()
    project.write("staged.txt", "mine")
    git(tmp_path, "add", project.folder / "staged.txt")
    before = git(tmp_path, "status", "--porcelain", "-b"), (tmp_path / ".git/index").read_bytes()
    monkeypatch.chdir(project.folder)

    said = CliRunner().invoke(main, ["apply", "workspace", "--branch", "better"])

    assert said.exit_code == 0, said.output
    assert (tmp_path / ".git/index").read_bytes() == before[1]
    assert git(tmp_path, "status", "--porcelain", "-b") == before[0]
    for name, data in CHANGED.items():
        assert git(tmp_path, "show", f"better:{INSIDE}/{name}") == data
    changes = git(tmp_path, "diff", "--name-status", "--no-renames", "HEAD", "better").splitlines()
    assert sorted(line[:1] for line in changes) == [b"A", b"A", b"D", b"M"]
    message = git(tmp_path, "log", "-1", "--format=%B", "better").decode()
    assert "Verdict: inconclusive" in message
    assert f"{INSIDE}/draft.py" in message
    for branch, complaint in (("better", "already exists"), ("-f", "not a valid branch")):
        with pytest.raises(rsihub.UsageError, match=complaint):
            rsihub.apply("workspace", branch)


def test_a_later_commit_is_never_undone_in_silence(project, tmp_path):
    project.run()
    project.write("agent/prompt.md", "a colleague's\n")
    git(tmp_path, "commit", "-qam", "Later")

    with pytest.raises(rsihub.UsageError, match="has changed since the run began"):
        rsihub.apply(project.workspace, "better")
    rsihub.apply(project.workspace, "better", onto="HEAD~")

    assert git(tmp_path, "rev-parse", "better~") == git(tmp_path, "rev-parse", "HEAD~")


def test_a_run_that_went_on_from_another_brings_the_edits_of_both(project, tmp_path):
    project.run()
    project.change(
        experiment={"start_from": "workspace", "generations": 0}, surface={"include": ["*.md"]}
    )
    rsihub.run(project.recipe, second := project.folder / "second")
    project.write("agent/prompt.md", "a colleague's\n")
    git(tmp_path, "commit", "-qam", "Later")

    with pytest.raises(rsihub.UsageError, match="has changed since the run began"):
        rsihub.apply(second, "better")
    rsihub.apply(second, "better", onto="HEAD~")

    for name, data in CHANGED.items():
        assert git(tmp_path, "show", f"better:{INSIDE}/{name}") == data
    assert b"old.md" not in git(tmp_path, "ls-tree", "-r", "better")

    shutil.rmtree(project.workspace)
    alone = rsihub.apply(second, "alone", onto="HEAD~")

    assert alone.files == (f"{INSIDE}/né w.md", f"{INSIDE}/prompt.md")
    assert "is gone" in alone.message


def test_the_diff_applies_at_the_root_and_in_the_subfolder(project, tmp_path):
    project.run()
    patch = CliRunner().invoke(main, ["diff", str(project.workspace)]).stdout_bytes
    agent = tmp_path / INSIDE

    for folder in (tmp_path, project.folder, agent):
        git(folder, "apply", stdin=patch)
        assert {name: (agent / name).read_bytes() for name in CHANGED} == CHANGED
        assert not (agent / "old.md").exists()
        git(folder, "apply", "-R", stdin=patch)
