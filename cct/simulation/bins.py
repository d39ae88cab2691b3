"""The bins of true theta in which conditional results are given."""

from functools import cache

import numpy as np

from cct.arrays import Floats
from cct.distributions import Distribution

_EDGES = np.round(np.linspace(-4, 4, 41), 10)


def bin_bounds(theta: Distribution | None) -> tuple[Floats, Floats]:
    """Each bin's low and high end. For a grid or a single theta, both are the point itself."""
    if theta is None or theta.is_random:
        return np.append(-np.inf, _EDGES), np.append(_EDGES, np.inf)
    return theta.points(), theta.points()


@cache
def bin_edges(theta: Distribution | None) -> Floats:
    """Where each bin but the first starts. So a retake's theta that lies below a grid counts in the first."""
    return bin_bounds(theta)[0][1:]


def bin_count(theta: Distribution | None) -> int:
    return len(bin_edges(theta)) + 1
