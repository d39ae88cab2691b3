"""The `sweep` command. Each command imports what it needs when it runs, so that --help is quick."""

import errno
import signal
import sys

import typer

from sweep.cli import running

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

app = typer.Typer(
    help="Simulate computerized classification tests over a crossed factorial study.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for command in (running.run, running.plan, running.status, running.prune):
    app.command()(command)


class Interrupted(BaseException):
    """In place of KeyboardInterrupt, which typer would turn into a silent exit."""


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the clean-up too
    raise Interrupted


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="sweep")
    except Interrupted:
        _exit(INTERRUPTED, "Interrupted. Finished work is kept: run the same command again to go on.")
    except Exception as error:
        from cct.errors import InputError
        from sweep.executors import WorkersFailing

        if isinstance(error, InputError):
            _exit(BAD_INPUT, f"error: {error}")
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _exit(
                FAILED,
                "error: the disk is full. Finished work is kept: make room and run the same command again.",
            )
        if isinstance(error, OSError | WorkersFailing):
            _exit(FAILED, f"error: {error}. Finished work is kept: mend that and run the same command again.")
        raise


def _exit(status: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
