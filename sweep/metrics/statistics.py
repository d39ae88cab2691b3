"""Estimates and their Monte Carlo standard errors, from tallies.

They are worked out for many conditions at once, and a condition's do not depend on which others are there.
Where a denominator is 0 the result is NaN, which is published as null.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from cct.arrays import Fitted, Floats, Ints
from cct.kernel.structs import COVERING
from cct.simulation.condition import MIN_STRATUM, joined_bins
from cct.simulation.regression import Regression, pooled
from cct.simulation.tally import Tally
from sweep.metrics.expected import ErrorsByGroup, Means, WeightedSum, by_decision
from sweep.metrics.premises import Premises
from sweep.metrics.strata import (
    ClassStrata,
    Population,
    Strata,
    class_count_variances,
)
from sweep.metrics.tallies import Counts, Tallies, layout

Whose = tuple[str, str | None]  # a condition, and one of its subgroups or else None for all its simulees
WithError = tuple[Any, Any]  # values and their standard errors
# A band of theta holds this many simulees and this share of them, or else it is joined to the next.
MIN_BAND, MIN_BAND_SHARE = 100, 0.01
MIN_AT_CUT = 30  # simulees in a bin beside a cut, for its SD to speak for the cut


class Layout(NamedTuple):
    """Conditions can stand side by side in `Statistics` where this is equal."""

    lengths: tuple[int, ...]  # of the parts of their tallies
    subgroups: tuple[tuple[str, bool], ...]  # each one's name, and whether it had any simulee
    is_theta_true: bool

    def cells(self, of_exposure: int) -> int:
        """About how many numbers one condition takes."""
        return (of_exposure + sum(self.lengths)) * (1 + len(self.subgroups))


class Facts(NamedTuple):
    """What the formulas know of one condition."""

    tally: Tally
    population: Population
    premises: Premises | None = None  # which only a cap on exposure needs
    fitted: Fitted = MappingProxyType({})
    precision_met: bool | None = None

    @property
    def layout(self) -> Layout:
        present = zip(self.population.subgroup_names, (self.tally.subgroup_sizes > 0).tolist(), strict=True)
        return Layout(layout(self.tally), tuple(present), self.population.is_theta_true)


class Statistics:
    """What the metrics' formulas are made of. The first axis of every result is the condition.

    `is_wrong`, `is_master` and `passed` mark cells of the confusion table, (true classes, decisions). The
    last two speak of the lowest cut, unless another is chosen with `at_cut`.
    """

    def __init__(self, conditions: Sequence[Facts], items: int = 1) -> None:
        """The conditions' tallies have one `layout`, and their banks have this many items."""
        self.conditions, self.items = conditions, items
        self.tallies = Tallies(
            [condition.tally for condition in conditions], len(conditions[0].population.cuts) + 1
        )
        self._bins, self._is_stratified = self.tallies.sums, conditions[0].population.is_stratified
        self.n = self._bins["n"].sum(axis=1).astype(np.int64)
        self._true, self._decided = np.indices((self.tallies.classes,) * 2)
        self.cuts = self.tallies.classes - 1
        self._cut: int | None = None
        self.is_wrong, self.is_master, self.passed = (
            self._true != self._decided,
            self._true > 0,
            self._decided > 0,
        )

    def at_cut(self, cut: int) -> Self:
        """These statistics as if the test had only the cut of this number, from 0 for the lowest."""
        view = copy.copy(self)
        vars(view).pop("means", None)
        view.is_master, view.passed = self._true > cut, self._decided > cut
        view.is_wrong, view.cuts, view._cut = view.is_master != view.passed, 1, cut
        return view

    def null(self) -> WithError:
        """NaN for every value and error, for a result that does not apply to these conditions."""
        return np.full(self.n.shape, np.nan), np.full(self.n.shape, np.nan)

    def mean(self, term: str, square: str) -> WithError:
        """The mean of a term over simulees; `term` and `square` name the sums of it and of its square."""
        return self.mean_of(self._bins[term], self._bins[square]) if term in self._bins else self.null()

    def mean_of(self, sums: Floats, squares: Floats) -> WithError:
        """The mean over simulees of a term, from the sums of it and of its square by condition and bin."""
        return self._strata.mean(sums, squares)

    def mean_among(self, sums: Floats, squares: Floats, counts: Floats) -> WithError:
        """The mean of a term over only some simulees, whose `counts` are by condition and bin too."""
        among = counts.sum(axis=1, keepdims=True)
        mean, weight = sums.sum(axis=1, keepdims=True) / among, self.n[:, None] / among
        about_mean = (squares - 2 * mean * sums + mean**2 * counts) * weight**2
        return mean[:, 0], self.mean_of((sums - mean * counts) * weight, about_mean)[1]

    def discordance(self) -> WithError:
        """The share whose decision is not the class of their final estimate; NaN if that was not tallied."""
        if not self.tallies.has("discordant"):
            return self.null()
        counts = self.tallies.by_bin("discordant")
        return self.mean_of(counts, counts)

    def root_mean(self, term: str, square: str) -> WithError:
        """The square root of `mean`, as for the RMSE, with its error by the delta method."""
        return _root(self.mean(term, square))

    @cached_property
    def confusion(self) -> Floats:
        """The counts of simulees, as (conditions, true classes, decisions)."""
        return np.asarray(self.tallies.confusion.sum(axis=1))

    def share(self, cells: Any, among: Any = True) -> WithError:
        """The share of simulees in `cells` of the confusion table, out of those in the cells `among`."""
        counts = self.confusion * among
        base = counts.sum(axis=(1, 2))
        share = counts[:, cells].sum(axis=1) / base
        return share, self._error_of((cells - share[:, None, None]) * among * (self.n / base)[:, None, None])

    def expected(self, column: WeightedSum, highest: float = 1) -> WithError:
        """An `expected_` column, from 0 up to `highest`; NaN where the tallies have no posteriors."""
        if self.regression is not None:
            weights = column(self.means)
            value, error = self.regression.estimate(weights[:, :-1])
            value += weights[:, -1]
        elif self.tallies.has("p_wrong_sums"):
            wanted = by_decision(column(self.means), self.tallies.classes - 1)[:, None, :, None]
            sums, squares = self._p_wrong_by_class
            value, error = self._class_strata.mean(sums @ wanted, squares @ wanted**2)
        else:
            return self.null()
        return np.clip(value, 0, highest), error

    @cached_property
    def regression(self) -> Regression | None:
        """The means that the controls correct; None where there are none, or a subgroup had no simulee."""
        if not self.tallies.has("subgroup_sizes"):
            return self.tallies.regression if self.tallies.has("group_terms") else None
        if not self.by_subgroup.is_present.all() or (regression := self.by_subgroup.regression) is None:
            return None
        shares = [[subgroup.share for subgroup in facts.population.subgroups] for facts in self.conditions]
        return pooled(regression, np.array(shares))

    def errors_by_group(self, ids: Sequence[str]) -> dict[Whose, ErrorsByGroup]:
        """What pairs the errors of the `expected_` columns of the conditions, which have these ids."""
        if self.regression is None:
            return {}
        keys: list[Whose] = [(id, None) for id in ids]
        errors = self._errors_by_group()
        if names := self.conditions[0].population.subgroup_names:
            keys += product(ids, names)
            errors += self.by_subgroup._errors_by_group()
        return dict(zip(keys, errors, strict=True))

    def _errors_by_group(self) -> list[ErrorsByGroup]:
        assert self.regression is not None
        populations = (facts.population for facts in self.conditions)
        return list(map(ErrorsByGroup, populations, self.regression.by_group, self.regression.unseen))

    @cached_property
    def by_subgroup(self) -> "StatisticsBySubgroup":
        return StatisticsBySubgroup(self)

    def in_subgroup(self, name: str, formula: Callable[["Statistics"], Any]) -> Any:
        """What a formula gives for the subgroup of this name, which the conditions must all have."""
        at = self.conditions[0].population.subgroup_names.index(name)
        return self.by_subgroup.spread(formula(self.by_subgroup))[..., at]

    def lowest_impact_ratio(self) -> WithError:
        """The lowest subgroup's pass rate over the highest's."""
        if not self.tallies.has("subgroup_sizes"):
            return self.null()
        ratios, errors = self.by_subgroup.spread(self.by_subgroup.impact_ratio(self.passed))
        at = np.arange(len(ratios)), np.nan_to_num(ratios, nan=np.inf).argmin(axis=1)
        return ratios[at], errors[at]

    @property
    def _measures_theta(self) -> bool:
        return "theta" in self._bins and self.conditions[0].population.is_theta_true

    def coverage(self) -> WithError:
        """The share whose theta is within COVERING standard errors of their estimate."""
        return self.mean("covered", "covered") if self._measures_theta else self.null()

    def reliability(self) -> WithError:
        """The squared correlation of the estimate and theta.

        For its error, each simulee has the mean theta of their bin, so their influence on it is a quadratic
        in the error of their estimate.
        """
        if not self._measures_theta:
            return self.null()
        sums = self._bins
        means = {name: values.sum(axis=1, keepdims=True) / self.n[:, None] for name, values in sums.items()}
        theta, bias = means["theta"], means["error"]
        true_variance, together = means["theta_squared"] - theta**2, means["theta_error"] - theta * bias
        variance = true_variance + 2 * together + means["error_squared"] - bias**2
        true_sd, sd = (np.sqrt(np.where(v > 1e-6, v, np.nan)) for v in (true_variance, variance))
        r, centres = (true_variance + together) / (true_sd * sd), sums["theta"] / np.maximum(sums["n"], 1)
        x, y = (centres - theta) / true_sd, (centres - theta - bias) / sd
        a, b, c = 2 * r * x * y - r**2 * (x**2 + y**2), 2 * r * (x - r * y) / sd, -((r / sd) ** 2)
        quadratics = (a, b, c), (a * a, 2 * a * b, b * b + 2 * a * c, 2 * b * c, c * c)
        totals = (np.sum(list(map(np.multiply, terms, self._error_powers)), axis=0) for terms in quadratics)
        return np.minimum(r[:, 0] ** 2, 1), self.mean_of(*totals)[1]

    def csem(self) -> WithError:
        """The SD of the estimate's error at the cut: that of the two bins round it, interpolated."""
        if not self._measures_theta:
            return self.null()
        (variances, errors), counts = self._error_variances, self._bins["n"]
        cuts = np.array([[facts.population.cuts[self._cut or 0]] for facts in self.conditions])
        gaps, rows = self._bins["theta"] / counts - cuts, np.arange(len(counts))[:, None]
        above = (gaps > -1e-6).argmax(axis=1)[:, None]
        is_on_cut = np.abs(gaps[rows, above]) < 1e-6
        pair = rows, np.hstack([np.maximum(above - ~is_on_cut, 0), above])
        weights = np.where(is_on_cut, [0, 1], gaps[pair][:, ::-1] * [1, -1] / np.diff(gaps[pair]))
        weights[(counts[pair] < MIN_AT_CUT).any(axis=1) | ~np.isfinite(weights).all(axis=1)] = np.nan
        return _root(((weights * variances[pair]).sum(axis=1), np.hypot(*(weights * errors[pair]).T)))

    @property
    def _error_powers(self) -> list[Floats]:
        """The sums of each power of the estimate's error from 0 to 4, by theta bin."""
        return [self._bins[name] for name in ("n", "error", "error_squared", "error_cubed", "error_fourth")]

    @cached_property
    def _error_variances(self) -> WithError:
        """Within each bin."""
        powers, n = self._error_powers, self._bins["n"]
        variance, error = _means(n, *(_about(powers[1] / n, powers[: power + 1]) for power in (2, 4)))
        return np.maximum(variance, 0) * n / np.where(n > 1, n - 1, np.nan), error

    @cached_property
    def means(self) -> Means:
        """What the `expected_` columns are made of. The conditions' thetas must be drawn at random."""
        by_class = self.confusion.sum(axis=2)
        sides = np.stack([by_class @ side[:, 0] > 0 for side in (~self.is_master, self.is_master)], axis=1)
        return Means.of([facts.population for facts in self.conditions], self._cut, sides)

    def kappa(self) -> WithError:
        """Cohen's kappa between the decision and the true class, with its error by the delta method."""
        kappa, influence = kappa_and_influence(self.confusion / self.n[:, None, None])
        return kappa, self._error_of(influence)

    def loss(self, penalty: int) -> WithError:
        """The mean of the test length plus `penalty` items for a wrong decision."""
        sums, wrong = self._bins, self.tallies.confusion[:, :, self.is_wrong].sum(axis=2)
        squares = sums["length_squared"] + 2 * penalty * sums["length_if_wrong"] + penalty**2 * wrong
        return self.mean_of(sums["length"] + penalty * wrong, squares)

    def sd_length(self) -> WithError:
        """The sample standard deviation of the test length, in items."""
        (condition, length, count), n = self.tallies.lengths, self.n.astype(np.float64)
        mean = self._bins["length"].sum(axis=1) / n
        squares = (length - mean[condition]) ** 2
        variance, error = _means(n, *(np.bincount(condition, count * term) for term in (squares, squares**2)))
        if self._is_stratified:
            powers = self.tallies.length_powers()
            by_strata = self.mean_of(*(_about(mean[:, None], powers[: power + 1]) for power in (2, 4)))[1]
            error = np.where(variance > 0, by_strata, error)
        return _root((variance * n / (n - 1), error))

    @cached_property
    def exposure(self) -> Ints:
        """How many simulees saw each item, as (conditions, items)."""
        return self._seen_by(np.arange(len(self.n)).repeat(self.tallies.bins)).astype(np.int64)

    @cached_property
    def _exposure_by_bin(self) -> Counts:
        return self.tallies.exposure(self.items)

    def _seen_by(self, group: Ints) -> Floats:
        """(groups, items), given the group of each condition's each theta bin."""
        theta_bin, item, count = self._exposure_by_bin
        seen = np.bincount(group[theta_bin] * self.items + item, count, (group.max() + 1) * self.items)
        return np.asarray(seen, np.float64).reshape(-1, self.items)

    @cached_property
    def exposure_rates(self) -> WithError:
        """The share of simulees who saw each item, as (conditions, items)."""
        if not self._is_stratified:
            return shares(self.exposure, self.n[:, None])
        return self._strata.shares(self._exposure_by_bin, self.items)

    def max_exposure(self) -> WithError:
        """The share of simulees who saw the most used item, with that item's standard error."""
        return highest(self.exposure_rates)

    @cached_property
    def exposure_by_band(self) -> tuple[Floats, Floats]:
        """By band of true theta, padded with 0: how many saw its most used item, and how many it holds."""
        counts, band = self._bins["n"], self._band_of_bin
        most, sizes = np.zeros((2, counts.size))
        bands = band[:, -1] + 1
        group = (band + (bands.cumsum() - bands)[:, None]).ravel()
        is_band = (np.arange(self.tallies.bins) < bands[:, None]).ravel()
        most[is_band], sizes[is_band] = self._seen_by(group).max(axis=1), np.bincount(group, counts.ravel())
        return most.reshape(counts.shape), sizes.reshape(counts.shape)

    @cached_property
    def _band_of_bin(self) -> Ints:
        least = np.maximum(MIN_BAND, MIN_BAND_SHARE * self.n)
        return np.array(list(map(joined_bins, self._bins["n"], least.tolist())))

    def set_exposure_by_band(self, at: int) -> tuple[Floats, Floats]:
        """For one condition: how many saw each set, as (bands of true theta, sets), and each band's size."""
        band, seen = (
            self._band_of_bin[at],
            self.conditions[at].tally.set_exposure.reshape(self.tallies.bins, -1),
        )
        firsts = np.unique(band, return_index=True)[1]
        return np.add.reduceat(seen, firsts).astype(float), np.add.reduceat(self._bins["n"][at], firsts)

    def max_conditional_exposure(self) -> WithError:
        """The highest share of the simulees in one band of true theta who saw the same item."""
        return highest(shares(*self.exposure_by_band))

    def areas_missed(self) -> WithError:
        """The share of simulees who got no item of each content area, as (conditions, areas)."""
        if not self._is_stratified:
            return shares(self.tallies.whole("areas_missed").sum(axis=1), self.n[:, None])
        return self.shares_by_kind(self.tallies.whole("areas_missed"))

    def shares_by_kind(self, counts: Ints) -> WithError:
        """The share of simulees of each kind, such as a route, as (conditions, kinds).

        `counts` holds their numbers, as (conditions, theta bins, kinds).
        """
        return self._strata.shares(Counts.of(counts), counts.shape[2])

    def _is_even(self, at: int) -> bool:
        """Whether that condition's thetas are spread evenly, and are enough for strata."""
        theta, is_enough = self.conditions[at].population.theta, bool(self.n[at] >= 2 * MIN_STRATUM)
        return theta is not None and theta.is_random and self._is_stratified and is_enough

    @cached_property
    def _stratum_of_bin(self) -> Ints:
        counts = self._bins["n"]
        stratum = np.zeros(counts.shape, np.intp)
        for at, condition in enumerate(self.conditions):
            if self._is_even(at):
                stratum[at] = joined_bins(counts[at])
            elif (theta := condition.population.theta) and theta.strata > 1 and counts[at].min() > 1:
                stratum[at] = np.arange(self.tallies.bins)
        return stratum

    @cached_property
    def _strata(self) -> Strata:
        return Strata(self._bins["n"], self._stratum_of_bin)

    @cached_property
    def _class_strata(self) -> ClassStrata:
        """With evenly spread thetas, no stratum straddles a cut."""
        counts = self._confusion_by_class.sum(axis=3)
        stratum = self._stratum_of_bin[:, None].repeat(self.tallies.classes, axis=1)
        firsts = self.tallies.bins * np.arange(self.tallies.classes)[:, None]
        variances = np.zeros((len(counts), self.tallies.classes - 1))
        for at, condition in enumerate(self.conditions):
            if self._is_even(at):
                stratum[at] = firsts + list(map(joined_bins, counts[at]))
                variances[at] = class_count_variances(condition.population, int(self.n[at]))
        return ClassStrata(counts, stratum, variances)

    @cached_property
    def _confusion_by_class(self) -> Floats:
        """(conditions, true classes, theta bins, decisions)."""
        return self.tallies.confusion.swapaxes(1, 2).copy()

    @cached_property
    def _p_wrong_by_class(self) -> Floats:
        """Two such tables: of the sums of p_wrong, and of its square."""
        return self.tallies.p_wrong.transpose(4, 0, 2, 1, 3).copy()

    def _error_of(self, influence: Floats) -> Floats:
        """By the delta method, from what one simulee in each cell of the confusion table contributes."""
        terms = self._confusion_by_class @ np.stack([influence, influence**2], axis=3)
        return self._class_strata.mean(terms[..., 0], terms[..., 1])[1]


class StatisticsByTheta(Statistics):
    """Gives `n`, means, shares and the highest exposure as (conditions, bins of true theta)."""

    def __init__(self, whole: Statistics) -> None:
        vars(self).update(vars(whole))
        self.n = self._bins["n"].astype(np.int64)

    def mean_of(self, sums: Floats, squares: Floats) -> WithError:
        """A term's mean within each bin, from the sums of it and of its square there."""
        return _means(self._bins["n"], sums, squares)

    def share(self, cells: Any, among: Any = True) -> WithError:
        """Within each bin, the share in `cells` of the confusion table, out of those in the cells `among`."""
        hits, base = (
            self.tallies.confusion[:, :, marked].sum(axis=2)
            for marked in np.broadcast_arrays(cells & among, among)
        )
        return shares(hits, base)

    def max_exposure(self) -> WithError:
        """The share of each bin's simulees who saw the item that was most used in that bin."""
        most = np.zeros(self.n.size, np.int64)
        np.maximum.at(most, self._exposure_by_bin.row, self._exposure_by_bin.simulees)
        return shares(most.reshape(self.n.shape), self.n)

    def csem(self) -> WithError:
        """The SD of the estimate's error within each bin."""
        return _root(self._error_variances) if self._measures_theta else self.null()


class StatisticsBySubgroup(Statistics):
    """Has one condition's subgroups after another's on its first axis, but for any that had no simulee."""

    def __init__(self, whole: Statistics) -> None:
        self.sizes = whole.tallies.whole("subgroup_sizes")
        self.is_present = self.sizes > 0
        parts = [
            Facts(tally, facts.population.of_subgroup(name))
            for facts in whole.conditions
            for name, tally in zip(facts.population.subgroup_names, facts.tally.subgroups, strict=True)
            if tally
        ]
        super().__init__(parts, whole.items)

    def spread(self, values: Any) -> Floats:
        """Turns the last axis of some results into (conditions, subgroups), with NaN for an empty one."""
        found = np.full((*np.shape(values)[:-1], *self.sizes.shape), np.nan)
        found[..., self.is_present] = values
        return found

    def part(self) -> Floats:
        """Each subgroup's share of its condition's simulees."""
        return np.asarray((self.sizes / self.sizes.sum(axis=1, keepdims=True))[self.is_present])

    def impact_ratio(self, cells: Any) -> WithError:
        """Each subgroup's share in these cells of the confusion table, over the highest subgroup's.

        The highest has an error too, as far as luck may have put it above the next.
        """
        rates, errors = self.spread(self.share(cells))
        errors = np.fmax(errors, 1 / self.sizes)  # a few simulees can all be alike
        others = np.where(np.eye(rates.shape[1], dtype=np.bool_), -1, np.nan_to_num(rates, nan=-1)[:, None])
        rival = np.arange(len(rates))[:, None], others.argmax(axis=2)
        highest = np.fmax(rates, rates[rival])
        ratios, rivals = rates / highest, rates[rival] / highest
        error = np.hypot(rivals * errors, ratios * errors[rival]) / highest
        error = np.where(others.max(axis=2) < 0, np.nan, np.maximum(error - (1 - rivals) / COVERING, 0))
        return ratios[self.is_present], error[self.is_present]


def kappa_and_influence(tables: Floats) -> tuple[Floats, Floats]:
    """Cohen's kappa of each confusion table of shares, and the influence on it of a simulee in each cell."""
    true, decided = tables.sum(axis=2), tables.sum(axis=1)
    chance = (true * decided).sum(axis=1)[:, None, None]
    kappa = (tables.diagonal(axis1=1, axis2=2).copy().sum(axis=1)[:, None, None] - chance) / (1 - chance)
    influence = np.eye(tables.shape[1]) - (1 - kappa) * (decided[:, :, None] + true[:, None])
    return kappa.ravel(), influence / (1 - chance)


def highest(estimates: WithError) -> WithError:
    """Each condition's highest value, with that value's error."""
    values, errors = estimates
    at = np.arange(len(values)), np.nanargmax(values, axis=1)
    return values[at], errors[at]


def _about(mean: Floats, powers: list[Floats]) -> Floats:
    """The sums of the highest power of (x - mean), from those of each power of x from 0."""
    power = len(powers) - 1
    return np.asarray(
        sum(math.comb(power, k) * (-mean) ** (power - k) * sums for k, sums in enumerate(powers))
    )


def _means(n: Any, sums: Any, squares: Any) -> WithError:
    spread = np.maximum(squares - sums**2 / n, 0)
    return sums / n, np.sqrt(spread / np.where(n > 1, n * (n - 1), np.nan))


def shares(counts: Floats | Ints, n: Any) -> WithError:
    """Counts as shares of `n` independent simulees, with their binomial standard errors."""
    hits = np.asarray(counts, np.float64)
    return _means(np.asarray(n, np.float64), hits, hits)


def _root(estimate: WithError) -> WithError:
    root = np.sqrt(estimate[0])
    return root, np.where(root == 0, estimate[1], estimate[1] / (2 * root))
