"""All that the two pages say of subgroups."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cct.settings import SubgroupSettings
from sweep.analysis import subgroups
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.verdicts import FEWEST_TO_JUDGE
from sweep.metrics.settings import value_text
from sweep.metrics.subgroups import in_subgroup
from sweep.metrics.summary import CLASS_RATES
from sweep.reporting.blocks import Block, Notice, Section, Table
from sweep.reporting.methods import paragraph
from sweep.reporting.roles import FigureRoles
from sweep.reporting.sections import breakdown, error_title
from sweep.reporting.words import COUNT_BESIDE, name_of
from sweep.store.conditions import ConditionRecord
from sweep.text.quantities import counted, listed

BY_SUBGROUP = (
    *(
        "mean_length",
        "error_rate",
        *CLASS_RATES,
        "pass_rate",
        "base_rate",
        "impact_ratio",
        "true_impact_ratio",
    ),
    *("bias", "rmse", "max_exposure", "mean_minutes", "timeout_rate"),
)
SUBGROUP = (
    "The subgroup {name} had a share of {share}[, with true theta from {theta}].",
    "Its DIF was {dif}[, in {dif_items}], which was added to the items' locations.",
    "It was given only the items with {items}.",
    "Its time limit was {time_factor} times the usual one.",
)


def in_words(conditions: Iterable[ConditionRecord]) -> str:
    """Says what each subgroup of these conditions was."""
    by_name: dict[str, list[Mapping[str, Any]]] = {}
    found_in = ((record.subgroups, record.test.time_limit) for record in conditions if record.subgroups)
    for alike, limit in dict.fromkeys(found_in):
        for subgroup in alike:
            said = {
                "share": subgroup.share and round(subgroup.share, 4),
                "time_factor": subgroup.time_factor if limit and subgroup.time_factor != 1 else None,
            }
            by_name.setdefault(subgroup.name, []).append({**subgroup.applied(), **said})
    sentences = []
    for name, versions in by_name.items():
        found = {
            setting: dict.fromkeys(
                value_text(values[setting]) for values in versions if values.get(setting) is not None
            )
            for setting in SubgroupSettings.declared()
        }
        found["dif_items"] = {
            f"a random share {text} of the items" if text[0].isdigit() else f"the items with {text}": None
            for text in found["dif_items"]
        }
        words = {setting: listed(values) for setting, values in found.items() if values}
        sentences.append(paragraph(SUBGROUP, {"name": name, **words}))
    return " ".join(sentences)


def study_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on each subgroup's results; empty if no design has subgroups."""
    titles = {
        metric: name_of(metric, designs.wording).replace("share of", "Share of its", 1)
        for metric in ("false_fail_rate", "false_pass_rate")
    }
    if np.isnan(designs.means("pass_rate")).all():
        titles = {"error_rate": error_title(designs).replace("all", "its")}
    ratios = () if "error_rate" in titles else ("impact_ratio", "true_impact_ratio")
    columns = ["n", *subgroups.usual_columns(designs), *ratios]
    caption = f"Each subgroup's results. {subgroups.READING}"
    blocks = breakdown(designs, roles, "subgroups", "subgroup", titles, caption, columns)
    return Section("Subgroups", blocks, list(_widest_gap(designs)))


def _widest_gap(designs: ResultsByDesign) -> Iterator[str]:
    """Yields a finding on the widest gap in wrong decisions between a subgroup and the largest one."""
    members = (
        [design for design in designs.all_distinct if designs.sample(design).premises.subgroups]
        if designs.subgroups
        else []
    )
    if not members:
        return
    base = subgroups.largest(designs, members[0])
    gaps = {
        (name, metric): subgroups.difference(designs, members, metric, name, base)
        for name in designs.subgroups
        if name != base
        for metric in (CLASS_RATES if not np.isnan(designs.means("pass_rate")).all() else ("error_rate",))
        if subgroups.is_large_enough(designs, members, metric, name, base)
    }
    if not (gaps := {key: gap for key, gap in gaps.items() if gap.se > 0}):
        return
    # The widest of many gaps is partly luck.
    margin = designs.quantile_for(0.025 / len(gaps))
    clear = {key: gap for key, gap in gaps.items() if abs(gap.value) > margin * gap.se}
    over = "On average over the designs, " if len(members) > 1 else "In this design, "
    if not clear:
        names = listed(dict.fromkeys(name for name, _ in gaps))
        yield f"{over}wrong decisions are not clearly more or less common for {names} than for {base}."
        return
    name, _ = max(clear, key=lambda key: abs(clear[key].value))
    said = [
        f"the {name_of(metric, designs.wording)} is {100 * abs(gap.value):.2g} "
        f"percentage points {'above' if gap.value > 0 else 'below'} that of {base} "
        f"(standard error {100 * gap.se:.1g})"
        for (other, metric), gap in clear.items()
        if other == name
    ]
    yield f"{over}in the subgroup {name}, {', and '.join(said)}. {subgroups.EVEN_IF_FAIR}"


def design_blocks(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    """Yields each subgroup's results, and its differences from the largest subgroup."""
    sample = designs.sample(design)
    if not (names := [subgroup.name for subgroup in sample.premises.subgroups]):
        return
    sizes = {
        name: round(sample.simulees * sample[in_subgroup("share", name)])
        if sample[in_subgroup("share", name)] > 0
        else 0
        for name in names
    }
    if few := [name for name in names if sizes[name] < FEWEST_TO_JUDGE]:
        yield Notice(subgroups.too_few(few))
    rows: list[dict[str, Any]] = [
        {"subgroup": name, "result": metric, **_interval(estimate)}
        for name in names
        for metric in BY_SUBGROUP
        if pd.notna((estimate := designs.mean([design], in_subgroup(metric, name))).value)
    ]
    caption = "Each subgroup's results with 95% intervals, from the table subgroups."
    if designs.sharpened:
        counts = designs.results.arrow("subgroups", designs.conditions_of(design)).to_pandas()
        counts = counts.groupby("subgroup", observed=True).mean(numeric_only=True)
        for row in (row for row in rows if row["result"] in designs.sharpened):
            row["counted"] = counts.at[row["subgroup"], row["result"]]
        caption += f" {COUNT_BESIDE}"
    if len(designs.cuts[design]) == 1:
        caption += (
            " The impact ratio is its pass rate over the highest of any subgroup, and the true one is what a "
            "faultless test would give, so their gap is what this test adds. Both ratios are from counts."
        )
    table = pd.DataFrame(rows)
    table["subgroup"] = [f"{name} ({counted(sizes[name], 'simulee')})" for name in table["subgroup"]]
    yield Table("subgroups", caption, table, 400, labels=1, by="subgroup")
    base = subgroups.largest(designs, design)
    rows = [
        {
            "subgroup": name,
            "result": metric,
            "difference": gap.value,
            "difference_se": gap.se,
            "95% from": gap.low,
            "to": gap.high,
        }
        for name in names
        if name != base and name not in few
        for metric in subgroups.usual_columns(designs)
        if pd.notna((gap := subgroups.difference(designs, [design], metric, name, base)).value)
    ]
    if rows:
        caption = f"Each subgroup minus {base}, with the standard error in brackets. {subgroups.READING}"
        yield Table("subgroup-differences", caption, pd.DataFrame(rows), 200, labels=2)


def _interval(estimate: Any) -> dict[str, float]:
    return {"estimate": estimate.value, "95% from": estimate.low, "to": estimate.high}
