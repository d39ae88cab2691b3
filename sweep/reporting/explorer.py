"""What the page's explorer is given: every design's results and curves."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sweep.analysis import conditional, effects
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.design.study import Wording
from sweep.metrics.summary import METRICS
from sweep.reporting.blocks import Explorer, Section
from sweep.reporting.drawing import CONFIG
from sweep.reporting.notices import Caution
from sweep.reporting.roles import FigureRoles
from sweep.reporting.sections import error_title
from sweep.reporting.words import meaning

KEY_COLUMNS = (
    "mean_length",
    "error_rate",
    "false_pass_rate",
    "false_fail_rate",
    "max_exposure",
    "pass_rate",
    "forced_rate",
)
MAX_WITH_CURVES = 5000  # designs


def explorer_section(
    designs: ResultsByDesign, roles: FigureRoles, limits: Sequence[Limit], found: Sequence[Caution]
) -> Section:
    """Makes the section in which a reader filters the designs and opens one; empty for a single design.

    `limits` are typed into its boxes at the start, and the cautions in `found` are shown with their designs.
    """
    if len(designs) == 1:
        return Section("Explore the designs", [])
    known = (
        name for name in METRICS if not METRICS[name].sharpens and not np.isnan(designs.means(name)).all()
    )
    names = sorted(
        dict.fromkeys([*known, *(limit.metric for limit in limits)]),
        key=lambda name: (*KEY_COLUMNS, name).index(name),
    )
    fronts = effects.fronts(designs, limits).values()
    wording = designs.wording
    content = {
        "factors": [{"name": name, "levels": designs.all_factors[name]} for name in designs.factors],
        "columns": [_column(name, limits, wording) for name in names],
        "levels": designs.levels[designs.factors].apply(lambda labels: labels.cat.codes).to_numpy().tolist(),
        "labels": [designs.label(design, designs.factors) for design in range(len(designs))],
        "names": [
            " · ".join(designs.level_if_applied(design, name) or "\N{EN DASH}" for name in designs.factors)
            for design in range(len(designs))
        ],
        "ids": list(map(designs.condition_of, range(len(designs)))),
        "values": _numbers(np.column_stack([designs.means(name) for name in names]), 8),
        "intervals": _numbers(
            [[designs.mean([design], name)[2:] for name in names[:2]] for design in range(len(designs))], 5
        ),
        "efficient": [design for front in fronts for design in front],
        "config": CONFIG,
        "cautions": [{"text": text, "details": details} for text, details in found],
        "curves": _curves(designs) if len(designs) <= MAX_WITH_CURVES else {},
        "cuts": [[wording.scale.of(cut) for cut in cuts] for cuts in designs.cuts],
        "color": designs.factors.index(roles.color) if roles.color in designs.factors else None,
        "colors": [style.color for style in roles.styles.values()],
        "titles": {
            "error": error_title(designs),
            "theta": wording.scale.name,
            "passed": f"Share {wording.passed}",
        },
    }
    return Section("Explore the designs", [Explorer(content)])


def _column(name: str, limits: Sequence[Limit], wording: Wording) -> dict[str, Any]:
    metric = METRICS[name]
    typed = " ".join(f"{limit.sign}{limit.bound:.12g}" for limit in limits if limit.metric == name)
    return {
        "name": name,
        "meaning": meaning(name, wording),
        "is_key": name in KEY_COLUMNS or bool(typed),
        "is_share": metric.share_of is not None,
        "better": metric.better,
        "typed": typed,
    }


def _numbers(rows: Any, decimals: int) -> Any:
    return json.loads(pd.DataFrame(rows).to_json(orient="values", double_precision=decimals))


def _curves(designs: ResultsByDesign) -> dict[int, Any]:
    """By design: its thetas on the reporting scale, and then each of conditional.CURVES."""
    means = conditional.by_theta(designs).groupby(["design", "theta"])[list(conditional.CURVES)].mean()
    means = means.reset_index("theta").assign(theta=lambda rows: designs.wording.scale.of(rows["theta"]))
    curves: dict[int, Any] = {}
    for design, row in zip(means.index.tolist(), _numbers(means, 3), strict=True):
        curves.setdefault(design, []).append(row)
    return curves
