"""Finds one test that meets a blueprint, with HiGHS; or else a few of its rules that no test can meet."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.blueprint.blueprint import NO_RULE, NO_SET, ROUNDING, Blueprint
from cct.errors import InputError

MAX_SOLVER_SECONDS = 60  # of CPU time
FAIR_SHARE = 0.9  # of the CPU time that is left; a try that got less was starved
HEADROOM, GREATEST_STRETCH = 1.1, 4  # of the next try's limit on the clock
LISTED_RULES = 12
# How SciPy's messages begin. Its status numbers will not do: a faulty model has that of an infeasible one.
INFEASIBLE, OUT_OF_TIME = "The problem is infeasible", "Time limit reached"


class SolverTimeout(InputError):
    """The solver ran out of time. That says nothing of the design, so no search may take it for an answer."""


class SolverFailure(SolverTimeout):
    """The solver gave up for a reason other than time.

    It is a SolverTimeout so that whatever refuses to take the one for an answer refuses the other too.
    """


def longest_form(blueprint: Blueprint, shortest: int, longest: int, pool: Bools | None = None) -> Ints:
    """Returns the items of a test that complies, and is as long as one can be within these lengths.

    Where there is none, it raises InputError with a few rules that conflict. The time limit ends in an error,
    and never in another test. With a `pool`, only its items can be given.
    """
    solver = Solver(blueprint, shortest, longest, pool)
    if (form := solver.form(solver.rules, length_worth=1)) is not None:
        return form
    lengths = f"{shortest:,} to {longest:,}" if shortest < longest else f"{longest:,}"
    conflict = solver.conflict()
    listed = [f"\n  {blueprint.places[rule]}: {blueprint.definitions[rule]}" for rule in conflict]
    raise InputError(
        f"no test of {lengths} items from this {'bank' if pool is None else 'pool'} can meet "
        + ("these rules together" if len(conflict) > 1 else "this rule")
        + (". Loosen" if pool is None else ". Widen the pool, loosen")
        + " the blueprint, or change min_items or max_items, which also count any pretest_items:"
        + "".join(listed[:LISTED_RULES])
        + (f"\n  and {len(listed) - LISTED_RULES:,} more" if len(listed) > LISTED_RULES else "")
    )


def best_form(blueprint: Blueprint, worth: Floats, length: int) -> Ints:
    """Returns the complying test of this length whose items' `worth` has the highest sum.

    The length must be known to be possible. Better items come first, where sets and order allow.
    """
    solver = Solver(blueprint, length, length)
    form = solver.form(solver.rules, worth / (worth.max() or 1))
    assert form is not None
    return in_order(blueprint, form, worth)


def in_order(blueprint: Blueprint, items: Ints, worth: Floats) -> Ints:
    """Sorts items as they are to be given: the better first, where sets and rules on order allow."""
    form = items[np.argsort(-worth[items], kind="stable")]
    sets = blueprint.set_of[form]
    _, first_places, group = np.unique(sets, return_index=True, return_inverse=True)
    set_ranks = np.where(sets == NO_SET, 0, blueprint.ranks[len(worth) + sets])
    return form[np.lexsort((blueprint.ranks[form], first_places[group], set_ranks))]


def rules_against(blueprint: Blueprint, length: int) -> list[str]:
    """The names of a few rules that together forbid a length, which must be known to be impossible."""
    return [blueprint.names[rule] for rule in Solver(blueprint, length, length).conflict()]


def check_solved(result: Any) -> None:
    """Raises SolverFailure unless HiGHS found what it was asked for."""
    if result.status != 0 or result.x is None:
        raise SolverFailure(
            f'the solver failed, with the message "{result.message}". That does not mean that no test '
            "can meet it. If a sum's values are very large or very small, give them in other units"
        )


def _conflict(is_impossible: Callable[[Ints], bool], kept: Ints, suspects: Ints, *, has_grown: bool) -> Ints:
    """Suspects that are impossible beside `kept`, with none to spare (Junker 2004)."""
    if has_grown and is_impossible(kept):
        return suspects[:0]
    if len(suspects) == 1:
        return suspects
    first, second = np.array_split(suspects, 2)
    late = _conflict(is_impossible, np.append(kept, first), second, has_grown=True)
    early = _conflict(is_impossible, np.append(kept, late), first, has_grown=len(late) > 0)
    return np.append(early, late)


def _sharpened(shares: Floats, lengths: Ints) -> Floats:
    """The highest shares that ask for the same whole numbers at these lengths.

    The solver's tolerance would otherwise let 10 items of 30 pass for at most 33.333333%.
    """
    distinct, places = np.unique(shares, return_inverse=True)
    return np.array([(np.ceil(share * lengths - ROUNDING) / lengths).min() for share in distinct])[places]


def _rounded_off(shares: Floats, lengths: Ints) -> Floats:
    """The most that each share of these lengths loses when it is rounded down.

    With a leeway of nearly 1 instead, the solver's tolerance would let a sum of 1,466 pass for 1,467.
    """
    distinct, places = np.unique(shares, return_inverse=True)
    exact = np.outer(distinct, lengths)
    return np.asarray((exact - np.floor(exact + ROUNDING)).max(axis=1)[places])


class Solver:
    """Puts a blueprint to HiGHS. Its variables are the items, the sets and last the test's length.

    Each of `sides` is a matrix with a row for each of the blueprint's, and the least values of its products.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        shortest: int,
        longest: int,
        pool: Bools | None = None,
        seconds: float | None = None,
    ) -> None:
        from scipy import sparse  # slow to import

        self.records, starts, row, weight = blueprint.linear
        records, variables = self.records, len(starts) - 1
        matrix = sparse.csc_array((weight, row, starts), shape=(len(records), variables))
        lengths = np.arange(shortest, longest + 1)
        self.sides = []
        for sign, side in ((1, "lower"), (-1, "upper")):
            share, is_scaled = sign * records[f"{side}_share"], records[f"is_{side}_scaled"]
            is_rounded = records.is_whole & (share % 1 != 0)
            share[is_rounded & ~is_scaled] = _sharpened(share[is_rounded & ~is_scaled], lengths)
            least = sign * records[side]
            least[is_rounded & is_scaled] -= _rounded_off(share[is_rounded & is_scaled], lengths)
            self.sides.append((sparse.hstack([sign * matrix, -share[:, None]], format="csr"), least))
        if (needs_one := records.is_whole & records.is_lower_scaled & (records.lower_share > 0)).any():
            unscaled = sparse.hstack([matrix, sparse.csc_array((len(records), 1))], format="csr")
            self.sides.append((unscaled, np.where(needs_one, 1, -np.inf)))
        self._bounds = np.append(np.zeros(variables), shortest), np.append(np.ones(variables), longest)
        if pool is not None:
            self._bounds[1][: len(pool)] = pool
        self.rules = np.unique(records.rule)[1:]
        self._items = len(blueprint.set_of)
        self._seconds = self._seconds_left = seconds or float(MAX_SOLVER_SECONDS)

    def form(
        self, rules: Ints, item_worth: Floats | float = 0, length_worth: float = 0, also: Sequence[Any] = ()
    ) -> Ints | None:
        """The test that is worth most; None where none meets these rules and the constraints in `also`."""
        from scipy import optimize

        is_used = np.isin(self.records.rule, [NO_RULE, *rules])
        costs = np.zeros(len(self._bounds[0]))
        costs[: self._items], costs[-1] = -item_worth, -length_worth
        solve = partial(
            optimize.milp,
            costs,
            integrality=np.ones(len(costs), np.int64),
            bounds=optimize.Bounds(*self._bounds),
            constraints=[
                *(optimize.LinearConstraint(matrix[is_used], least[is_used]) for matrix, least in self.sides),
                *also,
            ],
        )
        result = self.within_limit(lambda seconds: solve(options={"time_limit": seconds, "mip_rel_gap": 0}))
        if result.message.startswith(INFEASIBLE):
            return None
        check_solved(result)
        return np.flatnonzero(result.x[: self._items] > 0.5)

    def within_limit(self, solve: Callable[[float], Any]) -> Any:
        """Returns what `solve` gives within the CPU time that is left, or raises SolverTimeout.

        HiGHS takes a limit on the clock alone, and cannot resume. So a try that was starved of CPU is not
        charged, and the next starts afresh, with a limit that would give it all its time under the same load.
        """
        on_clock = self._seconds_left
        while self._seconds_left > 0:
            start = time.thread_time()
            result = solve(on_clock)
            used = time.thread_time() - start
            if not result.message.startswith(OUT_OF_TIME):
                self._seconds_left -= used
                return result
            if used >= FAIR_SHARE * self._seconds_left:
                self._seconds_left = 0
            else:
                wanted = HEADROOM * self._seconds_left
                on_clock *= wanted / max(used, wanted / GREATEST_STRETCH)
        raise SolverTimeout(
            f"in {self._seconds:g} seconds of CPU time, the solver could not tell whether a test can meet "
            "it, or which such test is best. Widen its narrowest bounds, above all those of any sums"
        )

    def conflict(self) -> Ints:
        """A few rules that no test can meet together."""
        return _conflict(self._is_impossible, self.rules[:0], self.rules, has_grown=False)

    def _is_impossible(self, rules: Ints) -> bool:
        """False if the solver cannot tell, which only leaves more rules in a conflict."""
        try:
            return self._seconds_left > 0 and self.form(rules) is None
        except SolverTimeout:
            return False
