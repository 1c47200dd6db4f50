"""Two tasks of different kinds, each with a closed set of answers."""

import json
from pathlib import Path
from random import Random

import attrs

_DATA = Path(__file__).parents[1] / "data"
_MOST_TRAIN = 100


@attrs.frozen
class Problem:
    table: Path
    prompt: str
    labels: tuple[str, ...]

    @property
    def grammar(self):
        return "root ::= " + " | ".join(map(json.dumps, self.labels))

    def splits(self, seed, gate, sealed):
        rows = list(map(json.loads, self.table.read_text(encoding="utf-8").splitlines()))
        rows = [{"id": r["id"], "input": r["input"], "expected": r["target"]} for r in rows]
        Random(seed).shuffle(rows)
        held = sealed + gate
        return {
            "sealed": rows[:sealed],
            "gate": rows[sealed:held],
            "train": rows[held:][:_MOST_TRAIN],
        }


PROBLEMS = {
    "queues": Problem(
        _DATA / "banking77" / "four-queues.jsonl",
        "Route the bank customer's message to a queue. "
        "Reply with Q1, Q2, Q3 or Q4 and nothing else.\n",
        ("Q1", "Q2", "Q3", "Q4"),
    ),
    "bbh": Problem(
        _DATA / "bbh" / "true-or-false.jsonl",
        "Answer the question. Reply with True or False and nothing else.\n",
        ("True", "False"),
    ),
}
