"""Bringing a champion back to the user's own repository."""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import attrs

from rsihub.archive.events import Created
from rsihub.archive.reading import has_run
from rsihub.archive.trees import LINK, Blob, Content, Tree, changed_paths
from rsihub.base.errors import UsageError
from rsihub.base.strict import make_converter
from rsihub.base.surface import Surface
from rsihub.evidence.sections import points
from rsihub.evidence.workspace.reader import Workspace
from rsihub.recipe.paths import to_path

_MOST_NAMED = 5


@attrs.frozen(kw_only=True)
class Applied:
    repository: str
    branch: str
    commit: str
    files: tuple[str, ...]
    """What the commit changes, from the repository's root."""
    message: str


class _Home:
    """The agent's folder in its repository. Raises UsageError with Git's own words."""

    def __init__(self, folder: Path) -> None:
        self.folder = self.root = folder
        self.prefix = self.git("rev-parse", "--show-prefix")
        self.root = Path(self.git("rev-parse", "--show-toplevel"))

    def git(self, *arguments: str, stdin: bytes = b"", **env: str) -> str:
        command = ["git", "--literal-pathspecs", "-C", str(self.root), *arguments]
        done = subprocess.run(
            command, input=stdin, env=os.environ | env, capture_output=True, timeout=600
        )
        if done.returncode:
            raise UsageError(f"{self.root}: {done.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def files(self, commit: str) -> dict[str, Blob]:
        listing = self.git("ls-tree", "-rz", commit, "--", self.prefix or ".")
        rows = (line.split("\t", 1) for line in listing.split("\0") if line)
        return {
            path.removeprefix(self.prefix): Blob(int(about.split()[0], 8), about.split()[2])
            for about, path in rows
        }

    def sha(self, path: str, mode: int, data: bytes, *options: str) -> str:
        """As `git add` would store it, with the repository's line endings and filters."""
        filters = "--no-filters" if mode == LINK else f"--path={self.prefix}{path}"
        return self.git("hash-object", *options, filters, "--stdin", stdin=data)

    def commit(self, parent: str, changes: Mapping[str, Blob | None], message: str) -> str:
        """Through an index of its own, so that the user's is not touched."""
        rows = "".join(
            f"{blob.mode if blob else 0:o} {blob.sha if blob else parent}\t{self.prefix}{path}\0"
            for path, blob in changes.items()
        )
        with tempfile.TemporaryDirectory() as folder:
            index = f"{folder}/index"
            self.git("read-tree", parent, GIT_INDEX_FILE=index)
            self.git(
                "update-index", "-z", "--index-info", stdin=os.fsencode(rows), GIT_INDEX_FILE=index
            )
            tree = self.git("write-tree", GIT_INDEX_FILE=index)
        return self.git("commit-tree", tree, "-p", parent, stdin=message.encode())


def _named_by(run: Workspace, table: str, key: str) -> Path:
    """The path that its recipe gives there."""
    started, snapshot = run.standing.started, run.snapshot()
    if not (started and snapshot):
        raise UsageError(f"{run.folder} has not begun to run. Start it with `rsihub run`.")
    recipe = Path(os.path.normpath(run.folder.absolute() / started.recipe_path))
    return to_path(snapshot.document[table][key], recipe.parent)


def patch(run: Workspace, candidate: str | None, base: str | None, *, relative: bool) -> bytes:
    """`Workspace.diff` for `git apply`, which reads paths from the root of a repository."""
    try:
        prefix = "" if relative else _Home(_named_by(run, "target", "path")).prefix
    except UsageError:  # It lies in none.
        prefix = ""
    # The lines of a rename would not get the prefix.
    options = (
        "-p",
        "-r",
        "--binary",
        "--no-renames",
        "--no-color",
        "--no-ext-diff",
        "--no-textconv",
    )
    sides = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    return run.repository.git("diff-tree", *options, *sides, *run.trees_to_diff(candidate, base))


def apply(
    workspace: str | os.PathLike[str],
    branch: str,
    *,
    agent: str | os.PathLike[str] | None = None,
    onto: str = "HEAD",
) -> Applied:
    """Commit the champion on a new branch from `onto`. The working tree and the index stay.

    `agent` is the agent's folder, if it has moved. Raises UsageError.
    """
    with Workspace(Path(workspace)) as run, ExitStack() as stack:
        folder = Path(agent) if agent else _named_by(run, "target", "path")
        try:
            home = _Home(folder)
        except UsageError as error:
            raise UsageError(
                f"{error}\nName the agent's folder in a Git repository with --agent, or use "
                "`rsihub export`."
            ) from None
        parent = home.git("rev-parse", "--verify", "--end-of-options", f"{onto}^{{commit}}")
        runs = [run]
        while earlier := _origin_of(runs[-1]):
            runs.append(stack.enter_context(Workspace(earlier)))
        changes, others = _changes(runs, home, home.files(parent), onto)
        message = _message(runs, home.prefix, others)
    commit = home.commit(parent, changes, message)
    home.git("branch", "--no-track", "--", branch, commit)
    return Applied(
        repository=str(home.root),
        branch=branch,
        commit=commit,
        files=tuple(home.prefix + path for path in changes),
        message=message,
    )


def _origin_of(run: Workspace) -> Path | None:
    """The workspace that it started from, unless that is gone or another run has its place."""
    origin, snapshot = run.created.origin, run.snapshot()
    if not (origin and snapshot and "start_from" in snapshot.document.get("experiment", {})):
        return None
    if not has_run(folder := _named_by(run, "experiment", "start_from")):
        return None
    with Workspace(folder) as earlier:
        champion = earlier.standing.committed.get(origin.candidate)
        then, now = (next(each.ledger.entries(Created)).time for each in (earlier, run))
    return folder if champion and champion.commit == origin.commit and then < now else None


def _changes(
    runs: Sequence[Workspace], home: _Home, theirs: Mapping[str, Blob], onto: str
) -> tuple[dict[str, Blob | None], list[str]]:
    """What to commit, and some other files in which the result is not what was measured.

    `runs` are the champion's own and those before it, whose edits are a part of the champion.
    """
    run, read = runs[0], runs[0].repository.read
    champion = run.repository.files(run.tree("champion"))
    replaced = _replaced(runs, champion)

    def is_committed(path: str, content: Content | None) -> bool:
        if not content or path not in theirs:
            return not content and path not in theirs
        sha = theirs[path].sha
        return sha == content.blob.sha or sha == home.sha(path, *content)

    def is_known(path: str) -> bool:
        """Whether a run saw what the commit has there, or uncommitted edits that build on it."""
        file, seeds = home.folder / path, replaced[path]
        is_at_hand = file.is_file() and file.read_bytes() in (it.data for it in seeds if it)
        versions = (*seeds, _content(run, champion.get(path)))
        return is_at_hand or any(is_committed(path, version) for version in versions)

    paths = set(replaced)
    if runs[-1].created.origin and (snapshot := run.snapshot()):
        # The first of the runs is gone, and with it the files that the edits began from.
        surface = make_converter().structure(snapshot.document.get("surface", {}), Surface)
        paths |= set(filter(surface.allows, champion))
    elif not paths:
        raise UsageError(f"{run.folder}: the seed is the champion, so there is nothing to apply.")
    elif moved := [path for path in sorted(paths) if not is_known(path)]:
        raise UsageError(
            f"{home.folder / moved[0]} has changed since the run began, and the champion would "
            "undo that. Name the commit that the run began from with --onto, and merge the branch."
        )
    changes: dict[str, Blob | None] = {}
    for path in sorted(paths):
        blob = champion.get(path)
        new = blob and Blob(blob.mode, home.sha(path, blob.mode, read(blob.sha), "-w"))
        if new != theirs.get(path):
            changes[path] = new
    if not changes:
        raise UsageError(f"{onto} of {home.root} holds the champion already.")
    unlike = (p for p, blob in champion.items() if p not in paths and blob != theirs.get(p))
    others = (p for p in unlike if not is_committed(p, _content(run, champion[p])))
    return changes, list(islice(others, _MOST_NAMED))


def _replaced(runs: Sequence[Workspace], champion: Tree) -> dict[str, list[Content | None]]:
    """By path, what their seeds held where the champion differs. None is no file."""
    replaced = defaultdict(list)
    for run in runs:
        seed = run.repository.files(run.tree("seed"))
        for path in changed_paths(seed, champion):
            replaced[path].append(_content(run, seed.get(path)))
    return replaced


def _content(run: Workspace, blob: Blob | None) -> Content | None:
    return blob and Content(blob.mode, run.repository.read(blob.sha))


def _message(runs: Sequence[Workspace], prefix: str, others: list[str]) -> str:
    run, summary = runs[0], runs[0].status()
    lines = [f"Apply RSIHub's champion to {prefix.rstrip('/') or 'the agent'}", ""]
    if sealed := summary.sealed:
        low, high = map(points, sealed.interval)
        lines += [
            f"Verdict: {sealed.verdict}",
            f"Sealed: seed {sealed.seed:.3f}, champion {sealed.champion:.3f} on {sealed.tasks} "
            f"tasks (95% interval of the gain: {low} to {high} points)",
            f"Times the sealed split was opened: {sealed.opened}",
        ]
    else:
        lines.append("Verdict: none, as it has not been compared on the sealed split")
    lines.append(f"Run: {run.folder.resolve().name}, candidate {summary.champion}")
    if runs[-1].created.origin:
        lines += [
            "",
            "A run that it started from is gone. So each file on the surface is the",
            "champion's, whatever later commits did to it, and any that the earlier run",
            "deleted is still here.",
        ]
    if others:
        lines += ["", "It was measured with other contents of files such as:"]
        lines += [f"  {prefix}{path}" for path in others]
    return "\n".join([*lines, ""])
