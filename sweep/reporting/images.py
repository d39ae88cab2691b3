"""Renders charts as PNG and PDF, on every core where there are many."""

import io
import warnings
from collections.abc import Iterable

import loky
import matplotlib

from sweep.executors.pool import usable_cores
from sweep.reporting.content import Chart
from sweep.reporting.drawing import SETTINGS

DOTS_PER_INCH = 120
MOST_PROCESSES = 6


def render(charts: Iterable[Chart], *, is_large: bool) -> dict[str, bytes]:
    """By file name. Each chart starts as soon as it is yielded, while the next one's data is worked out."""
    if not is_large or usable_cores() == 1:
        return {name: data for chart in charts for name, data in _images(chart).items()}
    processes = loky.ProcessPoolExecutor(min(usable_cores(), MOST_PROCESSES), timeout=30)
    try:
        started = [processes.submit(_images, chart) for chart in charts]
        return {name: data for one in started for name, data in one.result().items()}
    finally:
        processes.shutdown(kill_workers=True)


def _images(chart: Chart) -> dict[str, bytes]:
    images = {}
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = chart.draw()
        # Laid out once, and not again for each format.
        figure.set_dpi(DOTS_PER_INCH)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        for kind in ("png", "pdf"):
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=DOTS_PER_INCH)
            images[f"figures/{chart.name}.{kind}"] = buffer.getvalue()
    return images
