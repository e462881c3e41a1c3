import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers.environment import confine_to_loopback
from tests.servers.fixtures import _seaweed, _web_server, bucket, website  # noqa: F401

confine_to_loopback()

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache_folder(tmp_path_factory):
    os.environ["FEEDLINE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets; the test is skipped without it."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FEEDLINE_TEST_DATA", default)).absolute()
    if not folder.is_dir():
        pytest.skip("set FEEDLINE_TEST_DATA to run the tests on real data")
    return folder


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time, and the test processes must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
