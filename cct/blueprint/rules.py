"""A blueprint's rules, one by one."""

from dataclasses import dataclass
from typing import NamedTuple

from cct.arrays import Floats, Ints

# What a rule holds within its bounds, for each of its groups:
TOTAL = 0  # the sum of its members' values
BAR = 1  # the same, for enemies and exclusions, which no test ever breaks
MEAN = 2  # that sum, over the number of items or sets
PER_SET = 3  # the same as TOTAL, in each set that is given
ALL_OR_NONE = 4  # no bounds: a group is given whole or not at all
ORDER = 5  # how often a member follows one of a higher value
RETURNS = 6  # how often a test comes back to a set that it has left

NO_SET = -1
UNBOUNDED = 1e9
ROUNDING = 1e-9  # by which a share of a length may miss a whole number, and still be it


class Bound(NamedTuple):
    """A number, plus a share of the test's length. A share holds as written, unless it is a scaled count."""

    fixed: float = 0.0
    share: float = 0.0
    is_scaled: bool = False  # from the blueprint's own length, and so rounded outward


ZERO = Bound()


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    place: str  # how messages name it
    definition: str  # as it was written
    kind: int
    is_on_sets: bool
    members: Ints  # items, or sets
    groups: Ints  # of each member, from 0
    values: Floats  # of each member
    lower: Bound = ZERO
    upper: Bound = ZERO

    @property
    def group_count(self) -> int:
        return 1 + int(self.groups.max(initial=0))
