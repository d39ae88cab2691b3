"""Renders charts as PNG and PDF, on every core where there are many."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import matplotlib
from matplotlib.figure import Figure

from sweep.design.wording import THETA, Scale
from sweep.execution.cores import usable_cores
from sweep.execution.executors import WorkersFailing
from sweep.execution.process import Worker, WorkerLost
from sweep.reporting.blocks import Chart
from sweep.reporting.drawing import SETTINGS, put_on_scale

DOTS_PER_INCH = 120
MAX_PROCESSES = 6


def render(charts: Iterable[Chart], scale: Scale, *, is_large: bool) -> dict[str, bytes]:
    """By file name. Each chart starts as soon as it is yielded, while the next one's data is worked out."""
    if not is_large or usable_cores() == 1:
        return {name: data for chart in charts for name, data in _images((chart, scale)).items()}
    workers = [Worker() for _ in range(min(usable_cores(), MAX_PROCESSES))]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)
    threads = ThreadPoolExecutor(len(workers))
    try:
        started = [threads.submit(_draw, idle, chart, scale) for chart in charts]
        return {name: data for one in started for name, data in one.result().items()}
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


def _draw(idle: SimpleQueue[Worker], chart: Chart, scale: Scale) -> dict[str, bytes]:
    worker = idle.get()
    try:
        images = worker.call(_images, (chart, scale))
    finally:
        idle.put(worker)
    if isinstance(images, WorkerLost):
        raise WorkersFailing(f"the figure {chart.name} was not drawn; {images.cause}")
    return images


def finished(chart: Chart, scale: Scale) -> Figure:
    figure = chart.draw()
    if chart.stamp:
        figure.suptitle(textwrap.fill(chart.stamp, 110, max_lines=2), fontsize=10, style="italic")
    if chart.theta_axis and scale != THETA:
        put_on_scale(figure, chart.theta_axis, scale)
    return figure


def _images(job: tuple[Chart, Scale]) -> dict[str, bytes]:
    images, chart = {}, job[0]
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = finished(*job)
        # Laid out once, and not again for each format.
        figure.set_dpi(DOTS_PER_INCH)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        for kind in ("png", "pdf"):
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=DOTS_PER_INCH)
            images[f"{chart.name}.{kind}"] = buffer.getvalue()
    return images
