"""Finishes charts, and renders them as PNG and PDF: on every core where there are many."""

import textwrap
from collections.abc import Iterable
from contextlib import closing
from functools import cache

import vl_convert

from sweep.design.study import THETA, Scale
from sweep.execution.executors import WorkersFailing
from sweep.execution.process import Pool, WorkerLost, usable_cores
from sweep.reporting.blocks import Chart
from sweep.reporting.drawing import Spec

MAGNIFIED = 1.5  # pixels of a PNG, for each of the figure's
MAX_PROCESSES = 6
SCRIPT = "vega.js"  # with which a page draws the same figures; it takes a second to make


def render(specs: Iterable[tuple[str, Spec]], *, is_large: bool) -> dict[str, bytes]:
    """Draws each named figure as PNG and PDF, and gives the files' bytes by name, with SCRIPT's.

    With `is_large`, they are drawn in other processes if there are several cores. Each starts as soon as it
    is yielded, while the next one's data is worked out.
    """
    if not is_large or usable_cores() == 1:
        return {name: data for job in specs for name, data in _images(job).items()} | _script(None)
    files: dict[str, bytes] = {}
    with closing(Pool(min(usable_cores(), MAX_PROCESSES))) as pool:
        started = [
            (SCRIPT, pool.submit(_script, None)),
            *((job[0], pool.submit(_images, job)) for job in specs),
        ]
        for name, future in started:
            if isinstance(images := future.result(), WorkerLost):
                raise WorkersFailing(f"the figure {name} was not drawn; {images.cause}")
            files |= images
    return files


def finished(chart: Chart, scale: Scale) -> Spec:
    """Draws a chart, adds its stamp, and puts any axis of theta on the reporting scale."""
    spec = chart.draw()
    if chart.stamp:
        spec["title"] = {"text": textwrap.wrap(chart.stamp, 55, max_lines=4)}
    if (axis := chart.theta_axis) and scale != THETA:
        for row in (row for row in spec["data"]["values"] if row[axis] is not None):
            row[axis] = scale.of(row[axis])
        for encoding in (layer["encoding"] for layer in spec["spec"]["layer"] if axis in layer["encoding"]):
            encoding[axis]["title"] = scale.name
    return spec


@cache
def _script(_: None) -> dict[str, bytes]:
    return {SCRIPT: vl_convert.javascript_bundle().encode()}  # type: ignore[call-arg]


def _images(job: tuple[str, Spec]) -> dict[str, bytes]:
    name, spec = job
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return {f"{name}.png": vl_convert.svg_to_png(svg, MAGNIFIED), f"{name}.pdf": vl_convert.svg_to_pdf(svg)}
