"""What a mutator's model is told."""

from collections.abc import Sequence
from pathlib import Path

from rsihub import AnalyzeContext, Candidate, MutateContext, Trial
from rsihub.toolkit.description import describe_agent, describe_surface, render_files
from rsihub.toolkit.files import editable_files, is_prose
from rsihub.toolkit.memory import attempts, labelled
from rsihub.toolkit.scores import failures
from rsihub.toolkit.text import fit
from rsihub.toolkit.trials import MARKUP, render_trials

_LESSONS = 40
_TRIALS = 12
_PROMPTS = 5
_PROMPT_CHARS = 6000
EVIDENCE = "Evidence from the training tasks"


def analysis(ctx: AnalyzeContext) -> str:
    return "\n\n".join(evidence.text for evidence in ctx.evidence if evidence.text)


def lessons(ctx: AnalyzeContext) -> str:
    """The newest lessons. They were drawn from scores, so unlabelled evidence has none."""
    shown = ctx.playbook[-_LESSONS:] if labelled(ctx) else []
    return "\n".join(f"- {lesson}" for lesson in shown)


def repairs(ctx: MutateContext) -> str:
    return "\n\n".join(f"From {repair.operator}:\n{repair.feedback}" for repair in ctx.repairs)


def brief(
    ctx: MutateContext,
    *,
    folder: Path | None = None,
    agent: bool = True,
    surface: bool = True,
    size: int = 80_000,
    trials: Sequence[Trial] | None = None,
    earlier: Sequence[Candidate] | None = None,
) -> str:
    """The agent, the surface, the evidence, earlier attempts, the playbook and repair requests.

    It is Markdown of about `size` at most. If the analyzers quote no trial, some of `trials`, by
    default the rollout's, are shown. `earlier` is for `attempts`. With `folder`, from
    `evidence_folder`, it also says what can be looked up there. Without `agent`, it tells only how
    the agent is scored, for a request that shows the prompt itself.
    """
    told = describe_agent(ctx) if agent else ctx.agent.scoring
    evidence, trials = analysis(ctx), trials or ctx.rollout.trials
    if not evidence:
        evidence = _sample(ctx, trials, size // 3, agent)
    elif labelled(ctx) and not MARKUP.search(evidence):
        # A diagnosis alone shows neither what the tasks are nor what their answers look like.
        evidence = f"{evidence}\n\n{_sample(ctx, trials, size // 6, agent)}".strip()
    sections = {
        "The agent, and how it is scored": told,
        "What you may change": _editable(ctx, told + evidence) if surface else "",
        EVIDENCE: evidence,
        "More evidence, as files": _contents(folder) if folder else "",
        "Earlier edits, and what became of them": attempts(ctx, earlier),
        "Lessons from earlier attempts": lessons(ctx),
        "Your last attempt was sent back: put this right first": repairs(ctx),
    }
    texts = zip(sections, fit(list(sections.values()), size), strict=True)
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in texts if text)


def nothing_to_learn(ctx: AnalyzeContext) -> bool:
    """Whether the rollout has trials, and all of them scored 1."""
    return bool(ctx.rollout.trials) and not failures(ctx.rollout.trials)


def _editable(ctx: MutateContext, told: str) -> str:
    """The surface, and the text of the first few prompts that `told` does not hold."""
    paths = editable_files(ctx)
    prompts = {
        path: (ctx.workdir / path).read_bytes() for path in [*filter(is_prose, paths)][:_PROMPTS]
    }
    texts = {path: data.decode(errors="replace").strip() for path, data in prompts.items()}
    new = [p for p, text in texts.items() if not any(f"\n{text}\n{end}" in told for end in "<`")]
    return (
        f"You are editing version {ctx.parent.id}. {describe_surface(ctx.surface, paths)}\n\n"
        f"{render_files(prompts, new, _PROMPT_CHARS)}"
    ).strip()


def _sample(ctx: MutateContext, trials: Sequence[Trial], size: int, instructions: bool) -> str:
    if labelled(ctx):
        # One trial a task. A pass shows what a right answer looks like, and what must be kept.
        failed = {trial.task: trial for trial in failures(trials)}
        passed = [trial for trial in trials if trial.task not in failed]
        trials = [*[*failed.values()][: _TRIALS - bool(passed)], *passed[:1]] if failed else trials
    return render_trials(
        ctx, trials[:_TRIALS], size, labelled=labelled(ctx), instructions=instructions
    )


def _contents(folder: Path) -> str:
    known = {
        "trials.jsonl": "a line for each training trial of this generation",
        "traces": "each of those trials in full, numbered by its line",
        "task-files": "the files of those trials' tasks",
        "analysis": "the reports that the evidence above refers to",
        "history": "a folder for each earlier candidate, with `candidate.json`, `files/`, "
        "`patch.diff`, `trials.jsonl` and `traces/`",
    }
    found = (f"- `{name}`: {what}" for name, what in known.items() if (folder / name).exists())
    return "\n".join([f"The read-only folder `{folder}` holds:", *found])
