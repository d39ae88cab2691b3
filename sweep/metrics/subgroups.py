"""The columns of `subgroups`, and their names for one subgroup, such as `false_fail_rate[focal]`.

Such a name can stand wherever a column of `summary` can: in a limit, a comparison or a search.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sweep.metrics.column import Denominator, Metric, Prerequisite
from sweep.metrics.premises import Premises

_NAME = re.compile(r"(\w+)\[(.+)\](_mcse)?", re.DOTALL)


def split_name(name: str) -> tuple[str, str | None]:
    """A column's name without its subgroup, and that subgroup if it names one."""
    match = _NAME.fullmatch(name)
    return (match[1] + (match[3] or ""), match[2]) if match else (name, None)


def in_subgroup(column: str, subgroup: str) -> str:
    """The name of one subgroup's value in a column."""
    return f"{column}[{subgroup}]"


def _impact(name: str, meaning: str, cells: str) -> Metric:
    def formula(by_subgroup: Any) -> Any:
        return by_subgroup.impact_ratio(getattr(by_subgroup, cells))

    return Metric(
        name,
        meaning,
        formula=formula,
        reach=lambda premises, _: 1,
        possible=(0, 1),
        better="higher",
        needs_one_cut=True,
        is_in_rows=False,
    )


def _part(by_subgroup: Any) -> Any:
    return by_subgroup.part()


# Those that `summary` lacks.
SHARE = Metric("share", "Its share of the simulees.", formula=_part, has_error=False, is_in_rows=False)
IMPACT = (
    _impact("impact_ratio", "Its pass rate, over that of the subgroup with the highest.", "passed"),
    _impact(
        "true_impact_ratio",
        "Likewise for the share of masters: what a faultless test would give.",
        "is_master",
    ),
)


class _Row:
    """One subgroup's values in a row of results, by their plain names."""

    def __init__(self, row: Any, subgroup: str) -> None:
        self._row, self._subgroup = row, subgroup

    def __getitem__(self, column: str) -> Any:
        return self._row[in_subgroup(column, self._subgroup)]


class Metrics(dict[str, Metric]):
    """The numeric columns of `summary` by name. It also gives, but does not list, those of any subgroup."""

    def __init__(self, summary: Sequence[Metric]) -> None:
        super().__init__({metric.name: metric for metric in summary if metric.type == "float"})
        shared = (metric for metric in summary if "subgroups" in metric.also_in)
        self.by_subgroup = {metric.name: metric for metric in (SHARE, *shared, *IMPACT)}

    def behind(self, columns: Sequence[str], premises: Premises) -> list[str]:
        """The columns of each subgroup that the intervals of these columns read."""
        if not any(self[name].part for name in columns):
            return []
        read = (SHARE.name, "base_rate", "pass_rate")
        return [in_subgroup(name, subgroup.name) for subgroup in premises.subgroups for name in read]

    def __missing__(self, name: str) -> Metric:
        column, subgroup = split_name(name)
        if subgroup is None:
            raise KeyError(name)
        return _of_one(self.by_subgroup[column], subgroup)


def _of_one(metric: Metric, subgroup: str) -> Metric:
    def applies(condition: Any) -> bool:
        has_it = any(part.settings.name == subgroup for part in condition.subgroups)
        return has_it and (metric.needs is None or metric.needs.holds(condition))

    share_of, needs = metric.share_of, f"a subgroup named {subgroup}"
    if share_of and (size := share_of.size):
        share_of = Denominator(
            f"{share_of.text} in the subgroup {subgroup}", lambda row: size(_Row(row, subgroup))
        )
    return replace(
        metric,
        name=in_subgroup(metric.name, subgroup),
        meaning=f"{metric.meaning} This is for the subgroup {subgroup}.",
        formula=lambda statistics: statistics.in_subgroup(subgroup, metric.formula),
        share_of=share_of,
        needs=Prerequisite(f"{needs}, and {metric.needs.text}" if metric.needs else needs, applies),
        sharpens=metric.sharpens and in_subgroup(metric.sharpens, subgroup),
        subgroup=subgroup,
        part=lambda _, row: row[in_subgroup(SHARE.name, subgroup)],
    )
