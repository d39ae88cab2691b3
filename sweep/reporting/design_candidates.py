"""The sections of a design's page on its candidates: their subgroups, their time and their attempts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sweep.analysis import subgroups
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.verdicts import FEWEST_TO_JUDGE
from sweep.metrics.subgroups import in_subgroup
from sweep.metrics.summary import CLASS_RATES
from sweep.reporting.blocks import Block, Notice, Table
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


def subgroup_blocks(designs: ResultsByDesign, design: int) -> Iterator[Block]:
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
        yield Notice(f"With under {FEWEST_TO_JUDGE} simulees, there are too few to judge {listed(few)} by.")
    rows = [
        {"subgroup": f"{name} ({counted(sizes[name], 'simulee')})", "result": metric, **_interval(estimate)}
        for name in names
        for metric in BY_SUBGROUP
        if pd.notna((estimate := designs.mean([design], in_subgroup(metric, name))).value)
    ]
    caption = (
        "Each subgroup's results, with 95% intervals. The impact ratio is its pass rate over the highest "
        "of any subgroup, and the true one is what a faultless test would give, so their gap is what this "
        "test adds. Both ratios are from counts."
    )
    yield Table("subgroups", caption, pd.DataFrame(rows), 400, labels=1, by="subgroup")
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


def attempt_blocks(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    """Yields the pass rates by attempt, where simulees made several."""
    rows: pd.DataFrame = designs.results.arrow("attempts", designs.conditions_of(design)).to_pandas()
    if rows.empty:
        return
    by_attempt = rows.drop(columns="condition").groupby("attempt")
    table = by_attempt.mean()
    for name in table.filter(like="_mcse") if designs.draws > 1 else ():
        table[name] = by_attempt[str(name).removesuffix("_mcse")].sem()
    caption = (
        "Only those who failed every earlier attempt sit the next. Takers are a share of all simulees, and "
        "the pass rate is a share of the takers. Standard errors are in brackets."
    )
    yield Table("attempts", caption, table.reset_index(), labels=1)
