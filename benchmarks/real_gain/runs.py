"""One method on one problem. Each gives its search's trials and the sealed comparison."""

from functools import cache, partial
from pathlib import Path
from statistics import fmean

import attrs
import gepa
import openai

import rsihub
from benchmarks.real_gain.model import NAME
from benchmarks.real_gain.problems import Problem
from rsihub.templates import prompt as template
from rsihub.testing import Experiment

_DAY_S = 86_400
"""The time limit of everything, so that a busy machine changes no result."""
_TRIALS_A_REWRITE = 10
"""An unusable rewrite spends no trial, so hill climb needs a bound of its own. Sieve has none."""


@attrs.frozen
class Run:
    folder: Path
    problem: Problem
    splits: dict
    seed: int
    trials: int
    base_url: str

    @property
    def parameters(self):
        return {
            "solver": {"temperature": 0, "max_tokens": 8, "grammar": self.problem.grammar},
            "mutator": {"temperature": 0.6, "max_tokens": 1000},
        }


def recipe(method, operators, run, surface=(template.prompt_file,)):
    served = {"name": NAME, "base_url": run.base_url, "price": {"input": 0, "output": 0}}
    files = {name: content.decode() for name, content in template.files().items()}
    made = Experiment(
        run.folder,
        files=files | {template.prompt_file: run.problem.prompt},
        rows=[row | {"split": split} for split, rows in run.splits.items() for row in rows],
        extends=method,
        experiment={"seed": run.seed, "generations": run.trials // _TRIALS_A_REWRITE},
        budget={"trials": run.trials + 2 * len(run.splits["sealed"])},
        surface={"include": list(surface)},
        target={"command": list(template.command), "model": "solver"},
        evaluator={"concurrency": 1, "timeout_s": _DAY_S},
        models={name: served | {"parameters": each} for name, each in run.parameters.items()},
        operators={"mutate": {"timeout_s": _DAY_S}, **operators},
    )
    with made.run() as workspace:
        sealed = workspace.status().sealed
        return {
            "trials": sum(each.split != "sealed" for each in workspace.trials),
            "before": sealed.seed,
            "after": sealed.champion,
            "interval": sealed.interval,
            "verdict": sealed.verdict,
        }


def library(run):
    """With its default adapter and prompt. To resume, it is run again on its stored replies."""
    run.folder.mkdir(parents=True, exist_ok=True)
    ask, asked, champions = partial(_ask, run), [], []

    @cache  # A repeated trial is free here as it is for the others.
    def solve(prompt, task):
        asked.append(task)
        return ask("solver", [("system", prompt.strip()), ("user", task)]).strip()

    def is_over(state):
        if len(asked) <= run.trials:
            scores = state.program_full_scores_val_set
            champions.append(state.program_candidates[scores.index(max(scores))]["prompt"])
        return len(asked) >= run.trials or state.i >= run.trials

    def examples(split):
        return [
            {"input": row["input"], "answer": row["expected"], "additional_context": {}}
            for row in run.splits[split]
        ]

    gepa.optimize(
        {"prompt": run.problem.prompt},
        examples("train"),
        examples("gate"),
        task_lm=lambda messages: solve(*(each["content"] for each in messages)),
        reflection_lm=lambda prompt: ask("mutator", [("user", prompt)]),
        stop_callbacks=is_over,
        seed=run.seed,
    )
    trials, champion = len(asked), champions[-1] if champions else run.problem.prompt
    (run.folder / "champion.md").write_text(champion, encoding="utf-8")
    before, after = (
        [float(solve(prompt, row["input"]) == row["expected"]) for row in run.splits["sealed"]]
        for prompt in (run.problem.prompt, champion)
    )
    gain = rsihub.paired(before, after)
    return {
        "trials": trials,
        "before": fmean(before),
        "after": fmean(after),
        "interval": gain.interval,
        "verdict": gain.verdict,
    }


def _ask(run, role, turns):
    with openai.OpenAI(base_url=run.base_url, api_key="none", timeout=_DAY_S) as client:
        completion = client.chat.completions.create(
            model=NAME,
            messages=[{"role": who, "content": text} for who, text in turns],
            extra_body=run.parameters[role],
        )
    return completion.choices[0].message.content or ""


METHODS = {
    "sieve": partial(recipe, "sieve", {}),
    "gepa": library,
    # As `init` writes it: its rewrites may also add the agent's file of examples.
    "hill_climb": partial(
        recipe, "hill_climb", {"rollout": {"size": 12}}, surface=template.include
    ),
}
