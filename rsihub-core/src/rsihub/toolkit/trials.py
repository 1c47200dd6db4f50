"""Trials as text, with what the agent was told."""

import json
import re
from collections.abc import Mapping, Sequence

import attrs

from rsihub import Data, Outcome, TrainContext, TrainTask, Trial
from rsihub.toolkit.text import clip, fit
from rsihub.toolkit.traces import Trace, Turn, trace

_ENDINGS = {
    Outcome.CRASHED: "the agent crashed",
    Outcome.TIMEOUT: "out of time",
    Outcome.CAPPED: "stopped for spending too much",
}
MARKUP = re.compile(
    r"^(?:### Task .*, (?:by|score) .*|</?(?:expected|feedback|trace)>|<instructions \d+>"
    r"|\[\.\.\. \d+ characters cut \.\.\.\])\r?$",
    re.MULTILINE,
)
"""The lines that frame trials here, and that no agent's own prompt is likely to have."""


def render_task(task: TrainTask | Trial) -> str:
    """What the agent is given. `ctx.chat` attaches the files that this text mentions."""
    named = [f"{name}: {value}" for name, value in task.fields]
    turns = [f"{turn['role']}: {_said(turn)}" for turn in task.messages]
    lines = [*(each.mention for each in task.files), *(named or turns or [task.input])]
    return "\n".join(filter(None, lines))


def _said(turn: Data) -> str:
    content = turn.get("content") or []
    if not isinstance(content, str):
        parts = (each for each in content if isinstance(each, dict))
        content = "\n".join(str(each.get("text", f"[{each.get('type')}]")) for each in parts)
    return content + (json.dumps(calls) if (calls := turn.get("tool_calls")) else "")


def render_trial(
    trial: Trial, trajectory: Data | None = None, *, size: int | None = None, labelled: bool = True
) -> str:
    """A trial as text of at most `size` characters, in which every part keeps its head and tail.

    Unless `labelled`, it shows no score, expected answer or feedback.
    """
    return _render([trial], [trace(trajectory)], {}, size, labelled)


def render_trials(
    ctx: TrainContext,
    trials: Sequence[Trial],
    size: int,
    *,
    labelled: bool = True,
    traces: bool = True,
    instructions: bool = True,
) -> str:
    """All of `trials` in at most `size` characters. Long ones get what short ones leave.

    Each names the candidate that ran it. Each distinct system message, and each set of example
    turns, stands once before them. Without `instructions`, they do only if a trace refers to them.
    """
    found = [trace(ctx.trajectory(trial) if traces else None) for trial in trials]
    return _render(trials, found, authors(ctx), size, labelled, instructions)


def authors(ctx: TrainContext) -> dict[str, str]:
    """By `Trial.tree`, the candidate with those files: a parent, or else the earliest."""
    ranked = [*ctx.parents, *ctx.archive]
    return {each.tree: each.id for each in reversed(ranked) if each.tree}


def _render(
    trials: Sequence[Trial],
    traces: Sequence[Trace],
    names: Mapping[str, str],
    size: int | None,
    labelled: bool,
    instructions: bool = True,
) -> str:
    told: dict[str, int] = {}
    traces = [_refer(each, told) for each in traces]
    openings = {tuple(s.text for s in each.steps if s.source == "system") for each in traces}
    are_told_apart = instructions and len(openings - {()}) > 1
    shown = [
        _Shown(
            trial,
            Trace() if not are_told_apart and _is_plain(trial, steps) else steps,
            names.get(trial.tree),
            labelled,
        )
        for trial, steps in zip(trials, traces, strict=True)
    ]
    is_wanted = instructions or any(each.steps.steps for each in shown)
    opening = _instructions(list(told) if is_wanted else [], size and size // 3)
    texts = [each.render(size) for each in shown]
    if size is not None:
        shares = fit(texts, size - len(opening) - 2 * len(trials))
        texts = [
            text if text == share else each.render(len(share))
            for each, text, share in zip(shown, texts, shares, strict=True)
        ]
    whole = "\n\n".join(filter(None, [opening, *texts]))
    return whole if size is None else clip(whole, size)


def _refer(whole: Trace, told: dict[str, int]) -> Trace:
    """With a reference in place of each system message and of the example turns."""

    def reference(text: str) -> Turn:
        return Turn(source="system", text=f"(instructions {told.setdefault(text, len(told) + 1)})")

    steps = whole.steps
    # Whatever precedes the message that the first real reply answers was written beforehand.
    reply = next((index for index, step in enumerate(steps) if step.metered), 0)
    asked = max((index for index in range(reply) if steps[index].source == "user"), default=0)
    before = Trace(steps[:asked])
    if before.turns and not before.actions:
        system = (step for step in before.steps if step.source == "system")
        examples = Turn(source="system", text=f"Example turns:\n{before.render()}")
        steps = (*system, examples, *steps[asked:])
    return Trace(tuple(reference(s.text) if s.source == "system" and s.text else s for s in steps))


def _instructions(texts: Sequence[str], size: int | None) -> str:
    if not texts:
        return ""
    texts = texts if size is None else fit(texts, size - 40 * (len(texts) + 1))
    blocks = (f"<instructions {n}>\n{text}\n</instructions {n}>" for n, text in enumerate(texts, 1))
    whole = "\n".join(["### What the agent's model was told", *blocks])
    return whole if size is None else clip(whole, size)


def _is_plain(trial: Trial, steps: Trace) -> bool:
    """Whether the trace only repeats the input and the output."""
    said = [step.text.strip() for step in steps.steps if step.source != "system"]
    task, output = render_task(trial).strip(), trial.output.strip()
    return not steps.actions and said in ([output], [task, output])


@attrs.frozen
class _Shown:
    trial: Trial
    steps: Trace
    author: str | None
    labelled: bool

    def render(self, size: int | None) -> str:
        trial = self.trial
        parts = {
            "input": render_task(trial),
            "trace": self.steps.render(size and size // 2, system=True),
            "output": trial.output.strip() or "(nothing)",
            "stderr": trial.stderr.strip(),
            "expected": (trial.expected or "") if self.labelled else "",
            "feedback": trial.feedback if self.labelled else "",
        }
        parts = {name: text for name, text in parts.items() if text}

        def framed(texts: Sequence[str]) -> str:
            pairs = zip(parts, texts, strict=True)
            return self._title() + "".join(f"\n<{name}>\n{text}\n</{name}>" for name, text in pairs)

        if size is None:
            return framed(list(parts.values()))
        return clip(framed(fit(list(parts.values()), size - len(framed([""] * len(parts))))), size)

    def _title(self) -> str:
        trial = self.trial
        title = f"### Task {clip(trial.task, 100)}"
        title += f", by {self.author}" if self.author else ""
        title += f", score {trial.score:.3g}" if self.labelled else ""
        title += f" ({_ENDINGS[trial.outcome]})" if trial.outcome in _ENDINGS else ""
        return title + " (a reply was cut off at the token limit)" * trial.cut_off
