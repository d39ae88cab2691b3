"""The figures that are not plain series, and the item-by-item paths that the trajectory figure shows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from cct.arrays import Floats
from cct.irt import models
from cct.irt.bank import Bank
from sweep.reporting.drawing import DASHED, Spec, by_level, figure, label_axis, layer, number_axis, spread
from sweep.reporting.roles import MAX_PANELS, NEUTRAL, PLAIN, FigureRoles, Style
from sweep.results import Results

MAX_LEVELS = 12
MAX_STEPS = 1000  # of the curve of exposure rates
LIGHT, LIMIT = "#aaaaaa", "#b33a00"
LABEL_WIDTH, ROW_HEIGHT = 150, 17  # in pixels
AS_GIVEN = {"type": "nominal", "scale": None}
BANDS = ["unused", *(f"to {percent}%" for percent in range(10, 101, 10))]
# How to read `trajectory_chart`, for its caption.
KEY = (
    "Dots: the location of each item given (the mean of its steps). Solid line: the estimate after it. "
    "Dotted: true theta. Dashed: the cut."
)


def marginal_chart(table: pd.DataFrame, titles: Mapping[str, str], roles: FigureRoles) -> Spec:
    """Draws the table of `marginal_means`, with a row per level and a panel per metric in `titles`.

    The dashed line is the mean of all designs.
    """
    groups = [rows for _, rows in table.iloc[:-1].groupby("factor", sort=False)]
    shown = pd.concat([rows.iloc[spread(range(len(rows)), MAX_LEVELS)] for rows in groups])
    pairs = list(zip(shown["factor"], shown["level"], strict=True))
    looks = pd.DataFrame([roles.styles[level] if factor == roles.color else PLAIN for factor, level in pairs])
    labels, parts = [f"{factor} = {level}" for factor, level in pairs], []
    for metric, title in titles.items():
        scale = 100 if "share" in title else 1  # the panels have one axis, and so one format
        value, low, high = (scale * shown[metric + end].to_numpy(float) for end in ("", "_low", "_high"))
        panel = title.replace("(share of", "(% of")
        parts.append(looks.assign(panel=panel, kind="mean", y=labels, x=value, low=low, high=high))
        parts.append(pd.DataFrame({"panel": [panel], "kind": "all", "x": scale * table[metric].iloc[-1]}))
    x, y = number_axis("x", None, padding=10), label_axis("y", None, labels, labelLimit=LABEL_WIDTH)
    color, shape = (AS_GIVEN | {"field": field} for field in Style._fields)
    layers = [
        layer("all", DASHED | {"color": LIGHT}, x=x),
        layer("mean", "rule", x=x | {"field": "low"}, x2={"field": "high"}, y=y, color=color),
        layer("mean", {"type": "point", "tooltip": True}, x=x, y=y, color=color, shape=shape),
    ]
    height = ROW_HEIGHT * len(labels)
    return figure(pd.concat(parts), layers, height=height, own_scales="x", margin=LABEL_WIDTH + 20)


def variation_chart(table: pd.DataFrame, titles: Mapping[str, str]) -> Spec:
    """Draws the largest shares of `variation_explained` as bars, with a panel per metric in `titles`."""
    shown = table.loc[table[list(titles)].sum(axis=1).nlargest(MAX_LEVELS).index]
    rows = pd.concat(
        pd.DataFrame({"panel": title, "kind": "bar", "y": shown["effect"], "x": shown[metric]})
        for metric, title in titles.items()
    )
    x = number_axis("x", "Share of the variation", domain=[0, 1.2])
    x["axis"]["values"] = [0, 0.5, 1]
    y = label_axis("y", None, shown["effect"].tolist(), labelLimit=LABEL_WIDTH)
    text = {"field": "x", "type": "quantitative", "format": ".1%"}
    layers = [
        layer("bar", {"type": "bar", "color": NEUTRAL}, x=x, y=y),
        layer("bar", {"type": "text", "align": "left", "dx": 3}, x=x, y=y, text=text),
    ]
    return figure(rows, layers, height=ROW_HEIGHT * len(shown), margin=LABEL_WIDTH + 20)


def histogram_chart(shares: pd.DataFrame, factor: str | None, roles: FigureRoles) -> Spec:
    """Draws the share of the bank's items in each band of exposure rate, with a panel per level.

    `shares` has a row per level of `factor`, and a column per bin.
    """
    parts = []
    for level, row in shares.iloc[spread(range(len(shares)), MAX_PANELS)].iterrows():
        style = roles.styles[str(level)] if factor and factor == roles.color else PLAIN
        bars = pd.DataFrame({"x": BANDS, "y": row.to_numpy(), "color": [LIGHT, *[style.color] * 10]})
        parts.append(bars.assign(panel=f"{factor} = {level}" if factor else "", kind="bar"))
    x = label_axis("x", "Simulees who saw the item", BANDS, labelAngle=-45)
    y = number_axis("y", "Share of the bank's items", zero=True)
    return figure(
        pd.concat(parts), [layer("bar", "bar", x=x, y=y, color=AS_GIVEN | {"field": "color"})], height=140
    )


def information_chart(banks: Mapping[str, tuple[Bank, int, Sequence[float]]]) -> Spec:
    """Draws the Fisher information of each bank, and of its best items, against theta.

    `banks` maps a panel's title to a bank, the length of its longest test, and its cuts.
    """
    theta, parts = np.linspace(-4, 4, 81), []
    styles = {"the whole bank": Style(LIGHT, "stroke"), "its best items": Style(NEUTRAL, "stroke")}
    for title, (bank, longest, cuts) in banks.items():
        ranked = [np.sort(models.information(bank, part), axis=1) for part in np.array_split(theta, 9)]
        for level, items in zip(styles, (len(bank), longest), strict=True):
            total = np.concatenate([part[:, -items:].sum(axis=1) for part in ranked])
            parts.append(
                pd.DataFrame({"panel": title, "kind": "curve", "level": level, "x": theta, "y": total})
            )
        parts.append(pd.DataFrame({"panel": title, "kind": "cut", "x": spread(cuts, MAX_LEVELS)}))
    x, y = number_axis("x", "Theta", nice=False), number_axis("y", "Fisher information", zero=True)
    layers = [layer("cut", DASHED, x=x), layer("curve", "line", x=x, y=y, color=by_level(None, styles)[0])]
    return figure(pd.concat(parts), layers, height=130)


def lengths_chart(shares: "pd.Series[float]") -> Spec:
    """Draws the distribution of test lengths. `shares` holds shares of simulees, indexed by length."""
    lengths, half = shares.index.to_numpy(), 0.45 if np.ptp(shares.index) < 100 else 0.5
    rows = pd.DataFrame({"x": lengths - half, "end": lengths + half, "y": shares.to_numpy()})
    x = number_axis("x", "Test length, in items", nice=False) | {"axis": {"tickMinStep": 1, "format": "d"}}
    y = number_axis("y", "Share of simulees", zero=True)
    bars = layer("bar", {"type": "rect", "color": NEUTRAL}, x=x, x2={"field": "end"}, y=y, y2={"datum": 0})
    return figure(rows.assign(panel="", kind="bar"), [bars], height=140)


def exposure_chart(rates: Floats, cap: float | None) -> Spec:
    """Draws each item's exposure rate, with a dashed line at any cap. `rates` must descend."""
    # Where the rate changes, so that the few exposed items of a large bank are all there.
    starts = spread(np.flatnonzero(np.diff(rates, prepend=2)).tolist(), MAX_STEPS)
    rows = pd.DataFrame({"kind": "rate", "x": [*starts, len(rates)], "y": rates[[*starts, -1]]})
    x = number_axis("x", "Items, from the most exposed", nice=False) | {"axis": {"tickMinStep": 1}}
    y = number_axis("y", "Share of simulees who saw it", zero=True)
    layers = [
        layer("rate", {"type": "area", "interpolate": "step-after", "color": NEUTRAL}, x=x, y=y),
        layer("cap", DASHED | {"color": LIMIT}, y=y),
    ]
    rows = pd.concat([rows, pd.DataFrame({"kind": ["cap"], "y": cap})]) if cap else rows
    return figure(rows.assign(panel=""), layers, height=140)


def trajectory_chart(paths: Mapping[str, tuple[pd.DataFrame, Style]]) -> Spec:
    """Draws the estimate of theta and the items' locations through a test, with a panel per test.

    Each frame is one test: `position`, `theta_hat`, `location`, and constant `theta` and `cuts`.
    """
    parts = []
    for title, (path, style) in paths.items():
        kinds = [
            pd.DataFrame(
                {"kind": "item", "x": path["position"], "y": path["location"], "color": style.color}
            ),
            pd.DataFrame({"kind": "estimate", "x": path["position"], "y": path["theta_hat"]}),
            pd.DataFrame({"kind": "truth", "y": path["theta"].iloc[:1]}),
            pd.DataFrame({"kind": "cut", "y": list(path["cuts"].iloc[0])}),
        ]
        parts += [part.assign(panel=title) for part in kinds]
    x = number_axis("x", "Position in the test") | {"axis": {"tickMinStep": 1}}
    y = number_axis("y", "Theta")
    layers = [
        layer("cut", DASHED | {"color": LIGHT}, y=y),
        layer("truth", DASHED | {"strokeDash": [1, 3]}, y=y),
        layer("item", {"type": "point", "size": 18}, x=x, y=y, color=AS_GIVEN | {"field": "color"}),
        layer("estimate", {"type": "line", "color": NEUTRAL}, x=x, y=y),
    ]
    return figure(pd.concat(parts), layers, height=150)


def first_paths(results: Results, conditions: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Gives the first simulee's test in each condition, item by item, as `trajectory_chart` takes it."""
    wanted = ds.field("condition").isin(list(conditions)) & (ds.field("simulee") == 0)
    paths, simulees = (
        results.dataset(name).to_table(filter=wanted).to_pandas() for name in ("paths", "simulees")
    )
    thetas = simulees.set_index("condition")["theta"]
    found = {}
    for condition in conditions:
        bank, path = results.bank(condition), paths[paths["condition"] == condition]
        location = bank.b[pd.Index(bank.ids).get_indexer(path["item"])]
        cuts = [results.conditions[condition].cuts] * len(path)
        found[condition] = path.assign(location=location, theta=thetas[condition], cuts=cuts)
    return found
