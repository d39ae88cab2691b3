"""One design's page, for a technical report: the design in words, its accuracy and its test lengths.

The section on its subgroups is in `subgroups`, and those on its items in `design_items`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cct.methods.selectors import BEST
from sweep.analysis import conditional
from sweep.analysis.choosing import WITHDRAWN_TEXT
from sweep.analysis.consistency import consistency_of_neighbours
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.lookup import Chosen
from sweep.analysis.sampling import Estimate
from sweep.analysis.verdicts import Status, Verdict
from sweep.metrics.summary import CLASS_RATES
from sweep.reporting import design_items, figures, findings, subgroups
from sweep.reporting.blocks import Answer, Block, Chart, Points, Section, Table
from sweep.reporting.drawing import series_chart
from sweep.reporting.methods import (
    DEPARTURES,
    TIMING,
    paragraph,
    provenance_section,
    values_in_words,
)
from sweep.reporting.notices import care_section, cautions
from sweep.reporting.page import write_page
from sweep.reporting.sections import DATA, LENGTH, error_title, theta_words
from sweep.reporting.words import COUNT_BESIDE, meaning, percent, verdict_table
from sweep.store.report_files import ReportFiles, design_page
from sweep.store.storage import Location
from sweep.text.quantities import counted

ACCURACY = (
    *("error_rate", "sensitivity", "specificity", *CLASS_RATES, "pass_rate", "base_rate", "ppv", "npv"),
    *("kappa", "consistency"),
    *("consistency_kappa", "pass_rate_any", "false_pass_rate_any", "forced_rate", "discordant_rate", "rmse"),
)
PRECISION = ("reliability", "csem", "mean_se", "coverage")
TIME = ("mean_minutes", "timeout_rate")
UNDER_DEPARTURES = ("mean_length", "error_rate", *CLASS_RATES)
PERCENTILES = (5, 25, 50, 75, 95)
# The design in words, as templates for `paragraph`.
PARAGRAPHS = (
    (
        "The test puts each candidate into one of {classes}, with {cuts_text}.",
        "The indifference region reaches ±{delta} round a cut.",
        "The bank has {bank_size} items[, read from {bank_file}][, with the scaling constant D = "
        "{bank_scaling}].",
        "They follow the {bank_model} model.",
        "They were generated with locations {bank_b}[ and slopes {bank_a}].",
        "A test has at most {max_items}[ and at least {min_items}] items.",
        "Of those, {pretest_items} are unscored pretest items.",
    ),
    (
        "The selector is {selector}[, from a starting estimate of {start_theta}].",
        "The form is {form}.",
        "The bank is split into {strata} strata by slope.",
        "The panel is {panel}[, with {stages} modules in its stages].",
        "There are {panels} parallel panels, and each candidate gets one at random.",
        "Every test begins with the items {first_items}.",
        "The first {start_items} items are selected at the starting estimate.",
        "It switches to elr once the standard error is below {switch_se}.",
        "Candidates are routed by their {route_by}[, at cuts of {route_cuts}].",
        "Content is balanced, with the targets {content}.",
        "Tests are {blueprint_mode}[, with {blueprint_counts} counts][, with the sets that {set_column} "
        "names].",
        "The exposure control is {exposure}[, with groups of {group_size} items][, with a cap of "
        "{exposure_cap}][ and {reserve_items} reserved items][, calibrated on {calibration_theta}].",
    ),
    (
        "Theta is estimated by {estimator}, between {theta_min} and {theta_max}[, with the prior {prior}].",
        "Tests were stopped by {stop}[, with alpha = {alpha} and beta = "
        "{beta}][, at a confidence of {confidence}][, at a standard error of {target_se}]"
        "[, where a wrong decision costs as much as {error_cost} items].",
        "It is curtailed once its decision would stand with probability {curtail}.",
        "Candidates whose tests end unsettled are classified by {forced_decision}.",
        "The time limit is {time_limit} minutes, and a test that runs out of time {out_of_time}.",
    ),
    (
        "The results below come from {n} simulees[ with true theta from {simulees_theta}][ from "
        "{simulees_file}][, in each of {draws} independent draws].",
        "Their true classes came from {simulees_truth}.",
        *TIMING,
        *DEPARTURES,
    ),
)


def write_design_page(designs: ResultsByDesign, chosen: Chosen, require: Sequence[str]) -> Location:
    """Writes one design's page with its figures and tables, and returns its path.

    The design is judged against the limits in `require`, or else those that it was tuned to.
    """
    limits, page = designs.limits(require), design_page(chosen.condition)
    ReportFiles(designs.results.run.store.storage).check_free([page])
    label = designs.label(chosen.design, designs.factors)
    title = designs.results.name + (f": {label}" if label else "")
    return write_page(designs, page, title, sections_of(designs, chosen, limits), is_large=False)


def sections_of(designs: ResultsByDesign, chosen: Chosen, limits: Sequence[Limit]) -> Iterator[Section]:
    """Yields the page's sections."""
    design = chosen.design
    verdicts = [verdict for verdict in designs.verdicts(design, limits, chosen.tail) if verdict.applies]
    answer = _on_limits(designs, design, verdicts) + findings.scenario_outcome(designs, design, verdicts)
    if len(designs.in_scenarios(design)) == 1:
        answer += _on_classes(designs, design)
    else:
        shown = (name for name, other in designs.scenarios(design).items() if other == design)
        answer += "".join(f" The figures and the folded tables are of the scenario {name}." for name in shown)
    curves = list(_by_theta(designs, design))
    yield Section(
        "The answer",
        [
            Answer([*([WITHDRAWN_TEXT] if designs.results.record.is_withdrawn else []), answer]),
            *curves[:1],
            *verdict_table((("", verdict) for verdict in verdicts), designs.wording),
        ],
        is_open=True,
    )
    yield care_section(designs, cautions(designs), design)
    yield Section("The design", list(design_in_words(designs, design)))
    yield Section("The verdicts in full", [Points(list(map(str, verdicts)))] if verdicts else [])
    yield Section("Accuracy and consistency", list(_accuracy(designs, design)))
    yield Section("Results by theta", curves)
    yield Section("Precision of scores", list(_precision(designs, design)))
    yield Section("Test length", list(_lengths(designs, design)))
    yield Section("Time", list(_time(designs, design)))
    yield Section("Subgroups", list(subgroups.design_blocks(designs, design)))
    yield Section("Attempts", list(_attempts(designs, design)))
    yield Section("If the model is wrong", list(_departures(designs, design)))
    yield from design_items.sections(designs, chosen, limits)
    yield provenance_section(designs, condition=chosen.condition)


def _on_limits(designs: ResultsByDesign, design: int, verdicts: Sequence[Verdict]) -> str:
    if not verdicts:
        return ""
    if all(verdict.is_met for verdict in verdicts):
        caveat = findings.under_departures(designs, design, [verdict.limit for verdict in verdicts])
        return f"This design meets every limit beyond doubt.{caveat} "
    is_broken = any(verdict.status is Status.BROKEN for verdict in verdicts)
    return (
        "This design does not meet every limit. "
        if is_broken
        else "A limit is still in doubt for this design. "
    )


def _on_classes(designs: ResultsByDesign, design: int) -> str:
    found, cleared = (designs.means(name)[design] for name in ("sensitivity", "specificity"))
    if math.isnan(found + cleared):
        return ""
    low, high = designs.wording.classes if len(designs.wording.classes) == 2 else ("non-masters", "masters")
    return (
        f" It rightly classifies {percent(found)} of those who are truly {high} (its sensitivity), and "
        f"{percent(cleared)} of those who are truly {low} (its specificity)."
    )


def design_in_words(designs: ResultsByDesign, design: int) -> list[str]:
    """Describes a design in four paragraphs: the test, item selection, stopping, and the simulees."""
    wording, cuts = designs.wording, designs.cuts[design]
    values = values_in_words(designs.settings.iloc[[design]])
    names, places = wording.class_names(len(cuts)), ", ".join(map(wording.theta_text, cuts))
    named = f"the classes {', '.join(names[:-1])} and {names[-1]}"
    values["classes"] = named if len(cuts) == 1 or names == wording.classes else f"{len(names)} classes"
    if "form" in values:
        is_best = values["form"] == BEST
        values["form"] = "the one with the most information at the cut" if is_best else values["form"]
    if "panel" in values:
        is_best = values["panel"] == BEST
        values["panel"] = "assembled for the population" if is_best else f"read from {values['panel']}"
    values["cuts_text"] = f"the cut{'s' if len(cuts) > 1 else ''} at theta = {places}"
    values |= {"draws": str(designs.draws)} if designs.draws > 1 else {}
    texts = [paragraph(sentences, values) for sentences in PARAGRAPHS]
    if designs.results.has_recorded_answers:
        texts[-1] += " Their recorded answers were replayed."
    record = designs.results.conditions[designs.condition_of(design)]
    texts[-1] = f"{texts[-1]} {subgroups.in_words([record])}".rstrip()
    return texts


def _own_rows(designs: ResultsByDesign, design: int, table: str) -> pd.DataFrame:
    """Of all its draws."""
    rows: pd.DataFrame = designs.results.arrow(table, designs.conditions_of(design)).to_pandas()
    return rows


def _with_intervals(designs: ResultsByDesign, estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "result": name,
            "meaning": meaning(name, designs.wording),
            "estimate": estimate.value,
            "95% from": estimate.low,
            "to": estimate.high,
        }
        for name, estimate in estimates.items()
        if not math.isnan(estimate.value)
    )


def _accuracy(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    estimates, note = {name: designs.mean([design], name) for name in ACCURACY}, ""
    if math.isnan(estimates["consistency"].value):
        estimates["consistency"] = by_neighbours = consistency_of_neighbours(designs, design)
        note = (
            " For its consistency, run the study with simulees.attempts = 2, on simulated answers."
            if math.isnan(by_neighbours.value)
            else " Simulees made one attempt, so consistency compares pairs of them with neighbouring "
            "thetas, and is in no table."
        )
    names = designs.wording.class_names(len(designs.cuts[design]))
    table, summary = _with_intervals(designs, estimates), _own_rows(designs, design, "summary")
    caption = (
        "Each result with its 95% interval. It is the column of that name in the table summary, "
        f"{_rows_text(designs, design)}."
    )
    if twins := [name for name in table["result"] if designs.sharpest(name) != name]:
        table["counted"] = table["result"].map(summary[twins].mean())
        caption += f" {COUNT_BESIDE}"
    yield Table("accuracy", caption + note, table, labels=1)
    yield " ".join(designs.notes)
    counts = _own_rows(designs, design, "confusion").pivot_table("count", "true_class", "decision", "sum")
    shares = (counts / counts.sum().sum()).set_axis([f"decided {name}" for name in names], axis=1)
    shares.insert(0, "true class", names)
    caption = (
        "The counted share of all simulees with each true class and decision, from the table confusion. "
        "The wrong ones add up to the counted error_rate."
    )
    yield Table("confusion", caption, shares)
    if len(names) > 2:
        columns = ["error_rate", *CLASS_RATES, "base_rate", "pass_rate", "csem"]
        by_cut = designs.rows_of("by_cut")
        by_cut = by_cut[by_cut["condition"].isin(designs.conditions_of(design))]
        by_cut = by_cut.groupby("cut", as_index=False)[columns].mean()
        by_cut["cut"] = by_cut["cut"].map(designs.wording.theta_text)
        yield Table("by-cut", "The rates at each cut, as if it were the only one.", by_cut)


def _rows_text(designs: ResultsByDesign, design: int) -> str:
    ids = designs.conditions_of(design)
    return (
        f"where condition is {ids[0]}" if len(ids) == 1 else f"averaged over the {len(ids)} draws of {ids[0]}"
    )


def _by_theta(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    titles = {"pass_rate": f"Share {designs.wording.passed}", "mean_length": LENGTH}
    titles["error_rate"] = error_title(designs).replace("all simulees", "simulees at theta")
    return _curves(designs, design, titles)


def _precision(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    if len(table := _with_intervals(designs, {name: designs.mean([design], name) for name in PRECISION})):
        caption = "How well the final estimate measures theta, on the theta scale, with 95% intervals."
        yield Table("precision", caption, table, labels=1)
        yield from _curves(designs, design, {"csem": "Conditional SEM (theta)"})


def _time(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    if len(table := _with_intervals(designs, {name: designs.mean([design], name) for name in TIME})):
        yield Table("time", "The time that tests took, with 95% intervals.", table, labels=1)
    if designs.means("timeout_rate")[design] > 0:
        yield from _curves(designs, design, {"timeout_rate": "Share who ran out of time"})


def _attempts(designs: ResultsByDesign, design: int) -> Iterator[Block]:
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


def _curves(designs: ResultsByDesign, design: int, titles: Mapping[str, str]) -> Iterator[Block]:
    rows, wording = conditional.by_theta(designs, list(titles)).query(f"design == {design}"), designs.wording
    options: dict[str, Any] = {"x": "theta", "color": None, "panel": None, "styles": {}}
    for metric, title in titles.items():
        frame = conditional.averaged(designs, rows, ["theta"], metric).dropna(subset="value")
        if len(frame):
            draw = partial(series_chart, frame, **options, y_title=title, marks={"": designs.cuts[design]})
            caption = f"{title}, by {theta_words(designs)}, with 95% intervals. A dashed line is a cut."
            name = f"theta-{metric}".replace("_", "-")
            yield Chart(name, caption, draw, theta_axis="x")
            yield Table(name, DATA, frame.assign(scale=wording.scale.of(frame["theta"])), max_rows=0)


def _lengths(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    counts = _own_rows(designs, design, "lengths").groupby("length")["count"].sum()
    shares, mean = counts / counts.sum(), designs.mean([design], "mean_length")
    if len(counts) == 1:
        yield f"Every test has {counted(int(counts.index[0]), 'item')}."
        return
    places = np.searchsorted(100 * counts.cumsum(), np.array(PERCENTILES) * counts.sum())
    *most, last = counts.index[places]
    yield (
        f"Tests have from {counts.index[0]} to {counts.index[-1]} items, with a mean of {mean.value:.2f}"
        + (f" (95% interval {mean.low:.2f} to {mean.high:.2f})" if mean.low < mean.high else "")
        + f". The 5th, 25th, 50th, 75th and 95th percentiles are {', '.join(map(str, most))} and {last}."
    )
    yield Chart(
        "lengths", "The share of simulees with each test length.", partial(figures.lengths_chart, shares)
    )
    yield Table("lengths", DATA, shares.rename("share").reset_index(), max_rows=0)


def _departures(designs: ResultsByDesign, design: int) -> Iterator[Block]:
    rows = []
    for other in designs.under_departures(design):
        row: dict[str, Any] = {"departure": designs.label(other, designs.departure_factors)}
        row |= {metric: designs.means(metric)[other] for metric in UNDER_DEPARTURES}
        for metric in UNDER_DEPARTURES:
            change = designs.average([[(other, 1.0), (design, -1.0)]], metric)
            row |= {
                f"{metric} change": change.value,
                f"{metric} change_se": change.se,
            }
        rows.append(row)
    if rows:
        caption = (
            "The same design at each of the study's other levels of reality. A change is from the "
            "results above, with its standard error in brackets."
        )
        yield Table("departures", caption, pd.DataFrame(rows).dropna(axis=1, how="all"))
