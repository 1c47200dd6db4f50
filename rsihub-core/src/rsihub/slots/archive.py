"""An operator's read-only view of the lineage."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeVar, overload

from rsihub.base.records import Data, Status
from rsihub.slots.views import Candidate, Rollout, StoredRollout, Trial, TrialScore

T = TypeVar("T")


class Link(Protocol):
    """The line from an operator to the core."""

    latest_trials: dict[str, Trial]
    """By id, the last that were asked for. A rollout's are wanted again by each later slot."""

    @overload
    def ask(self, answer: type[T], request: str, /, **arguments: object) -> T: ...
    @overload
    def ask(self, answer: Any, request: str, /, **arguments: object) -> Any: ...

    def state(self) -> dict[str, Any]: ...


class Files(Mapping[str, bytes]):
    """A candidate's files by relative path, each fetched when it is read."""

    def __init__(self, link: Link, candidate: str) -> None:
        self._link = link
        self._candidate = candidate
        self.hashes = link.ask(dict[str, str], "file_hashes", candidate=candidate)
        """Equal hashes mean equal contents, so files can be compared without reading them."""

    @cached_property
    def modes(self) -> dict[str, int]:
        """By path, as `stat` reads them. The content of a symbolic link is where it points."""
        return self._link.ask(dict[str, int], "file_modes", candidate=self._candidate)

    def __getitem__(self, path: str) -> bytes:
        if path not in self.hashes:
            raise KeyError(path)
        return self._link.ask(bytes, "file", candidate=self._candidate, path=path)

    def __contains__(self, path: object) -> bool:
        return path in self.hashes

    def __iter__(self) -> Iterator[str]:
        return iter(self.hashes)

    def __len__(self) -> int:
        return len(self.hashes)

    def text(self, path: str) -> str:
        return self[path].decode("utf-8-sig", errors="replace")


class Archive:
    """Finished candidates, oldest first, whatever their status.

    The methods that take a candidate also take the one in the making.
    """

    def __init__(self, link: Link, candidates: dict[str, Candidate]) -> None:
        self._link = link
        self._candidates = candidates

    def __getitem__(self, candidate_id: str) -> Candidate:
        return self._candidates[candidate_id]

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._candidates.values())

    def __len__(self) -> int:
        return len(self._candidates)

    def _learn(self, candidate: Candidate) -> Candidate:
        self._candidates[candidate.id] = candidate
        return candidate

    @property
    def seed(self) -> Candidate:
        return next(iter(self))

    @cached_property
    def train_size(self) -> int:
        """The number of train tasks."""
        return self._link.ask(int, "train_size")

    @property
    def eligible(self) -> list[Candidate]:
        retired = {other for candidate in self for other in candidate.retires}
        return [each for each in self if each.status is Status.ACCEPTED and each.id not in retired]

    def ancestors(self, candidate: Candidate) -> list[Candidate]:
        """Through every parent, newest first, without the candidate itself."""
        found: dict[str, Candidate] = {}
        waiting = list(candidate.parents)
        while waiting:
            if (ancestor := waiting.pop()) not in found:
                found[ancestor] = self[ancestor]
                waiting.extend(self[ancestor].parents)
        return sorted(found.values(), key=lambda each: -each.generation)

    def files(self, candidate: Candidate) -> Files:
        """Empty if it has no `tree`."""
        return Files(self._link, candidate.id)

    def diff(self, candidate: Candidate, base: Candidate | None = None) -> str:
        """A unified diff from `base`, by default its first parent."""
        return self._link.ask(str, "diff", candidate=candidate.id, base=base and base.id)

    def notes(self, candidate: Candidate) -> Mapping[str, Data]:
        """The `data` of its transaction's results, by operator name."""
        return self._link.ask(dict[str, dict[str, Any]], "notes", candidate=candidate.id)

    def train_scores(self, candidate: Candidate) -> list[TrialScore]:
        """Every train trial of its files so far, in the order of first use."""
        return self._link.ask(list[TrialScore], "train_scores", candidate=candidate.id)

    def rollout_scores(self, candidate: Candidate) -> list[TrialScore]:
        """The rollout of its generation, which as a rule ran its parent."""
        return self._link.ask(list[TrialScore], "rollout_scores", candidate=candidate.id)


class TrainArchive(Archive):
    """The archive of the slots that may see the content of train trials."""

    def trials(self, candidate: Candidate) -> list[Trial]:
        """Like `train_scores`, with content."""
        return self._link.ask(list[Trial], "trials", candidate=candidate.id)

    def trees_with_new_trials(self, since: int) -> set[str]:
        """The trees whose `trials` may have grown since the archive had `since` candidates."""
        return self._link.ask(set[str], "trees_with_new_trials", since=since)

    def trial(self, trial_id: str) -> Trial:
        return self._filled(StoredRollout(trials=(trial_id,))).trials[0]

    def rollout(self, candidate: Candidate) -> Rollout:
        """Like `rollout_scores`, with content. Empty if its generation had none."""
        return self._filled(self._link.ask(StoredRollout, "rollout", candidate=candidate.id))

    def _filled(self, stored: StoredRollout) -> Rollout:
        known = _shareable(self._link.latest_trials.values())
        if ids := [each for each in stored.trials if each not in known]:
            fetched = self._link.ask(list[Trial], "trials_by_id", ids=ids)
            known |= {trial.id: trial for trial in fetched}
            self._link.latest_trials = _shareable(known[each] for each in stored.trials)
        return Rollout(tuple(known[each] for each in stored.trials), stored.lost, data=stored.data)


def _shareable(trials: Iterable[Trial]) -> dict[str, Trial]:
    """Those with nothing in them that one operator could change under the next."""
    return {it.id: it for it in trials if not (it.written or it.metrics or it.messages)}
