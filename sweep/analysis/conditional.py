"""Results conditional on true theta, averaged over designs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cct.arrays import Floats
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.intervals import NO_SPREAD, TAIL, share_interval
from sweep.metrics.summary import METRICS

MIN_SIMULEES = 10  # in a bin; a grid's points are always kept
CURVES = ("mean_length", "error_rate", "pass_rate")


def by_theta(designs: ResultsByDesign, curves: Sequence[str] = CURVES) -> pd.DataFrame:
    """Gives these results by theta: a row per design, draw and finite bin, whose middle is `theta`."""
    columns = ["condition", "theta_low", "theta_high", "n", *curves, *(f"{name}_mcse" for name in curves)]
    bins = designs.results.arrow("conditional", columns=columns).to_pandas()
    bins["theta"] = ((bins["theta_low"] + bins["theta_high"]) / 2).round(10)
    is_point = bins["theta_low"] == bins["theta_high"]
    bins = bins[np.isfinite(bins["theta"]) & (bins["n"] >= np.where(is_point, 1, MIN_SIMULEES))]
    return with_designs(designs, bins)


def with_designs(designs: ResultsByDesign, rows: pd.DataFrame) -> pd.DataFrame:
    """Repeats a table's rows for each design that their condition stands in, adding `design` and `draw`."""
    design, draw = np.nonzero(designs.members >= 0)
    conditions = designs.results.summary["condition"].to_numpy()[designs.members[design, draw]]
    return pd.DataFrame({"design": design, "draw": draw, "condition": conditions}).merge(rows, on="condition")


def averaged(designs: ResultsByDesign, rows: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """Averages a metric by `keys`, as `value` with a 95% interval from `low` to `high`.

    `rows` is as from `with_designs`. A condition counts once in a mean, however many cells it stands in.
    With one draw, the interval's width is an upper bound.
    """
    keys = list(keys)
    rows = rows.drop_duplicates(["condition", "draw", *keys, metric])
    if designs.draws > 1:
        per_draw = rows.groupby([*keys, "draw"], observed=True)[metric].mean().groupby(keys, observed=True)
        value, se = per_draw.mean(), per_draw.sem()
    else:
        groups = rows.groupby(keys, observed=True)
        value, se = groups[metric].mean(), groups[f"{metric}_mcse"].mean()
    half = designs.quantile * se
    if metric.endswith(("_rate", "_share", "share_without")):
        low, high = share_interval(value, half / -ndtri(TAIL), _among(designs, rows, keys, metric))
    else:
        width = half.where(se > NO_SPREAD).to_numpy()  # tests that were all alike show nothing of the spread
        low, high = value.to_numpy() - width, value.to_numpy() + width
    return pd.DataFrame({"value": value, "low": low, "high": high}).reset_index()


def _among(designs: ResultsByDesign, rows: pd.DataFrame, keys: list[str], metric: str) -> Floats:
    """The simulees behind each mean. Designs mostly share their simulees, so only a new sample adds."""
    n = rows["n"] if "n" in rows else designs.means("n")[rows["design"]]
    share_of = METRICS[metric].share_of if metric in METRICS else None
    among = np.array(n * (share_of.size(rows) if share_of and share_of.size else 1), np.float64)
    design = rows["design"].to_numpy()
    among *= designs.samples[design] / (designs.members[design] >= 0).sum(axis=1)
    by_draw = rows.assign(among=among).groupby([*keys, "draw"], observed=True)["among"].mean()
    return by_draw.groupby(keys, observed=True).sum().to_numpy()
