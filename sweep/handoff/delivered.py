"""Gathers a stored condition's test again, as the simulator takes it."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cct.arrays import LEAKED, STATISTIC, Fitted
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.methods.own import Declared
from cct.methods.stopping import RATIO
from cct.settings import TestSettings
from cct.simulation.condition import RESULTS_VERSION, Condition
from sweep.design.crossing import conditions_of
from sweep.design.loader import Loader
from sweep.design.planned import PlannedCondition
from sweep.design.study import FILE_FACTORS, parse_study
from sweep.design.study_file import StudyFile
from sweep.store.encoding import panel_from
from sweep.store.index import Index
from sweep.store.runs import Run


@dataclass(frozen=True)
class Delivered:
    """The test alone: with no population, retakes or departures."""

    bank: Bank
    condition: Condition
    fitted: Fitted

    @property
    def test(self) -> TestSettings:
        return self.condition.test


def delivered(run: Run, id: str) -> Delivered:
    (row,) = run.conditions.slice(run.conditions["condition"].index(id).as_py(), 1).to_pylist()
    _check(row)
    version = run.record["results_version"]
    fitted = {name: one for name, one in Index(run.store, version).fitted(id).items() if name != LEAKED}
    test = _stored_test(row, fitted)
    if _has_changed_since(version, test):
        raise InputError("these results are from a release whose tests differ a little; run the study again")
    if test.methods.selector.at_true_theta:
        raise InputError(f"{test.selector} selects at the true theta, which no real test knows")
    if test.has_own_rule or test.is_audited:
        condition = _from_study(run, id)
    else:
        panel = panel_from(run.input(row["panel_modules"])) if row.get("panel_modules") else None
        condition = Condition(id, run.record["seed"], row["bank_draw"], None, False, test, panel=panel)
    alone = replace(condition, theta=None, reality=None, attempts=1, independent=False, is_held_out=False)
    if alone.needs_fitting and not fitted:
        raise InputError("what was fitted for this design is gone from the folder; run the study again")
    return Delivered(run.bank(row["bank"]), alone, fitted)


def _has_changed_since(version: int, test: TestSettings) -> bool:
    """Whether this release could give that test otherwise than the one that simulated it."""
    if version != 2:
        return version != RESULTS_VERSION
    return test.is_audited or not test.applied().keys().isdisjoint({"group_size", "curtail", "route_cuts"})


def _check(row: dict[str, Any]) -> None:
    if row.get("reality_calibration_n") is not None:
        raise InputError(
            "this design's parameters are simulated estimates, which no real test should use; export one "
            "without reality.calibration_n"
        )


def _stored_test(row: dict[str, Any], fitted: Fitted) -> TestSettings:
    written = {name: row[name] for name in TestSettings.declared() if row.get(name) is not None}
    # A factor's labels can stand in these columns, so only what was stored of the files tells of them.
    written = {name: value for name, value in written.items() if name not in FILE_FACTORS}
    written |= {"form": "form", "panel": "panel"} | (
        {"blueprint": "blueprint"} if row.get("blueprint_rules") else {}
    )
    if "cuts" in written:
        written["cuts"] = list(map(float, written["cuts"].split(",")))
    statistic = str(fitted[STATISTIC][0]) if STATISTIC in fitted else RATIO
    return TestSettings.parse(written, own=Declared(statistic=statistic))


def _from_study(run: Run, id: str) -> Condition:
    """The store holds neither a blueprint's matrix nor an own selector's scores, which can both be large."""
    paths = (run.store.folder / address for address in reversed(run.record.get("addresses", [])))
    folder = next((path.parent for path in paths if path.is_file()), Path())
    need = "a blueprint, sets or an own selector are exported from the study's own files"
    if re.search(r'"<[\w ]+>"', json.dumps(run.record["study"], default=str)):  # how an object is recorded
        raise InputError(
            f"{need}, but this study was given a DataFrame or a function; save each in a file, name that "
            "file in the study, and run it again"
        )
    with located(f"{need}, and they cannot be read"):
        conditions = _conditions_of_cell(run, id, folder)
    for planned in (one for one in conditions if one.condition.id == id):
        return replace(planned.condition, own_rule=planned.own_rule.selector() if planned.own_rule else None)
    raise InputError(f"{need}, and those have changed; run the study again")


def _conditions_of_cell(run: Run, id: str, folder: Path) -> list[PlannedCondition]:
    """Of the design's own cell alone, so that neither other cells nor exclusions can stand in the way."""
    content = {key: value for key, value in run.record["study"].items() if key != "exclude"}
    study = parse_study(StudyFile("the study", folder, content, {}))
    (labels,) = run.cells.slice(run.cells["condition"].index(id).as_py(), 1).to_pylist()
    factors = tuple(
        replace(factor, levels=tuple(level for level in factor.levels if level.label == labels[factor.name]))
        for factor in study.factors
    )
    return conditions_of(replace(study, factors=factors), Loader(study.file, study.seed))
