from rsihub.testing import AGENT, prompts


def test_metrics_and_lineage_read_back_after_a_resume_and_a_renewal(
    experiment, monkeypatch, tmp_path
):
    (notes := tmp_path / "notes").write_text("g3 g4 g5\n", encoding="utf-8")
    made = experiment(
        files={"agent.sh": f"cat {notes} >> prompt.md; {AGENT}"},
        target={"read": [str(notes)]},
        sizes=(1, 5, 1),
        observers=[{"use": "mlflow", "experiment": "tuning", "timeout_s": 240}],
        operators={"mutate": prompts("g1", "g1", "g1 g2 g3 s1")},
    )
    made.run(1)
    notes.write_text("\n", encoding="utf-8")
    status = made.run(3).status()

    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(made.workspace)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{made.workspace}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("tuning").experiment_id])
    assert len(runs) == 5, (made.workspace / "observer-1.log").read_text(encoding="utf-8")
    named = {run.info.run_name: run for run in runs}
    whole = named["workspace"]
    best = client.get_metric_history(whole.info.run_id, "best_gate_score")
    in_order = [(each.step, each.value) for each in sorted(best, key=lambda it: it.timestamp)]
    assert in_order == [(0, 0.6), (1, 0.8), (2, 0.2), (3, 0.6)]
    assert (whole.info.status, whole.data.tags["rsihub.champion"]) == ("FINISHED", "c3")
    assert whole.data.metrics["sealed_gain"] == 1
    assert whole.data.metrics["sealed_gain_low"] == status.sealed.interval[0]
    for each in status.candidates:
        data = named[each.id].data
        assert data.tags["mlflow.parentRunId"] == whole.info.run_id
        assert data.tags["rsihub.parents"] == ",".join(each.parents)
        assert data.tags["rsihub.reason"] == (each.reason or "")
        assert data.metrics.get("gate_score") == each.score
