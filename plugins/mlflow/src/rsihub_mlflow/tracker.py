"""A ledger's events as MLflow runs. Taking an event twice changes nothing."""

from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag
from mlflow.exceptions import MlflowException

from rsihub import Status
from rsihub.observe import CandidateSummary, Cost, Entry, Explorer, events

_SEEN = "rsihub.seen"


class Tracker:
    def __init__(self, uri: str, experiment: str, run: Explorer) -> None:
        self._client, self._run = MlflowClient(uri), run
        self._experiment = self._experiment_id(experiment)
        began = next(run.ledger.entries(events.Created))
        self._id = self._find_or_create(run.folder.name, {"rsihub.run": run.identity()}, began.time)
        found = self._client.get_run(self._id).data
        self.seen = int(found.tags.get(_SEEN, 0))
        self._best: float | None = found.metrics.get("best_gate_score")

    def take(self, entry: Entry[events.Event]) -> None:
        match event := entry.event:
            case events.Started():
                self._client.update_run(self._id, status="RUNNING")
                self._client.log_batch(self._id, tags=_tags(sandbox=event.sandbox))
            case events.Finished():
                self._candidate(event, entry.time)
            case events.Renewed():
                is_first = event.candidate == self._run.id_of("seed")
                self._best = max(event.score, 0.0 if is_first else self._best or 0.0)
            case events.Compared():
                low, high = event.interval
                figures = {"seed": event.seed, "champion": event.champion, "gain_low": low}
                figures |= {"gain": event.champion - event.seed, "gain_high": high}
                sealed = {f"sealed_{key}": value for key, value in figures.items()}
                step = int(event.champion_id[1:])
                tags = _tags(champion=event.champion_id, verdict=event.verdict)
                self._client.log_batch(self._id, _metrics(sealed, entry.time, step), tags=tags)
            case events.Stopped():
                state = {"finished": "FINISHED", "failed": "FAILED"}.get(event.state, "KILLED")
                self._client.set_terminated(self._id, state, int(entry.time * 1000))
            case _:
                return
        self._client.set_tag(self._id, _SEEN, entry.seq)

    def _candidate(self, event: events.Finished, moment: float) -> None:
        name, it = event.candidate, CandidateSummary.of(event)
        opened = next(self._run.ledger.entries(events.Opened, candidate=name))
        key = {"mlflow.parentRunId": self._id, "rsihub.candidate": name}
        child = self._find_or_create(name, key, opened.time)
        tags = _tags(
            parents=",".join(it.parents),
            status=it.status,
            reason=it.reason or "",
            commit=it.commit or "",
        )
        own = {"gate_score": it.score, "gate_bound": it.bound, "staged_score": it.staged_score}
        self._client.log_batch(child, _metrics(own, moment, event.generation), tags=tags)
        self._client.set_terminated(child, end_time=int(moment * 1000))
        if it.status is Status.ACCEPTED and it.score is not None:
            self._best = max(it.score, self._best or 0.0)
        cost = Cost.of(event.totals)
        figures = {
            "gate_score": it.score,
            "best_gate_score": self._best,
            "trials": event.totals.trials_run,
            "usd": cost.usd,
            "input_tokens": cost.input_tokens,
            "output_tokens": cost.output_tokens,
        }
        self._client.log_batch(self._id, _metrics(figures, moment, event.generation))

    def _experiment_id(self, name: str) -> str:
        if found := self._client.get_experiment_by_name(name):
            return str(found.experiment_id)
        try:
            return self._client.create_experiment(name)
        except MlflowException:
            # Another run of a comparison may have just made it.
            if found := self._client.get_experiment_by_name(name):
                return str(found.experiment_id)
            raise

    def _find_or_create(self, name: str, tags: dict[str, str], began: float) -> str:
        query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        found = self._client.search_runs([self._experiment], query, max_results=1) or [
            self._client.create_run(self._experiment, int(began * 1000), tags, name)
        ]
        return str(found[0].info.run_id)


def _metrics(values: Mapping[str, float | None], moment: float, step: int) -> list[Metric]:
    """What is not known is left out, never sent as 0."""
    known = ((key, value) for key, value in values.items() if value is not None)
    return [Metric(key, value, int(moment * 1000), step) for key, value in known]


def _tags(**values: str) -> list[RunTag]:
    return [RunTag(f"rsihub.{key}", str(value)) for key, value in values.items()]
