"""A local worker process, from both ends: it reads tasks on its stdin, and answers on its stdout."""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import NoReturn

from sweep.executors import WorkerLost
from sweep.tasks import Task, TaskResult
from sweep.worker import perform

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# It never imports the user's script, which so needs no __main__ guard. Stray prints go to stderr.
_PROGRAM = f"""
import os, sys
answers = os.dup(1)
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
from {__name__} import serve
serve(answers)
"""


class Worker:
    """Each end of a pipe has one owner, so either side sees the other's death, also in mid-message."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C reaches the driver alone, even while a worker starts
        )

    def perform(self, task: Task) -> TaskResult | WorkerLost:
        tasks, answers = self._process.stdin, self._process.stdout
        assert tasks
        assert answers
        try:
            pickle.dump(task, tasks)
            tasks.flush()
            result: TaskResult = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            status = self._process.returncode
            how = f"signal {-status}" if status < 0 else f"exit status {status}"
            return WorkerLost(f"its worker died ({how}): it crashed, was killed or ran out of memory")
        return result

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass


def serve(answers_descriptor: int) -> NoReturn:
    tasks: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_receive, args=(tasks,), daemon=True).start()
    try:
        answers = os.fdopen(answers_descriptor, "wb")
        while True:
            pickle.dump(perform(tasks.get()), answers)
            answers.flush()
    except BaseException as error:
        _leave(error)


def _receive(tasks: SimpleQueue[Task]) -> NoReturn:
    """Listens during the work too, so that the worker ends as soon as its driver does."""
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    except BaseException as error:
        _leave(error)


def _leave(error: BaseException) -> NoReturn:
    try:
        if not isinstance(error, EOFError | pickle.UnpicklingError | BrokenPipeError):  # the driver is gone
            traceback.print_exception(error)
    finally:
        os._exit(1)
