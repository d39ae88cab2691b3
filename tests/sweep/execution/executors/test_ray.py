"""Runs on real Ray, on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

import sweep
from sweep.execution.dispatch import MAX_LOSSES
from tests.mishaps import SHORT_LEASE
from tests.object_store import needs_minio
from tests.ray_nodes import Nodes, kill, private_environment
from tests.studies import ROOT, SMALL_TOML, assert_same_frames, assert_same_tables, command, run, tables

pytestmark = pytest.mark.skipif(os.name != "posix" or not find_spec("ray"), reason="needs POSIX and Ray")

LONG = ("--set", "simulees.n=1500000", "--set", "keep=summary")
ONE_TASK = ("--set", "test.selector=elr", "--set", "simulees.n=20000", "--set", "keep=paths")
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
    """`sweep run` in the background, after the Python code in `prelude`."""

    def __init__(self, study, environment, *options, prelude=""):
        self.out, self._log = study.with_name("on-ray"), study.with_name("log")
        with self._log.open("w") as log:
            program = f"{prelude}\nfrom sweep.cli import main\nmain()"
            arguments = [sys.executable, "-c", program, "run", study, "--out", self.out, *options]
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
    with suppress(psutil.NoSuchProcess):  # any of them can end meanwhile, and the caller asks again
        for process in raylet.children():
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


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_private_ray_ends_with_its_driver(study, environment, name, status):
    with Driver(study, environment, "--ray", "local", "--workers", "1", *ENDLESS) as driver:
        driver.until(lambda: any(map(busy_worker, driver.processes())))
        processes = driver.processes()
        os.killpg(driver.pid, getattr(signal, name))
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
    assert_a_search_ends_as_it_does_here(study, nodes)


def assert_a_search_ends_as_it_does_here(study, nodes):
    goal = ["tune.require=error_rate<=0.2", "tune.vary.test.alpha=[0.05, 0.4]", "test.selector=elr"]
    options = ["--out", out := study.with_name("tuned-on-ray"), "--ray", nodes.address]
    done = command("tune", study, *options, *(f"--set={one}" for one in goal), env=nodes.environment)
    assert done.returncode == 0, done.stderr
    assert "Running on the Ray cluster" in done.stderr
    here = sweep.tune(study, study.with_name("tuned-here"), workers=0, set=goal, quiet=True)
    assert (out / "tuned.toml").read_bytes() == here.file.read_bytes()
    assert_same_tables(out, here.folder)


def test_a_worker_with_other_software_is_refused(study, nodes, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(Path(sweep.__file__).parent, other / "sweep")
    (other / "sweep/extra.py").write_text("edited = True\n")
    (other / "scipy-99.0.dist-info").mkdir()
    (other / "scipy-99.0.dist-info/METADATA").write_text("Name: scipy\nVersion: 99.0\n")
    nodes.add()
    environment = {**nodes.environment, "PYTHONPATH": f"{other}:{Path(sweep.__file__).parents[1]}"}
    ran = command("run", study, "--out", "out", "--ray", nodes.address, env=environment, cwd=tmp_path)
    assert ran.returncode == 1, ran.stderr
    for part in ("runs other software", "sweep code", "there, 99.0 here", "install the same checkout"):
        assert part in ran.stderr
    assert "Traceback" not in ran.stderr
    assert not list(tmp_path.glob("out/store/tallies/*"))


def test_a_task_that_is_killed_for_memory_fails_its_condition(study, environment):
    environment |= {"RAY_memory_usage_threshold": "0", "RAY_memory_monitor_refresh_ms": "20"}
    with Driver(study, environment, "--ray", "local", "--workers", "1", *ONE_TASK) as driver:
        assert driver.wait(120) == 1, driver.said()
    (cause,) = sweep.load(driver.out).failures.values()
    assert cause == "Ray killed its worker, because the node ran out of memory"


def test_a_task_outlives_three_nodes_and_a_result_that_is_lost_with_its_node(study, nodes):
    # The driver stops itself once its first result is ready, which is too large to have left its node.
    prelude = """
import os, signal, ray
def get(*arguments, usual=ray.get, **options):
    ray.get = usual
    os.kill(os.getpid(), signal.SIGSTOP)
    return usual(*arguments, **options)
ray.get = get
# As on a cluster with no shared storage, so that the rows are in the result.
from sweep.execution import evaluator
evaluator.Destination = lambda folder, holder, real=evaluator.Destination: real(folder / "elsewhere", holder)
"""
    with Driver(study, nodes.environment, "--ray", nodes.address, *ONE_TASK, prelude=prelude) as driver:
        node = nodes.add()
        driver.until(lambda: psutil.Process(driver.pid).status() == psutil.STATUS_STOPPED)
        kill([node, *node.children(recursive=True)])
        driver.send_signal(signal.SIGCONT)
        for _ in range(MAX_LOSSES - 1):
            node = nodes.add()
            driver.until(partial(busy_worker, node))
            kill([node, *node.children(recursive=True)])
        assert not driver.stored()
        nodes.add()
        assert driver.wait(120) == 0, driver.said()
    assert "A worker cannot reach" in driver.said()
    assert_same_as_pool(study, driver.out, *ONE_TASK)


def test_a_lost_head_ends_the_run_and_its_work_is_kept(study, nodes):
    # The wait is shortened on a signal, since it also limits how long joining may take.
    prelude = """
import signal
from sweep.execution import ray_connection
signal.signal(signal.SIGUSR1, lambda *_: setattr(ray_connection, "SECONDS_OF_SILENCE", 2))
"""
    head, options = nodes.processes(), ("--ray", nodes.address, "--chunk-size", "20000", *ENDLESS)
    with Driver(study, nodes.environment, *options, prelude=prelude) as driver:
        nodes.add()
        driver.until(driver.stored)
        driver.send_signal(signal.SIGUSR1)
        kill(head)
        assert driver.wait(120) == 1, driver.said()
    assert "is lost" in driver.said()
    assert "Finished work is kept" in driver.said()
    assert "Traceback" not in driver.said()
    stored = set(driver.out.glob("store/tallies/*"))
    more = {"simulees.n": 50_000, "keep": "summary"}
    run(study, driver.out, set=more)
    run(study, clean := study.with_name("clean"), set=more)
    assert stored <= set(driver.out.glob("store/tallies/*"))
    assert_same_tables(driver.out, clean)


def test_a_closed_port(study, environment):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with Driver(study, environment, "--ray", address) as driver:
            assert driver.wait(120) == 2
    assert f"no Ray cluster answered at {address}: nothing listens there" in driver.said()
    assert "Traceback" not in driver.said()


def test_an_address_that_accepts_and_never_answers(study, environment):
    prelude = "from sweep.execution import ray_connection\nray_connection.SECONDS_TO_ANSWER = 2"
    with socket.create_server(("127.0.0.1", 0)) as silent:  # the system accepts on its behalf
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with Driver(study, environment, "--ray", address, prelude=prelude) as driver:
            assert driver.wait(120) == 2
    assert f"no Ray cluster answered at {address} in 2 s" in driver.said()
    assert "Traceback" not in driver.said()


# What another release of Ray might do. The address is reserved for examples, and nothing is sent to it.
IGNORES_THE_SWITCH = "import ray; ray.util.get_node_ip_address = lambda: '192.0.2.1'"
OTHER_RAYS = {
    "no switch": "import ray; del ray._private.ray_constants.ENABLE_RAY_CLUSTER",
    "no token loader": "import ray; del ray._raylet.AuthenticationTokenLoader",
    "the driver ignores the switch": IGNORES_THE_SWITCH,
    "the head ignores the switch": (
        "from sweep.execution import ray_connection; "
        f"ray_connection._HOST = {IGNORES_THE_SWITCH!r} + ray_connection._HOST"
    ),
}


@pytest.mark.parametrize("change", OTHER_RAYS)
def test_a_ray_that_cannot_be_kept_to_loopback_is_refused(study, environment, change):
    with Driver(study, environment, "--ray", "local", prelude=OTHER_RAYS[change]) as driver:
        assert driver.wait(120) == 2, driver.said()
    assert "from listening to other machines. Omit --ray" in driver.said()
    assert "Traceback" not in driver.said()


CRASHES_AT_TEARDOWN = """
import os, ray

class Library:
    def __del__(self, abort=os.abort):
        abort()

ray.library = Library()
"""


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--set", "test.cut=low"), 2)])
def test_a_crash_as_ray_is_unloaded_does_not_change_the_exit_status(study, environment, options, status):
    with Driver(study, environment, "--workers", "0", *options, prelude=CRASHES_AT_TEARDOWN) as driver:
        assert driver.wait(120) == status, driver.said()
    assert ("The tables under" if status == 0 else "error: ") in driver.said()


@needs_minio
def test_a_study_in_a_bucket_outlives_its_head(study, environment, minio, address):
    """The driver runs on the head, and is killed with it. Its successor waits for its lease to run out."""
    options = (
        "--out",
        address,
        "--set",
        "simulees.n=600000",
        "--set",
        "test.max_items=3",
        "--chunk-size",
        "5000",
    )
    prelude = (
        f"{SHORT_LEASE.strip()}\n"
        "import sweep.execution.planner as planner, sweep.execution.evaluator as evaluator\n"
        "planner.task_seconds, evaluator.SECONDS_WORTH_SENDING = lambda *_: 0.01, 0"
    )

    def stored():
        return {name for name in minio.listing(address) if name.startswith("store/tallies/")}

    for is_killed in (True, False):
        with closing(Nodes(environment | minio.environment)) as nodes:
            nodes.add(), nodes.add()
            with Driver(
                study, nodes.environment, "--ray", nodes.address, *options, prelude=prelude
            ) as driver:
                if is_killed:
                    kept = driver.until(stored)
                    kill([*driver.processes(), *nodes.processes()])
                    assert 0 < sweep.status(address).simulees_done < 1_200_000
                else:
                    assert driver.wait(200) == 0, driver.said()
    assert "If it is dead, this one starts in 4 s" in driver.said()
    assert "cannot reach" not in driver.said()
    assert kept < stored()
    clean = run(study, study.with_name("clean"), set={"simulees.n": 600_000, "test.max_items": 3})
    assert_same_frames(minio.tables(address), tables(clean.folder))


def test_large_tasks_in_flight_hold_back_the_next(study, environment):
    """Each cut has a table of its own, and one is all that fits."""
    prelude = """
from sweep.execution import planner, ray_executor
ray_executor.MAX_BYTES, planner.MAX_RULE_BYTES = 10_000, 0
def collect(self, timeout, usual=ray_executor.RayExecutor.collect):
    print("in flight:", len(self._waiting) + len(self._in_flight))
    return usual(self, timeout)
ray_executor.RayExecutor.collect = collect
"""
    options = (
        "--set",
        f"test.selector={ROOT / 'tests/own_rules.py'}:mean_elr",
        "--set",
        "test.cut=[0, 1, 2]",
    )
    with Driver(study, environment, "--ray", "local", *options, prelude=prelude) as driver:
        assert driver.wait(120) == 0, driver.said()
    assert set(re.findall(r"in flight: (\d+)", driver.said())) == {"1"}
    assert driver.stored() == 3
    assert_same_as_pool(study, driver.out, *options)
