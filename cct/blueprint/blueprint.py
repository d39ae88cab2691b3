"""A blueprint on one bank: its rules, and those rules as the rows of a sparse matrix.

The matrix's variables are the bank's items, and then its sets.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cct.arrays import Floats, Ints, Records
from cct.errors import InputError

# What a rule holds within its bounds, for each of its groups:
TOTAL = 0  # the sum of its members' values
BAR = 1  # the same, for enemies and exclusions, which no test ever breaks
MEAN = 2  # that sum, over the number of items or sets
PER_SET = 3  # the same as TOTAL, in each set that is given
ALL_OR_NONE = 4  # no bounds: a group is given whole or not at all
ORDER = 5  # how often a member follows one of a higher value
RETURNS = 6  # how often a test comes back to a set that it has left

NO_SET = -1
NO_RULE = -1  # for a row that any test has
UNBOUNDED = 1e9
ROUNDING = 1e-9  # by which a share of a length may miss a whole number, and still be it

MAX_RULES = 20_000
MAX_SETS = 10_000
MAX_GROUPS = 100_000  # over all rules
MAX_MATCHES = 20_000_000  # items and sets, counted once for each rule that they meet

# One row of the matrix, with its bounds.
ROW = np.dtype(
    [
        *((name, "f8") for name in ("lower", "lower_share", "upper", "upper_share")),
        ("most", "f8"),  # the sum of all its weights
        ("rule", "i4"),
        ("kind", "u1"),
        ("is_on_sets", "?"),
        ("is_whole", "?"),  # its weights are whole numbers, so its bounds can be too
        ("only_grows", "?"),  # no weight is negative
        ("is_count", "?"),  # every weight is 1
        ("is_lower_scaled", "?"),  # as in Bound
        ("is_upper_scaled", "?"),
    ],
    align=True,
)
_NONE = np.zeros(0, np.int64)


def bounds_at(row: Any, length: Any) -> tuple[Any, Any]:
    """Returns a row's lower and upper bound in a test of this length, or of each of an array of lengths.

    Where its weights are whole, a share of the length is rounded inward, and a scaled count outward.
    """
    lower, upper = row.lower_share * length, row.upper_share * length
    if row.is_whole:
        upper = np.ceil(upper - ROUNDING) if row.is_upper_scaled else np.floor(upper + ROUNDING)
        if not row.is_lower_scaled:
            lower = np.ceil(lower - ROUNDING)
        elif row.lower_share > 0:  # a rule that asks for at least one item always does
            lower = np.maximum(np.floor(lower + ROUNDING), 1.0)
        else:
            lower = np.floor(lower + ROUNDING)
    return row.lower + lower, row.upper + upper


class Bound(NamedTuple):
    """A rule's lower or upper limit: a number, plus a share of the test's length.

    A share holds as written, unless it is a scaled count.
    """

    fixed: float = 0.0
    share: float = 0.0
    is_scaled: bool = False  # from the blueprint's own length, and so rounded outward


ZERO = Bound()


@dataclass(frozen=True, eq=False)
class Rule:
    """One constraint of a blueprint: the items or sets that it counts, and its bounds on each group."""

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
    group_names: tuple[str, ...] = ()  # where it counts each value of a column

    @property
    def group_count(self) -> int:
        return 1 + int(self.groups.max(initial=0))


SETS_TOGETHER = Rule(
    "sets", "", "A set's items are given one after another.", RETURNS, True, _NONE, _NONE, np.zeros(0)
)


class Rows(NamedTuple):
    """A sparse matrix of constraints, in compressed columns: the entries of each variable stand together."""

    records: Records  # ROW
    starts: Ints  # (variables + 1,)
    row: Ints
    weight: Floats

    @property
    def variable(self) -> Ints:
        """That of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class _Block(NamedTuple):
    """Rows with the same bounds."""

    size: int
    row: Ints  # of each entry, within the block
    variable: Ints
    weight: Floats
    lower: Bound
    upper: Bound
    kind: int = TOTAL
    rule: int = NO_RULE
    is_on_sets: bool = False


def audited_rows(rules: Sequence[Rule], items: int, sets: int) -> Rows:
    """Returns the rows that finished tests are checked against: one for each group of each rule."""
    blocks = [_as_written(number, rule, items) for number, rule in enumerate(rules)]
    return _joined(blocks, items + sets)


def linear_rows(rules: Sequence[Rule], set_of: Ints, sets: int) -> Rows:
    """Returns the linear constraints that a choice of items and sets must meet.

    The first row is the test's length; no row speaks of order.
    """
    items = len(set_of)
    length = _Block(1, np.zeros(items, np.int64), np.arange(items), np.ones(items), Bound(0, 1), Bound(0, 1))
    blocks = [
        block
        for number, rule in enumerate(rules)
        for block in _linear(_as_written(number, rule, items), items)
    ]
    return _joined([length, *blocks, *_set_links(set_of, sets)], items + sets)


def _as_written(number: int, rule: Rule, items: int) -> _Block:
    counted = slice(0 if rule.kind in (ORDER, RETURNS) else None)
    return _Block(
        rule.group_count,
        rule.groups[counted],
        rule.members[counted] + items * rule.is_on_sets,
        rule.values[counted],
        rule.lower,
        rule.upper,
        rule.kind,
        number,
        rule.is_on_sets,
    )


def _linear(block: _Block, items: int) -> Iterator[_Block]:
    sides = (block.lower.fixed, 1), (block.upper.fixed, -1)
    positive = block._replace(kind=TOTAL, lower=Bound(), upper=Bound(UNBOUNDED))
    if block.kind in (TOTAL, BAR):
        yield block
    elif block.kind == MEAN:
        for bound, sign in sides:
            yield positive._replace(weight=sign * (block.weight - bound))
    elif block.kind == PER_SET:
        for bound, sign in sides:
            yield _less_sets(positive, items, min(bound, items), sign)
    elif block.kind == ALL_OR_NONE:
        order = np.argsort(block.row, kind="stable")
        is_paired = np.diff(block.row[order]) == 0
        earlier, later = block.variable[order[:-1][is_paired]], block.variable[order[1:][is_paired]]
        pairs, weights = np.tile(np.arange(len(earlier)), 2), np.repeat([1.0, -1.0], len(earlier))
        yield _Block(
            len(earlier), pairs, np.append(earlier, later), weights, Bound(), Bound(), TOTAL, block.rule
        )


def _set_links(set_of: Ints, sets: int) -> Iterator[_Block]:
    """A set is given if and only if one of its items is."""
    members = np.flatnonzero(set_of != NO_SET)
    counts = _Block(sets, set_of[members], members, np.ones(len(members)), Bound(), Bound(UNBOUNDED), BAR)
    yield _less_sets(counts, len(set_of), 1, 1)
    yield _less_sets(counts, len(set_of), np.bincount(set_of[members]), -1)


def _less_sets(counts: _Block, items: int, multiple: float | Ints, sign: int) -> _Block:
    """From each set's count of items, takes a multiple of the set's own variable."""
    sets = np.arange(counts.size)
    return counts._replace(
        row=np.append(counts.row, sets),
        variable=np.append(counts.variable, items + sets),
        weight=sign * np.append(counts.weight, np.zeros(counts.size) - multiple),
    )


def _joined(blocks: Sequence[_Block], variables: int) -> Rows:
    sizes = [block.size for block in blocks]
    firsts = np.cumsum([0, *sizes])
    row = np.concatenate([block.row + first for block, first in zip(blocks, firsts, strict=False)])
    variable, weight = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("variable", "weight")
    )
    records = np.zeros(firsts[-1], ROW).view(np.recarray)
    for side in ("lower", "upper"):
        bounds = np.array([getattr(block, side) for block in blocks]).repeat(sizes, axis=0)
        records[side], records[f"{side}_share"], records[f"is_{side}_scaled"] = bounds.T
    for name in ("rule", "kind", "is_on_sets"):
        records[name] = np.repeat([getattr(block, name) for block in blocks], sizes)
    records.most = np.bincount(row, weight, len(records))
    records.is_whole, records.only_grows, records.is_count = (
        np.bincount(row, fails, len(records)) == 0 for fails in (weight % 1 != 0, weight < 0, weight != 1)
    )
    order = np.flatnonzero(weight)[np.argsort(variable[weight != 0], kind="stable")]
    starts = np.searchsorted(variable[order], np.arange(variables + 1))
    return Rows(records, starts.astype(np.uint32), row[order].astype(np.uint32), weight[order])


@dataclass(frozen=True, eq=False)
class Blueprint:
    """The rules of a test on one bank, as rows both for choosing its items and for auditing them."""

    names: tuple[str, ...]  # of the rules; likewise below
    places: tuple[str, ...]
    definitions: tuple[str, ...]
    audited: Rows
    linear: Rows
    set_of: Ints  # (items,), or NO_SET
    set_names: tuple[str, ...]
    ranks: Ints  # (items + sets,): none is given after a higher one
    group_names: tuple[tuple[str, ...], ...] = ()  # of each rule; they are not stored

    @classmethod
    def of(cls, rules: Sequence[Rule], set_of: Ints, set_names: Sequence[str], kept: Ints) -> "Blueprint":
        """Builds a blueprint, and adds the rule that a set's items are given one after another.

        The rules and `set_of` speak of a whole bank, and `kept` lists the items that are used.
        """
        sets = len(set_names)
        _check_size(rules, sets)
        all_rules = [*rules, *([SETS_TOGETHER] if sets > 0 else [])]
        audited, linear = audited_rows(all_rules, len(set_of), sets), linear_rows(all_rules, set_of, sets)
        ranks = np.zeros(len(set_of) + sets, np.int32)
        for rule in (rule for rule in rules if rule.kind == ORDER):
            ranks[rule.members + len(set_of) * rule.is_on_sets] = rule.values
        return cls(
            names=tuple(rule.name for rule in all_rules),
            places=tuple(rule.place for rule in all_rules),
            definitions=tuple(rule.definition for rule in all_rules),
            audited=audited,
            linear=linear,
            set_of=set_of.astype(np.int32),
            set_names=tuple(set_names),
            ranks=ranks,
            group_names=tuple(rule.group_names for rule in all_rules),
        ).only(kept)

    def only(self, items: Ints) -> "Blueprint":
        """The blueprint on a bank of just these items."""
        variables = np.append(items, len(self.set_of) + np.arange(self.sets))
        audited, linear = _only(self.audited, variables), _only(self.linear, variables)
        return replace(
            self, audited=audited, linear=linear, set_of=self.set_of[items], ranks=self.ranks[variables]
        )

    @classmethod
    def without_rules(cls, items: int) -> "Blueprint":
        """Builds the blueprint that any test from a bank of this size meets."""
        anything = Rule("", "", "", TOTAL, False, _NONE, _NONE, np.zeros(0))
        return cls.of([anything], np.full(items, NO_SET), (), np.arange(items))

    @property
    def sets(self) -> int:
        """The number of sets, such as passages."""
        return len(self.set_names)

    @cached_property
    def digest(self) -> str:
        """Identifies all that it asks for, but not how its rules were named or written."""
        records, *entries = self.audited
        # Flags that no row has are left out, so that a new kind of row changes no other blueprint's id.
        names = [name for name in records.dtype.names or () if "scaled" not in name or records[name].any()]
        arrays = (*(records[name] for name in names), *entries, self.set_of, self.ranks)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]

    @cached_property
    def counts(self) -> int:
        """The number of rows that count items, other than enemies and exclusions."""
        records = self.audited.records
        return int((records.is_count & (records.kind == TOTAL)).sum())

    @cached_property
    def _least_length(self) -> int:
        records = self.linear.records
        is_on_all = records.is_count & ~records.is_on_sets & (records.most == records.most[0])
        return int(records.lower[is_on_all].max())

    def shortest_within(self, shortest: int, longest: int) -> int:
        """Raises the shortest length, as far as the longest, to what a rule on all the items asks for."""
        return min(max(shortest, self._least_length), longest)


def _only(rows: Rows, variables: Ints) -> Rows:
    sizes = np.diff(rows.starts)[variables].astype(np.int64)
    starts = np.cumsum([0, *sizes])
    entries = np.arange(starts[-1]) + np.repeat(rows.starts[variables] - starts[:-1], sizes)
    return rows._replace(starts=starts.astype(np.uint32), row=rows.row[entries], weight=rows.weight[entries])


def _check_size(rules: Sequence[Rule], sets: int) -> None:
    if sets > MAX_SETS:
        raise InputError(f"the bank has {sets:,} sets; the limit is {MAX_SETS:,}")
    if (groups := sum(rule.group_count for rule in rules)) > MAX_GROUPS:
        raise InputError(
            f"its rules make {groups:,} counts, with one for each value of a bare column; "
            f"the limit is {MAX_GROUPS:,}"
        )
