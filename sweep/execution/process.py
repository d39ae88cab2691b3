"""Local worker processes, from both ends: each reads calls from one pipe, and answers on another.

It imports nothing heavy, so that a command can start a worker before it loads its own libraries.
"""

import errno
import gc
import math
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from sweep.text.terminal import guard_output

CONTROL_GROUP = Path("/sys/fs/cgroup")
# Where a container's CPU time and the period that it is counted over are written: cgroup v2, and v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


Argument = TypeVar("Argument")
Answer = TypeVar("Answer")
Call = tuple[Callable[[Any], Any], Any]  # a function and its argument

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# It never imports the user's script, which so needs no __main__ guard. Stray prints go to stderr.
# On Windows, loading NumPy or SciPy blocks for ever while another thread reads stdin, so the pipe is moved.
_PROGRAM = f"""
import os, sys
calls, answers = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = sys.argv[2:]
from {__name__} import serve
serve(calls, answers, simulates=sys.argv[1] == "True")
"""
_head_starts: list["Worker"] = []


def collect_garbage_seldom() -> None:
    """Imports and large designs make many small objects that all survive, so there is little to look for."""
    gc.set_threshold(500_000, 50)


def usable_cores() -> int:
    """Within what a batch scheduler or a container allows, which can be far less than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or its quota is "max"
            quota, period = map(
                int, " ".join((CONTROL_GROUP / name).read_text("ascii") for name in names).split()
            )
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


@dataclass(frozen=True)
class WorkerLost:
    """The worker died, or its node did; the task may well succeed elsewhere."""

    cause: str


class Worker:
    """A worker process. Each end of a pipe has one owner, so either side sees the other's death."""

    def __init__(self, *, simulates: bool = False) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(simulates), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            # Ctrl-C reaches the driver alone, even while a worker starts: on POSIX, and on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def call(self, function: Callable[[Argument], Answer], argument: Argument) -> Answer | WorkerLost:
        """Calls a function, which must be importable by name, in the worker."""
        calls, answers = self._process.stdin, self._process.stdout
        assert calls
        assert answers
        try:
            pickle.dump((function, argument), calls)
            calls.flush()
            answer: Answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            status = self._process.returncode
            how = f"signal {-status}" if status < 0 else f"exit status {status}"
            return WorkerLost(f"its worker died ({how}): it crashed, was killed or ran out of memory")
        return answer

    def kill(self) -> None:
        """Ends the process at once."""
        self._process.kill()

    def close(self) -> None:
        """Ends the process, waits for it and closes its pipes."""
        self.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass


@contextmanager
def head_start() -> Iterator[None]:
    """Starts the first simulating worker now, so that it loads its libraries while the driver does."""
    with closing(worker := Worker(simulates=True)):
        _head_starts.append(worker)
        try:
            yield
        finally:
            _head_starts.clear()


class Pool:
    """Up to `size` workers, which start as they are needed. A death costs just the one call.

    A thread waits on each busy worker.
    """

    def __init__(self, size: int, *, simulates: bool = False) -> None:
        self._simulates = simulates
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()  # so that no worker starts once the pool is closed
        self._is_closed = False
        self._living: set[Worker] = set()
        self._idle: list[Worker] = []

    def submit(
        self, function: Callable[[Argument], Answer], argument: Argument
    ) -> Future[Answer | WorkerLost]:
        """Has the next free worker call a function, which must be importable by name."""
        return self._threads.submit(self._call, function, argument)

    def _call(self, function: Callable[[Argument], Answer], argument: Argument) -> Answer | WorkerLost:
        with self._lock:
            if self._is_closed:
                return WorkerLost("the run has ended")
            worker = self._idle.pop() if self._idle else self._start()
        answer = worker.call(function, argument)
        with self._lock:
            if isinstance(answer, WorkerLost):
                self._living.remove(worker)
            else:
                self._idle.append(worker)
        return answer

    def _start(self) -> Worker:
        worker = _head_starts.pop() if self._simulates and _head_starts else Worker(simulates=self._simulates)
        self._living.add(worker)
        return worker

    def close(self) -> None:
        """Ends all work at once."""
        with self._lock:
            self._is_closed = True
            for worker in self._living:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._living:
            worker.close()


def serve(calls_descriptor: int, answers_descriptor: int, *, simulates: bool) -> NoReturn:
    """The life of a worker: it answers calls until its driver is gone."""
    calls: SimpleQueue[Call] = SimpleQueue()
    threading.Thread(target=_receive, args=(calls_descriptor, calls), daemon=True).start()
    try:
        guard_output()
        collect_garbage_seldom()
        if simulates:
            load_simulator()
        answers = os.fdopen(answers_descriptor, "wb")
        while True:
            function, argument = calls.get()
            pickle.dump(function(argument), answers)
            answers.flush()
    except BaseException as error:
        _leave(error)


def load_simulator() -> None:
    """Imports what simulating needs, which takes about a second."""
    for module in ("sweep.execution.worker", "cct.kernel.loop"):
        import_module(module)


def _receive(descriptor: int, calls: SimpleQueue[Call]) -> NoReturn:
    """Listens during the work too, so that the worker ends as soon as its driver does."""
    try:
        pipe = os.fdopen(descriptor, "rb")
        while True:
            calls.put(pickle.load(pipe))
    except BaseException as error:
        _leave(error)


def _leave(error: BaseException) -> NoReturn:
    # Windows reports a broken pipe as EINVAL.
    is_pipe_broken = isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EINVAL)
    is_driver_gone = is_pipe_broken or isinstance(error, EOFError | pickle.UnpicklingError)
    try:
        if not is_driver_gone:
            traceback.print_exception(error)
    finally:
        os._exit(1)
