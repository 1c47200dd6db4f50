"""An invented archive, for policies on histories that no short run would give.

It has no model and runs nothing: a test that needs either uses `Experiment.context`.
"""

from collections import Counter

import pytest

import rsihub
from rsihub import Candidate, Outcome, Status, Surface, TrainTask, Trial
from rsihub.slots.contexts import Briefing


class Bench:
    def __init__(self, folder):
        self.workdir, self.scratch = folder / "work", folder / "scratch"
        self.workdir.mkdir()
        self.scratch.mkdir()
        self.candidates, self.files, self.trials = {}, {}, {}
        self.rollout, self.evidence = [], []
        self.memory, self.asked = {}, Counter()
        self.add(score=0.5)

    def add(self, *parents, files=None, **fields):
        name = f"c{len(self.candidates)}"
        usual = {"status": Status.ACCEPTED, "tree": name, "generation": len(self.candidates)}
        self.candidates[name] = Candidate(id=name, parents=parents, **(usual | fields))
        self.files[name] = files or {"prompt.md": name.encode()}
        return name

    def trial(self, task, score=0.0, **fields):
        usual = {"id": f"t{task}", "task": str(task), "repetition": 0, "seconds": 1, "usd": None}
        usual |= {
            "input": f"in{task}",
            "expected": f"KEY{task}",
            "output": "no",
            "feedback": "HINT",
        }
        return Trial(score=score, outcome=Outcome.FINISHED, **(usual | fields))

    def write(self, files):
        for name, data in files.items():
            (self.workdir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workdir / name).write_bytes(data)

    def read(self):
        files = (path for path in self.workdir.rglob("*") if path.is_file())
        return {path.relative_to(self.workdir).as_posix(): path.read_bytes() for path in files}

    def context(self, kind=rsihub.MutateContext, *, parents=("c0",), **fields):
        generation, self.latest_trials = len(self.candidates), {}
        briefing = Briefing(
            seed=0,
            generations=9,
            step="step",
            candidate=Candidate(
                id=f"c{generation}", generation=generation, parents=parents, **fields
            ),
            surface=Surface(),
            default_model="solver",
            gate_tasks=0,
            repetitions=1,
            scratch=self.scratch,
            workdir=self.workdir,
        )
        return kind(self, briefing, rsihub.TrainArchive(self, dict(self.candidates)))

    def state(self):
        return self.memory

    def ask(self, answer, request, /, candidate=None, **arguments):
        self.asked[request] += 1
        answers = {
            "rollout": lambda: answer(trials=tuple(trial.id for trial in self.rollout)),
            "trials_by_id": lambda ids: [trial for trial in self.rollout if trial.id in ids],
            "evidence": lambda: self.evidence,
            "tasks": lambda ids: [
                TrainTask(id=t.task, input=t.input, expected=t.expected, answer=t.expected)
                for t in self.rollout
                if t.task in ids
            ],
            "notes": dict,
            "trajectory": lambda trial: None,
            "trials": lambda: self.trials.get(candidate, []),
            "train_scores": lambda: self.trials.get(candidate, []),
            "trees_with_new_trials": lambda since: set(list(self.candidates)[since:]),
            "diff": lambda base: f"diff of {candidate}",
            "file_hashes": lambda: dict.fromkeys(self.files[candidate], ""),
            "file": lambda path: self.files[candidate][path],
        }
        return answers[request](**arguments)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
