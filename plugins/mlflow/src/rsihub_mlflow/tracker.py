"""A ledger's events as MLflow runs. Taking an event twice changes nothing."""

from collections.abc import Mapping
from itertools import takewhile

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag
from mlflow.exceptions import MlflowException

from rsihub.observe import CandidateSummary, Cost, Entry, Explorer, Standing, events

_SEEN = "rsihub.seen"


class Tracker:
    def __init__(self, uri: str, experiment: str, run: Explorer) -> None:
        self._client, self._run = MlflowClient(uri), run
        self._experiment = self._experiment_id(experiment)
        began = next(run.ledger.entries(events.Created))
        self._id = self._find_or_create(run.folder.name, {"rsihub.run": run.identity()}, began.time)
        self.seen = int(self._client.get_run(self._id).data.tags.get(_SEEN, 0))
        self._now = Standing()
        """As of the last event that was taken, which the run may be far past."""
        for entry in takewhile(lambda it: it.seq <= self.seen, run.ledger.merged(Standing.KINDS)):
            self._now.apply(entry)

    def take(self, entry: Entry[events.Event]) -> None:
        self._now.apply(entry)
        match event := entry.event:
            case events.Started():
                self._client.update_run(self._id, status="RUNNING")
                self._client.log_batch(self._id, tags=_tags(sandbox=event.sandbox))
            case events.Finished():
                self._candidate(event, entry.time)
            case events.Renewed():
                own = self._metrics({"gate_score": event.score}, entry.time)
                self._client.log_batch(self._child(event.candidate), own)
            case events.Compared():
                low, high = event.interval
                figures = {"seed": event.seed, "champion": event.champion, "gain_low": low}
                figures |= {"gain": event.champion - event.seed, "gain_high": high}
                sealed = {f"sealed_{key}": value for key, value in figures.items()}
                tags = _tags(champion=event.champion_id, verdict=event.verdict)
                self._client.log_batch(self._id, self._metrics(sealed, entry.time), tags=tags)
            case events.Stopped():
                state = {"finished": "FINISHED", "failed": "FAILED"}.get(event.state, "KILLED")
                self._client.set_terminated(self._id, state, int(entry.time * 1000))
            case _:
                return
        self._client.set_tag(self._id, _SEEN, entry.seq)

    def _candidate(self, event: events.Finished, moment: float) -> None:
        it, child = CandidateSummary.of(event), self._child(event.candidate)
        tags = _tags(
            parents=",".join(it.parents),
            status=it.status,
            reason=it.reason or "",
            commit=it.commit or "",
        )
        own = {"gate_score": it.score, "gate_bound": it.bound, "staged_score": it.staged_score}
        self._client.log_batch(child, self._metrics(own, moment), tags=tags)
        self._client.set_terminated(child, end_time=int(moment * 1000))
        cost = Cost.of(event.totals)
        figures = {
            "gate_score": it.score,
            "best_gate_score": self._now.best.score if self._now.best else None,
            "trials": event.totals.trials_run,
            "usd": cost.usd,
            "input_tokens": cost.input_tokens,
            "output_tokens": cost.output_tokens,
        }
        self._client.log_batch(self._id, self._metrics(figures, moment))

    def _metrics(self, values: Mapping[str, float | None], moment: float) -> list[Metric]:
        """What is not known is left out, never sent as 0."""
        step = len(self._now.finished) - 1  # MLflow shows the value with the highest step.
        known = ((key, value) for key, value in values.items() if value is not None)
        return [Metric(key, value, int(moment * 1000), step) for key, value in known]

    def _child(self, name: str) -> str:
        opened = next(self._run.ledger.entries(events.Opened, candidate=name))
        key = {"mlflow.parentRunId": self._id, "rsihub.candidate": name}
        return self._find_or_create(name, key, opened.time)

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


def _tags(**values: str) -> list[RunTag]:
    return [RunTag(f"rsihub.{key}", str(value)) for key, value in values.items()]
