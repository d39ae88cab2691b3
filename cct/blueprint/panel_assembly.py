"""Assembles the modules of a multistage test with HiGHS, so that every route meets a blueprint.

With x[m] the items and sets of module m, and A x >= b the blueprint's rows, one panel is the solution of

    maximise    the sum of worth[m] . x[m] / (the number of modules in m's stage),
    subject to  least[s] <= A x[m]      for each module m of stage s,
                the sum of least[s] >= b,

so that even the route through each stage's weakest module meets a row. Each module also has its stage's
length, and whole sets.

One form that complies is found first, and is cut into the stages. That settles their lengths, and the ranks
that each may hold under a rule on order. It also shows that a panel exists, since every module of a stage
could be that part of the form. Its items are the only ones that may stand in several modules, and such
repeats are kept as few as the solver can make them. Where the whole panel is too hard for it, the solver
starts from that form and improves one stage or module at a time.

Parallel panels are assembled one after another, and an item of an earlier one counts as a repeat. With k
still to come, the relaxation in which each item may be used 1/k times is their average. A module gains
nothing by passing the worth that it has there, and it prefers the items that it has there. So the first
panel does not take all the best.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.blueprint.assembly import Solver, check_solved, in_order
from cct.blueprint.blueprint import NO_RULE, NO_SET, UNBOUNDED, Blueprint
from cct.errors import InputError

# A search ends at these, and never by the clock, so that its panel is the same on a slow machine.
GAP = 0.01  # of the information, between the panel and a bound on the best
NODES = 1  # of each search; the solver's work at its root finds nearly all that it ever will
MAX_PANEL_SECONDS = 600  # of CPU time, after which the solver gives up on a panel


def best_panels(
    blueprint: Blueprint, worth: Floats, shape: Sequence[int], panels: int, length: int
) -> list[Ints]:
    """Returns the items of each module in order, for one panel after another.

    `worth` is (modules, items). A test of this `length` must be known to be possible.
    """
    kept = _candidates(blueprint, worth, panels * max(shape) * length)
    blueprint, worth = blueprint.only(kept), worth[:, kept] / (worth.max() or 1)
    is_used, modules = np.zeros(worth.shape[1], np.bool_), []
    for to_come in range(panels, 0, -1):
        found = _Assembly(blueprint, worth, is_used, shape, length, to_come).modules()
        modules += [in_order(blueprint, items, row) for items, row in zip(found, worth, strict=True)]
        is_used[np.concatenate(found)] = True
    return [kept[items] for items in modules]


def form_in_stages(blueprint: Blueprint, worth: Floats, length: int, stages: int) -> list[Ints]:
    """Returns the best complying test, cut into stages of nearly equal length without cutting a set.

    No set is longer than it must be to fit a stage. It raises InputError if no test has enough parts.
    """
    from scipy import optimize, sparse  # slow to import

    items, set_of = len(worth), blueprint.set_of
    members = np.flatnonzero(set_of != NO_SET)
    counts = sparse.csr_array(
        (np.ones(len(members)), (set_of[members], members)), (blueprint.sets, items + blueprint.sets + 1)
    )
    parts = optimize.LinearConstraint(np.r_[set_of == NO_SET, np.ones(blueprint.sets), 0], stages)
    solver, stage_length = Solver(blueprint, length, length), math.ceil(length / stages)
    for most in range(
        stage_length, max(stage_length, min(length, int(counts.sum(axis=1).max(initial=0)))) + 1
    ):
        also = [parts, optimize.LinearConstraint(counts, ub=most)]
        if (found := solver.form(solver.rules, worth, also=also)) is not None:
            form = in_order(blueprint, found, worth)
            return np.split(form, _stage_ends(set_of[form], stages))
    raise InputError(f"its test has too few items or sets for {stages} stages; use fewer stages")


def _stage_ends(sets: Ints, stages: int) -> Ints:
    breaks = 1 + np.flatnonzero((sets[1:] != sets[:-1]) | (sets[1:] == NO_SET))
    ends = []
    for stage in range(1, stages):
        spare = breaks[: len(breaks) - (stages - 1 - stage)]
        at = int(np.abs(spare - round(len(sets) * stage / stages)).argmin())
        ends.append(breaks[at])
        breaks = breaks[at + 1 :]
    return np.array(ends)


class _Assembly:
    """One panel's integer program, over each module's x and its excess worth, each least, and the repeats."""

    def __init__(
        self,
        blueprint: Blueprint,
        worth: Floats,
        is_used: Bools,
        shape: Sequence[int],
        length: int,
        to_come: int,
    ) -> None:
        """It is the first of `to_come` panels."""
        from scipy import sparse  # slow to import

        self._blueprint, self._worth, self._is_used, self._length = blueprint, worth, is_used, length
        self._to_come = to_come
        self._stage_of = np.repeat(np.arange(len(shape)), shape)
        self._weights = 1 / np.repeat(shape, shape)
        self._solver = solver = Solver(blueprint, length, length, seconds=MAX_PANEL_SECONDS)
        matrices, least = zip(*solver.sides, strict=True)
        matrix, self._least = sparse.vstack(matrices, format="csr"), np.concatenate(least)
        self._matrix, self._per_item = matrix[:, :-1], matrix[:, [-1]].toarray().ravel()
        bounds, can_fall = self._least - self._per_item * length, (self._matrix < 0).sum(axis=1) > 0
        is_of_rule = np.tile(solver.records.rule != NO_RULE, len(least))
        self._is_of_module = ~is_of_rule & (bounds > -UNBOUNDED / 2)
        self._is_of_route = is_of_rule & (bounds > np.where(can_fall, -UNBOUNDED / 2, 0))
        self._bounds, self._asks_for_items = bounds, self._is_of_route & ~can_fall
        self._leasts = len(shape) * int(self._is_of_route.sum())
        # An item that every test needs comes first, where it takes one module.
        bonus = np.where(_is_needed(blueprint), 1, -2 * length * is_used)
        self._parts = form_in_stages(
            blueprint, self._weights @ worth / len(shape) + bonus, length, len(shape)
        )

    def modules(self) -> list[Ints]:
        """Each module's items."""
        everything = self._length + 1  # more than any panel is worth
        information, repeats = self._costs(self._worth, 0), self._costs(0 * self._worth, 1)
        limits = np.full(len(self._worth), np.inf)
        if self._to_come > 1:
            relaxed = self._solved(information + everything * repeats, limits, uses=1 / self._to_come)
            average = self._chosen(relaxed)[:, : len(self._is_used)]
            limits = (average * self._worth).sum(axis=1)
            information = self._costs(self._worth * np.where(average > 1e-6, 1, 0.5), 0)
        fewest = math.ceil(self._solved(repeats, limits, uses=1).fun - 1e-6)
        best = self._solved(information, limits, most_repeats=fewest, is_sparing=self._to_come > 1)
        if best.x is None:
            best = self._piecemeal(information + everything * repeats, limits)
        return [np.flatnonzero(row[: len(self._is_used)] > 0.5) for row in self._chosen(best)]

    def _piecemeal(self, costs: Floats, limits: Floats) -> Any:
        """Starts with the form's parts as the modules, and solves for a few at a time while that gains."""
        best = self._solved(costs, limits, held=self._in_form[self._stage_of].astype(np.float64))
        check_solved(best)
        modules = np.arange(len(self._stage_of))
        stages = [modules[self._stage_of == stage] for stage in range(len(self._parts))]
        pieces = [*modules[:, None], *(stage for stage in stages if len(stage) > 1)]
        before = np.inf
        while best.fun < before - 1:
            before = best.fun
            for piece in pieces:
                held = self._chosen(best).round()
                held[piece] = np.nan
                found = self._solved(costs, limits, held=held)
                if found.x is not None and found.fun < best.fun:
                    best = found
        return best

    def _chosen(self, result: Any) -> Floats:
        """How far each module has each item and set."""
        return np.asarray(result.x[: self._may_hold.size].reshape(self._may_hold.shape))

    def _costs(self, worth: Floats, of_repeat: float) -> Floats:
        by_item = of_repeat * self._is_used - self._weights[:, None] * worth
        in_modules = np.pad(by_item, ((0, 0), (0, self._blueprint.sets))).ravel()
        of_excess = 2 * self._weights * worth.any()
        return np.concatenate(
            [in_modules, of_excess, np.zeros(self._leasts), np.full(self._length, of_repeat)]
        )

    def _solved(
        self,
        costs: Floats,
        limits: Floats,
        *,
        uses: float | None = None,
        most_repeats: float = np.inf,
        is_sparing: bool = False,
        held: Floats | None = None,
    ) -> Any:
        """With `uses`, it solves the relaxation in which an item can be used so many times.

        `held` is as `_chosen` gives it, with NaN for what the solver may choose.
        """
        from scipy import optimize

        constraints = [
            optimize.LinearConstraint(*self._constraints(limits, uses or 1)),
            optimize.LinearConstraint(self._costs(0 * self._worth, 1), ub=most_repeats),
            *([self._fair_shares(len(costs))] if is_sparing else []),
        ]
        places = self._may_hold.size
        lowest, highest = np.zeros(len(costs)), np.full(len(costs), np.inf)
        lowest[-self._length - self._leasts : -self._length] = -np.inf
        highest[:places] = self._may_hold.ravel()
        if held is not None:
            lowest[:places], highest[:places] = (
                np.fmax(held.ravel(), 0),
                np.fmin(held.ravel(), highest[:places]),
            )
        solve = partial(
            optimize.milp,
            costs,
            integrality=(np.arange(len(costs)) < (0 if uses else places)).astype(np.int64),
            bounds=optimize.Bounds(lowest, highest),
            constraints=constraints,
        )
        # The cost of repeats would swamp a gap that is a share of the whole.
        options: Any = {"mip_rel_gap": GAP if held is None else 0, "node_limit": NODES}
        result = self._solver.within_limit(lambda seconds: solve(options=options | {"time_limit": seconds}))
        if uses:
            check_solved(result)
        return result

    def _constraints(self, limits: Floats, uses: float) -> tuple[Any, Floats]:
        """A matrix, and the least values of its products. Worth beyond a module's limit is its excess."""
        from scipy import sparse

        modules, stages, variables = len(self._stage_of), len(self._parts), self._matrix.shape[1]
        of_route, of_module = self._is_of_route, self._is_of_module
        rows, eye, kron = int(of_route.sum()), sparse.eye_array, sparse.kron
        sizes = np.array(list(map(len, self._parts)))[self._stage_of]
        in_stage = sparse.csr_array(self._stage_of[:, None] == np.arange(stages), dtype=np.float64)
        form = np.concatenate(self._parts)
        most_uses = np.full(variables, float(uses))
        most_uses[len(self._is_used) + np.setdiff1d(self._blueprint.set_of[form], NO_SET)] = modules
        repeats = sparse.csr_array((np.ones(len(form)), (form, np.arange(len(form)))), (variables, len(form)))
        worth = sparse.block_diag(list(np.pad(self._worth, ((0, 0), (0, self._blueprint.sets)))[:, None]))
        blocks: Any = [
            [kron(eye(modules), self._matrix[of_module]), None, None, None],
            [kron(eye(modules), self._matrix[of_route]), None, -kron(in_stage, eye(rows)), None],
            [None, None, kron(np.ones((1, stages)), eye(rows)), None],
            [-kron(np.ones((1, modules)), eye(variables)), None, None, repeats],
            [-worth, eye(modules), None, None],
            [-self._on_one_route, None, None, None],
        ]
        least = [
            (self._least[of_module] - np.outer(sizes, self._per_item[of_module])).ravel(),
            np.zeros(modules * rows),
            self._bounds[of_route],
            -most_uses,
            -limits,
            -np.ones(self._on_one_route.shape[0]),
        ]
        return sparse.block_array(blocks, format="csr"), np.concatenate(least)

    def _fair_shares(self, width: int) -> Any:
        """Keeps the panel to its share of the unused items that each rule asks for."""
        from scipy import optimize, sparse

        rows = self._asks_for_items
        unused = self._matrix[rows].multiply(np.pad(~self._is_used, (0, self._blueprint.sets)))
        rest = sparse.csr_array((unused.shape[0], width - self._may_hold.size))
        taken: Any = sparse.hstack([*[unused] * len(self._worth), rest])
        shares = np.ceil(unused.sum(axis=1) / self._to_come)
        return optimize.LinearConstraint(taken, ub=np.maximum(shares, self._bounds[rows]))

    @cached_property
    def _in_form(self) -> Bools:
        """Which items and sets each part of the form has, as (stages, variables)."""
        blueprint = self._blueprint
        has = np.zeros((len(self._parts), len(blueprint.ranks)), np.bool_)
        for row, part in zip(has, self._parts, strict=True):
            row[part] = row[len(self._is_used) + np.setdiff1d(blueprint.set_of[part], NO_SET)] = True
        return has

    @cached_property
    def _on_one_route(self) -> Any:
        """Sums of x that are at most 1, so that what the form has in a stage repeats only in that stage."""
        from scipy import sparse

        module, variable = np.nonzero(self._in_form[self._stage_of])
        is_met = (self._stage_of[:, None] != self._stage_of) | np.eye(len(self._stage_of), dtype=np.bool_)
        row, other = np.nonzero(is_met[module])
        columns = other * self._in_form.shape[1] + variable[row]
        return sparse.csr_array((np.ones(len(row)), (row, columns)), (len(module), self._may_hold.size))

    @cached_property
    def _may_hold(self) -> Bools:
        """Which items and sets the rules on order let each module hold, as (modules, variables)."""
        allowed, items = np.ones_like(self._in_form), len(self._is_used)
        stand_alone = np.flatnonzero(self._blueprint.set_of == NO_SET)  # a set is ordered within itself
        for kind in (stand_alone, slice(items, None)):
            ranks = self._blueprint.ranks[kind]
            ends = np.maximum.accumulate((self._in_form[:, kind] * ranks).max(axis=1, initial=0))[:-1, None]
            allowed[1:, kind] &= ranks >= ends
            allowed[:-1, kind] &= ranks <= ends
        return np.asarray(allowed[self._stage_of])


def _candidates(blueprint: Blueprint, worth: Floats, places: int) -> Ints:
    """Of items that no rule tells apart, only the best can be wanted, so a large bank costs little."""
    (records, _, row, weight), items = blueprint.linear, worth.shape[1]
    by_row = np.random.default_rng(0).random(len(records))
    marks = np.bincount(blueprint.linear.variable, weight * by_row[row])[:items]
    kinds = np.unique([marks, blueprint.ranks[:items]], axis=1, return_inverse=True)[1].ravel()
    best = []
    for values in worth:
        order = np.lexsort((-values, kinds))
        best.append(order[np.arange(items) - np.searchsorted(kinds[order], kinds[order]) < places])
    return np.unique(best)


def _is_needed(blueprint: Blueprint) -> Bools:
    """Which items a rule asks for all of, as Include does."""
    records, _, row, _ = blueprint.linear
    wants_all = records.only_grows & (records.lower >= records.most) & (records.rule != NO_RULE)
    return np.isin(np.arange(len(blueprint.set_of)), blueprint.linear.variable[wants_all[row]])
