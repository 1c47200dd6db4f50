"""What a run is doing now, for the terminal and for the viewer."""

import attrs

from rsihub.archive import events
from rsihub.base.records import Split

# The ledger tells of a step when it ends, so each hook stands for what comes after it.
_AFTER = {
    "select": "rollout",
    "rollout": "preparing an edit",
    "analyze": "preparing an edit",
    "mutate": "reviewing the edit",
    "validate": "reviewing the edit",
    "novelty": "reviewing the edit",
    "screen": "gate",
}


@attrs.frozen
class Activity:
    candidate: str
    """Its id, or `sealed`."""
    step: str
    done: int = 0
    wanted: int = 0
    """The trials that the step has asked for. Reused ones are left out."""

    def __str__(self) -> str:
        trials = f", {self.done}/{self.wanted} trials" if self.wanted else ""
        return f"{self.candidate}: {self.step}{trials}"


def advance(doing: dict[str, Activity], event: events.Event) -> None:
    """Keep `doing`, by candidate, up with one more event."""

    def begin(name: str, step: str, wanted: int = 0) -> None:
        doing[name] = Activity(name, step, 0, wanted)

    match event:
        case events.Started() | events.Stopped() | events.Unsealed():
            doing.clear()
        case events.Opened():
            begin(event.candidate, "choosing parents" if event.generation else "gate")
        case events.Finished() | events.Renewed() | events.Stepped(hook="search"):
            doing.pop(event.candidate, None)
        case events.Stepped():
            begin(event.candidate, _AFTER.get(event.hook, "recording"))
        case events.Asked():
            begin(event.candidate, "waiting for approval")
        case events.Evaluated(split=Split.GATE):
            begin(event.candidate, "deciding")
        case events.Requested():
            now = doing.get(event.candidate)
            waiting = now.wanted - now.done if now else 0
            begin(event.candidate, f"running {event.split} tasks", waiting + event.trials)
        case events.Tried() | events.Lost() if now := doing.get(event.candidate):
            doing[now.candidate] = attrs.evolve(now, done=min(now.done + 1, now.wanted))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join(f"{n} {unit}" for n, unit in ((hours, "h"), (minutes, "min")) if n)
