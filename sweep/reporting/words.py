"""People's words for the result columns and the limits on them, with the user's names for the classes."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.verdicts import ONE_DRAW, Status, Verdict
from sweep.design.study import Wording
from sweep.metrics.subgroups import split_name
from sweep.metrics.summary import METRICS
from sweep.reporting.blocks import Table

# The others read well enough without their underscores.
NAMES = {
    "sd_length": "SD of length",
    "false_pass_rate": "share of non-masters who passed",
    "false_fail_rate": "share of masters who failed",
    "pass_rate": "share of simulees who passed",
    "max_exposure": "highest item exposure",
    "max_conditional_exposure": "highest item exposure in a band of theta",
    "max_set_exposure": "highest set exposure",
    "forced_rate": "share of forced decisions",
    "timeout_rate": "share who run out of time",
    "mean_minutes": "mean time",
    "csem": "SEM at the cut",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "rmse": "RMSE",
    "impact_ratio": "impact ratio",
    "true_impact_ratio": "true impact ratio",
    "mean_se": "mean standard error",
    "base_rate": "share who are masters",
}
UNITS = {"mean_length": " items", "sd_length": " items", "mean_minutes": " minutes"}
SIGNS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least"}
VERDICTS = {Status.MET: "Met", Status.IN_DOUBT: "In doubt", Status.BROKEN: "Missed"}
COUNT_BESIDE = (
    "Where a count stands beside the estimate, the column of that name holds the count, and the estimate is "
    "the sharper one whose name begins with expected_."
)
IN_CLASSES = {
    "who passed and should have failed": "who are classified as {high} and are truly {low}",
    "who failed and should have passed": "who are classified as {low} and are truly {high}",
    "are masters": "are truly {high}",
    "are never masters": "are never truly {high}",
    "non-masters": "truly {low} simulees",
    "masters": "truly {high} simulees",
    "who passed": "classified as {high}",
    "who pass": "classified as {high}",
    "who failed": "classified as {low}",
    "of passes": "of classifications as {high}",
    "of fails": "of classifications as {low}",
}


def in_classes(text: str, wording: Wording) -> str:
    """Rewords one of our own texts on masters and passing, where the study names its two classes."""
    if len(wording.classes) != 2:
        return text
    low, high = wording.classes
    return re.sub(
        rf"\b({'|'.join(IN_CLASSES)})\b", lambda found: IN_CLASSES[found[0]].format(low=low, high=high), text
    )


def meaning(column: str, wording: Wording) -> str:
    """A sentence that says what a result column holds."""
    return in_classes(METRICS[column].meaning.replace("`", ""), wording)


def source_text(designs: ResultsByDesign) -> str:
    """A sentence that leads from a page's lengths and error rates to the same numbers in the tables."""
    if not designs.sharpened:
        return "Lengths and error rates are those of the table summary."
    sharper = "Lengths and error rates" if "mean_length" in designs.sharpened else "Error rates"
    return f"{sharper} are the expected_ columns of the table summary, and not its counts."


def name_of(column: str, wording: Wording) -> str:
    """Names a result column, as in "error rate in the subgroup focal"."""
    name, subgroup = split_name(column)
    name = name.removeprefix("expected_")
    words = in_classes(NAMES.get(name, name.replace("_", " ")), wording)
    return words + (f" in the subgroup {subgroup}" if subgroup else "")


def heading(column: str, wording: Wording) -> str:
    """Heads a table's column or row. A result's own name follows, where its words do not show it."""
    if column not in METRICS and column not in NAMES:
        return column
    words = name_of(column, wording)
    return words if words.lower() == column.replace("_", " ") else f"{words} ({column})"


def percent(share: float, width: float = 1.0) -> str:
    """Writes a share as a percentage, with more decimals near 0 and 1, so that it is not rounded to them.

    It also has enough of them to tell the ends of an interval of this `width` apart.
    """
    gap = min(share, 1 - share, width)
    return f"{share:.{min(max(1, -math.floor(math.log10(gap)) - 1), 8) if gap > 0 else 1}%}"


def _amount(column: str, value: float, digits: int) -> str:
    if METRICS[column].share_of:
        return f"{100 * value:.{digits}g}%"
    return f"{value:.{digits}g}{UNITS.get(split_name(column)[0].removeprefix('expected_'), '')}"


def limit_text(limit: Limit, wording: Wording) -> str:
    """Words a limit, as in "error rate at most 8%"."""
    if limit.is_blueprint:
        return "the blueprint"
    return f"{name_of(limit.metric, wording)} {SIGNS[limit.sign]} {_amount(limit.metric, limit.bound, 10)}"


def _estimate_text(judged: Verdict) -> str:
    """With enough digits to tell it from the bound; empty if there is none."""
    value, bound, digits = judged.value, judged.limit.bound, 3
    while digits < 10 and value != bound and f"{value:.{digits}g}" == f"{bound:.{digits}g}":
        digits += 1
    return "" if math.isnan(value) else _amount(judged.limit.metric, value, digits)


def result_text(judged: Verdict, wording: Wording) -> str:
    """Words the result that a limit was held against, as in "the error rate is 8.4%"."""
    if not (estimate := _estimate_text(judged)):
        return judged.reason
    if judged.limit.is_blueprint:
        return f"{estimate} of its tests meet the blueprint"
    return f"the {name_of(judged.limit.metric, wording)} is {estimate}"


def verdict_table(verdicts: Iterable[tuple[str, Verdict]], wording: Wording) -> list[Table]:
    """Sets each limit beside its estimate and its verdict; empty without limits.

    Each verdict comes with the cut and population that it is for, if there are several.
    """
    rows, has_one_draw, is_by_cap = [], False, False
    for within, judged in (pair for pair in verdicts if pair[1].applies):
        limit, estimate = judged.limit, _estimate_text(judged)
        has_one_draw |= ONE_DRAW in judged.reason
        is_by_cap |= judged.is_met and limit.excess(judged.value) > 0
        rows.append(
            {
                "where": ", ".join(filter(None, [within, limit.scenario])),
                "limit": limit_text(limit, wording),
                "estimate": f"{estimate} comply" if estimate and limit.is_blueprint else estimate,
                "verdict": VERDICTS[judged.status],
            }
        )
    caption = "A limit counts as met or missed only by more than sampling error."
    if is_by_cap:
        caption += (
            " Exposure is held by a calibrated cap, and luck lifts the highest of many counts above it."
        )
    if has_one_draw:
        caption += " One random draw of a departure leaves any limit in doubt; give bank.draw several levels."
    is_amiss = [row["verdict"] == VERDICTS[Status.BROKEN] for row in rows]
    table = Table("limits", caption, pd.DataFrame(rows), len(rows), labels=1, by="where", is_amiss=is_amiss)
    return [table] if rows else []
