"""design.json: every setting of a test, and every number that was derived or fitted for it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cct.arrays import ACCEPTANCE, BAND_ACCEPTANCE, FORM, SET_ACCEPTANCE, Floats
from cct.blueprint.blueprint import ALL_OR_NONE, BAR, MEAN, PER_SET, TOTAL, UNBOUNDED, Blueprint
from cct.irt.content import areas_of
from cct.irt.panel import Panel, Route
from cct.methods import stopping
from cct.methods.exposure import ESTIMATE_BANDS
from cct.methods.selectors import CUT_TOLERANCE
from cct.settings.declare import PATH_SETTINGS
from cct.simulation import prepare
from cct.simulation.forms import first_rows, panels_of
from cct.tabulation.own_rules import NodeTable, RuleTable
from cct.tabulation.routing import Router
from cct.tabulation.strata import strata_of
from sweep.design.study import Wording
from sweep.store.conditions import ConditionRecord, Delivered
from sweep.text.paths import file_name

FORMAT = 1
RULE_KINDS = {
    TOTAL: "sum",
    BAR: "sum",
    MEAN: "mean",
    PER_SET: "sum if any is given",
    ALL_OR_NONE: "all or none",
}
TIES = {
    "items": "Of items with equal scores, the one in the earlier row of bank.csv is given.",
    "estimate": f"An estimate within {CUT_TOLERANCE:g} below a cut counts as above it.",
    "nearest cut": "Halfway between two cuts, the lower one is the nearest.",
    "limits": "A statistic that equals a limit has reached it. One that equals middle passes.",
    "classes": "Of equally likely classes, the highest is the decision.",
}


def specification(test: Delivered, wording: Wording) -> dict[str, Any]:
    """The content of design.json but for its heading. Items are known by their row of bank.csv, from 1."""
    settings, bank = test.test, test.bank
    low, high = settings.estimate_range
    return {
        "settings": {
            name: _setting(name, value)
            for name, value in settings.applied().items()
            if name not in PATH_SETTINGS
        },
        "cuts": settings.all_cuts,
        "classes": wording.class_names(len(settings.all_cuts)),
        "scale": wording.scale._asdict(),
        "items": bank.ids.tolist(),
        "estimation": {"first_estimate": settings.first_estimate, "lowest": low, "highest": high},
        "selection": _selection(test),
        "stopping": _stopping(test),
        "blueprint": _blueprint(test.condition.blueprint, settings.is_enforced)
        if settings.is_audited
        else None,
        "ties": TIES,
    }


def accommodations(record: ConditionRecord) -> dict[str, Any]:
    """The part of design.json for the subgroups that get a pool or a time limit of their own, if any do."""
    limit, pools = record.test.time_limit, record.pools
    listed = [
        {
            "subgroup": subgroup.name,
            "rows": _rows(np.flatnonzero(pools[subgroup.name])) if subgroup.name in pools else None,
            "time_limit": limit and round(limit * subgroup.time_factor, 9),
        }
        for subgroup in record.subgroups
        if subgroup.name in pools or (limit and subgroup.time_factor != 1)
    ]
    return {"accommodations": listed} if listed else {}


def own_scores(test: Delivered) -> pd.DataFrame | None:
    """An own selector's table, with a column for each row of the bank; None for a built-in selector."""
    table = test.condition.selector.criterion.formula
    if not isinstance(table, RuleTable):
        return None
    cuts, theta = np.array(test.test.all_cuts), table.theta
    if isinstance(table, NodeTable):
        cut, theta = cuts.repeat(len(theta)), np.tile(theta, len(cuts))
    else:
        cut = cuts[np.searchsorted((cuts[:-1] + cuts[1:]) / 2, theta)]
    scores = pd.DataFrame(table.scores.reshape(len(theta), -1)).rename(columns=lambda row: f"row {row + 1}")
    return pd.concat([pd.DataFrame({"cut": cut, "theta": theta}), scores], axis=1)


def _setting(name: str, value: object) -> object:
    if isinstance(value, int | float | tuple):
        return value
    return file_name(str(value)) if name in ("selector", "stop") else str(value)


def _rows(rows: Any) -> list[int]:
    return [int(row) + 1 for row in rows]


def _selection(test: Delivered) -> dict[str, Any]:
    settings, bank, fitted = test.test, test.bank, test.fitted
    found: dict[str, Any] = {"first_rows": _rows(first_rows(bank, settings))}
    if settings.has_own_rule:
        found["over_posterior"] = settings.own.over_posterior
    if settings.gives_form:
        found["form"] = _rows(fitted[FORM])
    if test.condition.panels:
        found |= _panels(test)
    if settings.methods.selector.criterion.by_strata:
        stratum = strata_of(bank, settings.strata)
        found["strata"] = [_rows(np.flatnonzero(stratum == at)) for at in range(settings.strata)]
        found["locations"] = bank.b.tolist()
    if settings.content is not None:
        names, area_of, targets = areas_of(bank, settings.content)
        found["areas"] = [
            {"name": str(name), "target": float(target), "rows": _rows(np.flatnonzero(area_of == area))}
            for area, (name, target) in enumerate(zip(names, targets, strict=True))
        ]
    for key in fitted.keys() & {ACCEPTANCE, BAND_ACCEPTANCE}:
        found["band_cuts"] = ESTIMATE_BANDS if key == BAND_ACCEPTANCE else ()
        found["probabilities"] = fitted[key].reshape(-1, len(bank)).tolist()
        found["is_drawn_in_advance"] = SET_ACCEPTANCE in fitted
    if len(of_sets := fitted.get(SET_ACCEPTANCE, np.zeros(0))):
        by_band = of_sets.reshape(len(found["probabilities"]), -1).tolist()
        found["set_probabilities"] = by_band if BAND_ACCEPTANCE in fitted else by_band[0]
    return found


def _panels(test: Delivered) -> dict[str, Any]:
    """Where each stage has one rule, on the estimate, that is all. Otherwise each route has its own."""
    panels = panels_of(test.condition, test.fitted)
    routers = [Router(test.bank, panel, test.test) for panel in panels.each]

    def rule(panel: Panel, router: Router, route: Route) -> dict[str, Any]:
        lows, modules = router.after(route)
        return {
            "route_cuts": lows[1:].tolist(),
            "route": [panel.stages[len(route)][at].name for at in modules],
        }

    def modules(panel: Panel, stage: int) -> dict[str, Any]:
        return {"modules": [{"name": each.name, "rows": _rows(each.rows)} for each in panel.stages[stage]]}

    def with_routes(panel: Panel, router: Router) -> dict[str, Any]:
        unfinished = (route for route in [(), *panel.walk()] if len(route) < len(panel.stages))
        return {
            "stages": [modules(panel, stage) for stage in range(len(panel.stages))],
            "rules": [
                {"after": [module.name for module in panel.modules(route)], **rule(panel, router, route)}
                for route in unfinished
            ],
        }

    if len(routers) > 1 or test.test.routes_by_score or any(module.next for module in panels.modules):
        return {"panels": list(map(with_routes, panels.each, routers))}
    (panel,), stages = panels.each, range(len(panels.each[0].stages))
    return {"stages": [modules(panel, at) | rule(panel, routers[0], (0,) * at) for at in stages]}


def panel_rows(test: Delivered) -> pd.DataFrame:
    """A multistage test's panels, as a table that `test.panel` can name."""
    rows = [
        (panel.name, test.bank.ids[row], number + 1, module.name, " ".join(followers))
        for panel in panels_of(test.condition, test.fitted).each
        for number, stage in enumerate(panel.stages)
        for at, module in enumerate(stage)
        for followers in [
            [panel.stages[number + 1][to].name for to in panel.allowed_after((*[0] * number, at))]
        ]
        for row in module.rows
    ]
    table = pd.DataFrame(rows, columns=["panel", "item", "stage", "module", "next"])
    return table if table["panel"].nunique() > 1 else table.drop(columns="panel")


def _stopping(test: Delivered) -> dict[str, Any]:
    rule = prepare.stopping(test.bank, test.condition, test.fitted)
    found: dict[str, Any] = {
        "statistic": test.test.methods.stop.statistic,
        "shortest": rule.min_items,
        "longest": rule.max_items,
    }
    found["forced_by"] = "statistic" if rule.forces_by_statistic else "estimate"
    if rule.rule == stopping.POSTERIOR:
        found |= {"forced_by": "posterior", "thresholds": rule.thresholds[1:].tolist()}
    elif rule.rule == stopping.SE:
        found["target"] = test.test.target_se
    elif rule.rule != stopping.FIXED:
        found |= {name: _finite(rule.limits[name][1:]) for name in ("lower", "upper", "middle")}
    if test.test.can_be_cut_off:
        found["fewest_in_time"] = test.test.fewest_in_time
    if test.test.curtail is not None:
        found["curtail_z"] = None if test.test.curtail == 1 else rule.curtailment.z
    return found


def _finite(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _bounds(row: Any) -> Iterator[dict[str, Any]]:
    """One entry of `counts` rounds both its bounds or neither, so some rows take several."""
    written = {name: float(row[name]) for name in ("lower", "lower_share", "upper", "upper_share")}
    rounds_lower = bool(row.is_whole & row.is_lower_scaled)
    rounds_upper = bool(row.is_whole & row.is_upper_scaled)
    no_lower = {"lower": -UNBOUNDED, "lower_share": 0.0}
    no_upper = {"upper": UNBOUNDED, "upper_share": 0.0}
    if rounds_lower != rounds_upper and row.lower_share and row.upper_share:
        yield written | no_upper | {"rounded_outward": rounds_lower}
        yield written | no_lower | {"rounded_outward": rounds_upper}
    else:
        yield written | {"rounded_outward": rounds_lower or rounds_upper}
    if rounds_lower and row.lower_share > 0:
        yield {"lower": 1.0, "lower_share": 0.0} | no_upper | {"rounded_outward": False}


def _blueprint(blueprint: Blueprint | None, is_enforced: bool) -> dict[str, Any]:
    assert blueprint is not None
    records, _, row, weight = blueprint.audited
    items = len(blueprint.set_of)
    variable, order = blueprint.audited.variable, np.argsort(row, kind="stable")
    entries = np.split(order, np.searchsorted(row[order], np.arange(1, len(records))))
    counts = [
        {
            "rule": blueprint.names[record.rule],
            "of": "sets" if record.is_on_sets and record.kind != PER_SET else "rows",
            "kind": RULE_KINDS[record.kind],
            **bounds,
            "members": _rows(np.where(variable[at] < items, variable[at], variable[at] - items)),
            "weights": weight[at].tolist(),
        }
        for record, at in zip(records, entries, strict=True)
        if record.kind in RULE_KINDS
        for bounds in _bounds(record)
    ]
    return {
        "is_enforced": is_enforced,
        "rules": [
            dict(zip(("rule", "definition"), pair, strict=True))
            for pair in zip(blueprint.names, blueprint.definitions, strict=True)
        ],
        "counts": counts,
        "sets": blueprint.set_names,
        "set_of_row": [number + 1 or None for number in blueprint.set_of.tolist()],
        "rank_of_row": blueprint.ranks[:items].tolist(),
        "rank_of_set": blueprint.ranks[items:].tolist(),
    }
