"""Starts a private Ray, or joins a cluster."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from cct.build import CACHE_VARIABLE, compiled_folder
from cct.errors import InputError
from sweep.executors.pool import usable_cores

SECONDS_TO_ANSWER = 20
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str, cpus: int | None) -> Iterator[None]:
    if ray.is_initialized():
        if address == "local":
            raise InputError('this process has joined Ray already; use ray="auto", or call ray.shutdown()')
        yield
        return
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(_kept_to_loopback())
            options: dict[str, Any] = {"num_cpus": cpus or usable_cores(), "include_dashboard": False}
        else:
            _check_answers(address)
            options = {}
        stack.callback(ray.shutdown)
        with _keeping_sigterm_handler():
            ray.init(address, **options, **_QUIET)
        yield


@contextmanager
def _kept_to_loopback() -> Iterator[None]:
    """By default Ray listens on every interface, reports usage and asks cloud metadata services."""
    with TemporaryDirectory(prefix="cct-sweep-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")  # with this, it has nothing to ask
        switches = {
            CACHE_VARIABLE: str(compiled_folder().parent),
            "HOME": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        # Ray read its switch for this process when it was imported.
        usual, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            with _environment(switches):
                # A token remembered from an earlier start would not be the one in this home.
                AuthenticationTokenLoader.instance().reset_cache()
                yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()
            ray_constants.ENABLE_RAY_CLUSTER = usual


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    usual = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(usual)


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _check_answers(address: str) -> None:
    """Tries in a process of its own, because ray.init can wait for minutes and cannot be cancelled."""
    trial = [sys.executable, "-c", "import ray, sys; ray.init(sys.argv[1])", address]
    mend = "Check the head's address (its port is usually 6379) and the token, or use --ray local"
    try:
        subprocess.run(trial, capture_output=True, text=True, timeout=SECONDS_TO_ANSWER, check=True)
    except subprocess.TimeoutExpired:
        raise InputError(f"no Ray cluster answered at {address} in {SECONDS_TO_ANSWER} s. {mend}") from None
    except subprocess.CalledProcessError as error:
        cause = " ".join(error.stderr.rpartition("Error: ")[2].split()).rstrip(".")
        raise InputError(f"cannot join Ray at {address}: {cause}. {mend}") from None
