"""Estimates and their Monte Carlo standard errors, from a condition's tally.

Where a denominator is 0 the result is NaN, which is published as null.
"""

import copy
import math
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from cct.arrays import Bools, Fitted, Floats, Ints
from cct.simulation.tally import Tally
from sweep.metrics.strata import (
    MIN_STRATUM,
    BinStrata,
    ClassStrata,
    Population,
    class_count_variances,
    groups_of_bins,
    joined_bins,
    share_on_side,
)

WithError = tuple[Any, Any]  # a value and its standard error, as numbers or as arrays
NULL = math.nan, math.nan
# A band of theta holds this many simulees and this share of them, or else it is joined to the next.
MIN_BAND, MIN_BAND_SHARE = 100, 0.01


class Facts(NamedTuple):
    """What some formulas need to know of a condition, beside its tally."""

    items: int = 1
    exposure_cap: float | None = None
    fitted: Fitted = MappingProxyType({})
    precision_met: bool | None = None


class Statistics:
    """What the metrics' formulas are made of.

    `is_wrong`, `is_master` and `passed` mark cells of the confusion table, (true classes, decisions). The
    last two speak of the lowest cut, unless another is chosen with `at_cut`.
    """

    def __init__(self, tally: Tally, population: Population, facts: Facts) -> None:
        self.tally, self._population, self.facts = tally, population, facts
        self._bins = tally.by_bin()
        self._confusion = tally.confusion_by_bin().astype(np.float64)
        self._table = self._confusion.sum(axis=0)
        self.n = int(self._bins["n"].sum())
        theta = population.theta
        is_drawn = theta is not None and theta.is_random and not tally.is_version_1
        self._is_even = is_drawn and self.n >= 2 * MIN_STRATUM
        self._is_grid = theta is not None and theta.strata > 1 and bool(self._bins["n"].min() > 1)
        self._true, self._decided, self._every_cell = _cells(self._confusion.shape[1])
        self.cuts = self._confusion.shape[1] - 1
        self.is_wrong, self.is_master, self.passed = (
            self._true != self._decided,
            self._true > 0,
            self._decided > 0,
        )

    def at_cut(self, cut: int) -> Self:
        """As if the test had only the cut of this number."""
        view = copy.copy(self)
        view.is_master, view.passed = self._true > cut, self._decided > cut
        view.is_wrong, view.cuts = view.is_master != view.passed, 1
        return view

    def mean(self, term: str, square: str) -> WithError:
        """`term` and `square` name sums of the tally."""
        return self.mean_of(self._bins[term], self._bins[square])

    def mean_of(self, sums: Floats, squares: Floats) -> WithError:
        """From a term's sums by bin."""
        return self._strata.mean(sums, squares)

    def discordance(self) -> WithError:
        counts = self.tally.discordant.astype(np.float64)
        return self.mean_of(counts, counts) if len(counts) else NULL

    def root_mean(self, term: str, square: str) -> WithError:
        return _root(self.mean(term, square))

    def share(self, cells: Any, among: Any = True) -> WithError:
        counts = self._table * among
        share = counts[cells].sum() / (base := counts.sum())
        return share, self._error_of((cells - share) * among * (self.n / base))

    def expected_share(self, decisions: Any = True) -> WithError:
        """The share who wrongly get one of `decisions`, from p_wrong."""
        strata = self._class_strata
        sums, squares = strata.p_wrong[:, self._every_cell & decisions].sum(axis=1).T
        return sums.sum() / self.n, strata.error(sums, squares)

    def expected_rate(self, *, of_masters: bool) -> WithError:
        """The share of those on one side of the only cut who are put on the other."""
        share, error = self.expected_share(self.passed != of_masters)
        if math.isnan(share) or not self._table[int(of_masters)].any():
            return math.nan, math.nan
        base = share_on_side(self._population, of_masters=of_masters)
        return min(share / base, 1.0), error / base

    def kappa(self) -> WithError:
        kappa, influence = kappa_and_influence(self._table / self.n)
        return kappa, self._error_of(influence)

    def loss(self, penalty: int) -> WithError:
        sums, wrong = self._bins, self._confusion[:, self.is_wrong].sum(axis=1)
        squares = sums["length_squared"] + 2 * penalty * sums["length_if_wrong"] + penalty**2 * wrong
        return self._strata.mean(sums["length"] + penalty * wrong, squares)

    def sd_length(self) -> WithError:
        counts, mean = self.tally.lengths, self._bins["length"].sum() / self.n
        squares = (np.arange(len(counts)) - mean) ** 2
        variance, error = _means(np.float64(self.n), (counts * squares).sum(), (counts * squares**2).sum())
        if variance and not self.tally.is_version_1:
            powers = [self._bins[name] for name in ("n", "length", "length_squared")]
            powers += list(self.tally.length_powers_by_bin().T)
            error = self._strata.mean(*(_about(mean, powers[: power + 1]) for power in (2, 4)))[1]
        return _root((variance * self.n / np.float64(self.n - 1), error))

    @cached_property
    def exposure(self) -> Ints:
        """How many simulees saw each item."""
        items, counts = self._exposure_places[1], self.tally.exposure_counts
        return np.bincount(items, counts, self.facts.items).astype(np.int64)

    @cached_property
    def _exposure_places(self) -> tuple[Ints, Ints]:
        return self.tally.exposure_places(self.facts.items)

    @cached_property
    def exposure_rates(self) -> WithError:
        if self.tally.is_version_1:
            return shares(self.exposure, self.n)
        return self._strata.shares(*self._exposure_places, self.tally.exposure_counts, self.facts.items)

    def max_exposure(self) -> WithError:
        rates, errors = self.exposure_rates
        return rates.max(), errors[rates.argmax()]

    @cached_property
    def exposure_by_band(self) -> tuple[Floats, Floats]:
        """For each band of true theta: how many saw its most used item, and how many it holds."""
        counts, items = self._bins["n"], self.facts.items
        starts = joined_bins(counts, max(MIN_BAND, MIN_BAND_SHARE * self.n))
        (theta_bin, item), band = self._exposure_places, groups_of_bins(starts, len(counts))
        seen = np.bincount(band[theta_bin] * items + item, self.tally.exposure_counts, len(starts) * items)
        return seen.reshape(-1, items).max(axis=1).astype(np.float64), np.add.reduceat(counts, starts)

    def max_conditional_exposure(self) -> WithError:
        rates, errors = shares(*self.exposure_by_band)
        return rates.max(), errors[rates.argmax()]

    def areas_missed(self) -> WithError:
        if self.tally.is_version_1:
            return shares(self.tally.areas_missed, self.n)
        return self.shares_by_kind(self.tally.areas_missed)

    def shares_by_kind(self, counts: Ints) -> WithError:
        """From counts of simulees, as (theta bins, kinds) flattened."""
        kinds = len(counts) // len(self._bins["n"])
        return self._strata.shares(*divmod(np.arange(len(counts)), kinds), counts, kinds)

    @cached_property
    def _strata(self) -> BinStrata:
        counts = self._bins["n"]
        if self._is_even:
            return BinStrata(counts, joined_bins(counts))
        return BinStrata(counts, np.arange(len(counts) if self._is_grid else 1))

    @cached_property
    def _class_strata(self) -> ClassStrata:
        p_wrong = self.tally.p_wrong_by_bin()
        if self._is_even:
            return ClassStrata.of_even(
                self._confusion, p_wrong, class_count_variances(self._population, self.n)
            )
        return ClassStrata(self._strata.sums(self._confusion), self._strata.sums(p_wrong))

    def _error_of(self, influence: Floats) -> float:
        """By the delta method, from what one simulee in each cell of the confusion table contributes."""
        strata, flat = self._class_strata, influence.ravel()
        by_cell = strata.confusion.reshape(-1, len(flat))
        return strata.error(by_cell.dot(flat), by_cell.dot(flat * flat))


class StatisticsByTheta(Statistics):
    """Gives means, shares and the highest exposure as arrays, with a value for each bin of true theta."""

    def __init__(self, whole: Statistics) -> None:
        vars(self).update(vars(whole))

    @property
    def counts(self) -> Ints:
        return self._bins["n"].astype(np.int64)

    def mean_of(self, sums: Floats, squares: Floats) -> WithError:
        return _means(self._bins["n"], sums, squares)

    def share(self, cells: Any, among: Any = True) -> WithError:
        return shares(
            (self._confusion * (cells & among)).sum(axis=(1, 2)), (self._confusion * among).sum(axis=(1, 2))
        )

    def max_exposure(self) -> WithError:
        return shares(self.tally.most_exposed_by_bin(self.facts.items), self._bins["n"])


@cache
def _cells(classes: int) -> tuple[Ints, Ints, Bools]:
    """Of the confusion table: each one's true class, its decision, and True."""
    true, decided = np.indices((classes, classes))
    return true, decided, np.ones_like(true, np.bool_)


def kappa_and_influence(table: Floats) -> tuple[float, Floats]:
    """From the shares in the confusion table. The influence is that of one simulee in each of its cells."""
    true, decided = table.sum(axis=1), table.sum(axis=0)
    chance = (true * decided).sum()
    kappa = (table.trace() - chance) / (1 - chance)
    return kappa, (np.eye(len(table)) - (1 - kappa) * (decided[:, None] + true)) / (1 - chance)


def _about(mean: float, powers: list[Floats]) -> Floats:
    """The sums of the highest power of (x - mean), from those of each power of x from 0."""
    power = len(powers) - 1
    return np.asarray(
        sum(math.comb(power, k) * (-mean) ** (power - k) * sums for k, sums in enumerate(powers))
    )


def _means(n: Any, sums: Any, squares: Any) -> WithError:
    spread = np.maximum(squares - sums**2 / n, 0)
    return sums / n, np.sqrt(spread / np.where(n > 1, n * (n - 1), np.nan))


def shares(counts: Floats | Ints, n: Any) -> WithError:
    hits = np.asarray(counts, np.float64)
    return _means(np.asarray(n, np.float64), hits, hits)


def _root(estimate: WithError) -> WithError:
    root = np.sqrt(estimate[0])
    return root, np.where(root == 0, estimate[1], estimate[1] / (2 * root))[()]
