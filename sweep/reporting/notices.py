"""Plain warnings where a result needs care. Each names the designs concerned."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cct.arrays import Bools, Floats
from cct.methods.combination import selector_named
from cct.methods.method import Needs
from sweep.analysis.designs import SOME_LACK_EXPECTED, ResultsByDesign
from sweep.metrics.cap import HOLDS, cap_text
from sweep.metrics.summary import AGREEMENT
from sweep.reporting.blocks import Block, Section, Table
from sweep.text.quantities import counted

MOSTLY_FORCED = 0.5
MANY_AT_BOUND = 0.1
FEW_ERRORS = 10
NEAR_THE_CUT = 0.3
FAR_MORE = 1.5
NEARLY_EVERYONE = 0.9
MANY_DISCORDANT = 0.02
MANY_OUT_OF_TIME = 0.1
PASS_GAP = 0.05  # or, for a small class, a pass rate that makes it FAR_MORE times too large or too small


class Caution(NamedTuple):
    """A warning about some designs: a clause that says what is amiss, and how bad it is in each."""

    text: str
    details: dict[int, str]  # by design, worst first


def care_section(designs: ResultsByDesign, found: Sequence[Caution], design: int | None = None) -> Section:
    """Makes the section "Take care", with a row for each caution on the study, or on one of its designs."""
    total, every = len(designs.all_distinct), []
    rows = [(text, "all", "") for text in about_the_study(designs)] if design is None else []
    for text, details in found:
        concerned = designs.distinct(other for other in details if design in (None, other))
        labels = [(designs.label(other, designs.factors), details[other]) for other in concerned]
        every += [(text, label, detail) for label, detail in labels]
        for label, detail in labels[:1]:
            worst = f"{label}: {detail}" if design is None and total > 1 else detail
            rows.append((f"{text[0].upper()}{text[1:]}.", f"{len(labels):,} of {total:,}", worst))
    table = pd.DataFrame(rows, columns=["caution", "designs", "at worst"])
    if design is not None or total == 1:
        table = table.drop(columns="designs").rename(columns={"at worst": "here"})
    blocks: list[Block] = [Table("take-care", "", table, labels=1)] if rows else []
    if every and design is None and total > 1:
        frame = pd.DataFrame(every, columns=["caution", "design", "detail"])
        blocks.append(Table("cautions", "Every design that a caution concerns", frame, max_rows=0))
    return Section("Take care", blocks, is_open=True)


def about_the_study(designs: ResultsByDesign) -> Iterator[str]:
    """Yields the warnings that concern the whole study, such as that it is partial or unbalanced."""
    yield from designs.release_notes
    results = designs.results
    if not results.is_complete:
        failed = f", and {len(results.failures):,} failed (see sweep status)" if results.failures else ""
        planned = counted(results.planned, "condition")
        yield f"This report is partial: {len(results.summary):,} of {planned} finished{failed}."
    if results.is_agreement:
        yield AGREEMENT
    if designs.on_expected == SOME_LACK_EXPECTED:
        yield SOME_LACK_EXPECTED
    if designs.luck_factors:
        yield (
            f"The levels of {', '.join(designs.luck_factors)} are banks from one draw, and the intervals "
            "hold for these very banks. To show that a setting of the bank matters, give bank.draw several "
            "levels."
        )
    if not designs.is_balanced:
        yield (
            "Some combinations of levels are excluded or unfinished. The levels of a factor are averaged "
            "over the combinations that they all have; where they have none in common, over all of their "
            "own, which is no fair comparison."
        )


def cautions(designs: ResultsByDesign) -> list[Caution]:
    """Checks every design for results that need care, and gives each caution that concerns any."""
    means, highest, near = designs.means, designs.means("max_exposure"), _exposure_near_cuts(designs)
    chooses = [Needs.LISTED_ITEMS not in selector_named(name).needs for name in designs.settings["selector"]]
    wording = designs.wording
    passed, base, errors = (
        means("pass_rate"),
        means("base_rate"),
        means("error_rate") * means("n") * designs.samples,
    )
    broken, in_time = 1 - means("blueprint_met_rate"), means("blueprint_met_in_time_rate")

    def share(name: str, least: float) -> tuple[Bools, Floats, str]:
        return means(name) > least, means(name), "{:.0%} of simulees"

    checks: dict[str, tuple[Bools, Floats, str]] = {
        "some tests do not meet the blueprint": ((broken > 0) & (in_time != 1), broken, "{:.1%} of tests"),
        "some tests run out of time before they meet the blueprint": (
            (broken > 0) & (in_time == 1),
            broken,
            "{:.1%} of tests",
        ),
        "many simulees run out of time": share("timeout_rate", MANY_OUT_OF_TIME),
        f"the share {wording.passed} is far from the true share, so the test favours one decision": (
            _is_far(passed, base, means("pass_rate_mcse")),
            np.abs(passed - base),
            "{passed:.1%}, where the truth is {base:.1%}",
        ),
        "many decisions disagree with the final estimate, so a reported score would contradict them": share(
            "discordant_rate", MANY_DISCORDANT
        ),
        "most tests ended unsettled and were forced, so nominal error rates do not hold": share(
            "forced_rate", MOSTLY_FORCED
        ),
        "nearly everyone sees the same item": (
            (highest > NEARLY_EVERYONE) & chooses,
            highest,
            "item {item}, seen by {:.0%}",
        ),
        "simulees near the cut see some item far more often than the overall exposure rate suggests": (
            near > FAR_MORE * highest,
            near,
            "at least {:.0%} of them",
        ),
        "many final estimates are at a bound of the theta range, so bias and RMSE depend on it": share(
            "at_bound_rate", MANY_AT_BOUND
        ),
        "max_n was reached short of the precision that was asked for": (
            means("precision_met") < 1,
            means("n"),
            "n = {:,.0f}",
        ),
        f"fewer than {FEW_ERRORS} simulees were misclassified, so the error rate is known only roughly; "
        "more simulees would mend that": (errors < FEW_ERRORS, -errors, "about {errors:.0f} errors"),
    }
    items, found = _most_exposed(designs), []
    for text, (is_due, badness, detail) in checks.items():
        worst_first = sorted(np.flatnonzero(is_due).tolist(), key=lambda design: -badness[design])
        facts = (
            {
                "passed": passed[design],
                "base": base[design],
                "errors": errors[design] // 1,
                "item": items[design],
            }
            for design in worst_first
        )
        details = {
            design: detail.format(badness[design], **fields)
            for design, fields in zip(worst_first, facts, strict=True)
        }
        if details:
            found.append(Caution(text, details))
    return [*found, *_on_caps(designs)]


def _on_caps(designs: ResultsByDesign) -> Iterator[Caution]:
    """One for each cause."""
    statuses, found = designs.results.summary["cap_status"].to_numpy(), dict[str, dict[int, str]]()
    items, sets = designs.means("max_exposure"), designs.means("max_set_exposure")
    over_cap = np.flatnonzero(designs.means("cap_met") < 1).tolist()
    for design in sorted(over_cap, key=lambda design: -items[design]):
        detail = f"an item seen by {items[design]:.1%}"
        if not np.isnan(sets[design]):
            detail += f", and a set by {sets[design]:.1%}"
        if designs.settings.at[design, "exposure"] == "conditional-sympson-hetter":
            detail += (
                f"; in one band of theta, an item by {designs.means('max_conditional_exposure')[design]:.1%}"
            )
        draws = designs.members[design]
        for status in dict.fromkeys(statuses[draws[draws >= 0]]):
            if status != HOLDS:
                found.setdefault(cap_text(status), {})[design] = detail
    return (Caution(text, details) for text, details in found.items())


def _is_far(passed: Floats, base: Floats, error: Floats) -> Bools:
    is_rare = base < 0.5
    rare, put = np.where(is_rare, base, 1 - base), np.where(is_rare, passed, 1 - passed)
    gap = np.abs(passed - base)
    is_large = (gap > PASS_GAP) | (put > FAR_MORE * rare) | (rare > FAR_MORE * put)
    return np.asarray(is_large & (gap > 3 * error))


def _most_exposed(designs: ResultsByDesign) -> list[str]:
    """Each design's, in its first draw."""
    rates = designs.results.arrow("exposure", columns=["condition", "item", "rate"])
    high = rates.filter(rates["rate"].to_numpy() > NEARLY_EVERYONE / 2).to_pandas()
    items = high.sort_values("rate", ascending=False, kind="stable").groupby("condition")["item"].first()
    return [items.get(designs.condition_of(design), "") for design in range(len(designs))]


def _exposure_near_cuts(designs: ResultsByDesign) -> Floats:
    """By design: the highest exposure rate near a cut, less three standard errors."""
    ids = designs.results.summary["condition"]
    columns = ["condition", "theta_low", "theta_high", "n", "max_exposure"]
    bins = designs.results.arrow("conditional", columns=columns).to_pandas().query("n > 0")
    cuts = pd.DataFrame({"condition": ids, "cut": [designs.results.conditions[id].cuts for id in ids]})
    bins = bins.merge(cuts.explode("cut").astype({"cut": float}), on="condition")
    bins = bins[((bins["theta_low"] + bins["theta_high"]) / 2 - bins["cut"]).abs() <= NEAR_THE_CUT]
    surely = bins["max_exposure"] - 3 * np.sqrt(0.25 / bins["n"])
    by_row = ids.map(surely.groupby(bins["condition"]).max()).to_numpy(float)
    return (
        pd.DataFrame(np.where(designs.members >= 0, by_row[designs.members], np.nan)).mean(axis=1).to_numpy()
    )
