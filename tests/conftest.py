import os
from importlib.util import find_spec

import pytest

from tests.mishaps import LEASE_SECONDS
from tests.object_store import Server, client_environment, free_port

CLUSTER_TESTS = ("test_ray", "test_cluster")  # how the names of their files begin
CAN_TEST_CLUSTERS = os.name == "posix" and all(map(find_spec, ("ray", "yaml")))

if os.name == "nt":
    import _winapi

    # Wine lacks this call, and shutil copies just as well without it.
    vars(_winapi).pop("CopyFile2", None)

# Whatever a test does with an address, it reaches nothing but a port of this machine.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(client_environment(free_port()))


class SkippedClusterTests(pytest.Module):
    """Skips a file without importing it."""

    def collect(self):
        pytest.skip(f"{self.path.name} needs Ray, PyYAML, bash and POSIX signals")


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.name.startswith(CLUSTER_TESTS) and not CAN_TEST_CLUSTERS:
        return SkippedClusterTests.from_parent(parent, path=module_path)
    return None


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def small_fits(monkeypatch):
    """For tests that need something fitted, in this process, and not that it is fitted well."""
    monkeypatch.setattr("cct.simulation.fitting.FITTING_THETAS", 8000)
    monkeypatch.setattr("cct.simulation.optimal.MAX_SIMULEES", 4000)
    monkeypatch.setattr("cct.simulation.conditional_exposure.SIZES", (30,))
    monkeypatch.setattr("cct.simulation.conditional_exposure.FULL_SIZE", 100)
    monkeypatch.setattr("cct.simulation.conditional_exposure.FULL_ROUNDS", 1)


NEVER_DRAWS = b"const vegaEmbed = () => new Promise(() => {})"


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes seconds; `page_file`, in the tests of reporting, has real figures."""

    def blanks(job):
        return {f"{job[0]}.{kind}": b"blank" for kind in ("png", "pdf")}

    monkeypatch.setattr("sweep.reporting.images._images", blanks)
    monkeypatch.setattr("sweep.reporting.images._script", lambda _: {"vega.js": NEVER_DRAWS})
    monkeypatch.setattr("sweep.reporting.images.usable_cores", lambda: 1)


@pytest.fixture(scope="session")
def _minio(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture
def minio(_minio, monkeypatch):
    for name, value in _minio.environment.items():
        monkeypatch.setenv(name, value)
    return _minio


@pytest.fixture
def address(minio):
    return minio.new_address()


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("sweep.store.lease.SECONDS", LEASE_SECONDS)
