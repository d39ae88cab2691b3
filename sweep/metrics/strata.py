"""The groups of simulees whose sizes are fixed by design. Only the spread within them is sampling error."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.distributions import Distribution
from cct.streams import even_count_variance

MIN_STRATUM = 4  # simulees; sparser bins of theta are joined to their neighbours


class Population(NamedTuple):
    """Where a condition's thetas come from, and how they are classed."""

    theta: Distribution | None  # None where they come from a file
    cuts: tuple[float, ...]


def joined_bins(counts: Floats, least: float = MIN_STRATUM) -> Ints:
    """The first bin of each stratum."""
    starts, size = [0], 0.0
    for place, count in enumerate(counts.tolist()):
        size += count
        if size >= least:
            starts.append(place + 1)
            size = 0.0
    return np.array(starts[:-1] or starts)


def groups_of_bins(starts: Ints, bins: int) -> Ints:
    """The number of each bin's stratum."""
    return starts.searchsorted(np.arange(bins), side="right") - 1


class _VarianceOfTotal:
    """A stratum of one shows no spread, and adds none. NaN where no stratum is larger."""

    def __init__(self, sizes: Floats) -> None:
        self._sizes = sizes
        self._weights = (sizes > 1) / np.maximum(sizes - 1, 1) if sizes.max() > 1 else sizes * math.nan

    def __call__(self, sums: Floats, squares: Floats) -> float:
        return float(np.maximum(self._sizes * squares - sums * sums, 0).dot(self._weights))


class BinStrata:
    """Runs of theta bins."""

    def __init__(self, counts: Floats, starts: Ints) -> None:
        self._starts, self._bins = starts, len(counts)
        self._sizes, self._n = self.sums(counts), counts.sum()
        self._variance = _VarianceOfTotal(self._sizes)

    def sums(self, by_bin: Floats) -> Floats:
        return np.add.reduceat(by_bin, self._starts)

    def mean(self, sums: Floats, squares: Floats) -> tuple[float, float]:
        """With its standard error, from the terms' sums by bin."""
        variance = self._variance(self.sums(sums), self.sums(squares))
        return sums.sum() / self._n, math.sqrt(variance) / self._n

    def shares(self, theta_bin: Ints, kind: Ints, counts: Ints, kinds: int) -> tuple[Floats, Floats]:
        """One for each kind, with its standard error, from the counts of some pairs of bin and kind."""
        stratum = groups_of_bins(self._starts, self._bins)[theta_bin]
        cell = stratum * kinds + kind
        missed = self._sizes[stratum] - np.bincount(cell, counts)[cell]
        variance = np.bincount(kind, counts * missed / np.maximum(self._sizes - 1, 1)[stratum], kinds)
        errors = np.sqrt(variance) / (self._n if self._n > 1 else math.nan)
        return np.bincount(kind, counts, kinds) / self._n, errors


class ClassStrata:
    """The confusion table and the sums of p_wrong by stratum, for terms that jump at a cut."""

    def __init__(
        self, confusion: Floats, p_wrong: Floats, crossings: Sequence[tuple[int, float]] = ()
    ) -> None:
        """`crossings` gives each stratum that starts at a cut, with the variance of the count below it."""
        self.confusion, self.p_wrong, self._crossings = confusion, p_wrong, crossings
        self._sizes = confusion.sum(axis=(1, 2))
        self._n, self._variance = float(self._sizes.sum()), _VarianceOfTotal(self._sizes)

    @classmethod
    def of_even(cls, confusion: Floats, p_wrong: Floats, count_variances: Sequence[float]) -> "ClassStrata":
        """From the sums by bin. No stratum straddles a cut."""
        counts = confusion.sum(axis=2)
        starts = {true: joined_bins(counts[:, true]) for true in np.flatnonzero(counts.any(axis=0)).tolist()}
        strata = [
            np.zeros((sum(map(len, starts.values())), *sums.shape[1:])) for sums in (confusion, p_wrong)
        ]
        crossings, first = [], 0
        for true, own in starts.items():
            for by_stratum, by_bin in zip(strata, (confusion, p_wrong), strict=True):
                by_stratum[first : first + len(own), true] = np.add.reduceat(by_bin[:, true], own)
            if first:
                crossings.append((first, count_variances[true - 1]))
            first += len(own)
        return cls(strata[0], strata[1], crossings)

    def error(self, sums: Floats, squares: Floats) -> float:
        """Of a mean, from its terms' sums by stratum."""
        variance, sizes = self._variance(sums, squares), self._sizes
        for first, own in self._crossings:
            variance += own * (sums[first] / sizes[first] - sums[first - 1] / sizes[first - 1]) ** 2
        return math.sqrt(variance) / self._n


@lru_cache(256)
def shares_below_cuts(population: Population) -> tuple[float, ...]:
    assert population.theta is not None
    return tuple(population.theta.shares_below(np.array(population.cuts)).tolist())


def share_on_side(population: Population, *, of_masters: bool) -> float:
    (below,) = shares_below_cuts(population)
    return 1 - below if of_masters else below


@lru_cache(256)
def class_count_variances(population: Population, n: int) -> tuple[float, ...]:
    """For each cut. Evenly spread thetas fix the number of simulees below it only to within one or two."""
    return tuple(even_count_variance(n, share) for share in shares_below_cuts(population))
