"""Turns a condition's settings into the tables and working memory that the loop takes."""

import numpy as np

from cct import grids, layout
from cct.arrays import Floats, aligned_zeros, records
from cct.bank import Bank
from cct.condition import Condition
from cct.layout import Estimation, Lanes, Results, Selection, Stopping
from cct.ranking import ranking
from cct.settings import ESTIMATORS, EXPOSURE_CONTROLS, TestSettings

LANES = 8


def selection(bank: Bank, condition: Condition, depth: int, acceptance: Floats | None) -> Selection:
    test, later = condition.test, condition.selector.after_switch
    first = ranking(bank, condition.selector.criterion, test, depth)
    return Selection(
        ranking=first,
        after_switch=ranking(bank, later, test, depth) if later else first,
        switch_se=test.switch_se if later else 0.0,
        control=EXPOSURE_CONTROLS.index(test.exposure),
        group_size=test.group_size,
        acceptance=np.ones(0) if acceptance is None else np.array(acceptance),
    )


def estimation(bank: Bank, condition: Condition, keep_paths: bool) -> Estimation:
    test = condition.test
    is_eap = test.estimator == "eap"
    return Estimation(
        estimator=ESTIMATORS.index(test.estimator),
        start_theta=test.start_theta,
        each_step=keep_paths or condition.selector.uses_estimate,
        curves=grids.NO_CURVES if is_eap else grids.curves(bank, *test.estimate_range),
        quadrature=grids.quadrature(bank, test) if is_eap else grids.NO_QUADRATURE,
    )


def stopping(bank: Bank, test: TestSettings) -> Stopping:
    lower, upper = test.limits
    return Stopping(
        min_items=test.min_items,
        max_items=min(test.max_items, len(bank)),
        lower=lower,
        upper=upper,
        force_by_ratio=test.forced_decision == "likelihood-ratio",
        cuts=np.array(test.all_cuts),
        ratios=grids.ratio_table(bank, test.all_cuts, test.delta),
    )


def lanes(bank: Bank, selection: Selection, estimation: Estimation, stopping: Stopping) -> Lanes:
    tests = records(LANES, layout.TEST)
    tests.lane = np.arange(LANES)
    cells = max(len(selection.ranking.items), len(selection.after_switch.items))
    return Lanes(
        tests=tests,
        status=np.zeros((LANES, len(bank)), np.uint8),
        put_out=np.empty((LANES, len(bank)), np.uint32),
        given=np.empty((LANES, stopping.max_items), np.uint32),
        rows=np.empty((LANES, stopping.max_items), np.uint32),
        cursors=np.empty((LANES, cells), np.uint32),
        ratios=np.empty((LANES, len(stopping.cuts))),
        misfit=aligned_zeros(LANES, len(estimation.curves.tags)),
        posterior=aligned_zeros(LANES, len(estimation.quadrature.nodes)),
        window=aligned_zeros(LANES, layout.WINDOW),
        weights=np.empty(bank.steps.shape[1] + 1),
    )


def results(simulees: int, bins: int, items: int, path_shape: tuple[int, int]) -> Results:
    return Results(
        theta_hat=np.empty(simulees),
        theta_se=np.empty(simulees),
        length=np.empty(simulees, np.int32),
        decision=np.empty(simulees, np.int8),
        forced=np.empty(simulees, np.bool_),
        exposure=np.zeros((bins, items), np.int32),
        selections=np.zeros(items, np.int64),
        path_rows=np.empty(path_shape, np.uint32),
        path_estimates=np.empty(path_shape),
        path_ratios=np.empty(path_shape),
    )
