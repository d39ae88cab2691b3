"""What was studied and what was found, in sentences that are made from the numbers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sweep.analysis import effects
from sweep.analysis.choosing import WITHDRAWN_TEXT, Choice
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.effects import Swing
from sweep.analysis.limits import limits_text
from sweep.reporting.blocks import Points, Section
from sweep.reporting.methods import in_words
from sweep.text.quantities import counted, listed

MAX_ANSWERS = 12


def findings_section(designs: ResultsByDesign, answers: Sequence[str]) -> Section:
    """Makes the page's first section: what was studied, the range of results, and each factor's effect.

    `answers` come first: the design to use, or the verdict on a paper.
    """
    points = Points([*answers, _overall(designs), *_on_factors(designs)], lead=_what_was_studied(designs))
    return Section("Findings", [points])


def percent(share: float, width: float = 1.0) -> str:
    """Writes a share as a percentage, with more decimals near 0 and 1, so that it is not rounded to them.

    It also has enough of them to tell the ends of an interval of this `width` apart.
    """
    gap = min(share, 1 - share, width)
    return f"{share:.{min(max(1, -math.floor(math.log10(gap)) - 1), 8) if gap > 0 else 1}%}"


def errs(designs: ResultsByDesign) -> str:
    """Gives the verb for wrong decisions: "misclassify", unless the truth is the full bank's decision."""
    return "disagree with the full bank for" if designs.results.is_agreement else "misclassify"


def outcome_text(designs: ResultsByDesign, design: int) -> str:
    """Says in a sentence what a design's mean length and error rate are, with the latter's interval."""
    length, error = (designs.mean([design], metric) for metric in ("mean_length", "error_rate"))
    width = error.high - error.low if error.low < error.high else 1.0
    value, low, high = (percent(share, width) for share in (error.value, error.low, error.high))
    interval = f" (95% interval {low} to {high})" if error.low < error.high else ""
    return (
        f"Its tests have {length.value:.1f} items on average, and {errs(designs)} {value} "
        f"of simulees{interval}."
    )


def _what_was_studied(designs: ResultsByDesign) -> str:
    summary, count = designs.results.summary, len(designs.all_distinct)
    who = "examinees' recorded answers" if designs.results.has_recorded_answers else "simulated candidates"
    varied = [
        f"{name} ({listed(map(_bracketed, designs.all_factors[name]), 'and')})" for name in designs.factors
    ]
    draws = f", in each of {designs.draws} independent draws" if designs.draws > 1 else ""
    return (
        f"This study tried {counted(count, 'design')} of a classification test, with a bank of size "
        f"{in_words(summary['bank_size'])}. {'Each' if count > 1 else 'It'} was run on "
        f"{in_words(summary['n'])} {who} (simulees){draws}."
        + (f" The designs differ in {'; '.join(varied)}." if varied else "")
    )


def _bracketed(label: str) -> str:
    return f"[{label}]" if ", " in label and "(" not in label else label


def _overall(designs: ResultsByDesign) -> str:
    if len(designs.all_distinct) == 1:
        return f"This page shows one design. {outcome_text(designs, 0)}"
    lengths, errors = designs.means("mean_length"), designs.means("error_rate")
    return (
        f"The designs' tests have {_span(f'{lengths.min():.1f}', f'{lengths.max():.1f}')} items on average, "
        f"and {errs(designs)} {_span(percent(errors.min()), percent(errors.max()))} of simulees."
    )


def _span(low: str, high: str) -> str:
    return low if low == high else f"from {low} to {high}"


def _on_factors(designs: ResultsByDesign) -> Iterator[str]:
    swings = {
        name: [effects.swing(designs, name, metric) for metric in ("mean_length", "error_rate")]
        for name in designs.factors
    }
    known = {name: (length, error) for name, (length, error) in swings.items() if length and error}
    by_length = sorted(known, key=lambda name: -known[name][0].gap.value)
    for name in by_length:
        length, error = known[name]
        is_first = name == by_length[0] and len(known) > 1 and _leads(length, known[by_length[1]][0])
        lead = f"{name} matters most for length. It" if is_first else name
        luck = (
            " Its levels are banks from one draw, so luck may explain that."
            if length.is_clear is None and name in designs.luck_factors
            else ""
        )
        yield (
            f"{lead} {_swing_text(length, 'the mean length', 1, 'items')}. "
            f"It {_swing_text(error, 'the error rate', 100, 'percentage points')}.{luck}"
        )
    for name in (name for name in swings if name not in known):
        yield f"No two designs differ in {name} alone, so its own effect cannot be told."


def _leads(first: Swing, second: Swing) -> bool:
    """Not where either has no interval."""
    return first.is_clear is True and first.gap.low > second.gap.high


def _swing_text(swing: Swing, what: str, factor: float, unit: str) -> str:
    value, se = factor * swing.gap.value, factor * swing.gap.se
    if value == 0:
        return f"made no difference to {what} among these simulees"
    digits = min(max(1, 1 - math.floor(math.log10(value))), 4)
    error_digits = min(max(digits, -math.floor(math.log10(se))), 4) if se > 0 else digits
    size = f"{value:.{digits}f} {unit}" + (
        f" (standard error {se:.{error_digits}f})" if not math.isnan(se) else ""
    )
    if swing.is_clear is False:
        return f"makes no clear difference to {what}: the widest gap is {size}"
    return f"moves {what} by {size}, from its lowest at {swing.lowest} to its highest at {swing.highest}"


def on_choice(designs: ResultsByDesign, choice: Choice, limits: str) -> Iterator[str]:
    """Yields a finding for each cut and population: the design to use, and how sure that is."""
    if designs.results.record.is_withdrawn:
        return
    limits += " in every scenario" if designs.is_robust else ""
    for within, leader in list(choice.leaders.items())[:MAX_ANSWERS]:
        row = choice.table[choice.table["within"] == within].iloc[0]
        name = designs.label(leader.design, designs.chosen_factors) or "the only design"
        place = f" where {within}" if len(choice.leaders) > 1 else ""
        needed = row.filter(like="_to_settle").dropna()
        unit = "draws" if designs.draws > 1 else "simulees"
        settle = "".join(f" About {int(count):,} {unit} would settle that." for count in needed)
        outcome = (
            f"{_scenario_outcome(designs, leader.design)} Its id is {designs.condition_of(leader.design)}."
        )
        doubts = " ".join(str(verdict) for verdict in leader.verdicts if not verdict.is_met)
        if not row["meets"]:
            on_estimates = " by its estimates, though that is in doubt" if leader.is_any_possible else ""
            yield (
                f"No design{place} meets {limits}{on_estimates}. The nearest is {name}. {doubts} {outcome}"
            )
        elif not leader.is_sure:
            yield (
                f"No design{place} meets {limits} beyond doubt yet. The shortest whose estimates do is "
                f"{name}. {doubts}{settle} {outcome}"
            )
        else:
            close = (
                " A longer design is within sampling error of its length."
                if "leads" in str(row["doubt"])
                else ""
            )
            yield (
                f"Use {name}{place and ','}{place}. It is the shortest design that meets {limits} beyond "
                f"doubt, which means by more than its sampling error.{close}{settle} {outcome}"
            )
    if (more := len(choice.leaders) - MAX_ANSWERS) > 0:
        yield f"The table of choices below answers for {counted(more, 'more population')}."


def _scenario_outcome(designs: ResultsByDesign, design: int) -> str:
    """A robust design's results differ by scenario, so this names the one that it speaks of."""
    scenarios, text = designs.scenarios(design), outcome_text(designs, design)
    if len(scenarios) == 1:
        return text
    name = next((name for name, other in scenarios.items() if other == design), next(iter(scenarios)))
    return f"The scenarios are: {'; '.join(scenarios)}. Where {name}, i{text[1:]}"


def on_time(designs: ResultsByDesign) -> Iterator[str]:
    """Yields a finding on how many run out of time, where some design has a time limit."""
    rates = designs.means("timeout_rate")[designs.settings["time_limit"].notna()]
    if len(rates):
        share = _span(percent(rates.min()), percent(rates.max()))
        yield f"Under the time limit, {share} of simulees run out of time."


def on_tuning(winners: ResultsByDesign) -> Iterator[str]:
    """Yields a finding for each winner of `sweep tune`; nothing if these results are not of winners."""
    record = winners.results.record
    if (goal := record.tuned_for) is None:
        return
    if record.is_withdrawn:
        yield WITHDRAWN_TEXT
        return
    tuned_to = winners.limits(())
    limits = f" with {limits_text(tuned_to)}" if tuned_to else ""
    limits += " in every scenario" if limits and winners.is_robust else ""
    for design in winners.one_of_each_test(range(len(winners)))[:MAX_ANSWERS]:
        settings = winners.settings.iloc[design]
        found = ", ".join(
            f"{name} = {settings[name]:g}" for name in goal.searched if np.isfinite(settings[name])
        )
        labels = (goal.scenarios.get(label, (label,))[0] for label in winners.levels.iloc[design])
        cell = "".join(f" for {label}" for label in labels if label)
        name, simulees = f"{found or 'the design in tuned.toml'}{cell}", winners.sample(design).simulees
        if doubts := [str(verdict) for verdict in winners.verdicts(design, tuned_to) if not verdict.is_met]:
            yield f"An earlier release's search found {name}; run sweep tune again. {' '.join(doubts)}"
            continue
        tested = f"It was then tested on {simulees:,} simulees that the search never saw"
        if goal.is_unsplit:
            tested = f"It was judged on all {simulees:,} examinees, with a margin that allows for the search,"
        sure = " and met the limits beyond doubt" if limits else ""
        if winners.draws > 1:
            sure += f", on average over {winners.draws} draws"
        yield (
            f"Use {name}: it won a search by sweep tune for the least {goal.minimize}{limits}. "
            f"{tested}{sure}. {_scenario_outcome(winners, design)}"
        )
