import gc
import os

import pytest
from hypothesis import settings

gc.set_threshold(50_000)  # As the command line does.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.update(
    HARBOR_TELEMETRY="0", LITELLM_LOCAL_MODEL_COST_MAP="True", RAY_USAGE_STATS_ENABLED="0"
)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def docker_api():
    """For every test that needs a Docker daemon."""
    from rsihub import InfrastructureError
    from rsihub_harbor.daemon import connect

    try:
        api = connect()
    except InfrastructureError:
        pytest.skip('needs Docker: start it, or as root run `eval "$(.ci/docker)"`')
    with api:
        yield api


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that the tests need, so a skip there hides a broken set-up."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a process or a time limit, so a small machine has room for more."""
    return max(4, os.cpu_count() or 0)
