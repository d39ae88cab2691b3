"""Reads the numbers back off a figure, by the fields that its layers draw."""

import numpy as np
import pandas as pd

from sweep.reporting.blocks import Chart, Table


def charts_and_tables(*sections):
    blocks = [block for section in sections for block in section.blocks]
    return (
        {block.name: block for block in blocks if isinstance(block, Chart)},
        {block.name: block.frame for block in blocks if isinstance(block, Table)},
    )


def marks(figure, kind, mark):
    """What one layer draws, with a column for each channel and the title of its panel."""
    (layer,) = (
        layer
        for layer in figure["spec"]["layer"]
        if layer["transform"][0]["filter"]["equal"] == kind
        and (layer["mark"] if isinstance(layer["mark"], str) else layer["mark"]["type"]) in mark.split()
    )
    rows = pd.DataFrame(figure["data"]["values"]).query("kind == @kind").reset_index(drop=True)
    fields = {channel: how["field"] for channel, how in layer["encoding"].items() if "field" in how}
    found = pd.DataFrame({channel: rows[field].infer_objects() for channel, field in fields.items()})
    return found.assign(panel=[" ".join(title.split()) for title in rows["panel"]])


def panels(figure, kind, mark):
    return dict(list(marks(figure, kind, mark).groupby("panel", sort=False)))


def series(figure):
    """`value`, `low` and `high`, by the panel's level if there is one, the colour's level and x."""
    points, ends = marks(figure, "series", "point"), marks(figure, "series", "rule area")
    title = figure["spec"]["layer"][-1]["encoding"]["x"]["title"]
    x = (
        points["x"].round(1)
        if title == ["theta"]
        else points["x"].map(lambda x: x if isinstance(x, str) else f"{x:g}")
    )
    keys = [points["panel"].str.split(" = ").str[-1]] if points["panel"].any() else []
    frame = pd.DataFrame({"value": points["y"], "low": ends["y"], "high": ends["y2"]}).astype(float)
    return frame.set_index([*keys, points["color"], x])


def marginal_means(figure):
    """For each panel, `value`, `low` and `high` by the label of the row, and where the dashed line stands."""
    ends, overall = panels(figure, "mean", "rule"), panels(figure, "all", "rule")
    for title, points in panels(figure, "mean", "point").items():
        unit = 100 if "(% of" in title else 1
        frame = pd.DataFrame({"value": points["x"], "low": ends[title]["x"], "high": ends[title]["x2"]})
        yield frame.astype(float).set_index(points["y"]) / unit, overall[title]["x"].item() / unit


def assert_shows_test(figure, panel, path, theta, cut):
    """`path` has the `position`, `b` and `theta_hat` of each item of one test."""
    np.testing.assert_allclose(panels(figure, "item", "point")[panel][["x", "y"]], path[["position", "b"]])
    np.testing.assert_allclose(
        panels(figure, "estimate", "line")[panel][["x", "y"]], path[["position", "theta_hat"]]
    )
    lines = [panels(figure, kind, "rule")[panel]["y"].item() for kind in ("truth", "cut")]
    np.testing.assert_allclose(lines, [theta, cut])
