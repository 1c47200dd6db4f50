import pytest

from benchmarks import gepa_library


@pytest.mark.thorough
def test_given_the_same_draws_the_library_decides_the_same(tmp_path):
    with gepa_library.run_plugin(tmp_path, gepa_library.problem(1), seed=1, budget=200) as run:
        replay = gepa_library.Replay(run).compare()

    assert replay.same == replay.total
    assert replay.total["merges"] >= 1
    assert replay.total["accept decisions"] >= 10
