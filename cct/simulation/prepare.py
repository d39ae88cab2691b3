"""Turns a condition's settings into the tables that the loop reads, and foresees how large they are."""

import math
from typing import NamedTuple

import numpy as np

from cct.arrays import ACCEPTANCE, BAND_ACCEPTANCE, FORM, LEAKED, Fitted, Ints
from cct.distributions import Distribution
from cct.errors import InputError
from cct.irt.bank import Bank
from cct.irt.content import areas_of
from cct.kernel.structs import CANDIDATE, Aberrance, Clock, Content, Estimation, Ranking, Selection, Stopping
from cct.methods.exposure import ESTIMATE_BANDS
from cct.methods.method import EAP, MAP, MLE, FastPath, Needs
from cct.methods.selectors import BY_RANK, Criterion
from cct.settings import TestSettings
from cct.simulation.condition import Condition, Simulees, bin_count
from cct.simulation.forms import first_rows, most_items, panels_of
from cct.simulation.quotas import NO_QUOTAS, Counted
from cct.simulation.timing import NO_CLOCK
from cct.tabulation import grids, ranking
from cct.tabulation.cache import CACHE
from cct.tabulation.limits import curtailment, limits, thresholds
from cct.tabulation.line import line_ranking, suits_line
from cct.tabulation.own_rules import form_criterion
from cct.tabulation.posterior_ranking import POSTERIOR_CELLS, checkpoints_of, posterior_ranking
from cct.tabulation.quadrature import (
    END_NODES,
    NO_QUADRATURE,
    curvature_bound,
    needs_logs,
    posterior_nodes,
    posterior_step,
    quadrature,
)
from cct.tabulation.ranking import content_of, usual_depth, zones
from cct.tabulation.routing import NO_ROUTING, routing
from cct.tabulation.strata import stratified

MAX_TABLE_BYTES = 4 * 2**30
LARGE_BANK = 5000  # up to this size, all items are tabulated, once for all conditions
ON_CURVES = Needs.LIKELIHOOD | Needs.WARM_WEIGHT  # what is read from the items' tabulated curves
FLOAT_BYTES = 8
USUAL_CLASS_NODES = 32
SPARE_IN_AN_AREA = 32  # items beyond its share, as luck weighs more where a test takes few
CLUSTERS_PER_ITEM = 0.35
# The lists are built in pieces, and then joined into a copy.
LISTED_ITEM_BYTES = 2 * (CANDIDATE.itemsize + 4)

_FROM_ANSWERS = Needs.ESTIMATE | Needs.STANDARD_ERROR | Needs.POSTERIOR | ON_CURVES
_NO_ESTIMATION = Estimation(EAP, 0.0, False, False, grids.NO_CURVES, grids.NO_WEIGHTING, NO_QUADRATURE)
_NO_ABERRANCE = Aberrance(
    False, 0.0, np.zeros(0, np.bool_), np.uint64(0), 0.0, 0.0, 0.0, np.zeros(0, np.int32)
)


class TableSize(NamedTuple):
    """An estimate of what a condition's tables cost, in memory and in work."""

    bytes: float
    probabilities: float  # how many must be computed to build the tables


def table_size(
    bank: Bank, test: TestSettings, theta: Distribution | None, *, areas: int, follows_model: bool
) -> TableSize:
    """Estimates the size of a condition's tables for one worker, before any of them is built.

    It errs on the large side, and is quick enough to ask of every condition.
    """
    methods, items, rows = test.methods, len(bank), bank.total_categories
    selector, needs = methods.selector, methods.needs
    nodes = _posterior_nodes(bank, test) if Needs.POSTERIOR in needs else 0
    points = grids.curve_points(bank, *test.estimate_range) if needs & ON_CURVES else 0
    cells = sum(
        nodes if criterion.over_posterior else zone.cells
        for criterion in filter(None, (selector.criterion, selector.after_switch))
        for zone in zones(bank, criterion, test)
    )
    scores_all = test.scores_all
    listed: float
    if selector.criterion.over_posterior:
        listed, ceilings = (
            POSTERIOR_CELLS * items,
            POSTERIOR_CELLS * areas * len(checkpoints_of(items)) * nodes,
        )
        clusters = CLUSTERS_PER_ITEM * items * cells
        selection = FLOAT_BYTES * (listed + ceilings + clusters)
    else:
        listed = cells * min(items, areas * usual_depth(methods.exposure.items_used(test)))
        selection = LISTED_ITEM_BYTES * listed * (1 + scores_all)
    has_all = scores_all or suits_line(bank, selector.criterion, test, areas)
    selection += 2 * FLOAT_BYTES * cells * items * has_all
    is_thinned = items > LARGE_BANK and selector.code == BY_RANK and not has_all
    tabulated = min(1.0, listed / items) if is_thinned else 1.0
    own_rule = 2 * FLOAT_BYTES * cells * items * test.has_own_rule
    posterior = rows * nodes * (1 + needs_logs(test, follows_model=follows_model))
    curves = (rows + items) * points * (1 + (Needs.WARM_WEIGHT in needs))
    classes = rows * USUAL_CLASS_NODES * (len(test.all_cuts) + 1) / 2 if theta and theta.is_random else 0
    estimation = tabulated * (posterior + curves + classes)
    exposure = 4 * items * bin_count(theta)
    return TableSize(FLOAT_BYTES * estimation + selection + own_rule + exposure, estimation + cells * rows)


def check_table_size(size: float, bank: Bank) -> None:
    """Raises InputError, with what to change, if tables of `size` bytes would pass MAX_TABLE_BYTES."""
    if size > MAX_TABLE_BYTES:
        steepest = int(bank.steepness.argmax())
        raise InputError(
            f"the simulator's tables would take about {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_TABLE_BYTES // 2**30} GiB. They grow with the number of items ({len(bank):,}), with the "
            f"theta range, and with the steepest item (item {bank.ids[steepest]}: a scaled slope of "
            f"{bank.a[steepest]:.3g} and {bank.categories[steepest]} categories). Use fewer items, narrow "
            "theta_min and theta_max, or check that item's slope"
        )


def _posterior_nodes(bank: Bank, test: TestSettings) -> float:
    low, high = test.estimate_range
    step = posterior_step(bank, test, curvature_bound(bank, test))
    return grids.whole_vectors((high - low) / step + 1 + 2 * END_NODES)


def content(bank: Bank, test: TestSettings) -> Content:
    """Returns the areas that a test balances; without balancing, the bank is one area."""

    def build() -> Content:
        _, area_of, targets = areas_of(bank, test.content)
        return content_of(area_of, targets)

    return CACHE.get(("content", bank.digest, test.content), build)


def selection(
    bank: Bank, condition: Condition, used: int, fitted: Fitted, counted: Counted | None
) -> Selection:
    """Builds what the loop's select step reads, ranked for tests that take or put out `used` items.

    `counted` is the blueprint, if quotas on its areas keep the tests to it.
    """
    test, selector = condition.test, condition.selector
    areas, quotas = counted or (content(bank, test), NO_QUOTAS)
    scores_all = Needs.ALL_SCORES in test.methods.needs if counted else test.scores_all
    share = areas.targets.max() if not counted else quotas.bounds.upper.max() / quotas.longest
    used_of_an_area = min(used, math.ceil(used * share) + test.group_size + SPARE_IN_AN_AREA)

    def tabulated(criterion: Criterion) -> Ranking:
        if criterion.over_posterior:
            return posterior_ranking(bank, criterion, test, areas, posterior_nodes(bank, test)[0])
        if not scores_all and suits_line(bank, criterion, test, len(areas.targets)):
            return line_ranking(bank, criterion, test, areas)
        lists = ranking.ranking(bank, criterion, test, areas, used_of_an_area)
        return lists._replace(scores=ranking.scores_by_cell(bank, criterion, test)) if scores_all else lists

    criterion = stratified(selector.criterion, test) if selector.criterion.by_strata else selector.criterion
    first = tabulated(form_criterion(bank, fitted[FORM]) if test.gives_form else criterion)
    if selector.reads_halfway:
        first = ranking.read_halfway(first, test.all_cuts)
    acceptance = fitted.get(BAND_ACCEPTANCE, fitted.get(ACCEPTANCE, ()))
    return Selection(
        is_plain=FastPath.BEST_RANKED in test.fast_paths and not len(first.line.items),
        way=selector.code,
        at_true_theta=selector.at_true_theta,
        theta_min=test.theta_min,
        theta_max=test.theta_max,
        max_items=test.longest,
        content=areas,
        quotas=quotas,
        ranking=first,
        after_switch=tabulated(selector.after_switch) if selector.after_switch else first,
        switch_se=test.switch_se if selector.after_switch else 0.0,
        control=test.methods.exposure.code,
        group_size=test.group_size,
        acceptance=np.array(acceptance, np.float64).reshape(-1, len(bank)),
        band_edges=np.array(ESTIMATE_BANDS if BAND_ACCEPTANCE in fitted else (), np.float64),
        first_items=np.array(first_rows(bank, test), np.int64),
        start_items=test.start_items,
        start_theta=float(test.first_estimate),
        strata=test.strata if criterion.by_strata else 1,
        longest=most_items(bank, test, fitted.get(FORM, ()), condition.panels),
        stratum_shift=ranking.stratum_shift(test),
        routing=routing(bank, panels_of(condition, fitted), test) if condition.panels else NO_ROUTING,
    )


def items_in_reach(bank: Bank, test: TestSettings, selection: Selection) -> Ints | None:
    """The items of a large bank that some list holds, since no test can get another. None stands for all."""
    if len(bank) <= LARGE_BANK or selection.way != BY_RANK or test.scores_all:
        return None
    is_wanted = selection.ranking.is_listed | selection.after_switch.is_listed
    is_wanted[selection.first_items] = True
    return np.flatnonzero(is_wanted)


def estimation(
    bank: Bank,
    condition: Condition,
    wanted: Ints | None,
    *,
    keep_paths: bool,
    is_reported: bool,
    follows_model: bool,
) -> Estimation:
    """Builds what the loop's update step reads, with only the tables that the methods need.

    `wanted` is what `items_in_reach` gives.
    Estimates that steer nothing are made at the end of a test, and not at all unless they are reported.
    """
    test, methods = condition.test, condition.test.methods
    selects_by_estimate = condition.selector.uses_estimate(len(test.all_cuts))
    each_step = keep_paths or selects_by_estimate or bool(methods.step_needs & _FROM_ANSWERS)
    if not (each_step or is_reported):
        return _NO_ESTIMATION
    # Under a uniform prior the MAP is the MLE, within the prior's range.
    estimator = (
        MLE if methods.estimator.code == MAP and test.prior.name == "uniform" else methods.estimator.code
    )
    curves = (
        grids.curves(bank, *test.estimate_range, wanted) if methods.needs & ON_CURVES else grids.NO_CURVES
    )
    if estimator == MAP:
        curves = curves._replace(
            start=grids.neg_log_prior(test.prior, grids.curve_theta(curves)),
            prior_information=test.prior.arguments[1] ** -2,
        )
    has_weight, has_posterior = Needs.WARM_WEIGHT in methods.needs, Needs.POSTERIOR in methods.needs
    return Estimation(
        estimator=estimator,
        start_theta=float(test.first_estimate),
        each_step=each_step,
        # A hybrid selector asks for it by itself, until it has switched.
        error_each_step=Needs.STANDARD_ERROR in methods.stop.needs | methods.exposure.needs,
        curves=curves,
        weighting=grids.weighting(bank, curves, wanted) if has_weight else grids.NO_WEIGHTING,
        quadrature=quadrature(bank, test, wanted, follows_model=follows_model)
        if has_posterior
        else NO_QUADRATURE,
    )


def aberrance(condition: Condition, fitted: Fitted, purpose: str) -> Aberrance:
    """Builds what the loop needs for leaks, careless answers and testlet effects; inert without them."""
    if condition.reality is None:
        return _NO_ABERRANCE
    settings, sets = condition.reality.settings, condition.blueprint
    return Aberrance(
        is_present=settings.is_aberrant,
        careless=float(settings.careless),
        leaked=np.array(fitted[LEAKED] if settings.has_leak else (), np.bool_),
        simulee_key=condition.simulee_key(purpose) if settings.is_aberrant else np.uint64(0),
        leak_examinees=float(settings.leak_examinees * settings.has_leak),
        leak_correct=float(settings.leak_correct),
        testlet_sd=float(settings.testlet_sd),
        set_of=np.array(sets.set_of if sets and settings.testlet_sd else (), np.int32),
    )


def clock(condition: Condition, simulees: Simulees, purpose: str) -> Clock:
    """Builds what the loop needs to time these simulees' tests; inert without [timing]."""
    if condition.timing is None:
        return NO_CLOCK
    factor = condition.subgroup.settings.time_factor if condition.subgroup else 1.0
    key = condition.speed_key(purpose)
    return condition.timing.clock(condition.test, simulees.theta, key, simulees.numbers, factor)


def stopping(bank: Bank, condition: Condition, fitted: Fitted) -> Stopping:
    """Builds what the loop's decide step reads. Its lengths count scored items only."""
    test = condition.test
    rule, cuts = test.methods.stop, test.all_cuts
    reads_curve = Needs.LIKELIHOOD in rule.needs
    longest = most_items(bank, test, fitted.get(FORM, ()), condition.panels)
    return Stopping(
        is_plain=FastPath.ONE_RATIO in test.fast_paths,
        rule=rule.code,
        # A form or a route that is over is a test of its fixed length, however many were answered.
        min_items=1 if test.lists_items and test.is_fixed_length else test.shortest,
        max_items=longest,
        limits=limits(test, fitted, longest),
        thresholds=thresholds(test, fitted, longest),
        delta=test.delta,
        forces_by_statistic=test.applied().get("forced_decision") == "likelihood-ratio",
        cuts=np.array(cuts),
        ratios=grids.ratio_table(bank, cuts, test.delta),
        edge_neg_log_likelihood=grids.edge_neg_log_likelihood(bank, cuts, test.delta)
        if reads_curve
        else np.zeros((0, 0)),
        curtailment=curtailment(bank, test, fitted[FORM] if test.gives_form else None),
    )
