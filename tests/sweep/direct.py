"""Results worked out the obvious way from the published Parquet files. Nothing here imports the product."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

Z = stats.norm.isf(0.025)
BIN_EDGES = np.arange(-20, 21) / 5
ENDS = ["value", "low", "high"]


def published(folder, table):
    """A table, with each condition's settings beside it."""
    summary = pd.read_parquet(folder / "summary")
    if table == "summary":
        return summary
    rows = pd.read_parquet(folder / table)
    settings = summary.loc[:, :"n"].drop(columns=list(rows.columns.drop("condition")), errors="ignore")
    return rows.merge(settings, on="condition")


def simulees(folder):
    """The simulees' rows, with a column for each result that is a plain mean over them."""
    rows = published(folder, "simulees")
    miss = rows["decision"] - rows["true_class"]
    return rows.assign(
        mean_length=rows["length"].astype(float),
        error_rate=1.0 * (miss != 0),
        false_positive_share=1.0 * (miss > 0),
        false_negative_share=1.0 * (miss < 0),
        pass_rate=1.0 * (rows["decision"] > 0),
    )


def twins(results):
    """Rows like those of `simulees`, whose means are the `expected_` columns of conditions with one cut.

    Those are no means over simulees. With several draws there is a row per condition. With one, each group of
    simulees gives two `group` rows: the value plus and minus that group's part in its standard error.
    """
    summary, frames = published(results.folder, "summary"), []
    by_group = results.errors_by_group() if summary["bank_draw"].nunique() == 1 else None
    for _, own in summary.iterrows():
        length, passes, fails = (
            by_group[own["condition"], None].of_targets.T if by_group else np.zeros((3, 1))
        )
        directions = {
            "mean_length": length,
            "error_rate": passes + fails,
            "false_positive_share": passes,
            "false_negative_share": fails,
            "false_pass_rate": passes,
            "false_fail_rate": fails,
            "pass_rate": passes - fails,
            "sensitivity": -fails,
            "specificity": -passes,
            "loss_100": length + 100 * (passes + fails),
            "loss_500": length + 500 * (passes + fails),
        }
        columns = {"condition": own["condition"]}
        for name, parts in directions.items():
            parts = parts * own[f"expected_{name}_mcse"] / (np.linalg.norm(parts) or 1)
            columns[name] = own[f"expected_{name}"] + (np.append(parts, -parts) if by_group else parts)
        frames.append(pd.DataFrame(columns).reset_index(names="group"))
    return pd.concat(frames).merge(summary.loc[:, :"n"], on="condition")


def as_answered(results):
    """The rows that answers follow from: the twins, if every condition has them."""
    has_twins = published(results.folder, "summary")["expected_error_rate"].notna().all()
    return twins(results) if has_twins else simulees(results.folder)


def sem(values):
    """Of the mean of a value for each unit, which the index names."""
    if values.index.name == "group":
        return np.sqrt(np.square(values - values.mean()).sum() / 2)
    return values.sem() if values.index.name == "bank_draw" else paired_sem(values)


def paired_sem(values):
    """Of a value for each drawn simulee: from the spread within groups of 4 to 8 like thetas."""
    groups = max(size for size in 2 ** np.arange(30) if 4 * size <= len(values))
    within = values - values.groupby(np.arange(len(values)) % groups).transform("mean")
    return np.sqrt(np.square(within).sum() / (len(values) - groups) / len(values))


def binned_sem(values, theta, cuts=None):
    """Of one condition's mean over N(0, 1): from the spread within bins of theta, also split at any cuts."""
    values, theta, variance, means = np.asarray(values, float), np.asarray(theta), 0, []
    cuts = np.atleast_1d(() if cuts is None else cuts)
    classes = np.searchsorted(cuts, theta)
    for side in classes == np.unique(classes)[:, None]:
        strata, bins = [[]], np.searchsorted(BIN_EDGES, theta[side], side="right")
        for bin in np.unique(bins):
            strata[-1] += list(values[side][bins == bin])
            strata += [[]] * (len(strata[-1]) >= 4)
        if len(strata) > 1:
            strata[-2:] = [strata[-2] + strata[-1]]
        variance += sum(len(own) * np.var(own, ddof=1) for own in strata if len(own) > 1)
        means.append((np.mean(strata[0]), np.mean(strata[-1])))
    for cut, below, above in zip(cuts[np.unique(classes)[1:] - 1], means, means[1:], strict=False):
        variance += count_variance(len(theta), stats.norm.cdf(cut)) * (above[0] - below[1]) ** 2
    return np.sqrt(variance) / len(theta)


def count_variance(n, share):
    """Of those below `share`, when n points are dealt to two halves, the odd one at random, and so on."""

    @cache
    def variance(n, share):
        if n < 2 or share in (0, 1):
            return n * share * (1 - share)
        lower, inner = share < 0.5, 2 * share % 1
        means = [own * inner + (not lower) * (n - own) for own in (n // 2, n - n // 2)]
        return np.var(means) + (variance(n // 2, inner) + variance(n - n // 2, inner)) / 2

    return variance(n, float(share))


def unit(rows):
    """The column whose values are independent of each other."""
    return "bank_draw" if rows["bank_draw"].nunique() > 1 else "group" if "group" in rows else "simulee"


def interval(values, se=None):
    """The mean of one value per unit, with its standard error and 95% interval."""
    quantile = stats.t.isf(0.025, len(values) - 1) if values.index.name == "bank_draw" else Z
    mean, se = values.mean(), sem(values) if se is None else se
    return pd.Series({"value": mean, "se": se, "low": mean - quantile * se, "high": mean + quantile * se})


def share_ends(value, half, n):
    """Clopper and Pearson's interval, for the number of simulees that gives a usual one this half-width."""
    size = value * (1 - value) * (Z / half) ** 2 if 0 < value < 1 and half > 1e-12 else n
    low = stats.beta.ppf(0.025, value * size, (1 - value) * size + 1) if value > 0 else 0
    high = stats.beta.isf(0.025, value * size + 1, (1 - value) * size) if value < 1 else 1
    missed = 1 - 0.025 ** (1 / n)
    return min(low, 1 - missed), max(high, missed)


def with_share_ends(frame, half, n):
    """`frame` has a column `value`."""
    parts = pd.DataFrame({"value": frame["value"], "half": half, "n": n}).to_numpy()
    low, high = zip(*(share_ends(*row) for row in parts), strict=True)
    return frame.assign(low=low, high=high)


def mean_of(rows, column):
    values = rows.groupby(unit(rows))[column].mean()
    designs = rows["condition"].nunique() // rows["bank_draw"].nunique()
    if column == "deviance" and "least_se" in rows and sem(values) > 1e-12:
        found = interval(values, max(sem(values), rows["least_se"].mean()))
    elif rows["condition"].nunique() > 1 or column == "deviance" or "group" in rows:
        found = interval(values)
    else:
        cuts = () if column == "mean_length" else rows["cut"].iloc[0]
        found = interval(values, binned_sem(rows[column], rows["theta"], cuts))
    if designs == 1 and column.endswith(("_rate", "_share")):
        n = rows.drop_duplicates("condition")["n"].sum()
        found[["low", "high"]] = share_ends(found["value"], found["high"] - found["value"], n)
    return found


def means_by(rows, keys, column):
    return pd.DataFrame({key: mean_of(own, column) for key, own in rows.groupby(keys)}).T


def with_deviance(rows, held):
    """Adds each length less the same unit's length under the selectors whose mean lengths are the median."""
    parts = []
    for _, cell in rows.groupby(held):
        ranked = cell.groupby("selector")["mean_length"].mean().sort_values().index
        while len(ranked) > 2:
            ranked = ranked[1:-1]
        middle = cell["mean_length"].where(cell["selector"].isin(ranked))
        median = middle.groupby(cell[unit(rows)]).transform("mean")
        # The largest weight that any design has in the difference.
        weight = np.where(cell["selector"].isin(ranked), 1 - 1 / len(ranked), 1)
        parts.append(cell.assign(deviance=cell["mean_length"] - median, weight=weight))
    return pd.concat(parts)


def bin_middles(theta):
    """NaN in the tails."""
    middles = (BIN_EDGES[:-1] + 0.1).round(1)
    return pd.cut(theta, BIN_EDGES, right=False, labels=middles).astype(float)


def information(items, theta):
    """Of 3PL items, as (thetas, items)."""
    a, b, c = (items[name].fillna(0).to_numpy(float) for name in "abc")
    p = c + (1 - c) / (1 + np.exp(-a * (np.asarray(theta)[:, None] - b)))
    return a**2 * (1 - p) / p * ((p - c) / (1 - c)) ** 2


def assert_same(found, expected):
    """Both have the same keys, whether as labels or as numbers, and agree in each column of `found`."""

    def by_text(frame):
        keys = (
            frame.index.to_frame().astype(object).map(lambda key: key if isinstance(key, str) else f"{key:g}")
        )
        return frame.set_axis([" | ".join(key) for key in keys.to_numpy()]).sort_index().astype(float)

    assert found.notna().any(axis=None)
    pd.testing.assert_frame_equal(
        by_text(found), by_text(expected[found.columns]), check_names=False, rtol=1e-6, atol=1e-9
    )
