"""Length against error: the efficient designs, as a figure and as a table."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sweep.analysis import effects
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.reporting.blocks import Block, Chart, Table
from sweep.reporting.drawing import DASHED, Spec, by_level, figure, layer, number_axis, spread
from sweep.reporting.figures import LIGHT, LIMIT
from sweep.reporting.roles import MAX_PANELS, NEUTRAL, FigureRoles
from sweep.reporting.sections import error_title
from sweep.reporting.words import source_text

NUMBER = "#"  # heads the efficient designs' numbers; no factor can have this name
MAX_POINTS = 3000  # in a panel
MAX_FIRST_PANELS = 3  # which must fit the first screen; one fewer beside the verdicts
APART = 0.12  # of a panel's width or height: a design that is nearer to a numbered one gets no number


def frontier(
    designs: ResultsByDesign, roles: FigureRoles, limits: Sequence[Limit], chosen: Mapping[int, str]
) -> tuple[Chart, list[Block]]:
    """Makes the first screen's figure of length against error, and then the efficient designs in full.

    `chosen` has the designs to point at, each with a word. Their panels are shown first.
    """
    groups, rows = effects.alike_in_bank(designs), {}
    for within, front in effects.fronts(designs, limits).items():
        for number, design in enumerate(front, 1):
            row: dict[str, Any] = {"within": within, NUMBER: number}
            row |= {name: designs.level_if_applied(design, name) for name in designs.chosen_factors}
            for metric in ("mean_length", "error_rate"):
                row[metric], row[f"{metric}_se"], *_ = designs.mean([design], metric)
            rows[design] = row
    results = ["mean_length", "mean_length_se", "error_rate", "error_rate_se"]
    columns = ["within", NUMBER, *designs.chosen_factors, *results]
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)
    caption = "Each point is a design. A ring marks an efficient one: no other "
    caption += "that meets the limits " if limits else ""
    caption += "is both shorter and more accurate."
    if limits:
        somewhere = " in some scenario" if designs.is_robust else ""
        caption += f" Pale points miss a limit{somewhere} by their estimates, and any dashed line is a limit."
    if not all(map(designs.is_usable, range(len(designs)))):
        caption += " Designs that select at the true theta get no ring, since no real test can."

    def chart(name: str, most: int) -> Chart:
        with_chosen = [within for design in chosen for within in groups if design in groups[within]]
        names = dict.fromkeys([*with_chosen, *spread(list(groups), most)])
        shown = {
            within: _points(designs, designs.distinct(groups[within]), table[NUMBER], roles, limits, chosen)
            for within in list(names)[:most]
        }
        more = f" {most} of the {len(groups):,} panels are shown." if len(groups) > most else ""
        if any(len(groups[within]) > MAX_POINTS for within in shown):
            more += f" A panel shows about {MAX_POINTS:,} designs at most, with all the efficient ones."
        return Chart(name, caption + more, partial(_chart, shown, roles, error_title(designs), limits))

    about = (
        "The efficient designs, numbered in the figure where there is room. Standard errors are in brackets."
    )
    about += f" {source_text(designs)}"
    listed = Table("efficient-designs", about, table, 200, labels=len(columns) - 5, by="within")
    first = MAX_FIRST_PANELS - bool(limits)
    wider = [chart("frontiers", MAX_PANELS)] if len(groups) > first else []
    return chart("frontier", first), [*wider, *([listed] if rows else [])]


def _points(
    designs: ResultsByDesign,
    members: list[int],
    numbers: "pd.Series[int]",
    roles: FigureRoles,
    limits: Sequence[Limit],
    chosen: Mapping[int, str],
) -> pd.DataFrame:
    """One panel's designs, as `_chart` takes them."""
    marked = [design for design in members if design in numbers.index or design in chosen]
    shown = sorted({*marked, *spread(members, MAX_POINTS)})
    points = pd.DataFrame({"design": [designs.label(design, designs.factors) for design in shown]}, shown)
    points["level"] = designs.levels[roles.color].astype(str) if roles.color else ""
    points["meets"] = [designs.meets(design, limits) for design in shown]
    points["number"], points["note"] = numbers, pd.Series(chosen, dtype=object)
    for axis, metric in (("x", "mean_length"), ("y", "error_rate")):
        points[axis] = designs.means(metric)[shown]
        for end in ("low", "high"):
            ends = {design: getattr(designs.mean([design], metric), end) for design in marked}
            points[f"{axis}_{end}"] = pd.Series(ends, dtype=float)
    return points


def _chart(
    panels: Mapping[str, pd.DataFrame], roles: FigureRoles, error_title: str, limits: Sequence[Limit]
) -> Spec:
    """Draws error against length, with rings on each panel's efficient designs and a mark on a chosen one.

    Each frame has a row per design: its `design`, length `x`, error `y`, colour's `level`, `meets` for the
    limits, and any `note`. An efficient one also has its `number`, and 95% intervals in `x_low` and so on.
    """
    parts = []
    for title, rows in panels.items():
        points, front = (
            rows[["x", "y", "level", "design"]],
            rows.dropna(subset="number").sort_values("number"),
        )
        lines = [
            {"kind": f"{axis} limit", axis: limit.bound}
            for limit in limits
            for axis, metric in (("x", "mean_length"), ("y", "error_rate"))
            # A limit that is far beyond every design would crowd them into a corner.
            if limit.metric == metric and limit.bound < 2 * rows[axis].max()
        ]
        kinds = [
            points.assign(kind=np.where(rows["meets"], "design", "misses")),
            front.drop(columns=["level", "design", "meets", "note"]).assign(kind="efficient"),
            front.loc[_with_room(front, pd.concat([rows, pd.DataFrame(lines)])), ["x", "y", "number"]].assign(
                kind="number"
            ),
            rows[["x", "y"]]
            .assign(kind="chosen", note=rows["note"].map("\N{LEFTWARDS ARROW} {}".format, "ignore"))
            .dropna(),
            pd.DataFrame(lines),
        ]
        parts += [part.assign(panel=title) for part in kinds if len(part)]
    x, y = (
        number_axis("x", "Mean test length, in items", padding=24),
        number_axis("y", error_title, padding=24),
    )
    color, shape = by_level(roles.color, roles.styles)
    tip = {"field": "design", "type": "nominal"}
    ring = {"type": "point", "filled": False, "size": 200, "color": NEUTRAL, "strokeWidth": 1}
    note = {"type": "text", "align": "left", "dx": 9, "angle": 320, "fontSize": 12, "fontWeight": "bold"}
    layers = [
        layer("x limit", DASHED | {"color": LIMIT}, x=x),
        layer("y limit", DASHED | {"color": LIMIT}, y=y),
        layer("efficient", {"type": "line", "color": LIGHT, "interpolate": "step-after"}, x=x, y=y),
        layer("efficient", "rule", x=x | {"field": "x_low"}, x2={"field": "x_high"}, y=y),
        layer("efficient", "rule", x=x, y=y | {"field": "y_low"}, y2={"field": "y_high"}),
        layer("efficient", ring, x=x, y=y),
        layer("misses", {"type": "point", "opacity": 0.25}, x=x, y=y, color=color, shape=shape, tooltip=tip),
        layer("design", "point", x=x, y=y, color=color, shape=shape, tooltip=tip),
        # Below and to the left of an efficient design, there is no other that meets the limits.
        layer("number", {"type": "text", "dx": -11, "dy": 12}, x=x, y=y, text={"field": "number"}),
        layer("chosen", note, x=x, y=y, text={"field": "note"}),
    ]
    return figure(pd.concat(parts), layers, own_scales="xy")


def _with_room(front: pd.DataFrame, rows: pd.DataFrame) -> list[bool]:
    """Which of a panel's efficient designs are far enough from the others to tell whose number is whose."""
    drawn = (rows.filter(regex=f"^{axis}").to_numpy(float) for axis in "xy")  # with intervals and limits
    places = front[["x", "y"]].to_numpy() / [np.nanmax(values) - np.nanmin(values) or 1 for values in drawn]
    has_room, last = [], None
    for place in places:
        has_room.append(last is None or bool(np.abs(place - last).max() > APART))
        last = place if has_room[-1] else last
    return has_room
