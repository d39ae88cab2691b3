"""What was run, in sentences fit for a methods section."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from cct.methods.combination import METHODS
from sweep.analysis.designs import ResultsByDesign
from sweep.metrics.settings import value_text
from sweep.reporting.blocks import Block, Section, Table
from sweep.store.runs import FactorRecord
from sweep.text.quantities import MAX_LISTED, counted, listed

WORDS = {
    "theta": "true theta",
    "full-bank": "the N(0, 1) EAP of all of an examinee's answers",
    "likelihood-ratio": "the decision limit nearer to their log-likelihood ratio",
    "estimate": "their final estimate",
    "enforce": "kept to the blueprint or sets",
    "audit": "only checked against the blueprint or sets",
    "common": "A simulee's answer to an item had the same random draw in every condition with that bank.",
    "independent": "Answers were drawn anew in each condition.",
}
PARAMETERS = ("bank_a", "bank_b", "bank_c", "bank_upper", "bank_steps")
UNSAID = {
    ("exposure", "none"),
    ("min_items", "1"),
    ("start_items", "1"),
    ("reserve_items", "0"),
    ("pretest_items", "0"),
    ("reality_careless", "0"),
    ("reality_testlet_sd", "0"),
    ("panels", "1"),
    ("simulees_attempts", "1"),
    ("simulees_retake_gain", "0"),
}
OUT_OF_TIME = {
    "estimate": "is classified by its estimate, or in the lowest class if it is still short of min_items",
    "wrong": "goes on with wrong answers",
}
# A sentence is said where its first setting applies; a part in [brackets] likewise.
DEPARTURES = (
    "Where answers came from other parameters than the test's, those were read from {reality_file}.",
    "Where items had drifted, {reality_b_error} was added to their true locations.",
    "Where the test used estimates, each item was calibrated on {reality_calibration_n} examinees.",
    "Any leaked items were chosen as {reality_leak_items}[, at a share of {reality_leak_share}].",
    "A simulee knew them with probability {reality_leak_examinees}, and then gave the top response with "
    "probability {reality_leak_correct}.",
    "The share of answers given at random was {reality_careless}.",
    "Each simulee's theta shifted from set to set, with an SD of {reality_testlet_sd}.",
    "Each simulee made {simulees_attempts} attempts[, gaining {simulees_retake_gain} in theta after each]"
    "[, with repeated items {repeat_items}]. Results describe the first, unless they are about retakes.",
)
TIMING = (
    "Response times were lognormal, with median seconds {timing_seconds} and an SD of log time "
    "{timing_item_sd}.",
    "Simulees' speeds had an SD of {timing_speed_sd}, and a correlation with theta of "
    "{timing_speed_correlation}.",
)
PARAGRAPHS = (
    (
        "Each condition tested {n} simulees[ with true theta from {simulees_theta}][ from {simulees_file}].",
        "That number grew, up to {simulees_max_n}, until the standard errors reached {simulees_precision}.",
        "True classes came from {simulees_truth}.",
        "Banks held {bank_size} items[ sampled at random ({bank_sample})][, read from {bank_file}]"
        "[, under the {bank_model} model][, with scaling constant D = {bank_scaling}].",
        "Generated items had locations {bank_b}[, slopes {bank_a}][, lower asymptotes {bank_c}]"
        "[, upper asymptotes {bank_upper}][, {bank_categories} categories][, step offsets {bank_steps}].",
        "Their content areas had the shares {bank_areas}.",
    ),
    (
        "Items were selected by {selector}[, from a starting estimate of {start_theta}].",
        "The first {start_items} items were selected at that estimate.",
        "Tests began with the items {first_items}.",
        "For a-stratified selection, the bank was split into {strata} strata by slope.",
        "Multistage tests were routed by the {route_by}[, at cuts of {route_cuts}].",
        "Assembled panels had {stages} modules in their stages[, and {panels} were given in parallel].",
        "Hybrid selectors switched to elr once the standard error fell below {switch_se}.",
        "Theta was estimated by {estimator}[, between {theta_min}][ and {theta_max}][, with the "
        "prior {prior}].",
        "Tests were stopped by {stop}[, at a cut of {cut}][, with the cuts {cuts} in one test][, "
        "with an indifference region of ±{delta}]"
        "[, alpha = {alpha}][ and beta = {beta}].",
        "The confidence level was {confidence}.",
        "The optimal rule took a wrong decision to be worth {error_cost} items.",
        "The target standard error was {target_se}.",
        "Where tests were curtailed, they stopped once the decision would stand with probability {curtail}.",
        "Where content was balanced, the targets were {content}.",
        "Tests were {blueprint_mode}, where they had any"
        "[, with {blueprint_counts} counts][, with the sets that {set_column} names].",
        "Tests had at most {max_items}[ and at least {min_items}] items.",
        "Of those, {pretest_items} were unscored pretest items.",
        "Tests that ended unsettled were classified by {forced_decision}.",
        "The exposure control was {exposure}[, with groups of {group_size} items][, with a "
        "Sympson-Hetter cap of "
        "{exposure_cap}][ and {reserve_items} reserved items][, calibrated on {calibration_theta}].",
    ),
    (*TIMING, "The time limit was {time_limit} minutes, and a test that runs out of time {out_of_time}."),
    DEPARTURES,
)


def methods_section(designs: ResultsByDesign, more: str = "") -> Section:
    """Makes the section "What was run": the study's settings in prose, with `more`, and its factors."""
    results, record = designs.results, designs.results.record
    summary = results.summary
    values = values_in_words(summary)
    crossed = [
        f"{name} ({len(levels)} levels)" for name, levels in results.factors.items() if len(levels) > 1
    ]
    left_out = math.prod(map(len, results.factors.values())) - int((designs.members >= 0).sum())
    opening = (
        f"We simulated {counted(len(summary), 'condition')} with cct-sweep "
        f"{record.versions['cct-sweep']} (seed {record.seed})"
        + (f", crossing {listed(crossed, 'and')}." if crossed else ".")
        + (f" That leaves out {counted(left_out, 'excluded or unfinished cell')}." if left_out > 0 else "")
    )
    paragraphs = [paragraph(sentences, values) for sentences in PARAGRAPHS]
    answers = " ".join(
        WORDS[kind]
        for kind in summary["simulees_responses"].unique()
        if summary["simulees_responses"].nunique() == 1
    )
    if results.has_recorded_answers:
        answers = "Answers were not simulated: the examinees' recorded answers were replayed."
    blocks: list[Block] = [
        f"{opening} {paragraphs[0]} {answers if len(summary) > 1 or results.has_recorded_answers else ''}",
        *filter(None, [*paragraphs[1:], more]),
        f"Intervals are 95% intervals. {designs.error_source}"
        + (f" {designs.on_expected}" if designs.on_expected else ""),
    ]
    if factors := [_factor_row(factor) for factor in record.factors]:
        blocks.append(Table("factors", "The factors and their levels.", pd.DataFrame(factors)))
    return Section("What was run", blocks)


def provenance_section(designs: ResultsByDesign, **more: str) -> Section:
    """Makes the section on the latest run's seed, times, machine and versions. `more` adds rows to it."""
    record = designs.results.record
    facts = {
        name: getattr(record, name)
        for name in ("name", "seed", "started", "ended", "host", "platform", "executor")
    }
    facts |= {"overrides": "; ".join(designs.results.overrides), **more}
    facts |= {"results version": record.results_version, **record.versions}
    rows = [(name, str(value)) for name, value in facts.items() if value not in (None, "")]
    table = Table("provenance", "The latest run.", pd.DataFrame(rows, columns=["fact", "value"]))
    files = pd.DataFrame(record.files.items(), columns=["file", "SHA-256"])
    inputs = Table("inputs", "The checksum of each data file, as the latest run found it.", files)
    return Section("Provenance", [table, inputs] if record.files else [table])


def values_in_words(summary: pd.DataFrame) -> dict[str, str]:
    """Words the values of each column of `summary` that some row has, and that is worth a mention."""
    names = (name for name in summary.columns if summary[name].notna().any() and "_mcse" not in name)
    return {name: text for name in names if (name, text := in_words(summary[name])) not in UNSAID}


def paragraph(sentences: Iterable[str], values: dict[str, str]) -> str:
    """Fills in the sentences' {settings} from `values`, and joins the sentences.

    A sentence, or a part in [brackets], is left out if one of its settings is not in `values`.
    """
    return " ".join(filter(None, (_filled(text, values) for text in sentences)))


def in_words(column: "pd.Series[Any]") -> str:
    """Words a column's distinct values for a sentence, as "20, 40 or 60". Methods are described."""
    values = column.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(column):
        return listed(
            f"{value:,}" if isinstance(value, int) else value_text(value) for value in sorted(values)
        )
    if column.name in ("cuts", "content", "bank_areas", "first_items", "route_cuts"):
        values = [f"({value})" for value in values]
    if column.name == "out_of_time":
        return listed(OUT_OF_TIME[value] for value in values)
    if column.name in ("timing_seconds", "timing_item_sd"):
        return listed(f"of {value}" if value[0].isdigit() else f"from {value}" for value in values)
    if column.name in PARAMETERS:
        return listed(f"from {value}" if "(" in value else f"of {value}" for value in values)
    if (kind := str(column.name)) in METHODS:
        return listed(_method_words(kind, name) for name in values)
    is_word = column.name in ("forced_decision", "simulees_truth", "blueprint_mode")
    return listed(WORDS.get(value, value) if is_word else str(value) for value in values)


def _method_words(kind: str, name: str) -> str:
    """Selectors and exposure controls go by their names in the figures, so those are given too."""
    if (method := METHODS[kind].get(name)) is None or name == "none":
        return name
    return f"{name} ({method.help})" if kind in ("selector", "exposure") else method.help


def _filled(text: str, values: dict[str, str]) -> str:
    def is_known(part: str) -> bool:
        return all(name in values for name in re.findall(r"{(\w+)}", part))

    kept = re.sub(r"\[(.*?)\]", lambda part: part[1] if is_known(part[1]) else "", text)
    return kept.format_map(values) if is_known(kept) else ""


def _factor_row(factor: FactorRecord) -> dict[str, str]:
    levels = []
    for label, values in zip(factor.levels, factor.values, strict=True):
        said = [
            value_text(value) if len(factor.settings) == 1 else f"{key} = {value_text(value)}"
            for key, value in values.items()
        ]
        levels.append(label if said == [label] else f"{label}: {', '.join(said)}")
    shown = levels if len(levels) <= MAX_LISTED else [*levels[: MAX_LISTED - 1], "...", levels[-1]]
    return {"factor": factor.name, "levels": "; ".join(shown)}
