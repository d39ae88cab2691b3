"""What `sweep run` prints when it ends."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from sweep.execution.overview import failures_text, status_of
from sweep.metrics.cap import cap_text
from sweep.metrics.summary import AGREEMENT, CLASS_RATES
from sweep.results import Results
from sweep.text.quantities import counted

MAX_ROWS = 12
MAX_LEVELS = 15
OF_SOME_STUDIES = (
    "consistency",
    "false_pass_rate_any",
    "blueprint_met_rate",
    "timeout_rate",
    "lowest_impact_ratio",
)
DECIMALS = {"mean_length": 2, "error_rate": 4, "forced_rate": 3, "max_exposure": 3}
COUNTS = "These are counts. The answers and the report use the expected_ columns, which are far more precise."


def closing_text(results: Results) -> str:
    """Sums up a run: a short table of results, any warnings and failures, and how much is finished."""
    parts = []
    # Only these columns, since all those of a large study would take more memory than its run did.
    read = ["condition", "precision_met", "cap_met", "cap_status", *DECIMALS, *CLASS_RATES, *OF_SOME_STUDIES]
    read.append("expected_error_rate")
    if len(summary := results.arrow("summary", columns=read).to_pandas()):
        parts.append(_short_table(results, summary))
        if summary["expected_error_rate"].notna().all():
            parts.append(COUNTS)
        if results.is_agreement:
            parts.append(AGREEMENT)
        if short := int(summary["precision_met"].eq(False).sum()):
            parts.append(
                f"{counted(short, 'condition')} reached max_n short of the precision (see precision_met)."
            )
        unheld = summary.loc[summary["cap_met"].eq(False), "cap_status"]
        for text, count in Counter(map(cap_text, unheld)).items():
            parts.append(f"In {counted(count, 'condition')}, {text} (see cap_status).")
    if results.failures:
        parts.append(failures_text(status_of(results.folder).failures))
    parts.append(
        f"The tables under {results.folder} hold {len(summary):,} of {counted(results.planned, 'condition')}."
    )
    return "\n" + "\n\n".join(parts)


def _short_table(results: Results, summary: pd.DataFrame) -> str:
    """Every cell of a small study, and each factor's marginal means for a larger one."""
    columns = _columns(results, summary)
    cells = results.cells.merge(summary[["condition", *columns]], on="condition")
    draws = [factor.name for factor in results.record.factors if factor.is_draw]
    factors = [name for name in results.factors if cells[name].nunique() > 1 and name not in draws]
    pooled = "".join(
        f"Means over the {cells[name].nunique()} draws:\n" for name in draws if cells[name].nunique() > 1
    )
    if pooled:
        how = {"condition": "first", **dict.fromkeys(columns, "mean")}
        cells = cells.groupby(factors or (lambda _: 0), observed=True).agg(how).reset_index()
    if len(cells) <= MAX_ROWS:
        return pooled + _text(cells[[*factors, *columns]])
    means, thinned = [], ""
    for name in factors:
        # A condition counts once, and only under the factors that apply to it.
        applies = cells.groupby("condition")[name].transform("nunique") == 1
        rows = cells[applies if applies.any() else slice(None)].drop_duplicates(["condition", name])
        levels = (
            rows.groupby(name, observed=True)[columns].mean().reset_index(names="level").assign(factor=name)
        )
        means.append(levels.iloc[np.unique(np.linspace(0, len(levels) - 1, MAX_LEVELS).round().astype(int))])
        if len(levels) > MAX_LEVELS:
            thinned += f"\n{MAX_LEVELS} of the {len(levels):,} levels of {name} are shown."
    overall = cells.drop_duplicates("condition")[columns].mean().to_frame().T.assign(factor="all", level="")
    table = pd.concat([*means, overall])[["factor", "level", *columns]]
    is_by_class = any(name.startswith("false_") for name in columns)
    whole = "all simulees" + (
        ", but false passes of non-masters and false fails of masters" if is_by_class else ""
    )
    is_balanced = len(cells) == math.prod(cells[name].nunique() for name in factors)
    caution = "\nSome cells are missing, so levels are not averaged alike here; sweep compare matches them."
    return (
        f"Means over the other factors (rates are shares of {whole}):\n"
        + _text(table)
        + thinned
        + ("" if is_balanced else caution)
    )


def _columns(results: Results, summary: pd.DataFrame) -> list[str]:
    class_rates = CLASS_RATES if results.varies_reality else ()
    wanted = [*class_rates, *OF_SOME_STUDIES]
    length, error, *others = DECIMALS
    return [length, error, *(name for name in wanted if summary[name].notna().any()), *others]


def _text(table: pd.DataFrame) -> str:
    formats = {
        name: f"{{:.{DECIMALS.get(name, 4)}f}}".format for name in table.select_dtypes("float").columns
    }
    return table.to_string(index=False, formatters=formats, na_rep="")
