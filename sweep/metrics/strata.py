"""The groups of simulees whose sizes are fixed by design. Only the spread within them is sampling error."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.distributions import Distribution
from cct.settings import SubgroupSettings
from cct.streams import even_count_variance
from sweep.metrics.tallies import Counts


class Population(NamedTuple):
    """Where a condition's thetas come from, and how they are classed."""

    theta: Distribution | None  # None where they come from a file
    cuts: tuple[float, ...]
    is_stratified: bool = True  # whether drawn thetas are spread evenly, and not independent
    subgroups: tuple[SubgroupSettings, ...] = ()  # each with its share, and its thetas if they are drawn
    is_theta_true: bool = True  # or else it is estimated from the very answers that are replayed
    stretch: tuple[float, float] = (0, 1)  # of the even draws, which a subgroup's simulees take

    @property
    def subgroup_names(self) -> tuple[str, ...]:
        return tuple(subgroup.name for subgroup in self.subgroups)

    def of_subgroup(self, name: str) -> "Population":
        """The population of one of its subgroups."""
        at = self.subgroup_names.index(name)
        low, high = (sum(subgroup.share or 0 for subgroup in self.subgroups[:end]) for end in (at, at + 1))
        return self._replace(theta=self.subgroups[at].theta, subgroups=(), stretch=(low, min(high, 1)))


class Strata:
    """Gives means and shares with the standard errors of a stratified sample.

    Each stratum joins some groups of a condition's simulees. Arrays by group are (conditions, groups). A
    stratum of one shows no spread, and adds none. An error is NaN where no stratum is larger.
    """

    def __init__(self, counts: Floats, stratum: Ints) -> None:
        """`stratum` is a number for each group, below the number of groups."""
        self._shape, self._n = counts.shape, counts.sum(axis=1)
        self._places = (stratum + counts.shape[1] * np.arange(len(counts))[:, None]).ravel()
        self._sizes = sizes = self._joined(counts)
        self._weights = (sizes > 1) / np.maximum(sizes - 1, 1)
        self._per_simulee = np.where(sizes.max(axis=1) > 1, 1 / self._n, np.nan)

    def _joined(self, by_group: Floats) -> Floats:
        joined = np.bincount(self._places, by_group.ravel(), len(self._places))
        return np.asarray(joined, np.float64).reshape(self._shape)

    def mean(self, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """Each condition's mean of a term, with its error, from the sums of it and its square by group."""
        sums = self._joined(sums)
        variance = self._variance(sums, self._joined(squares))
        return sums.sum(axis=1) / self._n, np.sqrt(variance) * self._per_simulee

    def _variance(self, sums: Floats, squares: Floats) -> Floats:
        """Of the term's total, from its sums by stratum."""
        return np.asarray((np.maximum(self._sizes * squares - sums * sums, 0) * self._weights).sum(axis=1))

    def shares(self, counts: Counts, kinds: int) -> tuple[Floats, Floats]:
        """The share of simulees of each kind and its standard error, both as (conditions, kinds).

        `counts` has a row for each condition's each group, and a column for each kind.
        """
        stratum, size = self._places[counts.row], len(self._n) * kinds
        cell = stratum * kinds + counts.column
        result_cell = counts.row // self._shape[1] * kinds + counts.column
        missed = self._sizes.take(stratum) - np.bincount(cell, counts.simulees)[cell]
        terms = counts.simulees, counts.simulees * missed * self._weights.take(stratum)
        hits, variance = (np.bincount(result_cell, term, size).reshape(-1, kinds) for term in terms)
        return hits / self._n[:, None], np.sqrt(variance) * self._per_simulee[:, None]


class ClassStrata(Strata):
    """Strata for terms that jump at a cut, whose errors allow for the chance count of simulees below it.

    The groups are the theta bins of one true class after another.
    """

    def __init__(self, counts: Floats, stratum: Ints, count_variances: Floats) -> None:
        """`counts` is (conditions, classes, bins). `count_variances` is that of the count below each cut."""
        conditions, classes, bins = counts.shape
        super().__init__(counts.reshape(conditions, -1), stratum.reshape(conditions, -1))
        places = np.flatnonzero(self._sizes)
        condition, true = np.divmod(places // bins, classes)
        # A simulee more above a cut is one fewer below it, which counts if their strata differ in the term.
        crossings = 1 + np.flatnonzero((condition[1:] == condition[:-1]) & (true[1:] != true[:-1]))
        self._below, self._above = places[crossings - 1], places[crossings]
        self._condition = condition[crossings]
        self._count_variances = count_variances[self._condition, true[crossings] - 1]

    def _variance(self, sums: Floats, squares: Floats) -> Floats:
        below, above = (sums.take(side) / self._sizes.take(side) for side in (self._below, self._above))
        at_cuts = np.bincount(self._condition, self._count_variances * (above - below) ** 2, len(sums))
        return super()._variance(sums, squares) + at_cuts


@lru_cache(256)
def shares_below_cuts(population: Population) -> tuple[float, ...]:
    """The share of the population whose theta is below each cut, by its distribution and not by a sample."""
    assert population.theta is not None
    return tuple(population.theta.shares_below(np.array(population.cuts)).tolist())


@lru_cache(256)
def class_count_variances(population: Population, n: int) -> tuple[float, ...]:
    """The variance of the number of simulees below each cut, out of `n`.

    Evenly spread thetas fix that number only to within one or two.
    """
    if population.subgroups:
        parts = list(map(population.of_subgroup, population.subgroup_names))
        ends = sum(even_count_variance(n, part.stretch[0]) for part in parts[1:])
        return tuple(
            ends + sum(at_cut) for at_cut in zip(*(_at_cuts(part, n) for part in parts), strict=True)
        )
    low, high = population.stretch
    everyone = round(n / (high - low))
    first, last = (even_count_variance(everyone, end) if 0 < end < 1 else 0 for end in (low, high))
    return tuple(
        variance + (1 - share) ** 2 * first + share**2 * last
        for variance, share in zip(_at_cuts(population, everyone), shares_below_cuts(population), strict=True)
    )


def _at_cuts(population: Population, everyone: int) -> list[float]:
    low, high = population.stretch
    return [
        even_count_variance(everyone, low + (high - low) * share) for share in shares_below_cuts(population)
    ]
