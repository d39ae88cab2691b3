"""Runs on real Ray, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

import sweep
from tests.ray_nodes import Nodes, kill, private_environment
from tests.studies import SMALL_TOML, SWEEP, assert_same_tables, command

LONG = ("--set", "simulees.n=1500000", "--set", "keep=summary")
ENDLESS = ("--set", "simulees.n=1000000000", "--set", "keep=summary")


@pytest.fixture
def environment(tmp_path):
    (home := tmp_path / "home").mkdir()
    return private_environment(home)


@pytest.fixture
def study(tmp_path):
    (path := tmp_path / "small.toml").write_text(SMALL_TOML)
    return path


@pytest.fixture
def nodes(environment):
    with closing(Nodes(environment)) as nodes:
        yield nodes


class Driver(subprocess.Popen):
    """`sweep run` in the background."""

    def __init__(self, study, environment, *options):
        self.out, self._log = study.with_name("on-ray"), study.with_name("log")
        with self._log.open("w") as log:
            arguments = [*SWEEP, "run", study, "--out", self.out, *options]
            super().__init__(arguments, env=environment, stdout=log, stderr=log, start_new_session=True)

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def said(self):
        return self._log.read_text()

    def stored(self):
        return len(list(self.out.glob("store/tallies/*")))

    def processes(self):
        return [driver := psutil.Process(self.pid), *driver.children(recursive=True)]

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert self.poll() is None, self.said()
            assert time.monotonic() < deadline, self.said()
            time.sleep(0.02)
        return found


def busy_worker(raylet):
    for process in raylet.children():
        with suppress(psutil.NoSuchProcess):
            if "perform_task" in " ".join(process.cmdline()):
                return process
    return None


@contextmanager
def paused(process):
    process.suspend()
    yield
    process.resume()


def listening(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
    return {ip_address(ip.removeprefix("::ffff:")) for ip in found}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_all_end(processes):
    deadline = time.monotonic() + 20
    while (left := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    kill(left)
    assert not left


def assert_same_as_pool(study, out, *options):
    pool = study.with_name("on-pool")
    assert command("run", study, "--out", pool, "--workers", 2, *options).returncode == 0
    assert_same_tables(out, pool)


def test_a_private_ray_gives_the_pools_tables_and_keeps_to_itself(study, environment):
    home = Path(environment["HOME"])
    # The run must set the switches itself. That is tried only where a failure could reach nothing.
    if psutil.net_if_addrs().keys() == {"lo"}:
        (home / "ray_bootstrap_config.yaml").unlink()
        environment = {k: v for k, v in environment.items() if k == "RAY_TMPDIR" or not k.startswith("RAY_")}
    before = list(home.rglob("*"))
    addresses, processes, ray_homes = set(), set(), set()
    with Driver(study, environment, "--ray", "local", "--workers", "1") as driver:

        def has_ended():
            with suppress(psutil.NoSuchProcess):
                processes.update(now := driver.processes())
                addresses.update(listening(now))
                for ray_home in (Path(one.environ()["HOME"]) for one in now if one.name() == "gcs_server"):
                    if (ray_home / "ray_bootstrap_config.yaml").exists():
                        ray_homes.add(ray_home)
            time.sleep(0.1)
            return driver.poll() is not None

        deadline = time.monotonic() + 120
        while not has_ended():
            assert time.monotonic() < deadline, driver.said()
    assert driver.returncode == 0, driver.said()
    assert "token" not in driver.said()
    assert addresses
    assert all(address.is_loopback for address in addresses)
    assert list(home.rglob("*")) == before
    (ray_home,) = ray_homes
    assert not ray_home.exists()
    assert_all_end(processes)
    assert_same_as_pool(study, driver.out)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_private_ray_ends_with_its_driver(study, environment, number, status):
    with Driver(study, environment, "--ray", "local", "--workers", "1", *ENDLESS) as driver:
        driver.until(lambda: any(map(busy_worker, driver.processes())))
        processes = driver.processes()
        os.killpg(driver.pid, number)
        assert driver.wait(30) == status, driver.said()
    assert "Traceback" not in driver.said()
    assert_all_end(processes)


def test_nodes_that_come_and_go_give_the_local_tables(study, nodes):
    with Driver(study, nodes.environment, "--ray", nodes.address, "--chunk-size", "20000", *LONG) as driver:
        driver.until(lambda: "Waiting for resources" in driver.said())
        doomed = nodes.add()
        # Paused workers hold their tasks, so that the run cannot end early on a fast machine.
        driver.until(driver.stored)
        driver.until(lambda: busy_worker(doomed)).suspend()
        lasting = nodes.add()
        with paused(driver.until(lambda: busy_worker(lasting))):
            kill([doomed, *doomed.children(recursive=True)])
            late = nodes.add()
            driver.until(lambda: busy_worker(late))
            stored = driver.stored()
            driver.until(lambda: driver.stored() > stored)  # which no other node can have computed
        assert driver.wait(120) == 0, driver.said()
    assert_same_as_pool(study, driver.out, *LONG)


def test_a_worker_with_other_software_is_refused(study, nodes, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(Path(sweep.__file__).parent, other / "sweep")
    (other / "sweep/extra.py").write_text("edited = True\n")
    (other / "scipy-99.0.dist-info").mkdir()
    (other / "scipy-99.0.dist-info/METADATA").write_text("Name: scipy\nVersion: 99.0\n")
    nodes.add()
    environment = {**nodes.environment, "PYTHONPATH": str(other)}
    ran = command("run", study, "--out", "out", "--ray", nodes.address, env=environment, cwd=tmp_path)
    assert ran.returncode == 1, ran.stderr
    for part in ("runs other software", "sweep code", "there, 99.0 here", "install the same checkout"):
        assert part in ran.stderr
    assert "Traceback" not in ran.stderr
    assert not list(tmp_path.glob("out/store/tallies/*"))


def test_an_address_that_does_not_answer(study, environment, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        started = time.monotonic()
        ran = command("run", study, "--out", tmp_path / "out", "--ray", address, env=environment)
    assert time.monotonic() - started < 30
    assert ran.returncode == 2
    assert f"no Ray cluster answered at {address}" in ran.stderr
    assert "Traceback" not in ran.stderr
