"""The formulas of the results on exposure, blueprints, routes, retakes and leaks.

Each is NaN for a condition that lacks what it measures.
"""

from typing import Any

import numpy as np

from cct.arrays import Bools, Floats
from cct.blueprint.blueprint import UNBOUNDED
from cct.irt.panel import Panels
from cct.kernel.blueprint.structs import RULE_EXTREMES
from cct.kernel.structs import FRACTION
from sweep.metrics.column import with_error
from sweep.metrics.statistics import Statistics, WithError, highest, kappa_and_influence, shares

DECIMALS = 6  # that a tally's fractions hold


def utilization(statistics: Statistics) -> Floats:
    """The share of the bank's items that at least one simulee saw."""
    return np.asarray(np.count_nonzero(statistics.exposure, axis=1) / statistics.items)


def overlap(statistics: Statistics) -> Floats:
    """The test overlap rate: the items that two simulees share on average, over the mean test length."""
    seen = statistics.exposure.astype(np.float64)
    return np.asarray((seen * (seen - 1)).sum(axis=1) / (seen.sum(axis=1) * (statistics.n - 1)))


def histogram(statistics: Statistics) -> dict[str, Any]:
    """The columns of `exposure_histogram`, as (conditions, bins)."""
    counts, bins = statistics.exposure, np.arange(11)
    bin_of_item = np.where(counts == 0, 0, np.minimum(10, 1 + 10 * counts // statistics.n[:, None]))
    items = np.array([np.bincount(item_bins, minlength=len(bins)) for item_bins in bin_of_item])
    low, high = np.maximum(bins - 1, 0) / 10, bins / 10
    return {
        "bin": bins,
        "rate_low": low,
        "rate_high": high,
        "items": items,
        "share": items / statistics.items,
    }


def met_rate(statistics: Statistics) -> WithError:
    """The share of tests that met every rule of the blueprint."""
    if not statistics.tallies.has("audit_sums"):
        return statistics.null()
    met = statistics.tallies.by_bin("audit_sums")[..., 0]
    return statistics.mean_of(met, met)


def met_in_time_rate(statistics: Statistics) -> WithError:
    """The share that met every rule of the blueprint, of the tests that did not run out of time."""
    if not (tallies := statistics.tallies).has("complied_in_time"):
        return met_rate(statistics)
    met = tallies.by_bin("complied_in_time")
    return statistics.mean_among(met, met, tallies.sums["n"] - tallies.sums["timed_out"])


def mean_sets(statistics: Statistics) -> WithError:
    """The mean number of sets, such as passages, that a test drew on."""
    if not statistics.tallies.has("set_exposure"):
        return statistics.null()
    sums = statistics.tallies.by_bin("audit_sums")
    return statistics.mean_of(sums[..., 1], sums[..., 2])


def max_set_exposure(statistics: Statistics) -> WithError:
    """The share of simulees who saw any item of the most used set."""
    if not (tallies := statistics.tallies).has("set_exposure"):
        return statistics.null()
    return highest(statistics.shares_by_kind(tallies.whole("set_exposure")))


def by_rule(statistics: Statistics) -> dict[str, Any]:
    """The columns of `blueprint`, as (conditions, rules), but for the rules' names."""
    whole, fraction, groups, broken = np.moveaxis(statistics.tallies.whole("rule_sums"), 2, 0)
    extremes = statistics.tallies.whole("rule_extremes") * [-1.0, 1, -1, 1] / FRACTION
    is_unbounded = np.abs(extremes) >= UNBOUNDED * np.array([np.inf, np.inf, 1, 1])
    extremes[(groups == 0)[..., None] | is_unbounded] = np.nan
    return {
        **dict(zip(RULE_EXTREMES, np.moveaxis(extremes, 2, 0).round(DECIMALS) + 0.0, strict=True)),
        "mean": (whole + fraction / FRACTION) / groups,
        **with_error("violation_rate", shares(broken, statistics.n[:, None])),
    }


def by_route(statistics: Statistics, panels: Panels) -> tuple[dict[str, Any], Bools]:
    """The columns of `routes`, as (conditions, routes), and which of those to list.

    A route that ends before the last stage is listed only if some test took it.
    """
    by_bin = statistics.tallies.whole("routes")
    n, wrong = by_bin.sum(axis=(1, 3)), by_bin[..., 1].sum(axis=1)
    columns = {
        "route": np.array([panel.route_name(route) for panel, route in panels.routes], object),
        "n": n,
        **with_error("share", statistics.shares_by_kind(by_bin.sum(axis=3))),
        **with_error("error_rate", shares(wrong, n)),
    }
    return columns, (n > 0) | np.array([len(route) == len(panel.stages) for panel, route in panels.routes])


def consistency(statistics: Statistics) -> WithError:
    """The share of simulees who get the same decision at two attempts with one theta."""
    if not statistics.tallies.has("decision_pairs"):
        return statistics.null()
    same = _pairs(statistics).trace(axis1=2, axis2=3)
    return statistics.mean_of(same, same)


def consistency_kappa(statistics: Statistics) -> WithError:
    """Cohen's kappa between the decisions at two attempts with one theta."""
    if not statistics.tallies.has("decision_pairs"):
        return statistics.null()
    pairs = _pairs(statistics)
    kappa, influence = kappa_and_influence(pairs.sum(axis=1) / statistics.n[:, None, None])
    sums, squares = ((pairs * term[:, None]).sum(axis=(2, 3)) for term in (influence, influence**2))
    return kappa, statistics.mean_of(sums, squares)[1]


def pass_rate_any(statistics: Statistics) -> WithError:
    """The share of simulees who pass at one or more of their attempts."""
    if not statistics.tallies.has("passes_any"):
        return statistics.null()
    passed = statistics.tallies.by_bin("passes_any")[..., 1].sum(axis=2)
    return statistics.mean_of(passed, passed)


def false_pass_rate_any(statistics: Statistics) -> WithError:
    """The share who pass at some attempt, out of those who are masters at none."""
    if not statistics.tallies.has("passes_any"):
        return statistics.null()
    below = statistics.tallies.by_bin("passes_any")[:, :, 0]
    base = below.sum(axis=(1, 2))
    rate = below[..., 1].sum(axis=1) / base
    influence = (np.array([0, 1]) - rate[:, None]) * (statistics.n / base)[:, None]
    sums, squares = ((below * term[:, None]).sum(axis=2) for term in (influence, influence**2))
    return rate, statistics.mean_of(sums, squares)[1]


def by_attempt(statistics: Statistics) -> dict[str, Any]:
    """The columns of `attempts`, as (conditions, attempts)."""
    attempts = []
    for sums in statistics.tallies.by_bin("attempts").transpose(2, 3, 0, 1):
        takers, passes, non_masters, false_passes, length, length_squared = sums
        attempts.append(
            with_error("takers", statistics.mean_of(takers, takers))
            | with_error("pass_rate", statistics.mean_among(passes, passes, takers))
            | with_error("false_pass_rate", statistics.mean_among(false_passes, false_passes, non_masters))
            | with_error("mean_length", statistics.mean_among(length, length_squared, takers))
        )
    columns = {name: np.column_stack([attempt[name] for attempt in attempts]) for name in attempts[0]}
    return {"attempt": np.arange(1, len(attempts) + 1), **columns}


def leaked_items_seen(statistics: Statistics) -> WithError:
    """The mean number of leaked items in a test, whether or not the simulee knows them."""
    if not statistics.tallies.has("leaks_seen"):
        return statistics.null()
    seen = statistics.tallies.by_bin("leaks_seen")
    return statistics.mean_of(seen[..., 0], seen[..., 1])


def _pairs(statistics: Statistics) -> Floats:
    return statistics.tallies.by_bin("decision_pairs")
