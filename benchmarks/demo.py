"""How much of the demo's gain is the answer's format, from the stored sealed trials.

Run it with `python -m benchmarks.demo WORKSPACE...`. It calls no model.
"""

import re
import string
import sys
from statistics import fmean

import rsihub
from rsihub.stats import paired


def trigrams(text: str) -> set[str]:
    words = re.findall(r"[a-z]+", text.lower())
    return {word[start : start + 3] for word in words for start in range(len(word) - 2)}


def nearest(text: str, labels: list[str]) -> str | None:
    """The label with the largest share of its letter trigrams in the text, if any has one."""
    found = trigrams(text)
    shares = {label: len(trigrams(label) & found) / len(trigrams(label)) for label in labels}
    best = max(labels, key=shares.__getitem__)
    return best if shares[best] else None


def measure(workspace: rsihub.Workspace) -> dict[str, str]:
    status = workspace.status()
    if status.sealed is None:
        raise rsihub.UsageError(f"{workspace.folder} has no sealed result. Let the run finish.")
    tasks = workspace.tasks[rsihub.Split.SEALED]
    labels = sorted({task.expected for part in workspace.tasks.values() for task in part})

    def replies(candidate: str) -> list[str]:
        trials = workspace.show(candidate).trials
        outputs = {each.task: each.output for each in trials if each.split is rsihub.Split.SEALED}
        return [outputs[task.id] for task in tasks]

    def valid(texts: list[str]) -> float:
        return fmean(
            t.lower().strip(string.whitespace + string.punctuation) in labels for t in texts
        )

    def lenient(texts: list[str]) -> list[float]:
        pairs = zip(texts, tasks, strict=True)
        return [float(nearest(text, labels) == task.expected) for text, task in pairs]

    seed, champion = replies("seed"), replies("champion")
    before, after = lenient(seed), lenient(champion)
    examples = workspace.files().get("examples.jsonl", b"").splitlines()
    return {
        "sealed": f"{status.sealed.seed:.0%} to {status.sealed.champion:.0%}",
        "95% interval of the gain": points(status.sealed.interval),
        "verdict": status.sealed.verdict,
        "examples kept": str(len(examples)),
        "trials run": str(status.trials.run),
        "replies that are a label": f"{valid(seed):.0%} to {valid(champion):.0%}",
        "sealed, read leniently": f"{fmean(before):.0%} to {fmean(after):.0%}",
        "95% interval of that gain": points(paired(before, after).interval),
        "the messages, read leniently": f"{fmean(lenient([task.input for task in tasks])):.0%}",
    }


def points(interval: tuple[float, float]) -> str:
    return " to ".join(f"{100 * end:+.0f}" for end in interval)


def main(folders: list[str]) -> None:
    columns = []
    for folder in folders:
        with rsihub.open(folder) as workspace:
            columns.append(measure(workspace))
    print("| |", " | ".join(folders), "|")
    print("|---" * (len(folders) + 1) + "|")
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    try:
        main(sys.argv[1:] or ["rsihub-demo/workspace"])
    except rsihub.RSIHubError as error:
        sys.exit(str(error))
