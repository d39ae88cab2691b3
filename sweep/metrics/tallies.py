"""The tallies of several conditions, side by side. The first axis of every array is the condition."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.structs import COLUMNS, COUNTS, FRACTION, MOMENTS, SCORES, TIMES
from cct.simulation.regression import Regression, regress
from cct.simulation.tally import CELLS, PARTS, Tally
from cct.simulation.terms import TermSums

PROBABILITY_FRACTION = 2**32  # p_wrong_sums counts in parts of this size
_OF_FIXED_SIZE = tuple(name for name, part in PARTS.items() if CELLS not in part.axes)


class Counts(NamedTuple):
    """A sparse table of counts of simulees, which lists the cells that are not 0."""

    row: Ints
    column: Ints
    simulees: Ints

    @classmethod
    def of(cls, table: Ints) -> "Counts":
        """The sparse form of a dense table, of which all axes but the last count as rows."""
        cells = np.flatnonzero(table)
        return cls(*np.divmod(cells, table.shape[-1]), table.take(cells))


def layout(tally: Tally) -> tuple[int, ...]:
    """The lengths of a tally's parts of fixed size. Tallies can stand side by side if these are equal."""
    return tuple(len(getattr(tally, part)) for part in _OF_FIXED_SIZE)


class Tallies:
    """Stacks the tallies of conditions with one `layout`, so that a formula can work on all at once."""

    def __init__(self, tallies: Sequence[Tally], classes: int) -> None:
        self._tallies, self.bins, self.classes = tallies, len(tallies[0].sums) // COLUMNS, classes

    def has(self, part: str) -> bool:
        """Whether the tallies hold this part, which is empty where it does not apply."""
        return len(getattr(self._tallies[0], part)) > 0

    def whole(self, part: str) -> Ints:
        """A part of every tally, with the axes that it declares after that of the conditions."""
        shape = PARTS[part].shape(self.bins, self.classes)
        return np.stack([getattr(tally, part) for tally in self._tallies]).reshape(len(self._tallies), *shape)

    def by_bin(self, part: str) -> Floats:
        """A part of every tally as in `whole`, but in floats, for one whose first axis is the theta bin."""
        return self.whole(part).astype(np.float64)

    @cached_property
    def sums(self) -> dict[str, Floats]:
        """Each sum of COUNTS, MOMENTS, SCORES and TIMES that they hold, as (conditions, theta bins)."""
        columns = np.moveaxis(self.by_bin("sums"), 2, 0).copy()
        wholes, fractions = columns[len(COUNTS) :: 2], columns[len(COUNTS) + 1 :: 2]
        sums = dict(
            zip(COUNTS + MOMENTS, [*columns[: len(COUNTS)], *(wholes + fractions / FRACTION)], strict=True)
        )
        for part, names in (("scores", SCORES), ("times", TIMES)):
            if self.has(part):
                wholes, fractions = self.by_bin(part).transpose(3, 2, 0, 1).copy()
                sums |= zip(names, wholes + fractions / FRACTION, strict=True)
        return sums

    @cached_property
    def confusion(self) -> Floats:
        """The counts of simulees, as (conditions, theta bins, true classes, decisions)."""
        return self.by_bin("confusion")

    @cached_property
    def p_wrong(self) -> Floats:
        """The sums of p_wrong and of its square, on a last axis after those of `confusion`."""
        return self.by_bin("p_wrong_sums") / PROBABILITY_FRACTION

    @cached_property
    def regression(self) -> Regression:
        """The means that the controls correct, for tallies that have them."""
        occurred = [np.flatnonzero(tally.lengths)[[0, -1]] for tally in self._tallies]
        return regress(TermSums(*map(self.whole, TermSums._fields)), *np.transpose(occurred))

    def length_powers(self) -> list[Floats]:
        """The sums of each power of the length from 0 to 4, by theta bin."""
        split = self.by_bin("length_powers")
        high = split[..., 0] * FRACTION + split[..., 1]
        return [self.sums["n"], self.sums["length"], self.sums["length_squared"], high[..., 0], high[..., 1]]

    @cached_property
    def lengths(self) -> Counts:
        """The counts of simulees, with a row for each condition and a column for each test length."""
        table = np.zeros((len(self._tallies), max(len(tally.lengths) for tally in self._tallies)), np.int64)
        for row, tally in zip(table, self._tallies, strict=True):
            row[: len(tally.lengths)] = tally.lengths
        return Counts.of(table)

    def exposure(self, items: int) -> Counts:
        """How many simulees saw each item, with a row for each condition's each theta bin."""
        size = self.bins * items
        cells = np.concatenate([tally.exposure_cells + at * size for at, tally in enumerate(self._tallies)])
        rows = cells // items  # far quicker than a remainder
        return Counts(
            rows, cells - rows * items, np.concatenate([tally.exposure_counts for tally in self._tallies])
        )
