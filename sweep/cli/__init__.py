"""The `sweep` command. Imports come late, so that --help is quick and Ctrl-C is caught early."""

import atexit
import errno
import gc
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

from sweep.execution.process import collect_garbage_seldom
from sweep.text.terminal import guard_output

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
SIGNALS = (signal.SIGINT, signal.SIGTERM)
SECONDS_TO_CLEAN_UP = 1.5


def _dispatch() -> None:
    collect_garbage_seldom()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin as it loads, and we never use them

    import typer

    from sweep.cli import commands
    from sweep.cli.commands import without_single_quotes

    app = typer.Typer(
        help="Simulate computerized classification tests over a crossed factorial study.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for command in (
        commands.init,
        commands.bank,
        commands.run,
        commands.plan,
        commands.status,
        commands.report,
        commands.compare,
        commands.choose,
        commands.tune,
        commands.export,
        commands.prune,
    ):
        app.command()(command)
    app(without_single_quotes(sys.argv[1:]), prog_name="sweep")


class Interrupted(BaseException):
    """In place of KeyboardInterrupt, which typer would turn into a silent exit."""


class _Interrupts:
    """Raises Interrupted, and ends the process outright if that does not end it soon.

    Compiled code delays an exception and a library can swallow it; the store survives any exit.
    """

    def __init__(self) -> None:
        self.happened = False
        self.should_raise = True
        self._said = threading.Lock()
        self._heard, self._bell = socket.socketpair()

    def listen(self) -> None:
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno())
        threading.Thread(target=self._enforce, daemon=True).start()
        for number in SIGNALS:
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        if self.should_raise:
            self.happened, self.should_raise = True, False
            sys.unraisablehook = lambda _: None  # or one raised in a finalizer prints a traceback
            raise Interrupted

    def _enforce(self) -> None:
        while self._heard.recv(1)[0] not in SIGNALS:
            pass
        time.sleep(SECONDS_TO_CLEAN_UP)
        try:
            if sys.stderr.isatty():
                os.write(2, b"\x1b[?25h\n")  # the progress bar hides the cursor
            self.say()
        finally:
            os._exit(INTERRUPTED)

    def say(self) -> None:
        if self._said.acquire(blocking=False):
            os.write(2, b"Interrupted. Finished work is kept: run the same command again to go on.\n")


def main() -> None:
    """Runs `sweep`."""
    status = None

    @atexit.register  # first, so that it follows every library's own cleaning up
    def end_before_teardown() -> None:
        """Ray has threads of its own, which can crash a process while its libraries are being unloaded."""
        if sys.modules.get("ray") and isinstance(status, int):
            sys.stdout.flush()
            os._exit(status)

    try:
        _run()
    except SystemExit as ending:
        status = ending.code
        raise


def _run() -> None:
    """Turns interrupts and expected errors into a message and an exit status."""
    interrupts = _Interrupts()
    try:
        try:
            interrupts.listen()
            guard_output()
            _dispatch()
        finally:
            interrupts.should_raise = False
            gc.freeze()  # or Python searches all that was imported for garbage, on its way out
    except BaseException as error:
        # Not by its type: an interrupted import, for one, can come back as an ImportError.
        if interrupts.happened:
            interrupts.say()
            sys.exit(INTERRUPTED)
        if isinstance(error, Exception):
            _explain(error)
        raise


def _explain(error: Exception) -> None:
    from cct.errors import InputError
    from sweep.execution.executors import WorkersFailing

    if isinstance(error, InputError):
        _exit(BAD_INPUT, f"error: {error}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        _exit(
            FAILED,
            "error: the disk is full. Finished work is kept: make room and run the same command again.",
        )
    if isinstance(error, OSError | WorkersFailing):
        _exit(FAILED, f"error: {error}. Finished work is kept: mend that and run the same command again.")


def _exit(status: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
