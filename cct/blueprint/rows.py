"""Rules as the rows of a sparse matrix. Its variables are a bank's items, and then its sets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints, Records
from cct.blueprint.rules import (
    ALL_OR_NONE,
    BAR,
    MEAN,
    NO_SET,
    ORDER,
    PER_SET,
    RETURNS,
    TOTAL,
    UNBOUNDED,
    Bound,
    Rule,
)

NO_RULE = -1  # for a row that any test has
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


class Rows(NamedTuple):
    """The entries of each variable stand together."""

    records: Records  # ROW
    starts: Ints  # (variables + 1,)
    row: Ints
    weight: Floats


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
    """A row for each group of each rule."""
    blocks = [_as_written(number, rule, items) for number, rule in enumerate(rules)]
    return _joined(blocks, items + sets)


def linear_rows(rules: Sequence[Rule], set_of: Ints, sets: int) -> Rows:
    """What a choice of variables must meet. The first row is the test's length; no row speaks of order."""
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
        one, other = block.variable[order[:-1][is_paired]], block.variable[order[1:][is_paired]]
        pairs, weights = np.tile(np.arange(len(one)), 2), np.repeat([1.0, -1.0], len(one))
        yield _Block(len(one), pairs, np.append(one, other), weights, Bound(), Bound(), TOTAL, block.rule)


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
        np.concatenate([getattr(one, name) for one in blocks]) for name in ("variable", "weight")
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
