"""A paper's claims, each with the figure that we measure and a computed verdict."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sweep.papers.evidence import Evidence
from sweep.reporting.blocks import Table
from sweep.reporting.methods import listed
from sweep.text.quantities import counted

Claim = dict[str, Any]
HOLDS, FAILS, UNTESTED = "holds", "does not hold", "not tested"
SETTLED_FROM = 50  # the position from which a trajectory's estimate is steady


def by_selector(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A column per selector, and a row per bank, cut and theta bin that has them all."""
    keys = [name for name in ("bank_size", "b", "c", "cut", "theta") if name in rows]
    return rows.pivot(index=keys, columns="selector", values=metric).dropna()


def _rivals(lengths: pd.DataFrame, claim: Claim) -> pd.DataFrame:
    against = claim.get("against", "best")
    return lengths.drop(columns=claim["of"]) if against == "best" else lengths[against]


def saving(rows: pd.DataFrame, claim: Claim) -> float:
    lengths = by_selector(rows, "mean_length")
    rivals = _rivals(lengths, claim)
    theirs = rivals.min(axis=1) if claim["against"] == "best" else rivals.mean(axis=1)
    return float((theirs - lengths[claim["of"]].mean(axis=1)).mean())


def share_shortest(rows: pd.DataFrame, claim: Claim) -> float:
    lengths = by_selector(rows, "mean_length")
    lead = (_rivals(lengths, claim).min(axis=1) - lengths[claim["of"]].min(axis=1)).dropna()
    return float((lead >= -claim.get("within", 0)).mean())


def error_range(rows: pd.DataFrame, claim: Claim) -> float:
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
    return float(_pairs_agree(rows).all(axis=1).mean())


def same_pairs(rows: pd.DataFrame, claim: Claim) -> float:
    return float(_pairs_agree(rows).mean(axis=1).mean())


def item_place(rows: pd.DataFrame, claim: Claim) -> float:
    late = rows[rows["position"] >= SETTLED_FROM]
    return float(late["location"].mean() / late["theta_hat"].mean())


def item_gap(rows: pd.DataFrame, claim: Claim) -> float:
    locations = rows[rows["position"] >= SETTLED_FROM].groupby("selector")["location"].mean()
    return float(locations[claim["of"]].mean() - locations[claim["against"]].mean())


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
    measure, unit = MEASURES[claim["measure"]]
    least, most = claim.get("least", -math.inf), claim.get("most", math.inf)
    named = {name for key in ("of", "against") if isinstance(claim.get(key), list) for name in claim[key]}
    parts = [part for _, part in rows.groupby(claim["each"])] if "each" in claim else [rows]
    values = [
        measure(part, claim) if len(part) and named <= set(part["selector"]) else math.nan for part in parts
    ]
    needed = (
        f"from {least:g} to {most:g}"
        if {"least", "most"} <= claim.keys()
        else f"at least {least:g}"
        if "least" in claim
        else f"at most {most:g}"
    )
    sides = {key: _selectors_text(claim.get(key, "best"), claim["measure"]) for key in ("of", "against")}
    unit = unit.format_map(sides) + f", to within {claim.get('within')} items" * ("within" in claim)
    row = {"verdict": UNTESTED, "claim": claim["text"], "measure": unit, "measured": "", "holds if": needed}
    if values and not any(map(math.isnan, values)):
        low, high = f"{min(values):.3g}", f"{max(values):.3g}"
        row["measured"] = low if low == high else f"from {low} to {high}"
        row["verdict"] = HOLDS if least <= min(values) and max(values) <= most else FAILS
    return row


def claims_table(paper: dict[str, Any], evidence: Evidence) -> list[Table]:
    """Its caption gives the verdict on the whole."""
    claims = [{"table": "summary"} | claim for claim in paper.get("claim", ())]
    rows = [judge(c, evidence.rows(c["table"], c.get("where"))) for c in claims if evidence.has(c["table"])]
    if not rows:
        return []
    verdicts = [row["verdict"] for row in rows]
    held, failed, untested = map(verdicts.count, (HOLDS, FAILS, UNTESTED))
    caption = f"Of the claims of {paper['paper']} that were tested here, {held} of {held + failed} hold."
    caption += f" These results do not test {counted(untested, 'other')}." * bool(untested)
    return [Table("claims", caption, pd.DataFrame(rows), is_amiss=[one == FAILS for one in verdicts])]
