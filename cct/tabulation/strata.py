"""a-stratified selection (Chang & Ying 1999), as one criterion along a longer axis of theta.

The axis has a copy of the theta range for each stratum, and the loop reads the copy of the stratum that is
due. There an item scores minus its squared distance from the estimate, which a cubic gives exactly. An item
of another stratum scores far less, so it is given only where content, a blueprint or the pool leave no other.
"""

from dataclasses import dataclass, replace

import numpy as np

from cct.arrays import Floats, Ints
from cct.irt.bank import Bank
from cct.methods.selectors import Criterion
from cct.settings import TestSettings
from cct.tabulation.ranking import stratum_shift


def strata_of(bank: Bank, strata: int) -> Ints:
    """Each item's stratum, from 0 for the lowest slopes. Equal slopes are dealt out in the order of b."""
    turn = bank.b.argsort(kind="stable").argsort() % strata
    return np.asarray(np.lexsort((turn, bank.a)).argsort() * strata // len(bank))


@dataclass(frozen=True)
class _Nearness:
    strata: int
    shift: float
    farthest: float  # that an estimate can be from 0

    def __call__(self, theta: Floats, bank: Bank, due: float, delta: float) -> Floats:
        """The zone of a stratum gives its number in place of a cut."""
        beyond_any_distance = (np.abs(bank.b).max() + self.farthest) ** 2
        distances = (theta - due * self.shift)[:, None] - bank.b
        return np.asarray(-(distances**2) - beyond_any_distance * np.abs(strata_of(bank, self.strata) - due))


def stratified(criterion: Criterion, test: TestSettings) -> Criterion:
    """Gives the selector's criterion its formula for this test."""
    return replace(
        criterion,
        formula=_Nearness(test.strata, stratum_shift(test), max(-test.theta_min, test.theta_max) + 1),
    )
