"""Tabulates the item models for the loop's answer, estimate and stop steps."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from cct import models
from cct.arrays import Floats, Ints, aligned_zeros, records
from cct.bank import GRADED, Bank
from cct.cache import TABLES
from cct.criteria import log_likelihood_ratios
from cct.distributions import Distribution
from cct.layout import INDEX_MASK, ITEM, PAD, Curves, Items, Quadrature, Weighting
from cct.settings import TestSettings

VECTOR = 16  # grid sizes are multiples of this, which leaves the vector loops no remainder
BLOCK = 100_000  # values computed at once, so that temporaries stay small
END_NODES = 5
END_SOFTNESS = 0.7
LEAST_LIKELIHOOD = 1e-100

NO_CURVES = Curves(0.0, 0.0, 1.0, np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.int64))
NO_WEIGHTING = Weighting(np.zeros((0, 0)), np.zeros((0, 0)))
NO_QUADRATURE = Quadrature(np.zeros(0), np.zeros(0), np.zeros((0, 0)), 0)


def first_rows(bank: Bank) -> Ints:
    return np.cumsum(bank.categories) - bank.categories


def item_table(bank: Bank) -> Items:
    def build() -> Items:
        table = records(len(bank), ITEM)
        table.a, table.b, table.c, table.span = bank.a, bank.steps[:, 0], bank.c, bank.upper - bank.c
        table.origin, table.first_row = bank.origin, first_rows(bank)
        table.family, table.categories = bank.family, bank.categories
        return Items(table, np.array(bank.steps, order="C"))

    return TABLES.get(("items", bank.digest), build)


def ratio_table(bank: Bank, cuts: tuple[float, ...], delta: float) -> Floats:
    """(rows, cuts)."""

    def build() -> tuple[Floats]:
        ratios = np.stack([log_likelihood_ratios(bank, cut, delta) for cut in cuts], axis=1)
        return (np.ascontiguousarray(_as_rows(bank, ratios)),)

    return TABLES.get(("ratios", bank.digest, cuts, delta), build)[0]


def curves(bank: Bank, low: float, high: float) -> Curves:
    def build() -> Curves:
        longest_step = min(0.125, 0.25 / bank.steepness.max())
        points = min(_whole_vectors((high - low) / longest_step + 1 + 2 * PAD), INDEX_MASK + 1)
        step = (high - low) / (points - 1 - 2 * PAD)
        theta = low + step * (np.arange(points) - PAD)
        misfit = by_row(bank, theta, models.log_probabilities)
        np.abs(misfit, out=misfit)  # the loop orders these by their bits, so not even -0.0 may appear
        tags = np.arange(points, dtype=np.int64)
        tags[:PAD] = tags[-PAD:] = np.iinfo(np.int64).max
        return Curves(
            low, high, step, np.zeros(points), misfit, by_item(bank, theta, models.information), tags
        )

    return TABLES.get(("curves", bank.digest, low, high), build)


def curve_theta(curves: Curves) -> Floats:
    return curves.low + curves.step * (np.arange(len(curves.tags), dtype=np.float64) - PAD)


def weighting(bank: Bank, curves: Curves) -> Weighting:
    def build() -> Weighting:
        theta = curve_theta(curves)
        return Weighting(by_row(bank, theta, models.scores), by_item(bank, theta, models.skew))

    return TABLES.get(("weighting", bank.digest, curves.low, curves.high), build)


def edge_misfit(bank: Bank, cuts: tuple[float, ...], delta: float) -> Floats:
    """(rows, cuts)."""
    return np.ascontiguousarray(-_as_rows(bank, models.log_probabilities(bank, np.array(cuts) - delta)))


def quadrature(bank: Bank, test: TestSettings) -> Quadrature:
    """A criterion that is averaged over the posterior jumps at the cuts, so then the rule is split there."""
    low, high = test.estimate_range
    ends = (low, *(test.all_cuts if test.rule.criterion.over_posterior else ()), high)
    step = _posterior_step(bank, test)
    sizes = tuple(_whole_vectors((right - left) / step + 1 + 2 * END_NODES) for left, right in pairwise(ends))

    def build() -> Quadrature:
        parts = [_softened_trapezoid(*span, size) for span, size in zip(pairwise(ends), sizes, strict=True)]
        nodes = np.concatenate([part[0] for part in parts])
        weights = np.concatenate(
            [part[1] * share for part, share in zip(parts, np.diff(ends) / (high - low), strict=True)]
        )
        likelihood = by_row(bank, nodes, models.log_probabilities)
        likelihood -= likelihood.max(axis=1, keepdims=True)
        np.exp(np.maximum(likelihood, math.log(LEAST_LIKELIHOOD), out=likelihood), out=likelihood)
        # So many answers together cannot be less likely than the least that one can.
        answers = math.log(LEAST_LIKELIHOOD) / min(math.log(likelihood.min()), -1)
        return Quadrature(nodes, weights, likelihood, rescale_mask=2 ** int(math.log2(max(answers, 1))) - 1)

    rule = TABLES.get(("quadrature", bank.digest, ends, sizes), build)
    return rule._replace(prior=rule.prior * np.exp(-prior_misfit(test.prior, rule.nodes)))


def prior_misfit(prior: Distribution, theta: Floats) -> Floats:
    """-log density, shifted so that its least value is 0. A uniform prior acts through the range alone."""
    if prior.name == "uniform":
        return np.zeros_like(theta)
    mean, sd = prior.arguments
    misfit = ((theta - mean) / sd) ** 2 / 2
    return np.asarray(misfit - misfit.min())


def _posterior_step(bank: Bank, test: TestSettings) -> float:
    """At 1.25 times the least posterior SD that the test could reach, the mean is off by 3e-5 SD at worst."""
    curvature = bank.steepness**2 / np.where(bank.family == GRADED, 2, 4)
    precision = np.sort(curvature)[-test.max_items :].sum()
    if test.prior.name == "normal":
        precision += test.prior.arguments[1] ** -2
    return float(min(0.25, 1 / bank.steepness.max(), 1.25 * precision**-0.5))


def _softened_trapezoid(low: float, high: float, points: int) -> tuple[Floats, Floats]:
    """Nodes and weights that are even in the middle and crowd towards the ends.

    The plain trapezoid rule is all but exact for a bell curve, yet poor for one that the range cuts off.
    A change of variable that flattens out at both ends keeps it accurate there too.
    """
    steps = points - 1 - 2 * END_NODES

    def position(u: Floats) -> Floats:
        rise = np.logaddexp(0, u / END_SOFTNESS) - np.logaddexp(0, (u - steps) / END_SOFTNESS)
        return np.asarray(END_SOFTNESS * rise)

    def slope(u: Floats) -> Floats:
        return np.asarray((np.tanh(u / END_SOFTNESS / 2) - np.tanh((u - steps) / END_SOFTNESS / 2)) / 2)

    u = np.arange(points, dtype=np.float64) - END_NODES
    weights = slope(u)
    weights[[0, -1]] /= 1 - math.exp(-1 / END_SOFTNESS)  # the geometric tails beyond the outer nodes
    return low + (high - low) / steps * position(u), weights / weights.sum()


def by_row(bank: Bank, theta: Floats, formula: Callable[[Bank, Floats], Floats]) -> Floats:
    """A formula with a value per category, as (rows, points)."""
    table = aligned_zeros(int(bank.categories.sum()), len(theta))
    starts = first_rows(bank)
    for block in _blocks(len(bank), len(theta)):
        items = bank.take(block)
        values = _as_rows(items, formula(items, theta))
        table[starts[block.start] :][: len(values)] = values
    return table


def by_item(bank: Bank, theta: Floats, formula: Callable[[Bank, Floats], Floats]) -> Floats:
    """A formula with a value per item, as (items, points)."""
    table = aligned_zeros(len(bank), len(theta))
    for block in _blocks(len(bank), len(theta)):
        table[block] = formula(bank.take(block), theta).T
    return table


def _as_rows(bank: Bank, values: Floats) -> Floats:
    """(categories, points, items) to (rows, points)."""
    return np.asarray(values.transpose(2, 0, 1)[np.arange(len(values)) < bank.categories[:, None]])


def _blocks(items: int, points: int) -> list[slice]:
    size = max(1, BLOCK // points)
    return [slice(start, start + size) for start in range(0, items, size)]


def _whole_vectors(points: float) -> int:
    return VECTOR * math.ceil(points / VECTOR)
