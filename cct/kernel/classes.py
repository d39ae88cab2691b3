"""The posterior's mass in each class, for the stopping rules that read it."""

import math

from cct.arrays import Floats
from cct.kernel.compile import Record, step
from cct.kernel.structs import VECTOR, Lanes, Quadrature
from cct.kernel.vectors import filled, load, plus, total

TIE = 1e-9  # classes whose masses differ by less than this share are equally likely, and the higher one wins
NO_MASS = 1e-100  # where all of a class has been ruled out


@step
def likeliest_class(quadrature: Quadrature, lanes: Lanes, test: Record) -> tuple[int, float]:
    """With the posterior probability of the others."""
    _weigh_classes(quadrature, lanes, test)
    masses, best, others = lanes.masses, 0, 0.0
    for own in range(1, len(masses)):
        is_better = masses[own] >= (1 - TIE) * masses[best]
        others += masses[best] if is_better else masses[own]
        best = own if is_better else best
    return best, float(others * test.rescale)


@step
def log_odds(quadrature: Quadrature, lanes: Lanes, test: Record, statistics: Floats) -> None:
    """Of lying above each cut."""
    _weigh_classes(quadrature, lanes, test)
    masses, above, below = lanes.masses, NO_MASS, NO_MASS
    for cut in range(len(statistics) - 1, -1, -1):
        above += masses[cut + 1]
        statistics[cut] = above
    for cut in range(len(statistics)):
        below += masses[cut]
        statistics[cut] = math.log(statistics[cut] / below)


@step
def _weigh_classes(quadrature: Quadrature, lanes: Lanes, test: Record) -> None:
    posterior, starts = lanes.posterior[test.lane], quadrature.class_starts
    for own in range(len(lanes.masses)):
        sums = filled(0.0)
        for at in range(starts[own], starts[own + 1], VECTOR):
            sums = plus(sums, load(posterior, at))
        lanes.masses[own] = total(sums)
