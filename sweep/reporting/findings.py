"""What was studied and what was found, in sentences that are made from the numbers."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sweep.analysis import effects
from sweep.analysis.choosing import WITHDRAWN_TEXT, Choice, Leader
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.effects import Swing
from sweep.analysis.limits import Limit
from sweep.analysis.verdicts import Status, Verdict, tightest
from sweep.metrics.summary import CLASS_RATES
from sweep.reporting.blocks import Points, Section
from sweep.reporting.methods import in_words
from sweep.reporting.words import limit_text, name_of, percent, result_text
from sweep.text.quantities import counted, listed

MAX_ANSWERS = 12
MAIN_FINDINGS = 3


def findings_section(designs: ResultsByDesign, others: Sequence[str]) -> Section:
    """Makes the section with the main findings, which begin with `others`. The rest are folded away."""
    texts = [*others, *_on_factors(designs)]
    return Section("Findings", [Points(texts, MAIN_FINDINGS)] if texts else [], is_open=True)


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


def what_was_studied(designs: ResultsByDesign) -> str:
    """Says in a few sentences which designs were tried, and on whom."""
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


def overall(designs: ResultsByDesign) -> str:
    """Says in a sentence how long and how accurate the designs are."""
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
    # A departure from the model bears on every verdict, however little it moves the length.
    for name in sorted(by_length, key=lambda name: name not in designs.departure_factors):
        length, error = known[name]
        is_first = name == by_length[0] and len(known) > 1 and _leads(length, known[by_length[1]][0])
        lead = f"Of all the factors, {name} matters most for length. " if is_first else ""
        luck = (
            " Its levels are one draw of banks, so these gaps hold for those very banks."
            if length.is_clear is None and name in designs.luck_factors
            else ""
        )
        said = {"mean_length": length, "error_rate": error} | _kinds_of_error(designs, name, error)
        yield lead + " ".join(_swing_text(designs, name, *pair) for pair in said.items()) + luck
    for name in (name for name in swings if name not in known):
        yield f"No two designs differ in {name} alone, so its own effect cannot be told."


def _kinds_of_error(designs: ResultsByDesign, factor: str, error: Swing) -> dict[str, Swing]:
    """Those that clearly move. One can rise while the other falls, and leave the error rate as it was."""
    has_one_cut = not np.isnan(designs.means("pass_rate")).any()
    if not has_one_cut or (error.is_clear and factor not in designs.departure_factors):
        return {}
    swings = {metric: effects.swing(designs, factor, metric) for metric in CLASS_RATES}
    return {metric: swing for metric, swing in swings.items() if swing and swing.is_clear}


def _leads(first: Swing, second: Swing) -> bool:
    """Not where either has no interval."""
    return first.is_clear is True and first.gap.low > second.gap.high


def _swing_text(designs: ResultsByDesign, factor: str, metric: str, swing: Swing) -> str:
    is_length, what = metric == "mean_length", f"The {name_of(metric, designs.wording)}"
    scale = 1 if is_length else 100
    least, gap, se = scale * swing.least, scale * swing.gap.value, scale * swing.gap.se
    if gap == 0:
        return f"{what} did not change with {factor} among these simulees."
    digits = min(max(1, -math.floor(math.log10(gap))), 4)  # enough to tell the two ends apart
    if swing.is_clear is False:
        digits = min(max(digits, -math.floor(math.log10(se))), 4)
        return (
            f"{what} does not clearly depend on {factor}: the widest gap is {gap:.{digits}f} "
            f"{'items' if is_length else 'percentage points'}, with a standard error of {se:.{digits}f}."
        )
    low, high = (f"{value:.{digits}f}{' items' if is_length else '%'}" for value in (least, least + gap))
    rises, falls = ("Tests are longest", "shortest") if is_length else (f"{what} is highest", "lowest")
    return f"{rises} where {factor} is {swing.highest} ({high}), and {falls} at {swing.lowest} ({low})."


def _limits_text(designs: ResultsByDesign, limits: Sequence[Limit]) -> str:
    words = "; ".join(dict.fromkeys(limit_text(limit, designs.wording) for limit in limits))
    everywhere = " in every scenario" if designs.is_robust else ""
    return f"the limit{'s' if len(limits) > 1 else ''} ({words}){everywhere}"


def worst_first(choice: Choice) -> dict[str, Leader]:
    """Its first designs, from the missed to the sure, so that no fold hides a failure."""
    return dict(sorted(choice.leaders.items(), key=lambda pair: (pair[1].is_sure, pair[1].is_any_possible)))


def on_choice(designs: ResultsByDesign, choice: Choice, required: Sequence[Limit]) -> Iterator[str]:
    """Yields an answer for each cut and population: the design to use, and how sure that is."""
    if designs.results.record.is_withdrawn:
        return
    limits = _limits_text(designs, required)
    for within, leader in list(worst_first(choice).items())[:MAX_ANSWERS]:
        row = choice.table[choice.table["within"] == within].iloc[0]
        name = designs.label(leader.design, designs.chosen_factors) or "the only design"
        place = f" where {within}" if len(choice.leaders) > 1 else ""
        needed = row.filter(like="_to_settle").dropna()
        unit = "draws" if designs.draws > 1 else "simulees"
        settle = "".join(f" About {int(count):,} {unit} would settle that." for count in needed)
        outcome = scenario_outcome(designs, leader.design, leader.verdicts)
        if not row["meets"]:
            on_estimates = " by its estimates, though that is in doubt" if leader.is_any_possible else ""
            nearest = f" The nearest is {name}." if designs.chosen_factors else ""
            if worst := tightest(leader.verdicts):
                there = f" where {worst.limit.scenario}" if worst.limit.scenario else ""
                nearest += f" It falls short{there}, as {result_text(worst, designs.wording)}."
            yield f"No design{place} meets {limits}{on_estimates}.{nearest} {outcome}"
        elif not leader.is_sure:
            yield (
                f"No design{place} meets {limits} beyond doubt yet. The shortest whose estimates do is "
                f"{name}.{settle} {outcome}"
            )
        else:
            close = (
                f" A longer design is within sampling error of its length.{settle}"
                if "leads" in str(row["doubt"])
                else ""
            )
            yield (
                f"Use {name}{place and ','}{place}. It is the shortest design that meets {limits} beyond "
                f"doubt.{under_departures(designs, leader.design, required)}{close} {outcome}"
            )
    if (more := len(choice.leaders) - MAX_ANSWERS) > 0:
        yield f"The section on the choice answers for {counted(more, 'more population')}."


def under_departures(designs: ResultsByDesign, design: int, limits: Sequence[Limit]) -> str:
    """A sentence, with a space before it, on the study's departures under which a design is not assured."""
    if designs.is_robust:
        return ""
    missed, doubted = [], []
    for other in designs.under_departures(design):
        found, where = designs.verdicts(other, limits), designs.label(other, designs.departure_factors)
        if worst := tightest(judged for judged in found if judged.status is Status.BROKEN):
            missed.append(f"{where} ({result_text(worst, designs.wording)})")
        elif not all(judged.is_met for judged in found):
            doubted.append(where)
    if not (missed or doubted):
        return ""
    without = "with this departure" if designs.departs(design) else "without a departure"
    text = f" That holds {without} from the model"
    text += f", but not where {listed(missed, 'or')}." if missed else "."
    return text + (f" It is in doubt where {listed(doubted, 'or')}." if doubted else "")


def _hardest(scenarios: Collection[str], verdicts: Sequence[Verdict]) -> str | None:
    """The one of these scenarios in which a limit binds, if any does."""
    binding = tightest(judged for judged in verdicts if judged.limit.scenario in scenarios)
    return binding.limit.scenario if binding else None


def hardest_first(designs: ResultsByDesign, design: int, verdicts: Sequence[Verdict]) -> list[int]:
    """Gives what stands for a design in each scenario that was run, first where a limit binds."""
    scenarios = designs.scenarios_run(design)
    hardest = _hardest(scenarios, verdicts)
    return [scenarios[name] for name in sorted(scenarios, key=lambda name: name != hardest)]


def scenario_outcome(designs: ResultsByDesign, design: int, verdicts: Sequence[Verdict]) -> str:
    """Says what a design's results are. A robust one's are those of the scenario in which a limit binds."""
    scenarios = designs.scenarios_run(design)
    if len(scenarios) == 1:
        return outcome_text(designs, design)
    hardest = _hardest(scenarios, verdicts)
    name = next(iter(scenarios)) if hardest is None else hardest
    tight = "" if hardest is None else ", which is the hardest for its limits"
    text = outcome_text(designs, scenarios[name])
    return f"The scenarios are: {'; '.join(scenarios)}. Where {name}{tight}, i{text[1:]}"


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
    limits = f" within {_limits_text(winners, tuned_to)}" if tuned_to else ""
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
            f"Use {name}: it won a search by sweep tune for the least "
            f"{name_of(goal.minimize, winners.wording)}{limits}. {tested}{sure}. "
            f"{scenario_outcome(winners, design, winners.verdicts(design, tuned_to))}"
        )
