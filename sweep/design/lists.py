"""The forms and panels of a study: those that its files list, and those that are to be assembled."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from cct.blueprint.blueprint import Blueprint
from cct.blueprint.panel_assembly import form_in_stages
from cct.errors import located
from cct.irt.bank import Bank
from cct.irt.panel import Panel, Panels
from cct.methods.selectors import BEST
from cct.settings import TestSettings
from cct.simulation.forms import outline_of
from cct.streams import digest
from cct.tabulation.routing import check_cuts, cuts_by_stage, peaks
from sweep.design.study_file import StudyFile
from sweep.inputs.forms import read_form, read_panels
from sweep.inputs.layouts import Naming
from sweep.text.quantities import counted


class Listed(NamedTuple):
    """The items that a form or panels list, as rows of the bank, with their part of the condition's id.

    The best form has none yet, and the best panels only an outline.
    """

    form: tuple[int, ...]
    panels: Panels | None
    id_part: str


def to_assemble(test: TestSettings, bank: Bank, blueprint: Blueprint | None, form: tuple[int, ...]) -> Listed:
    """What is known of the best form or panels before a worker assembles them. `form` meets the blueprint."""
    if test.gives_form:
        return Listed((), None, BEST)
    outline = outline_of(bank, test, len(form) or test.longest)
    if blueprint and blueprint.sets:  # they settle the stages' lengths, and so the scores, only in assembly
        cuts_by_stage(outline.each[0], test)
        with located("test.stages"):
            _check_stages(blueprint, len(bank), len(form), len(outline.each[0].stages))
    else:
        check_cuts(bank, outline, test, is_outline=True)
    return Listed((), outline, BEST)


@lru_cache(maxsize=16)  # it takes a solver, and many conditions ask the same
def _check_stages(blueprint: Blueprint, items: int, length: int, stages: int) -> None:
    form_in_stages(blueprint, np.zeros(items), length, stages)


class Lists:
    """Reads each form and panel of a study, and matches its items to the bank's."""

    def __init__(self, study: StudyFile, notes: dict[str, None]) -> None:
        self._study, self._notes = study, notes
        self._form, self._panels = cache(self._read_form), cache(self._read_panels)
        self._order = cache(_order_of_modules)

    def of(self, test: TestSettings, bank: Bank, naming: Naming, encoding: str | None) -> Listed:
        """The test's form or panels on this bank, with a note on anything that may surprise the user."""
        file = test.form or test.panel
        listed = (self._form if test.form else self._panels)(file, bank, naming, encoding)
        longest, remarks = listed.panels.longest if listed.panels else len(listed.form), []
        if listed.panels and test.route_cuts:
            check_cuts(bank, listed.panels, test)
            remarks.append(f"from the easiest, route_cuts leads to {self._order(listed.panels, bank)}")
        if longest > test.longest:
            remarks.append(
                f"its tests have up to {counted(longest, 'item')}, but max_items ends them after "
                f"{test.longest:,} of those"
            )
        if longest < test.shortest and not test.is_fixed_length:
            remarks.append("its tests end before min_items, so every decision is forced")
        if test.is_audited:
            remarks.append("it is given as it is, and only checked against the blueprint or sets")
        self._notes |= dict.fromkeys(f"{file}: {remark}." for remark in remarks)
        return listed

    def _read_form(self, file: str, bank: Bank, naming: Naming, encoding: str | None) -> Listed:
        with located(file):
            form = read_form(self._study.beside_bank(file, encoding, self._notes), bank, naming)
        self._notes[f"{file}: a form of {counted(len(form), 'item')}."] = None
        return Listed(form, None, digest(form))

    def _read_panels(self, file: str, bank: Bank, naming: Naming, encoding: str | None) -> Listed:
        with located(file):
            panels = read_panels(self._study.beside_bank(file, encoding, self._notes), bank, naming)
        first, count = panels.each[0], len(panels.each)
        what = f"a {first.shape} panel" if count == 1 else f"{count} parallel {first.shape} panels"
        routes = "routes"
        if any(module.next for module in panels.modules):
            routes = counted(
                sum(len(route) == len(first.stages) for _, route in panels.routes), "allowed route"
            )
        lengths = " to ".join(map(str, dict.fromkeys((panels.shortest, panels.longest))))
        self._notes[f"{file}: {what}, with {routes} of length {lengths}."] = None
        return Listed((), panels, "".join(map(_id_part, panels.each)))


def _id_part(panel: Panel) -> str:
    """The names of its modules do not count."""
    closed = [[module.next for module in stage] for stage in panel.stages]
    rows = [[module.rows for module in stage] for stage in panel.stages]
    return digest(rows, closed) if any(map(any, closed)) else digest(rows)


def _order_of_modules(panels: Panels, bank: Bank) -> str:
    routed = (stage for panel in panels.each for stage in panel.stages if len(stage) > 1)
    orders = (
        ", ".join(stage[at].name for at in peaks(bank, stage).argsort(kind="stable")) for stage in routed
    )
    return "; and then ".join(dict.fromkeys(orders) if len(panels.each) > 1 else orders)
