"""The sections for tests with several cuts, and for content balancing."""

from functools import partial
from typing import Any

import pandas as pd

from sweep.analysis import conditional
from sweep.analysis.designs import ResultsByDesign
from sweep.reporting.blocks import Block, Chart, Section, Table
from sweep.reporting.drawing import series_chart
from sweep.reporting.roles import FigureRoles
from sweep.reporting.sections import averaged_over


def by_cut_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    titles = {"error_rate": "On the wrong side of the cut (share of all simulees)"}
    caption = (
        "Tests with several cuts, at each cut. Sensitivity and specificity are shares of those truly "
        "above and below it."
    )
    return Section("By cut", _blocks(designs, roles, "by_cut", "at_cut", titles, caption))


def content_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    titles = {
        "off_target": "Share of the items given, minus its target",
        "share_without": "Got none of it (share of all simulees)",
    }
    return Section(
        "Content", _blocks(designs, roles, "content", "area", titles, "Balanced tests, by content area.")
    )


def _blocks(
    designs: ResultsByDesign, roles: FigureRoles, table: str, x: str, titles: dict[str, str], caption: str
) -> list[Block]:
    published = designs.results.arrow(table).to_pandas().rename(columns={"cut": "at_cut"})
    if published.empty:
        return []
    rows = conditional.with_designs(designs, published)
    factors = designs.levels[designs.factors].iloc[rows["design"]].reset_index(drop=True)
    rows = pd.concat([factors, rows], axis=1)
    if table == "content":
        rows["off_target"], rows["off_target_mcse"] = rows["achieved"] - rows["target"], float("nan")
    # Different cuts, or different targets, make different questions.
    panel = next(
        (name for name in ("cuts", "content") if name in designs.factors and rows[name].nunique() > 1), None
    )
    color = None if roles.color == panel else roles.color
    options: dict[str, Any] = {"x": x, "color": color, "panel": panel, "styles": roles.styles}
    blocks: list[Block] = []
    stamp = averaged_over(designs, [color, panel])
    for metric, title in titles.items():
        frame = conditional.averaged(designs, rows, [*filter(None, (panel, color)), x], metric)
        draw = partial(series_chart, frame, **options, y_title=title)
        blocks.append(Chart(f"{table}-{metric}".replace("_", "-"), f"{title}. {stamp}".rstrip(), draw, stamp))
    numbers = [name for name in published.columns[2:] if not name.endswith("_mcse")]
    means = rows.groupby([*designs.factors, x], observed=True)[numbers].mean().reset_index()
    return [*blocks, Table(table.replace("_", "-"), caption, means, 30, labels=len(designs.factors) + 1)]
