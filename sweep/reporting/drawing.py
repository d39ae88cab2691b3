"""What the figures share: panels, axes and legends in Vega-Lite, and the plain chart of series.

A figure is one table of rows. Each row has its `panel`, and the `kind` of layer that draws it at `x` and `y`.
A user's labels are only ever values in that table or in a scale's domain, and never part of an expression.
"""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from sweep.reporting.roles import MAX_COLORS, MAX_PANELS, NEUTRAL, Style, is_numeric

Spec = dict[str, Any]
Thing = TypeVar("Thing")

MAX_MARKED = 15  # points in a series; more are drawn as a line with a band
WIDTH, AXIS_WIDTH = 900, 60  # in pixels, of a figure's file; a page fits the figure to its own width
TITLE_WIDTH = 38  # in characters, of a line of a panel's title
DASHED = {"type": "rule", "strokeDash": [5, 4], "color": NEUTRAL}
CONFIG = {
    "font": "Liberation Sans, Arial, sans-serif",
    "view": {"stroke": None},
    "mark": {"aria": False},  # Vega-Lite would paste the titles, which can be a user's, into an expression
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridColor": "#ececec"},
    "axisQuantitative": {"tickCount": 5},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelPadding": 4},
    "legend": {
        "orient": "bottom",
        "direction": "horizontal",
        "columns": 5,
        "labelFontSize": 12,
        "labelLimit": 400,
    },
    "title": {"fontSize": 12, "fontWeight": "normal", "fontStyle": "italic", "anchor": "start"},
    "line": {"strokeWidth": 1.5},
    "point": {"filled": True, "size": 45, "opacity": 1},
}


def figure(
    rows: pd.DataFrame,
    layers: Sequence[Spec],
    *,
    height: int = 190,
    columns: int = 3,
    own_scales: str = "",
    margin: int = AXIS_WIDTH,
) -> Spec:
    """Makes a figure with the layers in each panel of `rows`.

    `own_scales` names the axes that the panels do not share, and `margin` is the width of the left axis.
    """
    place, titles = pd.factorize(rows["panel"])
    wrapped = np.array(
        [_wrapped(title, TITLE_WIDTH - (margin - AXIS_WIDTH) // 8) for title in titles], dtype=object
    )
    columns = 2 if len(titles) == 4 and columns == 3 else min(columns, max(1, len(titles)))
    rows = rows.assign(panel=wrapped[place], place=place)
    header = {"title": None, "labels": any(wrapped), "labelExpr": "split(datum.value, '\\n')"}
    return {
        "data": {"values": json.loads(rows.to_json(orient="records", double_precision=15))},
        "facet": {
            "field": "panel",
            "type": "nominal",
            "sort": {"field": "place", "op": "min"},
            "header": header,
        },
        "columns": columns,
        "spec": {
            "width": min(620, (WIDTH - margin) // columns - (AXIS_WIDTH if "y" in own_scales else 20)),
            "height": height if len(titles) > 1 or margin > AXIS_WIDTH else height * 4 // 3,
            "layer": list(layers),
        },
        "resolve": {"scale": dict.fromkeys(own_scales, "independent"), "axis": {"x": "independent"}},
        "config": CONFIG,
        "usermeta": {"margin": margin},
    }


def _wrapped(title: str, width: int) -> str:
    unbroken = title.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    return "\n".join(textwrap.wrap(unbroken, width, break_on_hyphens=False))


def layer(kind: str, mark: str | Spec, **encoding: Spec) -> Spec:
    """Draws the rows of one kind."""
    return {"transform": [{"filter": {"field": "kind", "equal": kind}}], "mark": mark, "encoding": encoding}


def number_axis(field: str, title: str | None, *, is_share: bool = False, **scale: Any) -> Spec:
    """Puts a field on an axis. Shares are shown as percentages."""
    axis = {"format": "~%"} if is_share or "share" in (title or "").lower() else {}
    lines = textwrap.wrap(title, 30 if field == "y" else 44) if title else None
    return {
        "field": field,
        "type": "quantitative",
        "title": lines,
        "axis": axis,
        "scale": {"zero": False} | scale,
    }


def label_axis(field: str, title: str | None, labels: Sequence[str], **axis: Any) -> Spec:
    """Puts a field's labels along an axis, in this order."""
    return {
        "field": field,
        "type": "nominal",
        "title": title,
        "axis": axis,
        "scale": {"domain": list(labels)},
    }


def by_level(title: str | None, styles: Mapping[str, Style]) -> tuple[Spec, Spec]:
    """The colour and the shape of each row's `level`, with one legend; plain where there are no levels."""
    if not styles:
        return {"value": NEUTRAL}, {"value": "circle"}
    colors, shapes = map(list, zip(*styles.values(), strict=True))
    legend = {"values": spread(list(styles), MAX_COLORS), "title": title, "symbolOpacity": 1}
    common = {"field": "level", "type": "nominal", "legend": legend}
    color, shape = (
        common | {"scale": {"domain": list(styles), "range": looks}} for looks in (colors, shapes)
    )
    return color, shape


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
) -> Spec:
    """Draws values with their intervals against `x`, with a series per `color` and a panel per `panel`.

    `frame` has `value`, `low`, `high` and the named columns. `marks` are vertical lines, by panel.
    """
    present = set(frame[color]) if color else set()
    shown = {
        level: styles[level] for level in spread([name for name in styles if name in present], MAX_COLORS)
    }
    levels = spread(list(frame[panel].unique()), MAX_PANELS) if panel else [""]
    titles = {level: panel_title.format(name=panel, level=level) if panel else "" for level in levels}
    along = x or color
    rows = (
        frame[["value", "low", "high"]]
        .rename(columns={"value": "y"})
        .assign(
            kind="series",
            panel=frame[panel].astype(object).map(titles) if panel else "",
            level=frame[color].astype(str) if color else "",
            x=frame[along].astype(str) if along else "all",
        )
    )
    rows = rows[rows["panel"].notna() & (rows["level"].isin(shown) | (not color))]
    labels = list(rows["x"].unique())
    y = _deviance_axis(rows["y"], y_title) if is_deviance else number_axis("y", y_title, padding=6)
    ends, (colour, shape) = {"y": y | {"field": "low"}, "y2": {"field": "high"}}, by_level(color, shown)
    if not is_numeric(labels):
        angle = -30 if sum(len(label) + 2 for label in labels) > 40 else 0
        place = {"x": label_axis("x", along, labels, labelAngle=angle, labelLimit=110, labelOverlap=True)}
        if x and shown:
            place["xOffset"] = {"field": "level", "type": "nominal", "scale": {"domain": list(shown)}}
        layers = [layer("series", "rule", **place, **ends, color=colour)]
    else:
        rows["x"] = rows["x"].astype(float)
        place = {"x": number_axis("x", along, nice=False, padding=10)}
        layers = [layer("series", "line", **place, y=y, color=colour)]
        if len(labels) > MAX_MARKED:
            band = {"type": "area", "opacity": 0.3 / max(2, len(shown))}
            layers.insert(0, layer("series", band, **place, **ends, color=colour))
        else:
            layers.append(layer("series", "rule", **place, **ends, color=colour))
            if along != "theta":
                place["x"]["axis"] = {
                    "values": sorted(set(rows["x"])),
                    "format": "~g",
                    "tickCount": MAX_MARKED,
                    "labelOverlap": "greedy",
                }
        cuts = [(titles[level], cut) for level in levels for cut in (marks or {}).get(level, ())]
        if cuts:
            rows = pd.concat([rows, pd.DataFrame(cuts, columns=["panel", "x"]).assign(kind="cut")])
            layers.append(layer("cut", DASHED, **place))
    point = {"type": "point", "size": 14 if len(labels) > MAX_MARKED else 45}
    tip: Any = [{"field": "level"}] if color else []
    tip += [
        {"field": "x", "title": "at"},
        {"field": "y", "type": "quantitative", "title": "value", "format": ".4~g"},
    ]
    return figure(
        rows, [*layers, layer("series", point, **place, y=y, color=colour, shape=shape, tooltip=tip)]
    )


def _deviance_axis(values: "pd.Series[float]", title: str) -> Spec:
    """A few very long tests would flatten the rest."""
    if not values.abs().max() > 20:
        return number_axis("y", title, padding=6)
    ticks = sorted(sign * size for size in (2, 5, 10, 20, 50, 100, 200, 500) for sign in (1, -1))
    axis = number_axis("y", f"{title} (log scale away from 0)", type="symlog", constant=3, nice=False)
    return axis | {"axis": {"values": [0, *ticks], "tickCount": 1 + len(ticks)}}


def spread(things: Sequence[Thing], most: int) -> list[Thing]:
    """Picks at most `most` of the things, evenly spaced and with both ends."""
    return [things[at] for at in np.linspace(0, len(things) - 1, min(most, len(things))).round().astype(int)]
