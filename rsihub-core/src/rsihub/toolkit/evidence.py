"""Evidence as a folder, for a program or a model that can browse."""

import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import attrs

from rsihub import AnalyzeContext, Candidate, MutateContext, Trial
from rsihub.toolkit import briefs, memory
from rsihub.toolkit.trials import render_task, render_trial


@attrs.define
class _Written:
    """What the folder holds from the last call."""

    labelled: bool
    gate_totals: bool
    archive_size: int = 0
    rollout: list[str] = attrs.field(factory=list)
    history: dict[str, int] = attrs.field(factory=dict)
    """The number of trials written, by candidate."""


def safe_name(text: str) -> str:
    """A file name for any text, such as a task id. Different texts get different names."""
    name = re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:80]
    if name == text and name.strip("."):
        return name
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{digest}-{name}"


def evidence_folder(ctx: AnalyzeContext) -> Path:
    """Lay out this generation's evidence under `ctx.scratch`, and return the folder.

    It always has `trials.jsonl`, `analysis.md`, `playbook.md` and `repairs.md`, even if empty.
    `traces/` has the trials in full, `analysis/` has `Evidence.files`, and `history/` exactly the
    candidates of `Evidence.history`. Only what differs from the last call is written.
    """
    folder, index = ctx.scratch / "evidence", ctx.scratch / "evidence.json"
    shown = memory.labelled(ctx), memory.gate_totals(ctx)
    try:
        written = _Written(**json.loads(index.read_bytes()))
    except (FileNotFoundError, ValueError):
        written = None
    # The index is absent while the folder changes, so that a killed call is never built on.
    index.unlink(missing_ok=True)
    if (
        not written
        or (written.labelled, written.gate_totals) != shown
        or written.archive_size > len(ctx.archive)
    ):
        _remove(folder)
        written = _Written(*shown)

    rollout = [trial.id for trial in ctx.rollout.trials]
    if not rollout or rollout != written.rollout:
        _remove(folder / "traces")
        _write(folder / "trials.jsonl", "")
        _append_trials(ctx, folder, ctx.rollout.trials, 0, written.labelled)
        written.rollout = rollout
    _write(folder / "analysis.md", briefs.analysis(ctx))
    _write(folder / "playbook.md", briefs.lessons(ctx))
    _write(folder / "repairs.md", briefs.repairs(ctx) if isinstance(ctx, MutateContext) else "")
    _remove(folder / "analysis")
    for evidence in ctx.evidence:
        for path, text in evidence.files.items():
            _write(folder.joinpath("analysis", *map(safe_name, path.split("/"))), text)
    _update_history(ctx, folder / "history", written)
    _write(index, json.dumps(attrs.asdict(written, recurse=False)))
    return folder


def _update_history(ctx: AnalyzeContext, folder: Path, written: _Written) -> None:
    wanted = {name: ctx.archive[name] for each in ctx.evidence for name in each.history}
    for name in written.history.keys() - wanted.keys():
        _remove(folder / name)
        del written.history[name]
    recent = ctx.archive.trees_with_new_trials(written.archive_size)
    for name, candidate in wanted.items():
        if name not in written.history:
            _write_candidate(ctx, folder / name, candidate, written)
        elif candidate.tree not in recent:
            continue
        done = written.history.setdefault(name, 0)
        if candidate.tree and len(ctx.archive.train_scores(candidate)) > done:
            trials = ctx.archive.trials(candidate)
            _append_trials(ctx, folder / name, trials[done:], done, written.labelled)
            written.history[name] = len(trials)
    if not wanted:
        _remove(folder)
    written.archive_size = len(ctx.archive)


def _write_candidate(
    ctx: AnalyzeContext, folder: Path, candidate: Candidate, written: _Written
) -> None:
    fields = ["id", "generation", "parents", "changed", "summary"]
    if written.labelled:
        fields += ["status", "reason", "detail", "staged_score"]
        fields += ["score", "gate_usd", "annotations"] if written.gate_totals else []
        _write(folder / "notes.json", json.dumps(ctx.archive.notes(candidate), indent=2) + "\n")
    record = {field: getattr(candidate, field) for field in fields}
    _write(folder / "candidate.json", json.dumps(record, indent=2, ensure_ascii=False) + "\n")
    _write(folder / "trials.jsonl", "")
    has_patch = candidate.tree and candidate.parents
    _write(folder / "patch.diff", ctx.archive.diff(candidate) if has_patch else "")
    if candidate.tree:
        for path, data in ctx.archive.files(candidate).items():
            _write(folder / "files" / path, data)


def _append_trials(
    ctx: AnalyzeContext, folder: Path, trials: Sequence[Trial], done: int, labelled: bool
) -> None:
    with (folder / "trials.jsonl").open("a", encoding="utf-8") as lines:
        for number, trial in enumerate(trials, done + 1):
            line = {
                "task": trial.task,
                "input": render_task(trial),
                "expected": trial.expected if labelled else None,
                "output": trial.output,
                "score": trial.score if labelled else None,
                "feedback": trial.feedback if labelled else None,
            }
            lines.write(json.dumps(line | _copy_files(ctx, trial)) + "\n")
            text = render_trial(trial, ctx.trajectory(trial), labelled=labelled)
            _write(folder / "traces" / f"{number}-{safe_name(trial.task)}.md", text + "\n")


def _copy_files(ctx: AnalyzeContext, trial: Trial) -> dict[str, list[str]]:
    """The key of `trials.jsonl` that says where the task's files are, if it has any."""
    names = [f"task-files/{each.sha256[:12]}{Path(each.name).suffix}" for each in trial.files]
    for name, file in zip(names, trial.files, strict=True):
        if not (path := ctx.scratch / "evidence" / name).exists():
            _write(path, ctx.task_file(trial.task, file))
    return {"files": names} if names else {}


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
