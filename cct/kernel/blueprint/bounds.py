"""A row's bounds in a test of a given length, and how urgently a test of variable length needs its items."""

from cct.blueprint import blueprint
from cct.kernel.compile import Record, step

bounds_at = step(blueprint.bounds_at)


@step
def urge_of(row: Record, total: float, length: int, upper: float, shortest: int) -> float:
    """A count that lags urges its items, the more as its bound is about to rise; one that is full resists.

    `total` is the count so far. `length` includes the next item, and `upper` is the bound at that length.
    """
    least = 1.0 if row.is_lower_scaled and row.lower_share > 0 else row.lower
    rate = max(row.lower_share, least / shortest) if total < least else row.lower_share
    if total < rate * length:
        return float(rate / max(total + 1 - rate * (length - 1), rate / 2))
    return -1.0 if row.upper_share and total + 1 > upper else 0.0
