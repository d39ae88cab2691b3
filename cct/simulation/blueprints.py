"""What a condition with a blueprint needs: the memory of its plan before the tests, and their audit after."""

from copy import deepcopy

import numpy as np

from cct.arrays import FORM, SET_ACCEPTANCE, Bools, Fitted, Ints, aligned_zeros, records
from cct.blueprint.blueprint import ALL_OR_NONE, PER_SET, TOTAL, Blueprint
from cct.irt.bank import Bank
from cct.kernel.blueprint import structs
from cct.kernel.blueprint.structs import Audit, Basis, ByRow, Effort, Matrix, Opening, Plan, Search, Tableau
from cct.kernel.structs import NOWHERE, VECTOR
from cct.settings import TestSettings
from cct.simulation.subgroups import Pool

# This is small, as each test revises its plan often.
USUAL = Effort(candidates=16, per_loss=4, rounds=1, pivots=150, gap=0.05)
UNDER_CAP = USUAL._replace(candidates=48)  # where the best items of many kinds are refused
WITH_SETS = USUAL._replace(per_loss=0)  # each further set makes the bound weaker
# This is for the plan that every test opens with.
THOROUGH = Effort(candidates=2000, per_loss=0, rounds=2, pivots=3000, gap=1e-3)
RESCUE = THOROUGH._replace(gap=1e9)  # where there is no plan to fall back on, and any will do
MOVE = 0.2  # of the estimate, that calls for a revision; less would follow it more closely, and cost more
TABLEAU_CELLS = 2**20  # a search that needs more takes fewer candidates
NEVER_SEEN = np.iinfo(np.int64).min


def plan(bank: Bank, blueprint: Blueprint, fitted: Fitted, test: TestSettings, pool: Pool | None) -> Plan:
    """Allocates the plan (the shadow test) that keeps a condition's tests to its blueprint."""
    form = np.array(pool.form) if pool else fitted[FORM]  # a test that complies, and is as long as one can be
    # Copies: arrays from another process can be read-only, which would be compiled for again.
    matrix, items = Matrix(*deepcopy(blueprint.linear)), len(blueprint.set_of)
    variables, rows = len(matrix.starts) - 1, matrix.rows
    totals = records(len(rows), structs.TOTAL)
    np.maximum.at(totals.largest, matrix.row, np.abs(matrix.weight))
    totals.largest[totals.largest == 0] = 1
    totals.is_implied[len(rows) - 2 * blueprint.sets :] = _implied_links(blueprint)
    shortest = blueprint.shortest_within(test.shortest, len(form))
    has_pace = (rows.lower > 0) | (rows.lower_share > 0) | (rows.upper_share > 0)
    is_paced = has_pace & rows.is_count & ~rows.is_on_sets & (rows.kind == TOTAL) & (shortest < len(form))
    bundled, bundle_starts = _bundles(blueprint)
    set_acceptance = np.array(fitted.get(SET_ACCEPTANCE, ()), np.float64)
    return Plan(
        matrix=matrix,
        by_row=_by_row(matrix),
        tableau=_tableau(len(rows), variables),
        basis=_basis(len(rows), 0),
        search=Search(
            items=items,
            set_of=np.array(blueprint.set_of),
            bundled=bundled,
            bundle_starts=bundle_starts,
            worth=np.zeros(variables),
            is_open=np.empty(variables, np.bool_),
            totals=totals,
            promise=np.empty(variables),
            pooled=np.empty((blueprint.sets, 2)),
            branches=records(variables, structs.BRANCH),
            planned=np.empty(len(form), np.uint32),
            progress=records(1, structs.PROGRESS),
        ),
        opening=Opening(_basis(len(rows), NOWHERE), form.astype(np.uint32), np.zeros(2)),
        pool=np.array(pool.has if pool else (), np.bool_),
        ranks=np.array(blueprint.ranks),
        lowest_ranks=np.empty(blueprint.sets + 1, np.int32),
        handicaps=np.empty(items),
        breaks_ties="group_size" in test.methods.settings and _has_equal_items(bank),
        set_acceptance=set_acceptance.reshape(-1, blueprint.sets or 1),
        paced=np.flatnonzero(is_paced).astype(np.uint32),
        urges=np.zeros(len(rows)),
        choices=np.empty(variables + 1, np.int64),
        shortest=shortest,
        usual=_usual_effort(blueprint, test),
        within_set=USUAL._replace(candidates=0, per_loss=0),
        rescue=RESCUE,
        thorough=THOROUGH,
        move=MOVE,
    )


def _usual_effort(blueprint: Blueprint, test: TestSettings) -> Effort:
    if blueprint.sets:
        return WITH_SETS
    return UNDER_CAP if "exposure_cap" in test.methods.settings else USUAL


def _has_equal_items(bank: Bank) -> bool:
    parameters = np.nan_to_num(np.column_stack([bank.a, bank.c, bank.upper, bank.steps]))
    return len(np.unique(parameters, axis=0)) < len(bank)


def _implied_links(blueprint: Blueprint) -> Bools:
    """The last rows tie each set to its items, from below and then from above, as `Per Stimulus` can."""
    rows = blueprint.audited.records
    sizes = np.bincount(blueprint.set_of + 1, minlength=blueprint.sets + 1)[1:]
    per_set = rows[(rows.kind == PER_SET) & rows.is_count]
    from_below = np.full(blueprint.sets, per_set.lower.max(initial=0) >= 1)
    return np.append(from_below, per_set.upper.min(initial=np.inf) <= sizes)


def _basis(rows: int, size: int) -> Basis:
    basic, tight = np.empty((2, rows + 1), np.int64)
    return Basis(np.full(1, size, np.int64), basic, tight, np.empty(rows + 1))


def _tableau(rows: int, variables: int) -> Tableau:
    width = variables + 2 * rows + VECTOR  # with the misses and the padding
    (cells,) = aligned_zeros(1, min(TABLEAU_CELLS, (rows + 1) * width))
    values, sways, work = aligned_zeros(3, width // VECTOR * VECTOR)
    lines, labels = records(rows + 1, structs.LINE), np.empty(width, np.int64)
    tags, changing = np.arange(width, dtype=np.int64), np.empty(rows + 2, np.uint64)
    return Tableau(records(1, structs.SIZE), cells, lines, labels, values, sways, work, tags, changing)


def _by_row(matrix: Matrix) -> ByRow:
    order = np.argsort(matrix.row, kind="stable")
    variable = np.repeat(np.arange(len(matrix.starts) - 1, dtype=np.uint32), np.diff(matrix.starts))
    starts = np.searchsorted(matrix.row[order], np.arange(len(matrix.rows) + 1))
    return ByRow(starts.astype(np.uint32), variable[order], matrix.weight[order])


def _bundles(blueprint: Blueprint) -> tuple[Ints, Ints]:
    """The groups of the AllOrNone rules on items, and where each starts."""
    rows, starts, row, _ = blueprint.audited
    variable = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    entries = np.flatnonzero(((rows.kind == ALL_OR_NONE) & ~rows.is_on_sets)[row])
    entries = entries[np.argsort(row[entries], kind="stable")]
    firsts = np.unique(row[entries], return_index=True)[1]
    return variable[entries].astype(np.uint32), np.append(firsts, len(entries)).astype(np.uint32)


def audit(blueprint: Blueprint, items_given: Ints, theta_bin: Ints, bins: int) -> Audit:
    """Checks finished tests against the blueprint. `items_given` has a row for each, padded to one length."""
    from cct.kernel.blueprint.audit import audit_tests  # Numba is slow to import, and a driver never needs it

    rules = len(blueprint.names)
    found = Audit(
        is_met=np.empty(len(items_given), np.bool_),
        sets=np.empty(len(items_given), np.int32),
        set_exposure=np.zeros((bins, blueprint.sets), np.int64),
        rule_sums=np.zeros((rules, len(structs.RULE_SUMS)), np.int64),
        rule_extremes=np.full((rules, len(structs.RULE_EXTREMES)), NEVER_SEEN),
    )
    # Copies: arrays from another process can be read-only, which would be compiled for again.
    matrix = Matrix(*deepcopy(blueprint.audited))
    work = np.empty(len(matrix.rows)), np.empty(blueprint.sets + 1, np.int32)
    audit_tests(matrix, blueprint.set_of.copy(), blueprint.ranks.copy(), items_given, theta_bin, *work, found)
    return found
