"""The published tables, their columns, and which of them a run keeps.

Each table also has `condition`, which joins it to `summary`.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa

from cct.settings.declare import choice
from sweep.metrics.column import Column
from sweep.metrics.summary import BY_CUT, CONDITIONAL, METRICS, SUMMARY

ROW_TABLES = ("simulees", "paths")

_SIMULEE = Column("simulee", "The simulee's number, or their place in a file, from 0.", "count")
_TRUE_CLASS = Column("true_class", "The true class, from 0 for the lowest.", "small")
_DECISION = Column("decision", "The class that the test decided on.", "small")
_LENGTH = Column("length", "The number of items given, with any pretest items.", "small")
_COUNT = Column("count", "The number of simulees.", "count")
_ITEM = Column("item", "The item's id.", "text")


_WHERE_THEY_APPLY = (
    Column("subgroup", "Their subgroup, where there are any.", "text"),
    Column("minutes", "With `[timing]`, the time that the test took.", "float"),
    Column("timed_out", "With `[timing]`, whether they ran out of time.", "flag"),
)
LABELS_IN_ROWS = ("condition", "item", "subgroup")  # texts of which there are few
NULLABLE_IN_ROWS = ("examinee", "p_wrong", "llr", *(column.name for column in _WHERE_THEY_APPLY))


class ResultTable(NamedTuple):
    """The layout of one published table: what a row stands for, and its columns."""

    row: str  # what one row stands for
    columns: tuple[Column, ...]
    only_for: Callable[[Any], object] | None = (
        None  # whether a stored condition has rows in it, unless all do
    )


TABLES = {
    "summary": ResultTable("condition", SUMMARY),
    "conditional": ResultTable(
        "bin of true theta",
        (
            Column("theta_low", "The bin's lower end, which belongs to it."),
            Column("theta_high", "The bin's upper end."),
            Column("n", "The number of simulees in the bin.", "count"),
            *CONDITIONAL,
        ),
    ),
    "confusion": ResultTable("true class and decision", (_TRUE_CLASS, _DECISION, _COUNT)),
    "lengths": ResultTable("test length that occurred", (_LENGTH, _COUNT)),
    "exposure": ResultTable(
        "item of the bank",
        (
            _ITEM,
            Column("count", "The number of simulees who saw it.", "count"),
            Column("rate", "Their share of all simulees.", has_error=True),
            Column("sympson_hetter", "Under `sympson-hetter`, the chance that it is given when selected."),
            Column("leaked", "Where items leak, whether this one has.", "flag"),
        ),
    ),
    "exposure_histogram": ResultTable(
        "bin of exposure rate",
        (
            Column(
                "bin", "0 for items that were never given, and 1 to 10 for the tenths of the rate.", "small"
            ),
            Column(
                "rate_low", "The bin's lower end. From bin 2 on, an item at just this rate is in the bin."
            ),
            Column("rate_high", "The bin's upper end."),
            Column("items", "The number of items in the bin.", "count"),
            Column("share", "Their share of the bank."),
        ),
    ),
    "by_cut": ResultTable(
        "cut of a test that has several",
        (Column("cut", "The cut."), *BY_CUT),
        lambda condition: len(condition.cuts) > 1,
    ),
    "content": ResultTable(
        "content area of a balanced test",
        (
            Column("area", "The area's name.", "text"),
            Column("target", "The share of the items that it should get."),
            Column("achieved", "The share that it got."),
            Column("share_without", "The share of simulees who got no item of it.", has_error=True),
        ),
        lambda condition: condition.content,
    ),
    "blueprint": ResultTable(
        "rule of a blueprint",
        (
            Column("rule", "Its `CONSTRAINT_ID`.", "text"),
            Column("definition", "Its type, condition and bounds, as they were written.", "text"),
            Column("lower", "Its lower bound. Where that follows the length, it is the shortest test's."),
            Column("upper", "Its upper bound. Where that follows the length, it is the longest test's."),
            Column("mean", "The mean count or sum that tests had."),
            Column("lowest", "The lowest that any test had."),
            Column("highest", "The highest that any test had."),
            Column("violation_rate", "The share of tests that broke it.", has_error=True),
        ),
        lambda condition: condition.inputs.blueprint_rules,
    ),
    "sets": ResultTable(
        "set of items, such as a passage",
        (
            Column("set", "The set's name.", "text"),
            Column("count", "The number of simulees who saw any of its items.", "count"),
            Column("rate", "Their share of all simulees.", has_error=True),
            Column("sympson_hetter", "Under `sympson-hetter`, the chance that it is eligible."),
        ),
        lambda condition: condition.inputs.set_names,
    ),
    "routes": ResultTable(
        "route through a multistage test's panel",
        (
            Column(
                "route",
                "Its modules, as in `router > hard`, after the name of any parallel panel. "
                "A test that ends early, or has no answer in its last module, has a shorter one.",
                "text",
            ),
            Column("n", "The number of simulees who took it.", "count"),
            Column("share", "Their share of all simulees.", has_error=True),
            Column("error_rate", "The share of them who were put in the wrong class.", has_error=True),
        ),
        lambda condition: condition.inputs.panel_modules,
    ),
    "subgroups": ResultTable(
        "subgroup",
        (
            Column("subgroup", "The subgroup's name.", "text"),
            Column("n", "The number of its simulees.", "count"),
            *METRICS.by_subgroup.values(),
        ),
        lambda condition: condition.subgroups,
    ),
    "attempts": ResultTable(
        "attempt at a test with one cut, where simulees make several",
        (
            Column("attempt", "Its number, from 1. Only those who failed every earlier one sit it.", "small"),
            Column("takers", "Their share of all simulees.", has_error=True),
            Column("pass_rate", "The share of them who passed.", has_error=True),
            Column("false_pass_rate", "That share, of those who were then non-masters.", has_error=True),
            Column("mean_length", "The mean number of items that they were given.", has_error=True),
        ),
        lambda condition: condition.attempts > 1 and len(condition.cuts) == 1,
    ),
    "simulees": ResultTable(
        'simulee, unless `keep = "summary"`',
        (
            _SIMULEE,
            Column("examinee", "Their id, where a file of examinees gives one.", "text"),
            Column("theta", "Their true theta."),
            Column("theta_hat", "The final estimate."),
            Column("theta_se", "Its standard error."),
            _LENGTH,
            _TRUE_CLASS,
            _DECISION,
            Column("forced", "Whether the test ended unsettled.", "flag"),
            Column("p_wrong", "The probability that the decision is wrong, given their answers."),
            *_WHERE_THEY_APPLY,
        ),
    ),
    "paths": ResultTable(
        'item given to a simulee, with `keep = "paths"`',
        (
            _SIMULEE,
            Column("position", "The item's place among the test's scored items, from 1.", "small"),
            _ITEM,
            Column("response", "The answer's category, from 0.", "small"),
            Column("theta_hat", "The estimate after this answer."),
            Column(
                "llr",
                "The summed log-likelihood ratio at the cut nearest that estimate, where `delta` applies.",
            ),
        ),
    ),
}

# The columns of the row tables that come from the simulator, and so are stored.
ROW_COLUMNS = {
    table: tuple(column.name for column in TABLES[table].columns if column.name != "examinee")
    for table in ROW_TABLES
}
# Of the stored conditions, beside their settings. A factor's name cannot begin with an underscore.
UNPUBLISHED_COLUMNS = {
    **dict.fromkeys(
        ("bank", "bank_id", "examinees", "blueprint_rules", "panel_modules", "set_names"), pa.string()
    ),
    **dict.fromkeys(("_blueprint_rows", "_own_scores", "_pools"), pa.string()),
    "_subgroups": pa.string(),  # as JSON: each one's name and settings, with its share and thetas
    "_exact_settings": pa.string(),  # as JSON: those that their columns may not give back
    "_needs_fitting": pa.bool_(),
    "_is_theta_estimated": pa.bool_(),
}

# Names that a [factor.*] table cannot take, since factors are joined onto every table and every answer.
RESERVED_COLUMNS = {
    *(
        name
        for table in TABLES.keys() - {"blueprint", "routes", "sets", "subgroups", "attempts"}
        for column in TABLES[table].columns
        if column not in _WHERE_THEY_APPLY
        for name in column.names
    ),
    *UNPUBLISHED_COLUMNS,
    *("condition", "part", "model", "a", "b", "c", "upper", "item_content", "at_cut", "off_target"),
    *("factor", "level", "scope", "within", "design", "draw", "value", "se", "low", "high", "pairs"),
    *("rank", "meets", "doubt", "same_results", "no_test_error_rate"),
}


class Keep(IntEnum):
    """How much of a run is stored: the tallies alone, a row for each simulee too, or for each item given.

    Each level holds all that the ones before it do.
    """

    SUMMARY = 0
    SIMULEES = 1
    PATHS = 2

    @classmethod
    def parse(cls, text: object) -> "Keep":
        """The level that a study's `keep` names in lower case; any other value raises InputError."""
        return cls[choice("keep", map(str, cls)).parse(text).upper()]

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def row_tables(self) -> tuple[str, ...]:
        """Which of `simulees` and `paths` this level stores."""
        return ROW_TABLES[: self.value]


def kept_tables(keep: Keep) -> list[str]:
    """The names of the tables that a run can publish at this level of `keep`."""
    return [name for name in TABLES if name not in ROW_TABLES or name in keep.row_tables]
