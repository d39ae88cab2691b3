"""The sections of a study's page that show its results, in the page's order, and their shared wording."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sweep.analysis import conditional, effects
from sweep.analysis.choosing import ROBUST, SHOWN_RATES, Choice
from sweep.analysis.designs import ResultsByDesign
from sweep.metrics.tables import Keep
from sweep.reporting import figures, findings
from sweep.reporting.blocks import Block, Chart, Points, Section, Table
from sweep.reporting.drawing import series_chart, spread
from sweep.reporting.roles import MAX_COLORS, MAX_PANELS, PLAIN, FigureRoles
from sweep.reporting.words import source_text

LENGTH = "Mean test length, in items"
DATA = "The figure's data"
DEVIANCE = "Length minus the median"
BIN_NAMES = ["0", "(0, .1)", *(f"[.{k}, .{k + 1})" for k in range(1, 9)), "[.9, 1]"]
MAX_BANKS = 18
MAX_PATHS = 16
MAX_CHOICES = 5


def choice_section(designs: ResultsByDesign, choice: Choice) -> Section:
    """Makes the section with the first rows of `choose`, for each cut and population."""
    hidden = ["meets", "no_test_error_rate", "same_results", *(f"{name}_se" for name in SHOWN_RATES)]
    hidden += [
        name for name in designs.design_factors if name not in designs.chosen_factors and name in choice.table
    ]
    best = choice.table.groupby("within", sort=False).head(MAX_CHOICES)
    table = best.drop(columns=hidden).dropna(axis=1, how="all")
    caption = (
        "The designs that meet the limits, with the chosen one first, or else those that come nearest. "
        "Standard errors are in brackets. A doubt names what holds only within sampling error: a limit, that "
        "the first row leads the next in length, or that a row trails the first. The last column says how "
        f"many simulees or draws would settle that. {source_text(designs)}"
    )
    caption += f" {ROBUST}".replace("`", "") if designs.is_robust else ""
    labels = list(table).index("mean_length") - 1
    # The results with limits go first, since a wide table is split.
    limited = {verdict.limit.metric for leader in choice.leaders.values() for verdict in leader.verdicts}
    first = {*table.columns[: labels + 3], *(name + end for name in limited for end in ("", "_se"))}
    table = table[sorted(table, key=lambda name: name not in first)]
    verdicts = [
        f"The first design where {within} has the id {designs.condition_of(leader.design)}. "
        + " ".join(str(verdict) for verdict in leader.verdicts if not verdict.is_met)
        for within, leader in choice.leaders.items()
    ]
    shortlist = Table(
        "choice", caption, table, labels=labels, by="within", is_amiss=(~best["meets"]).tolist()
    )
    return Section("The choice", [shortlist, Points(verdicts, MAX_CHOICES)])


def length_and_error_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on length and error by the factors in `roles`."""
    shown, levels = roles.factors, designs.all_factors
    frames = {
        "length": (LENGTH, effects.means_by(designs, shown, roles.color, "mean_length")),
        "error": (error_title(designs), effects.means_by(designs, shown, roles.color, "error_rate")),
    }
    if roles.color:
        frames["deviance"] = DEVIANCE, effects.deviance_by(designs, shown, roles.color)
    stamp = averaged_over(designs, shown)
    note = f" Bars are 95% intervals. {stamp}".rstrip() + _thinned(len(roles.styles), MAX_COLORS)
    note += _thinned(len(levels[roles.panel]), MAX_PANELS) if roles.panel else ""
    blocks: list[Block] = []
    for name in (name for name in ("length", "deviance", "error") if name in frames and shown):
        title, frame = frames[name]
        options = {"x": roles.x, "color": roles.color, "panel": roles.panel, "styles": roles.styles}
        draw = partial(series_chart, frame, **options, y_title=title, is_deviance=name == "deviance")  # type: ignore[arg-type]
        caption = f"{title} over the levels of {roles.color}" if name == "deviance" else title
        blocks += [Chart(name, f"{caption}.{note}", draw, stamp), Table(name, DATA, frame, max_rows=0)]
    return Section("Length and error", blocks)


def factor_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on marginal means, and on the share of variation that each factor explains."""
    titles = {"mean_length": LENGTH, "error_rate": error_title(designs)}
    means = effects.marginal_means(designs, [*titles, "false_positive_share", "false_negative_share"])
    caption = (
        "Marginal means: each level's mean over the other factors, in the designs to which it applies. "
        "Every rate is a share of all simulees, "
        f"and standard errors are in brackets. {source_text(designs)}"
    )
    blocks: list[Block] = [Table("marginal-means", caption, _without_intervals(means))]
    if designs.factors:
        draw = partial(figures.marginal_chart, means, titles, roles)
        blocks.insert(
            0,
            Chart(
                "marginal-means",
                f"Marginal means, for up to {figures.MAX_LEVELS} levels of each factor. Dashed: "
                "the mean of all designs.",
                draw,
            ),
        )
    if len(designs.factors) > 1:
        shares = effects.variation_explained(designs, list(titles))
        caption = "The share of the variation between designs that each factor and pair of factors explains."
        if not designs.is_balanced:
            caption += " With cells missing, the shares overlap."
        if len(designs.all_distinct) < len(designs):
            caption += " Here alone, a design stands at every level of a factor that does not apply to it."
        blocks += [
            Chart(
                "variation",
                f"{caption} The largest are shown.",
                partial(figures.variation_chart, shares, titles),
            ),
            Table("variation", caption, shares.sort_values("mean_length", ascending=False), max_rows=15),
        ]
    return Section("Effects of the factors" if designs.factors else "Result", blocks)


def conditional_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on length, error and the operating characteristic by theta, with a panel per cut."""
    rows = conditional.by_theta(designs)
    if rows.empty:
        return Section("Conditional on theta", ["No bin of theta holds enough simulees; raise n."])
    cuts = designs.cuts
    names = np.array(
        [f"cut = {', '.join(map(designs.wording.theta_text, design_cuts))}" for design_cuts in cuts]
    )
    marks = dict(zip(names.tolist(), cuts, strict=True))
    rows["within"] = pd.Categorical(names[rows["design"]], list(marks))
    color = None if roles.color in ("cut", "cuts") else roles.color
    charts = {"length": (LENGTH, "mean_length")}
    if color:
        rows = rows[
            rows["design"].isin(
                designs.matched(color, [name for name in designs.factors if name in ("cut", "cuts")])
            )
        ]
        rows[color] = designs.levels[color].iloc[rows["design"]].array
        peers = np.empty(len(designs), int)
        for group, members in enumerate(
            designs.groups([name for name in designs.factors if name != color]).values()
        ):
            peers[members] = group
        median = rows.groupby([peers[rows["design"]], "draw", "theta"])["mean_length"].transform("median")
        rows["deviance"], rows["deviance_mcse"] = rows["mean_length"] - median, rows["mean_length_mcse"]
        charts["deviance"] = DEVIANCE, "deviance"
    charts["error"] = error_title(designs).replace("all simulees", "simulees at theta"), "error_rate"
    if rows["pass_rate"].notna().any():
        charts["operating-characteristic"] = f"Share of simulees {designs.wording.passed}", "pass_rate"
    keys = ["within", *filter(None, [color])]
    stamp = averaged_over(designs, ["cut", "cuts", *keys])
    note = f" {stamp}".rstrip() + _thinned(len(marks), MAX_PANELS)
    blocks: list[Block] = [
        f"Dashed lines are the cuts. Bins with fewer than {conditional.MIN_SIMULEES} simulees "
        "are left out. "
        + (
            "Intervals are the mean of the conditions' own intervals, which errs on the wide side."
            if designs.draws == 1
            else ""
        )
        + (" For one design's own curves, open it under Explore the designs." if stamp else "")
    ]
    theta = theta_words(designs)
    for name, (title, metric) in charts.items():
        frame = conditional.averaged(designs, rows, [*keys, "theta"], metric).dropna(subset="value")
        draw = partial(
            series_chart,
            frame,
            x="theta",
            color=color,
            panel="within",
            styles=roles.styles,
            y_title=title,
            marks=marks,
            is_deviance=name == "deviance",
            panel_title="{level}",
        )
        caption = f"{'The operating characteristic' if metric == 'pass_rate' else title}, by {theta}."
        blocks += [
            Chart(f"theta-{name}", caption + note, draw, stamp, theta_axis="x"),
            Table(f"theta-{name}", DATA, frame, max_rows=0),
        ]
    return Section("Conditional on theta", blocks)


def by_cut_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on the errors at each cut; empty unless some test has several cuts."""
    titles = {"error_rate": "On the wrong side of the cut (share of all simulees)"}
    caption = (
        "Tests with several cuts, at each cut. Sensitivity and specificity are shares of those truly "
        "above and below it."
    )
    return Section("By cut", breakdown(designs, roles, "by_cut", "at_cut", titles, caption))


def content_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on how near tests came to their content targets; empty if none had any."""
    titles = {
        "off_target": "Share of the items given, minus its target",
        "share_without": "Got none of it (share of all simulees)",
    }
    return Section(
        "Content", breakdown(designs, roles, "content", "area", titles, "Balanced tests, by content area.")
    )


def attempt_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on the pass rates by attempt; empty unless some simulees made several."""
    caption = "Only those who failed every earlier attempt sit the next. Takers are a share of all simulees."
    return Section("Attempts", breakdown(designs, roles, "attempts", "attempt", {}, caption))


def precision_and_time_section(designs: ResultsByDesign) -> Section:
    """Makes the section on the precision of the final estimates, and on any response times."""
    names = ("reliability", "csem", "mean_se", "coverage", "mean_minutes", "timeout_rate")
    known = [name for name in names if not np.isnan(designs.means(name)).all()]
    title = "Precision of scores" + (", and time" if "mean_minutes" in known else "")
    if not known:
        return Section(title, [])
    caption = (
        "Marginal means. csem is the SD of the estimate's error at the cut, and coverage is the share whose "
        "true theta is within 1.96 standard errors of their estimate. A design's own page has intervals."
    )
    # Their errors would be paired over every simulee's row, which takes longer than the rest of the page.
    table = Table("precision", caption, effects.marginal_means(designs, known, has_errors=False))
    return Section(title, [table], list(findings.on_time(designs)))


def breakdown(
    designs: ResultsByDesign,
    roles: FigureRoles,
    table: str,
    x: str,
    titles: dict[str, str],
    caption: str,
    columns: Sequence[str] = (),
) -> list[Block]:
    """A chart for each of `titles` and a table of means, from a table with a row for each level of `x`.

    The table has these `columns`, or else all.
    """
    shared = {name: f"{table}_{name}" for name in designs.factors}  # where a factor has a column's name
    published, x = designs.rows_of(table).rename(columns=shared | {"cut": "at_cut"}), shared.get(x, x)
    if published.empty:
        return []
    rows = conditional.with_designs(designs, published)
    factors = designs.levels[designs.factors].iloc[rows["design"]].reset_index(drop=True)
    rows = pd.concat([factors, rows], axis=1)
    if table == "content":
        rows["off_target"], rows["off_target_mcse"] = rows["achieved"] - rows["target"], float("nan")
    # Different cuts, targets or amounts of DIF make different questions.
    apart = ["cuts", "content", *(designs.departure_factors if table == "subgroups" else ())]
    panel = next((name for name in apart if name in designs.factors and rows[name].nunique() > 1), None)
    color = None if roles.color == panel else roles.color
    options: dict[str, Any] = {"x": x, "color": color, "panel": panel, "styles": roles.styles}
    blocks: list[Block] = []
    stamp = averaged_over(designs, [color, panel])
    for metric, title in titles.items():
        frame = conditional.averaged(designs, rows, [*filter(None, (panel, color)), x], metric)
        draw = partial(series_chart, frame, **options, y_title=title)
        blocks.append(Chart(f"{table}-{metric}".replace("_", "-"), f"{title}. {stamp}".rstrip(), draw, stamp))
    numbers = [shared.get(name, name) for name in columns] or [
        name for name in published.columns[2:] if not name.endswith("_mcse")
    ]
    once = rows[rows["design"].isin(designs.all_distinct)]
    means = once.groupby(["design", x], observed=True)[numbers].mean().reset_index(x)
    levels = {name: [designs.level_if_applied(at, name) for at in means.index] for name in designs.factors}
    means = pd.concat([pd.DataFrame(levels), means.reset_index(drop=True)], axis=1)
    return [*blocks, Table(table.replace("_", "-"), caption, means, 30, labels=len(designs.factors) + 1)]


def exposure_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on the items' exposure rates, the bank's utilization and test overlap."""
    shares = exposure_shares(designs)
    by_level = {level: shares.iloc[members].mean() for level, members in effects.by_level(designs).items()}
    histograms = pd.DataFrame(by_level).T.rename_axis(["factor", "level"])
    factor = "exposure" if "exposure" in designs.factors else roles.color
    titles = {
        "max_exposure": "Highest exposure rate (share of simulees)",
        "utilization": "Utilization (share of items)",
        "overlap": "Overlap (share of the mean length)",
    }
    means = effects.marginal_means(designs, list(titles))
    caption = "The share of the bank's items in each band of exposure rate."
    stamp = averaged_over(designs, [factor])
    draw = partial(figures.histogram_chart, histograms.loc[[factor or "all"]].droplevel(0), factor, roles)
    blocks: list[Block] = [
        Chart("exposure-histogram", f"{caption} {stamp}".rstrip(), draw, stamp),
        Table("exposure-histogram", caption, histograms.reset_index()),
    ]
    caption = "Marginal means of the highest exposure rate, utilization and overlap."
    if designs.factors:
        blocks.append(
            Chart(
                "exposure-means",
                caption,
                partial(figures.marginal_chart, means, titles, roles),
            )
        )
    blocks.append(
        Table(
            "exposure-means",
            DATA if designs.factors else caption,
            _without_intervals(means),
            max_rows=0 if designs.factors else 1,
        )
    )
    return Section("Item exposure", blocks)


def exposure_shares(designs: ResultsByDesign) -> pd.DataFrame:
    """Gives the share of the bank's items in each bin of exposure rate, as (designs, bins)."""
    histogram = designs.results.arrow("exposure_histogram").to_pandas()
    wide = histogram.pivot(index="condition", columns="bin", values="share").loc[
        designs.results.summary["condition"]
    ]
    by_draw = np.where(designs.members[:, :, None] >= 0, wide.to_numpy()[designs.members], np.nan)
    return pd.DataFrame(np.nanmean(by_draw, axis=1), columns=BIN_NAMES)


def bank_section(designs: ResultsByDesign) -> Section:
    """Makes the section that shows each bank's information along theta, against the cuts."""
    settings = {factor.name: factor.settings for factor in designs.results.record.factors}
    bank_factors = [
        name for name in designs.factors if any(key.startswith("bank.") for key in settings[name])
    ]
    groups = list(designs.groups(bank_factors).values())
    banks = {}
    for members in spread(groups, MAX_BANKS):
        rows = designs.settings.iloc[members]
        cuts = sorted({cut for design in members for cut in designs.cuts[design]})
        bank = designs.results.bank(rows["condition"].iloc[0])
        label = designs.label(members[0], bank_factors).replace("bank_", "")
        banks[label] = bank, int(rows["max_items"].max()), cuts
    caption = "Each bank's information along theta, against the cuts (dashed)." + _thinned(
        len(groups), MAX_BANKS
    )
    caption += (
        " The dark line takes the best items at each theta, up to the longest test "
        f"({designs.settings['max_items'].max()})."
    )
    if designs.draws > 1:
        caption += " One draw of each is shown."
    return Section(
        "The banks",
        [Chart("information", caption, partial(figures.information_chart, banks), theta_axis="x")],
    )


def trajectory_section(designs: ResultsByDesign, roles: FigureRoles) -> Section:
    """Makes the section on the first simulee's test in some designs; empty unless paths were kept."""
    if designs.results.keep < Keep.PATHS:
        return Section("Trajectories", [])
    distinct = designs.all_distinct
    shown = {design: designs.settings["condition"].iloc[design] for design in spread(distinct, MAX_PATHS)}
    paths = figures.first_paths(designs.results, list(shown.values()))
    tests = {}
    # A test whose time ran out in the pretest items has no path.
    for design, condition in (pair for pair in shown.items() if len(paths[pair[1]])):
        style = roles.styles[str(designs.levels.at[design, roles.color])] if roles.color else PLAIN
        tests[designs.label(design, designs.factors)] = paths[condition], style
    if not tests:
        return Section("Trajectories", [])
    caption = f"The first simulee's test in each design.{_thinned(len(distinct), MAX_PATHS)} {figures.KEY}"
    return Section(
        "Trajectories",
        [Chart("trajectories", caption, partial(figures.trajectory_chart, tests), theta_axis="y")],
    )


def error_title(designs: ResultsByDesign) -> str:
    """Gives the axis title for the error rate, which is disagreement where the full bank is the truth."""
    wrong = "Disagree with the full bank" if designs.results.is_agreement else "Misclassified"
    return f"{wrong} (share of all simulees)"


def theta_words(designs: ResultsByDesign) -> str:
    """Names what results are conditional on: true theta or its full-bank estimate, on the reporting scale."""
    name = designs.wording.scale.name
    return f"the full-bank estimate of {name}" if designs.results.is_agreement else f"true {name}"


def averaged_over(designs: ResultsByDesign, shown: Sequence[str | None]) -> str:
    """Says which factors a figure averages over, given those that it shows; empty if there are none.

    The sentence is for the figure's stamp and caption.
    """
    matched = "" if designs.is_balanced else ", in the cells that all the colours have"
    rest = [name for name in designs.factors if name not in shown]
    return f"No single design: these are means over the levels of {', '.join(rest)}{matched}." if rest else ""


def _without_intervals(means: pd.DataFrame) -> pd.DataFrame:
    return means.drop(columns=means.filter(regex="_(low|high)$").columns).dropna(axis=1, how="all")


def _thinned(levels: int, most: int) -> str:
    return f" {most} of the {levels} are shown, evenly spaced." if levels > most else ""
