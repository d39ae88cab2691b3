"""What the figures share: panels, series with intervals, and legends."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sweep.design.wording import Scale
from sweep.reporting.roles import MAX_COLORS, MAX_PANELS, NEUTRAL, Style, is_numeric, spread

WIDTH = 10.0  # inches
MAX_MARKED = 15  # points in a series; more are drawn as a line with a band
PLAIN = Style(NEUTRAL, "o")
SETTINGS: Any = {
    "text.parse_math": False,  # users' labels stay text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "axes.titley": 1.0,  # placing titles automatically is the slowest part of drawing
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
}


def clipped(label: object, most: int = 32) -> str:
    """Cut in the middle, since long labels tend to differ at their ends."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def panels(
    titles: Sequence[str], *, columns: int = 3, height: float = 2.7, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 and columns == 3 else min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    size = (WIDTH, rows * height + 1) if len(titles) > 1 else (WIDTH * 0.8, height + 1.8)
    figure = Figure(figsize=size, layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes, title in zip(grid, titles, strict=False):
        unbroken = title.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
        lines = textwrap.wrap(unbroken, 105 // columns, max_lines=4, placeholder="…", break_on_hyphens=False)
        axes.set_title("\n".join(lines))
        axes.tick_params(labelbottom=True)
        axes.locator_params(nbins=5)
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure, grid[: len(titles)]


def name_axes(figure: Figure, x: str, y: str) -> None:
    figure.supxlabel(clipped(x, 80), fontsize=10)
    figure.supylabel(y, fontsize=10)


def put_on_scale(figure: Figure, along: str, scale: Scale) -> None:
    """Gives an axis of theta the reporting scale's own round numbers."""
    for axis in (getattr(axes, f"{along}axis") for axes in figure.axes):
        low, high = scale.of(axis.get_view_interval())
        ticks = [tick for tick in MaxNLocator(6).tick_values(low, high) if low <= tick <= high]
        axis.set_ticks([(tick - scale.mean) / scale.sd for tick in ticks], [f"{tick:.6g}" for tick in ticks])
    getattr(figure, f"sup{along}label")(clipped(scale.name, 80), fontsize=10)


def legend(figure: Figure, title: str | None, styles: Mapping[str, Style]) -> None:
    if styles:
        handles = [Line2D([], [], color=style.color, marker=style.marker) for style in styles.values()]
        figure.legend(
            handles, list(map(clipped, styles)), title=title and clipped(title), loc="outside right upper"
        )


def series_chart(
    frame: pd.DataFrame,
    *,
    x: str | None,
    color: str | None,
    panel: str | None,
    styles: Mapping[str, Style],
    y_title: str,
    marks: Mapping[str, Sequence[float]] | None = None,
    is_deviance: bool = False,
    panel_title: str = "{name} = {level}",
) -> Figure:
    """`frame` has `value`, `low`, `high` and the named columns. `marks` are vertical lines, by panel."""
    present = set(frame[color]) if color else set()
    shown = {level: styles[level] for level in spread([one for one in styles if one in present], MAX_COLORS)}
    levels = spread(list(frame[panel].unique()), MAX_PANELS) if panel else [""]
    titles = [panel_title.format(name=panel, level=level) if panel else "" for level in levels]
    figure, grid = panels(titles, sharex=True, sharey=True)
    along = x or color
    labels = list(frame[along].unique()) if along else ["all"]
    numbers = is_numeric(labels)
    places = {label: float(label) if numbers else at for at, label in enumerate(labels)}
    gap = min(np.diff(sorted(set(places.values()))), default=1.0)
    for axes, level in zip(grid, levels, strict=True):
        own = frame[frame[panel] == level] if panel else frame
        for at, (name, style) in enumerate((shown or {"": PLAIN}).items()):
            rows = own[own[color] == name] if color else own
            position = rows[along].map(places).to_numpy(float) if along else np.zeros(len(rows))
            nudge = (
                gap
                * min(0.1, 0.5 / max(1, len(shown)))
                * (0.25 if numbers else 1)
                * (at - (len(shown) - 1) / 2)
                if x and shown
                else 0
            )
            _series(
                axes,
                position,
                rows,
                style,
                nudge=nudge,
                shade=0.3 / max(2, len(shown)),
                is_dense=numbers and len(labels) > MAX_MARKED,
                joined=numbers,
            )
        for mark in (marks or {}).get(level, ()):
            axes.axvline(mark, color=NEUTRAL, linestyle="--", linewidth=0.8)
        if along != "theta" and (len(labels) <= MAX_MARKED or not numbers):
            _label_levels(axes, places, room=100 // min(3, len(grid)), numbers=numbers, gap=gap)
    if is_deviance:
        y_title += _scale_deviance(grid[0], frame["value"])
    name_axes(figure, along or "", y_title)
    legend(figure, color, shown)
    return figure


def _series(
    axes: Axes,
    x: Any,
    rows: pd.DataFrame,
    style: Style,
    *,
    nudge: float,
    shade: float,
    is_dense: bool,
    joined: bool,
) -> None:
    order = np.argsort(x)
    x, (value, low, high) = x[order], rows[["value", "low", "high"]].to_numpy(float)[order].T
    if is_dense:
        axes.fill_between(x, low, high, color=style.color, alpha=shade, linewidth=0)
        axes.plot(
            x, value, color=style.color, marker=style.marker, markersize=3, markevery=max(1, len(x) // 8)
        )
    else:
        axes.vlines(x + nudge, low, high, color=style.color, linewidth=1)
        axes.plot(x + nudge, value, color=style.color, marker=style.marker, linestyle="-" if joined else "")


def _label_levels(axes: Axes, places: Mapping[Any, float], *, room: int, numbers: bool, gap: float) -> None:
    span = max(places.values()) - min(places.values())
    if numbers and span > MAX_MARKED * gap:  # uneven levels, whose labels would collide
        return
    labels = spread(list(places), 2 * MAX_MARKED)
    texts = [f"{label:g}" if isinstance(label, float) else clipped(label, 22) for label in labels]
    slant: dict[str, Any] = (
        {"rotation": 30, "ha": "right"} if sum(len(text) + 2 for text in texts) > room else {}
    )
    axes.set_xticks([places[label] for label in labels], texts, **slant)
    axes.set_xlim(min(places.values()) - gap / 2, max(places.values()) + gap / 2)


def _scale_deviance(axes: Axes, values: "pd.Series[float]") -> str:
    """A few very long tests would flatten the rest. Returns what the axis's title must add."""
    if values.abs().max() <= 20:
        return ""
    low, high = 1.3 * values.min() - 1, 1.3 * values.max() + 1
    ticks = {sign * size for size in (0, 2.5, 5, 10, 20, 50, 100, 200, 500, 1000) for sign in (1, -1)}
    inside = sorted(tick for tick in ticks if low <= tick <= high)
    axes.set_yscale("symlog", linthresh=5, linscale=1.2)
    axes.set_yticks(inside, [f"{tick:g}" for tick in inside])
    axes.minorticks_off()
    axes.set_ylim(low, high)
    return " (log beyond ±5)"
