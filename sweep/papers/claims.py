"""A paper's claims, each with the figure that we measure and a verdict on it.

`Evidence` holds our results in the forms that a paper's claims, tables and figures ask for. A claim names one
of `MEASURES`, and the range in which that figure must lie.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cct.arrays import Floats
from sweep.analysis.conditional import with_designs
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.intervals import TAIL
from sweep.metrics.summary import METRICS
from sweep.metrics.tables import Keep
from sweep.reporting.blocks import Table
from sweep.reporting.figures import first_paths
from sweep.reporting.roles import Style, styles
from sweep.text.quantities import counted, listed

TAILS_FROM = 2.0  # Nydick pools the simulees beyond this
SETTLED_FROM = 50  # the position from which a trajectory's estimate is steady
TRAJECTORY_SETTINGS = ("selector", "bank_c", "simulees_theta")

HOLDS, FAILS, DEPENDS, UNTESTED = "holds", "does not hold", "depends on the draw", "not tested"
SEEN, NOT_SEEN = "in range here", "out of range here"  # all that too few draws can show
FEWEST_DRAWS = 5
DRAWS = "-draws"  # ends the name of a built-in study that repeats another on enough of them
SELDOM = 0.25  # a claim fails if at most this share of draws are in range, and their mean clearly is not

Claim = dict[str, Any]  # a [[claim]] of a *.paper.toml file


class Evidence:
    """Our results, in the forms that a paper's claims, tables and figures ask for.

    `ours` has a row for each of our designs that the paper has too. A `table` is "summary", "conditional" (by
    true theta) or "trajectories", and a `where` is a pandas query of its rows.
    """

    def __init__(self, designs: ResultsByDesign, ours: pd.DataFrame, *, is_trajectories: bool) -> None:
        self.designs = designs
        self._is_trajectories = is_trajectories
        self._settings = ours.drop(columns=list(METRICS), errors="ignore")
        self._ours = self._with({name: designs.means(name)[ours["design"]] for name in METRICS})

    def _with(self, results: dict[str, Any]) -> pd.DataFrame:
        return pd.concat([self._settings, pd.DataFrame(results, self._settings.index)], axis=1)

    @property
    def styles(self) -> dict[str, Style]:
        """The style in which each selector is drawn, as in the rest of the report."""
        selectors = self.designs.all_factors.get("selector", list(self._ours["selector"].unique()))
        return styles(selectors)

    def has(self, table: str) -> bool:
        """Tells whether claims and figures on this table belong in this study's report.

        A paper's trajectories are a study of their own, and each study's report has its own part.
        """
        return (table == "trajectories") == self._is_trajectories

    def rows(self, table: str, where: str | None) -> pd.DataFrame:
        """Gives a table's rows for a figure: means over the draws, or the first draw's first simulee."""
        if table == "conditional":
            frame = self._lengths_by_theta(["design"])
        elif table == "trajectories":
            frame = self._first_paths
        else:
            frame = self.summary
        return frame.query(where) if where else frame

    def by_draw(self, table: str, where: str | None) -> pd.DataFrame:
        """Gives a table's rows for a claim: those of each draw apart, with a column `draw`."""
        if table == "conditional":
            frame = self._lengths_by_theta(["design", "draw"])
        elif table == "trajectories":
            frame = self._late_items
        else:
            frame = self._summary_by_draw
        return frame.query(where) if where else frame

    @property
    def summary(self) -> pd.DataFrame:
        """One row per design of the paper's that we have, with its results averaged over the draws."""
        return self._ours

    @cached_property
    def _summary_by_draw(self) -> pd.DataFrame:
        designs, ours = self.designs, self._ours["design"]
        draws = (
            self._with({name: designs.by_draw(name)[ours, draw] for name in METRICS}).assign(draw=draw)
            for draw in range(designs.draws)
        )
        return pd.concat(draws).dropna(subset="mean_length")

    @cached_property
    def _bins(self) -> pd.DataFrame:
        """With the tails pooled."""
        columns = ["condition", "theta_low", "theta_high", "n", "mean_length"]
        bins = self.designs.results.arrow("conditional", columns=columns).to_pandas().query("n > 0")
        middle = (bins["theta_low"] + bins["theta_high"]) / 2
        theta = middle.clip(-TAILS_FROM - 0.1, TAILS_FROM + 0.1).round(6)
        return with_designs(self.designs, bins.assign(theta=theta, total=bins["mean_length"] * bins["n"]))

    def _lengths_by_theta(self, keys: list[str]) -> pd.DataFrame:
        sums = self._bins.groupby([*keys, "theta"])[["total", "n"]].sum()
        lengths: pd.DataFrame = (sums["total"] / sums["n"]).rename("mean_length").reset_index()
        return lengths.merge(self._ours[["design", "selector", "cut", "bank_size", "b", "c"]], on="design")

    @cached_property
    def _first_paths(self) -> pd.DataFrame:
        results, settings = self.designs.results, self._ours[["design", *TRAJECTORY_SETTINGS]]
        settings = settings.assign(condition=settings["design"].map(self.designs.condition_of))
        if results.keep < Keep.PATHS:
            return settings.iloc[:0]
        paths = first_paths(results, settings["condition"].tolist())
        return pd.concat(paths.values()).merge(settings, on="condition")

    @cached_property
    def _late_items(self) -> pd.DataFrame:
        """By design and draw: the mean estimate and item location over all simulees, once they are steady."""
        results, settings = self.designs.results, self._ours[["design", *TRAJECTORY_SETTINGS]]
        if results.keep < Keep.PATHS:
            return settings.assign(draw=0).iloc[:0]
        paths = results.arrow("paths", columns=["condition", "position", "item", "theta_hat"]).to_pandas()
        items = results.arrow("exposure", columns=["condition", "item", "b"]).to_pandas()
        late = paths[paths["position"] >= SETTLED_FROM].merge(items.rename(columns={"b": "location"}))
        means = late.groupby("condition", as_index=False)[["location", "theta_hat"]].mean()
        return with_designs(self.designs, means).merge(settings, on="design")


def by_selector(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Lays a metric out with a column per selector, and a row per case that has them all.

    A case is a bank and a cut, and a theta bin if the rows have those.
    """
    keys = [name for name in ("bank_size", "b", "c", "cut", "theta") if name in rows]
    return rows.pivot(index=keys, columns="selector", values=metric).dropna()


def _rivals(lengths: pd.DataFrame, claim: Claim) -> pd.DataFrame:
    against = claim.get("against", "best")
    return lengths.drop(columns=claim["of"]) if against == "best" else lengths[against]


def saving(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures how many items the selectors `of` save over those `against`, on average over the cases.

    Several selectors count by their mean length, and "best" is the shortest of the others in each case.
    """
    lengths = by_selector(rows, "mean_length")
    rivals = _rivals(lengths, claim)
    theirs = rivals.min(axis=1) if claim["against"] == "best" else rivals.mean(axis=1)
    return float((theirs - lengths[claim["of"]].mean(axis=1)).mean())


def share_shortest(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the share of cases in which the best of `of` is as short as the best of `against`.

    It may be longer by the claim's `within`, in items.
    """
    lengths = by_selector(rows, "mean_length")
    lead = (_rivals(lengths, claim).min(axis=1) - lengths[claim["of"]].min(axis=1)).dropna()
    return float((lead >= -claim.get("within", 0)).mean())


def error_range(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the highest minus the lowest error rate of the selectors, on average over the cases.

    It is NaN with fewer than two selectors.
    """
    errors = by_selector(rows, "error_rate")
    return float((errors.max(axis=1) - errors.min(axis=1)).mean()) if errors.shape[1] > 1 else math.nan


def _pairs_agree(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per bank, cut and penalty, and a column per pair of selectors."""
    losses = pd.concat(by_selector(rows, name) for name in ("loss_100", "loss_500"))
    lengths = pd.concat([by_selector(rows, "mean_length")] * 2)
    pairs = combinations(lengths, 2)
    return pd.DataFrame(
        {pair: np.diff(lengths[list(pair)])[:, 0] * np.diff(losses[list(pair)])[:, 0] >= 0 for pair in pairs}
    )


def same_ranking(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the share of cases and penalties in which loss ranks all the selectors as length does."""
    return float(_pairs_agree(rows).all(axis=1).mean())


def same_pairs(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the share of pairs of selectors that loss ranks as length does, over cases and penalties."""
    return float(_pairs_agree(rows).mean(axis=1).mean())


def item_place(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the mean location of a test's late items, as a multiple of the mean estimate there."""
    return float(rows["location"].mean() / rows["theta_hat"].mean())


def item_gap(rows: pd.DataFrame, claim: Claim) -> float:
    """Measures the mean location of late items under the selectors `of`, minus that under `against`."""
    locations = rows.groupby("selector")["location"].mean()
    return float(locations[claim["of"]].mean() - locations[claim["against"]].mean())


# By a claim's `measure`: the function that gives its figure, and the words for that figure.
MEASURES: dict[str, tuple[Callable[[pd.DataFrame, Claim], float], str]] = {
    "saving": (saving, "items that {of} saves over {against}"),
    "share_shortest": (share_shortest, "share of cases in which {of} is as short as {against}"),
    "error_range": (error_range, "highest minus lowest error rate"),
    "same_ranking": (same_ranking, "share of cases with one order"),
    "same_pairs": (same_pairs, "share of pairs"),
    "item_place": (item_place, "mean b / mean estimate"),
    "item_gap": (item_gap, "mean b under {of}, minus that under {against}"),
}


def _selectors_text(names: str | list[str], measure: str) -> str:
    if isinstance(names, str):
        return "the best of the others"
    pooled = "the best of" if measure == "share_shortest" else "the mean of"
    return names[0] if len(names) == 1 else f"{pooled} {listed(names, 'and')}"


def judge(claim: Claim, rows: pd.DataFrame) -> dict[str, str]:
    """Measures a claim's figure in each draw of the banks and simulees, and gives its row of the table."""
    measure, unit = MEASURES[claim["measure"]]
    least, most = claim.get("least", -math.inf), claim.get("most", math.inf)
    named = {name for key in ("of", "against") if isinstance(claim.get(key), list) for name in claim[key]}

    def figures(draw: pd.DataFrame) -> list[float]:
        parts = [part for _, part in draw.groupby(claim["each"])] if "each" in claim else [draw]
        return [measure(part, claim) if named <= set(part["selector"]) else math.nan for part in parts]

    by_draw = [figures(draw) for _, draw in rows.groupby("draw")]
    by_draw = [values for values in by_draw if not any(map(math.isnan, values))]
    needed = (
        f"from {least:g} to {most:g}"
        if {"least", "most"} <= claim.keys()
        else f"at least {least:g}"
        if "least" in claim
        else f"at most {most:g}"
    )
    sides = {key: _selectors_text(claim.get(key, "best"), claim["measure"]) for key in ("of", "against")}
    unit = unit.format_map(sides) + (f", to within {claim.get('within')} items" if "within" in claim else "")
    row = {"verdict": UNTESTED, "claim": claim["text"], "measure": unit, "measured": "", "holds if": needed}
    if not by_draw:
        return row | {"draws in range": ""}
    low, high = f"{min(map(min, by_draw)):.3g}", f"{max(map(max, by_draw)):.3g}"
    margins = np.array([min(min(values) - least, most - max(values)) for values in by_draw])
    return row | {
        "verdict": verdict_of(margins),
        "measured": low if low == high else f"from {low} to {high}",
        "draws in range": f"{np.count_nonzero(margins >= 0)} of {len(margins)}",
    }


def verdict_of(margins: Floats) -> str:
    """Gives the verdict on a claim, from how far inside its range it is in each draw.

    A margin below 0 is out of range.
    """
    in_range, draws = np.mean(margins >= 0), len(margins)
    if draws < FEWEST_DRAWS:
        return SEEN if in_range == 1 else NOT_SEEN if in_range == 0 else DEPENDS
    if in_range == 1:
        return HOLDS
    highest_mean = margins.mean() + stdtrit(draws - 1, 1 - TAIL) * margins.std(ddof=1) / math.sqrt(draws)
    return FAILS if in_range <= SELDOM and highest_mean < 0 else DEPENDS


def claims_table(paper: dict[str, Any], evidence: Evidence) -> list[Table]:
    """Makes the table of verdicts on a paper's claims, or no table if none belongs in this report.

    Its caption gives the verdict on the whole.
    """
    claims = [{"table": "summary"} | claim for claim in paper.get("claim", ())]
    rows = [
        judge(c, evidence.by_draw(c["table"], c.get("where"))) for c in claims if evidence.has(c["table"])
    ]
    if not rows:
        return []
    verdicts = [row["verdict"] for row in rows]
    counts, draws = Counter(verdicts), evidence.designs.draws
    tested = f"{counted(len(rows) - counts[UNTESTED], 'claim')} of {paper['paper']}"
    if draws < FEWEST_DRAWS or counts[SEEN] or counts[NOT_SEEN]:
        enough = paper["trajectories" if evidence.has("trajectories") else "study"] + DRAWS
        caption = (
            f"Of the {tested} that were tested here, {counts[SEEN] + counts[HOLDS]} are in range. It takes "
            f"{FEWEST_DRAWS} draws of the banks and simulees to judge a claim, and this has fewer. "
            f"The built-in study {enough} has enough."
        )
    else:
        caption = (
            f"Of the {tested} that were tested here, {counts[HOLDS]} hold in each of {draws} draws "
            f"of the banks and simulees. Of the rest, {counts[DEPENDS]} depend on the draw, and "
            f"{counts[FAILS]} do not hold."
        )
    if counts[UNTESTED]:
        caption += f" These results do not test {counted(counts[UNTESTED], 'other')}."
    return [Table("claims", caption, pd.DataFrame(rows), is_amiss=[verdict == FAILS for verdict in verdicts])]
