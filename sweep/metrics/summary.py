"""The columns of `summary`. Schemas, `precision`, the answers, the report and the manual read these."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sweep.metrics import formulas
from sweep.metrics.cap import cap_statuses, caps_met
from sweep.metrics.column import Denominator, Errors, Metric, Prerequisite
from sweep.metrics.expected import WeightedSum
from sweep.metrics.premises import Premises
from sweep.metrics.statistics import MIN_BAND, MIN_BAND_SHARE
from sweep.metrics.subgroups import Metrics, split_name

EVERYONE = Denominator("all simulees", lambda row: 1)
MASTERS = Denominator("those truly at or above the cut", lambda row: row["base_rate"])
NON_MASTERS = Denominator("those truly below the cut", lambda row: 1 - row["base_rate"])
P_WRONG = Prerequisite(
    "thetas drawn from a distribution, and also under elr-true or reality.testlet_sd",
    lambda condition: condition.has_p_wrong,
)
RETAKES = Prerequisite("two attempts or more", lambda condition: condition.attempts > 1)
LEAK = Prerequisite("a leak", lambda condition: condition.has_leak)
AUDIT = Prerequisite("a blueprint or sets", lambda condition: condition.blueprint is not None)
TIMING = Prerequisite("[timing]", lambda condition: condition.timing is not None)
SUBGROUPS = Prerequisite("subgroups", lambda condition: bool(condition.subgroups))
SETS = Prerequisite("sets", lambda condition: condition.has_sets)


def _length_reach(premises: Premises, row: Any) -> float:
    return 0 if premises.has_fixed_length else premises.max_items


def _kappa_errors(row: Any, kappa: float) -> Errors:
    """With several cuts the classes' shares are not in the row, and are taken to be even."""
    by_chance = 2 * row["base_rate"] * (1 - row["base_rate"])
    by_chance = by_chance if by_chance > 0 else 0.5
    return Errors((1 - kappa) * by_chance, -1 / by_chance)


def _loss_errors(penalty: int) -> Callable[[Any, float], Errors]:
    return lambda row, loss: Errors((loss - row["mean_length"]) / penalty, penalty)


def _smallest_share(premises: Premises, row: Any) -> float:
    return float(np.nan_to_num([row[f"share[{part.name}]"] for part in premises.subgroups]).min(initial=1))


_COUNTED = (
    Metric("n", "The number of simulees.", "count", formula=lambda s: s.n, has_error=False),
    Metric(
        "mean_length",
        "The mean number of items given.",
        formula=lambda s: s.mean("length", "length_squared"),
        reach=_length_reach,
        better="lower",
        also_in=("conditional", "subgroups"),
    ),
    Metric(
        "sd_length",
        "The standard deviation of the number of items given.",
        formula=lambda s: s.sd_length(),
        reach=lambda premises, _: 0 if premises.has_fixed_length else math.nan,
        takes_precision=False,
        also_in=("subgroups",),
    ),
    Metric(
        "error_rate",
        "The share of simulees who were put in the wrong class.",
        formula=lambda s: s.share(s.is_wrong),
        share_of=EVERYONE,
        better="lower",
        also_in=("conditional", "by_cut", "subgroups"),
    ),
    Metric(
        "false_positive_share",
        "The share of simulees who passed and should have failed.",
        formula=lambda s: s.share(s.passed & ~s.is_master),
        share_of=EVERYONE,
        better="lower",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "false_negative_share",
        "The share of simulees who failed and should have passed.",
        formula=lambda s: s.share(~s.passed & s.is_master),
        share_of=EVERYONE,
        better="lower",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "false_pass_rate",
        "The share of non-masters who passed.",
        formula=lambda s: s.share(s.passed, among=~s.is_master),
        share_of=NON_MASTERS,
        better="lower",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "false_fail_rate",
        "The share of masters who failed.",
        formula=lambda s: s.share(~s.passed, among=s.is_master),
        share_of=MASTERS,
        better="lower",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "base_rate",
        "The share of simulees who are masters.",
        formula=lambda s: s.share(s.is_master),
        share_of=EVERYONE,
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
        takes_precision=False,
    ),
    Metric(
        "pass_rate",
        "The share of simulees who passed.",
        formula=lambda s: s.share(s.passed),
        share_of=EVERYONE,
        needs_one_cut=True,
        also_in=("conditional", "by_cut", "subgroups"),
    ),
    Metric(
        "sensitivity",
        "The share of masters who passed.",
        formula=lambda s: s.share(s.passed, among=s.is_master),
        share_of=MASTERS,
        better="higher",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "specificity",
        "The share of non-masters who failed.",
        formula=lambda s: s.share(~s.passed, among=~s.is_master),
        share_of=NON_MASTERS,
        better="higher",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "ppv",
        "The positive predictive value: the share of passes that were right.",
        formula=lambda s: s.share(s.is_master, among=s.passed),
        share_of=Denominator("those who pass", lambda row: row["pass_rate"]),
        better="higher",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "npv",
        "The negative predictive value: the share of fails that were right.",
        formula=lambda s: s.share(~s.is_master, among=~s.passed),
        share_of=Denominator("those who fail", lambda row: 1 - row["pass_rate"]),
        better="higher",
        needs_one_cut=True,
        also_in=("by_cut", "subgroups"),
    ),
    Metric(
        "kappa",
        "Cohen's kappa between the decision and the true class.",
        formula=lambda s: s.kappa(),
        reach=lambda premises, _: 0,
        errors=_kappa_errors,
        possible=(-1, 1),
        better="higher",
    ),
    Metric(
        "consistency",
        "The share of simulees who get the same decision at two attempts with one theta.",
        formula=formulas.consistency,
        share_of=EVERYONE,
        better="higher",
        needs=RETAKES,
        also_in=("conditional",),
        is_in_rows=False,
    ),
    Metric(
        "consistency_kappa",
        "Cohen's kappa between the decisions at two attempts with one theta.",
        formula=formulas.consistency_kappa,
        reach=lambda premises, _: 0,
        errors=_kappa_errors,
        possible=(-1, 1),
        better="higher",
        needs=RETAKES,
        is_in_rows=False,
    ),
    Metric(
        "pass_rate_any",
        "The share of simulees who pass at some attempt.",
        formula=formulas.pass_rate_any,
        share_of=EVERYONE,
        needs_one_cut=True,
        needs=RETAKES,
        also_in=("conditional",),
        is_in_rows=False,
    ),
    Metric(
        "false_pass_rate_any",
        "The share of those who are never masters who pass at some attempt.",
        formula=formulas.false_pass_rate_any,
        share_of=NON_MASTERS._replace(text="those truly below the cut throughout"),
        better="lower",
        needs_one_cut=True,
        needs=RETAKES,
        is_in_rows=False,
    ),
    Metric(
        "leaked_items_seen",
        "The mean number of leaked items in a test, whether or not the simulee knows them.",
        formula=formulas.leaked_items_seen,
        reach=lambda premises, _: premises.max_items,
        possible=(0, math.inf),
        better="lower",
        needs=LEAK,
        is_in_rows=False,
    ),
    Metric(
        "forced_rate",
        "The share of tests that ended unsettled, at `max_items`, out of time or with no item left.",
        formula=lambda s: s.mean("forced", "forced"),
        share_of=EVERYONE,
        better="lower",
        also_in=("subgroups",),
    ),
    Metric(
        "discordant_rate",
        "The share of simulees whose decision is not the class of their final estimate.",
        formula=lambda s: s.discordance(),
        share_of=EVERYONE,
        better="lower",
        is_in_rows=False,
    ),
    Metric(
        "loss_100",
        "`mean_length` plus 100 times `error_rate`.",
        formula=lambda s: s.loss(100),
        reach=_length_reach,
        errors=_loss_errors(100),
        possible=(1, math.inf),
        better="lower",
    ),
    Metric(
        "loss_500",
        "`mean_length` plus 500 times `error_rate`.",
        formula=lambda s: s.loss(500),
        reach=_length_reach,
        errors=_loss_errors(500),
        possible=(1, math.inf),
        better="lower",
    ),
    Metric(
        "bias",
        "The mean of the final estimate minus true theta.",
        formula=lambda s: s.mean("error", "error_squared"),
        better="nearer 0",
        also_in=("conditional", "subgroups"),
    ),
    Metric(
        "rmse",
        "The root mean square error of the final estimate of theta.",
        formula=lambda s: s.root_mean("error_squared", "error_fourth"),
        better="lower",
        also_in=("conditional", "subgroups"),
    ),
    Metric(
        "csem",
        "The conditional SEM: the SD of the final estimate's error, where theta is at the cut.",
        formula=lambda s: s.csem(),
        possible=(0, math.inf),
        better="lower",
        needs_one_cut=True,
        also_in=("by_cut",),
        is_in_rows=False,
        takes_precision=False,
    ),
    Metric(
        "reliability",
        "The squared correlation of the final estimate and true theta.",
        formula=lambda s: s.reliability(),
        possible=(0, 1),
        better="higher",
        takes_precision=False,
    ),
    Metric(
        "mean_se",
        "The mean standard error of the final estimate.",
        formula=lambda s: s.mean("theta_se", "theta_se_squared"),
        possible=(0, math.inf),
        better="lower",
        also_in=("conditional", "subgroups"),
    ),
    Metric(
        "coverage",
        "The share of simulees whose true theta lies within 1.96 standard errors of their estimate.",
        formula=lambda s: s.coverage(),
        share_of=EVERYONE,
        also_in=("subgroups",),
    ),
    Metric(
        "mean_minutes",
        "The mean time that a test took, in minutes.",
        formula=lambda s: s.mean("minutes", "minutes_squared"),
        possible=(0, math.inf),
        better="lower",
        needs=TIMING,
        also_in=("subgroups",),
    ),
    Metric(
        "timeout_rate",
        "The share of simulees who ran out of time.",
        formula=lambda s: s.mean("timed_out", "timed_out"),
        share_of=EVERYONE,
        better="lower",
        needs=TIMING,
        also_in=("conditional", "subgroups"),
    ),
    Metric(
        "lowest_impact_ratio",
        "The lowest pass rate of any subgroup, over the highest.",
        formula=lambda s: s.lowest_impact_ratio(),
        reach=lambda premises, _: 1,
        possible=(0, 1),
        better="higher",
        needs_one_cut=True,
        needs=SUBGROUPS,
        is_in_rows=False,
        part=_smallest_share,
    ),
    Metric(
        "at_bound_rate",
        "The share of final estimates at an end of their range.",
        formula=lambda s: s.mean("at_bound", "at_bound"),
        is_in_rows=False,
        share_of=EVERYONE,
        better="lower",
        takes_precision=False,
    ),
    Metric(
        "max_exposure",
        "The share of simulees who saw the most used item.",
        formula=lambda s: s.max_exposure(),
        is_in_rows=False,
        share_of=EVERYONE,
        better="lower",
        also_in=("conditional", "subgroups"),
        takes_precision=False,
    ),
    Metric(
        "max_conditional_exposure",
        "The highest share of the simulees in one band of true theta who saw the same item.",
        formula=lambda s: s.max_conditional_exposure(),
        is_in_rows=False,
        share_of=Denominator(
            "the simulees in a band of theta", lambda row: min(1, max(MIN_BAND / row["n"], MIN_BAND_SHARE))
        ),
        better="lower",
        takes_precision=False,
    ),
    Metric(
        "blueprint_met_rate",
        "The share of tests that met every rule of the blueprint.",
        formula=formulas.met_rate,
        share_of=EVERYONE,
        better="higher",
        needs=AUDIT,
        is_in_rows=False,
    ),
    Metric(
        "blueprint_met_in_time_rate",
        "The share that met every rule, of the tests that did not run out of time.",
        formula=formulas.met_in_time_rate,
        share_of=Denominator(
            "the tests that end in time", lambda row: 1 - np.nan_to_num(row["timeout_rate"])
        ),
        better="higher",
        needs=AUDIT,
        is_in_rows=False,
        takes_precision=False,
    ),
    Metric(
        "mean_sets",
        "The mean number of sets that a test drew on.",
        formula=formulas.mean_sets,
        reach=lambda premises, _: premises.max_items,
        possible=(0, math.inf),
        needs=SETS,
        is_in_rows=False,
    ),
    Metric(
        "max_set_exposure",
        "The share of simulees who saw the most used set.",
        formula=formulas.max_set_exposure,
        share_of=EVERYONE,
        better="lower",
        needs=SETS,
        is_in_rows=False,
        takes_precision=False,
    ),
    Metric(
        "precision_met",
        "With a `precision`, whether it was reached within `max_n`.",
        "flag",
        formula=lambda s: [condition.precision_met for condition in s.conditions],
        has_error=False,
    ),
    Metric(
        "cap_met",
        "Under Sympson-Hetter control, whether the cap is known to hold for every item and set.",
        "flag",
        formula=caps_met,
        has_error=False,
    ),
    Metric(
        "cap_status",
        "Under that control: `holds`; or else `missed` or `in doubt`, with a colon and the cause.",
        "text",
        formula=cap_statuses,
        has_error=False,
    ),
    Metric(
        "utilization",
        "The share of items that were given to at least one simulee.",
        formula=formulas.utilization,
        has_error=False,
        share_of=Denominator("the bank's items"),
        better="higher",
    ),
    Metric(
        "overlap",
        "The test overlap rate: the share of a test's items that another simulee also gets, on average.",
        formula=formulas.overlap,
        has_error=False,
        share_of=Denominator("the mean test length"),
        better="lower",
    ),
)

_EXPECTED_SUMS: dict[str, WeightedSum] = {
    "mean_length": lambda mean: mean.length,
    "error_rate": lambda mean: mean.errors,
    "false_positive_share": lambda mean: mean.false_positives,
    "false_negative_share": lambda mean: mean.false_negatives,
    "false_pass_rate": lambda mean: mean.false_positives / mean.non_masters,
    "false_fail_rate": lambda mean: mean.false_negatives / mean.masters,
    "pass_rate": lambda mean: mean.base_rate * mean.everyone + mean.false_positives - mean.false_negatives,
    "sensitivity": lambda mean: mean.everyone - mean.false_negatives / mean.masters,
    "specificity": lambda mean: mean.everyone - mean.false_positives / mean.non_masters,
    "loss_100": lambda mean: mean.length + 100 * mean.errors,
    "loss_500": lambda mean: mean.length + 500 * mean.errors,
}


def _expected(counted: Metric) -> Metric:
    """The column that estimates this one by regression on the controls."""
    weighted_sum, highest = _EXPECTED_SUMS[counted.name], 1 if counted.share_of else math.inf
    return replace(
        counted,
        name=f"expected_{counted.name}",
        meaning=f"`{counted.name}`, with far less sampling error.",
        formula=lambda s: s.expected(weighted_sum, highest),
        weighted_sum=weighted_sum,
        sharpens=counted.name,
        needs=P_WRONG,
        also_in=tuple(table for table in counted.also_in if table != "conditional"),
    )


_LAST_RATE = [metric.name for metric in _COUNTED].index("false_fail_rate") + 1
SUMMARY = (
    *_COUNTED[:_LAST_RATE],
    *(_expected(metric) for metric in _COUNTED if metric.name in _EXPECTED_SUMS),
    *_COUNTED[_LAST_RATE:],
)


# The columns that can be averaged, compared and given a limit.
METRICS = Metrics(SUMMARY)
PRECISION_METRICS = {
    name: metric for name, metric in METRICS.items() if metric.has_error and metric.takes_precision
}
CONDITIONAL = (
    *(metric for metric in SUMMARY if "conditional" in metric.also_in),
    replace(METRICS["csem"], meaning="The SD of the final estimate's error in the bin.", needs_one_cut=False),
)
BY_CUT = tuple(metric for metric in SUMMARY if "by_cut" in metric.also_in)
EXPECTED = {metric.sharpens: metric.name for metric in SUMMARY if metric.sharpens}  # by the counted column


def twin_of(name: str) -> str | None:
    """The `expected_` column that sharpens this one, also for one subgroup; None if there is none."""
    return f"expected_{name}" if split_name(name)[0] in EXPECTED else None


AGREEMENT = (
    "True classes are unknown here. An error is a disagreement with the class that the full bank gives, so "
    "these results speak of agreement, not accuracy."
)
# A departure from the model can move these two apart, and leave the error rate as it was.
CLASS_RATES = ("false_pass_rate", "false_fail_rate")
