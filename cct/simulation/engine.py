"""Runs one range of simulees through the compiled loop."""

import math

import numpy as np

from cct.arrays import Fitted, Ints
from cct.irt.bank import Bank
from cct.kernel.structs import Output, SimuleeArrays
from cct.settings import TestSettings
from cct.simulation import blueprints, forms, memory, prepare
from cct.simulation.bins import bin_count
from cct.simulation.condition import Condition, Simulees
from cct.simulation.outcomes import Doubts, Outcomes, Paths
from cct.tabulation import grids

BATCH = 8192  # simulees who share a tree


def run_tests(
    bank: Bank,
    condition: Condition,
    simulees: Simulees,
    *,
    fitted: Fitted,
    keep_paths: bool = False,
    keep_doubts: bool = False,
    purpose: str = "test",
) -> Outcomes:
    """`fitted` comes from cct.simulation.fitting. Each `purpose` has random streams of its own."""
    from cct.kernel.loop import administer  # Numba is slow to import, and a driver never needs it

    test = condition.test
    assert bool(fitted) == condition.needs_fitting
    order = simulees.order
    theta_bin = simulees.bins(condition.theta)
    recorded: Ints = np.zeros((0, 0), np.int8)
    if simulees.answers is not None:
        recorded = forms.answers_in_use(bank, condition, simulees.answers, fitted)
    # Copies: arrays from another process can be read-only, which would compile a second loop.
    arrays = SimuleeArrays(
        np.array(simulees.numbers, np.int64),
        *condition.keys(bank, purpose, simulees.attempt),
        theta=np.array(simulees.theta, np.float64),
        theta_bin=theta_bin,
        recorded=np.array(recorded, np.int8, order="C"),
        barred=np.array(
            np.zeros((0, 0)) if simulees.barred is None else simulees.barred, np.uint32, order="C"
        ),
        aberrance=prepare.aberrance(condition, fitted, purpose),
    )
    stopping = prepare.stopping(bank, condition, fitted)
    bins = bin_count(condition.theta)
    keep_items = condition.bars_items and purpose == "test" and simulees.attempt + 1 < condition.attempts
    blueprint = condition.blueprint
    is_first = purpose == "test" and not simulees.attempt
    audited = blueprint if is_first or (purpose == "calibration" and condition.has_sets) else None
    plan = blueprints.plan(bank, blueprint, fitted, test) if blueprint and test.is_planned else None
    truth = condition.reality.truth if condition.reality else bank
    # Simulees of like theta get like items, so in this order the tables that they read stay in the cache.
    batches = np.array_split(order, math.ceil(len(simulees) / BATCH))
    used = 1 if plan else test.methods.exposure.items_used(test) + arrays.barred.shape[1]
    while True:
        selection = prepare.selection(bank, condition, used, fitted)
        estimation = prepare.estimation(
            bank,
            condition,
            selection,
            keep_paths=keep_paths,
            is_reported=purpose == "test",
            follows_model=simulees.answers is None and condition.reality is None,
            wants_p_wrong=condition.has_p_wrong and is_first,
        )
        lanes = memory.lanes(bank, test, selection, estimation, stopping)
        output = memory.output(
            arrays,
            bins,
            selection,
            stopping.max_items,
            keep_paths=keep_paths,
            keep_items=keep_items or bool(audited),
            keep_doubts=keep_doubts,
        )
        setup = grids.item_table(truth), selection, estimation, stopping, arrays
        if all(
            administer(
                *setup, batch, lanes, memory.tree(bank, test, lanes, arrays, batch, output), output, plan
            )
            for batch in batches
        ):
            break
        assert used < len(bank), "a complete ranking always yields an item"
        used *= 4

    return Outcomes(
        simulee=arrays.numbers,
        theta=arrays.theta,
        theta_hat=output.theta_hat,
        theta_se=output.theta_se,
        length=output.length + np.int32(test.pretest_items),
        true_class=simulees.classes(stopping.cuts),
        decision=output.decision,
        forced=output.forced,
        p_wrong=output.p_wrong,
        theta_bin=arrays.theta_bin,
        exposure=output.exposure,
        selections=output.selections.ravel(),
        areas_missed=output.areas_missed,
        leaks_seen=output.leaks_seen if condition.has_leak else None,
        items_given=output.items_given if keep_items else None,
        audit=blueprints.audit(audited, output.items_given, theta_bin, bins) if audited else None,
        paths=_paths(bank, test, output, arrays.numbers) if keep_paths else None,
        route=output.routes if condition.panel else None,
        doubts=Doubts(output.doubt_classes, output.doubt_errors) if keep_doubts else None,
    )


def _paths(bank: Bank, test: TestSettings, output: Output, numbers: Ints) -> Paths:
    given = np.arange(output.path_rows.shape[1]) < output.length[:, None]
    simulee, position = np.nonzero(given)
    rows = output.path_rows[given]
    item = np.repeat(np.arange(len(bank), dtype=np.int32), bank.categories)[rows]
    return Paths(
        simulee=numbers[simulee],
        position=(position + 1).astype(np.int32),
        item=item,
        response=(rows - grids.first_rows(bank)[item]).astype(np.int8),
        theta_hat=output.path_estimates[given],
        llr=output.path_ratios[given] if "delta" in test.applied() else np.full(len(rows), np.nan),
    )
