"""Whom each stage tests: how many simulees, in which draws. All sizes are multiples of the study's n."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cct.settings import DEFAULT_SIMULEES, HELD_OUT, SEARCH
from cct.settings.simulees import ALL, MAX_SIMULEES
from sweep.tuning.cells import N, TunedCell

SMALL, MIDDLE, LARGE, CONFIRMATION = 2, 8, 20, 40  # times n
FEWEST_N = 1000  # a smaller n counts as this
FEWEST_IN_TRIAL = 400
FEWEST_TO_SPLIT = 2000  # examinees; half of a smaller file can neither find a design nor confirm one

# Under a random departure, each draw is one sample of it. A larger trial has more draws, of n / 2 each.
DRAWS_PER_N, FEWEST_DRAWS = 2, 4
FIRST_FRESH_DRAW = 1001  # the confirmation's draws, which the search never saw, start here
FILE_DRAWS = 16  # every trial's, where each draw has the same examinees


class Testing(NamedTuple):
    draws: Sequence[int]
    n: int | None  # in each; None for all of a file's examinees


class Sizes:
    """Those of one cell. A size counts the simulees of one draw, unless the draws grow with it."""

    def __init__(self, cell: TunedCell, cells: Sequence[TunedCell]) -> None:
        """The winners become one study, with one n and one subset, so those depend on all the `cells`."""
        self._cell = cell
        self.has_fresh_draws = any(one.has_drawn_departure for one in cells)
        files = [one.example(ALL).n for one in cells if one.has_file]
        self.is_unsplit = any(size < FEWEST_TO_SPLIT for size in files)
        self._draws_grow = self.has_fresh_draws and not files
        self.final_subset = ALL if self.is_unsplit else HELD_OUT
        wanted = max(self._wanted(one, CONFIRMATION) for one in cells)
        available = [one.example(self.final_subset).n for one in cells if one.has_file]
        self._confirms_on_all = len(files) == len(cells) and min(available) < wanted
        self.confirmation = (
            cell.example(self.final_subset).n if self._confirms_on_all else min([wanted, *available])
        )
        self.small, self.middle, self.large = map(self.of_trial, (SMALL, MIDDLE, LARGE))

    def of_trial(self, times_n: float) -> int:
        size = self._wanted(self._cell, times_n)
        return min(size, self._cell.example(SEARCH).n) if self._cell.has_file else size

    def testing(self, size: int, subset: str) -> Testing:
        if not self.has_fresh_draws:
            return Testing(self._cell.draws, size)
        first = FIRST_FRESH_DRAW if subset == HELD_OUT else 1
        if not self._draws_grow:
            return Testing(range(first, first + FILE_DRAWS), size)
        draws = max(FEWEST_DRAWS, round(DRAWS_PER_N * size / effort(self._cell)))
        return Testing(range(first, first + draws), max(math.ceil(size / draws), 2 * _points(self._cell)))

    @property
    def final(self) -> Testing:
        """That of the winner's confirmation."""
        testing = self.testing(self.confirmation, self.final_subset)
        return testing._replace(n=None) if self._confirms_on_all else testing

    def _wanted(self, cell: TunedCell, times_n: float) -> int:
        """Draws share the simulees out, except that each has the same examinees of a file."""
        draws = FILE_DRAWS if self.has_fresh_draws else len(cell.draws)
        size = times_n * effort(cell) / (1 if cell.has_file or self._draws_grow else draws)
        points = _points(cell)
        return min(points * max(2, math.ceil(max(size, FEWEST_IN_TRIAL) / points)), MAX_SIMULEES)


def effort(cell: TunedCell) -> int:
    return max(cell.study.fixed.get(N) or DEFAULT_SIMULEES, FEWEST_N)


def _points(cell: TunedCell) -> int:
    """Of a grid of thetas, which share the simulees equally."""
    return theta.strata if (theta := cell.example(SEARCH).condition.theta) else 1
