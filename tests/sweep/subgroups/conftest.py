import pytest

from tests.studies import run
from tests.sweep.subgroups.studies import timed


@pytest.fixture(scope="package")
def results(tmp_path_factory):
    return run(timed(20_000, max_items=[10, 15]), tmp_path_factory.mktemp("subgroups"))
