"""Tells the user how a run is going: a bar on a terminal or in a notebook, plain lines elsewhere."""

import html
import importlib
import sys
import time
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from sweep.text.quantities import duration_text
from sweep.text.terminal import printable, unguarded

SECONDS_BETWEEN_LINES = 10
SECONDS_BEFORE_WAITING = 3
SECONDS_BETWEEN_FRAMES = 0.25


class Progress:
    """Work is counted in estimated seconds; the time left follows from the pace so far."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(
            file=unguarded(sys.stderr), quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self._notebook = _NotebookBar() if self._console.is_jupyter and not quiet else None
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self._is_live = sys.stderr.isatty() and not quiet and not self._notebook
        self._bar = Bar(*columns, console=self._console, transient=True)
        self._bar_task = self._bar.add_task("", total=1)
        self._done = self._total = 0.0
        self._last_line = self._last_had_workers = time.monotonic()
        self._pace_from: tuple[float, float] | None = (
            None  # the first result, so that start-up does not count
        )
        self._said_waiting = False

    def __enter__(self) -> Self:
        self._last_line = self._last_had_workers = time.monotonic()
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._bar.stop()
        if self._notebook:
            self._notebook.show()

    def say(self, message: str) -> None:
        """Prints a line, above any bar."""
        if self._notebook:
            self._notebook.say(printable(message))
        else:
            self._console.print(printable(message), soft_wrap=True)

    def expect(self, work_left: float) -> None:
        """Says how much work is left."""
        self._total = self._done + work_left

    def advance(self, work: float) -> None:
        """Counts some work as done."""
        self._done += work
        self._pace_from = self._pace_from or (time.monotonic(), self._done)

    def note_workers(self, workers: int) -> None:
        """Says so if there have been none for some time."""
        now = time.monotonic()
        if workers:
            self._last_had_workers, self._said_waiting = now, False
        elif not self._said_waiting and now - self._last_had_workers > SECONDS_BEFORE_WAITING:
            self.say("Waiting for resources: the cluster has no CPU for us yet. Work starts when it does.")
            self._said_waiting = True

    def tick(self, workers: int) -> None:
        """Shows the progress, given how many workers there are now."""
        self.note_workers(workers)
        now = time.monotonic()
        share = min(1.0, self._done / self._total) if self._total > 0 else 1.0
        note = self._time_left(now) if workers else "waiting for resources"
        self._bar.update(self._bar_task, completed=share, description=note)
        if self._notebook:
            self._notebook.advance(share, note)
        elif not self._is_live and now - self._last_line >= SECONDS_BETWEEN_LINES:
            self.say(f"{share:.0%} done, {note}")
            self._last_line = now

    def _time_left(self, now: float) -> str:
        if self._pace_from is None or self._done == self._pace_from[1]:
            return "too early to tell the time left"
        since, done_then = self._pace_from
        pace = (now - since) / (self._done - done_then)
        return f"about {duration_text((self._total - self._done) * pace)} left"


class _NotebookBar:
    """One output of a notebook's cell, which holds the messages and the bar. Rich's would need widgets."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._bar, self._shown_at = "", 0.0
        self._output: Any = None

    def say(self, message: str) -> None:
        self._lines.append(html.escape(message))
        self.show(self._bar)

    def advance(self, share: float, note: str) -> None:
        if not self._bar or time.monotonic() - self._shown_at >= SECONDS_BETWEEN_FRAMES:
            self.show(f'<progress value="{share:.3f}"></progress> {share:.0%}, {note}')

    def show(self, bar: str = "") -> None:
        display: Any = importlib.import_module("IPython.display")  # which is there wherever a notebook is
        self._bar, self._shown_at = bar, time.monotonic()
        content = display.HTML("<pre>" + "\n".join([*self._lines, bar]) + "</pre>")
        if self._output is None:
            self._output = display.display(content, display_id=True)
        else:
            self._output.update(content)
