"""Forms and panels: assembling the best ones, and what their tests need of recorded answers."""

from collections.abc import Sequence, Sized

import numpy as np

from cct.arrays import FORM, MODULE_ITEMS, MODULE_SIZES, Fitted, Floats, Ints
from cct.blueprint.assembly import best_form
from cct.blueprint.blueprint import Blueprint
from cct.blueprint.panel_assembly import best_panels
from cct.errors import InputError, located
from cct.irt import models
from cct.irt.bank import NO_ANSWER, Bank
from cct.irt.panel import Panels, rows_named
from cct.methods.selectors import BEST
from cct.settings import TestSettings
from cct.simulation.condition import Condition
from cct.tabulation.cache import CACHE
from cct.tabulation.routing import Router, check_cuts

POINTS_PER_SHARE = 24  # the thetas that stand for one module's share of the population


def form_of(bank: Bank, condition: Condition) -> Ints:
    """Returns a form's items in order: as listed, or for "best" the most informative at the cuts."""
    test = condition.test
    if test.form != BEST:
        return np.array(condition.form[: test.longest])
    information = models.information(bank, np.array(test.all_cuts)).sum(axis=0)
    if test.is_enforced:
        assert condition.blueprint is not None
        return best_form(condition.blueprint, information, len(condition.form))
    return np.argsort(-information, kind="stable")[: test.longest]


def outline_of(bank: Bank, test: TestSettings, length: int) -> Panels:
    """Returns the panels to assemble, with routes of this length, or raises InputError if that cannot be."""
    shape = list(map(int, test.stages.split("-")))
    if length < len(shape):
        raise InputError(f"test.stages ({test.stages}) needs a scored item in each stage; raise max_items")
    outline = Panels.outline(shape, test.panels, length)
    if (needed := len(outline.rows)) > len(bank):
        raise InputError(
            f"test.stages = {test.stages}, with panels = {test.panels} and routes of {length:,} items, takes "
            f"{needed:,} items, and the bank has {len(bank):,}; use fewer modules, panels or items"
        )
    with located("test.stages"):
        outline.check_size()
    return outline


def assembled(bank: Bank, condition: Condition, theta: Floats) -> Fitted:
    """Returns the best panels for a population of these thetas, as the arrays that are stored.

    The modules of a stage aim at equal shares of it, from the lowest.
    """
    outline, blueprint = condition.panels, condition.blueprint if condition.test.is_enforced else None
    assert outline is not None
    shape = list(map(len, outline.each[0].stages))
    within = (np.arange(POINTS_PER_SHARE) + 0.5) / POINTS_PER_SHARE
    aims = np.quantile(theta, [(share + within) / size for size in shape for share in range(size)])

    def build() -> tuple[Ints, ...]:
        worth = np.array([models.information(bank, points).mean(axis=0) for points in aims])
        rules = blueprint or Blueprint.without_rules(len(bank))
        # Rounded, as the last bits differ between machines.
        return tuple(best_panels(rules, worth.round(9), shape, len(outline.each), outline.longest))

    key = "panels", bank.digest, blueprint and blueprint.digest, outline, aims.tobytes()
    arrays = _as_arrays(CACHE.get(key, build))
    check_cuts(bank, panels_of(condition, arrays), condition.test)
    return arrays


def stand_in(outline: Panels) -> Fitted:
    """Returns arrays of the kind that `assembled` does, at no cost."""
    return _as_arrays([np.array(module.rows) for module in outline.modules])


def _as_arrays(modules: Sequence[Ints]) -> Fitted:
    return {MODULE_ITEMS: np.concatenate(modules), MODULE_SIZES: np.array(list(map(len, modules)))}


def panels_of(condition: Condition, fitted: Fitted) -> Panels:
    """Returns a multistage test's panels: as they were listed, or as they were assembled."""
    assert condition.panels is not None
    if not condition.test.assembles_panel:
        return condition.panels
    modules = np.split(fitted[MODULE_ITEMS], fitted[MODULE_SIZES].cumsum()[:-1])
    return condition.panels.filled(module.tolist() for module in modules)


def most_items(bank: Bank, test: TestSettings, form: Sized, panels: Panels | None) -> int:
    """Returns the most scored items that a test can have, given its bank, form or panel.

    `form` is listed, or is a longest one that meets a blueprint.
    """
    return min(test.longest, panels.longest if panels else len(form) or len(bank))


def first_rows(bank: Bank, test: TestSettings) -> tuple[int, ...]:
    """Returns the bank's rows of `test.first_items`, in order; empty without that setting."""
    if test.first_items is None:
        return ()
    ids = test.first_items.ids
    return rows_named(bank, ((f"test.first_items, entry {at}", id) for at, id in enumerate(ids, 1)))


def openings(bank: Bank, condition: Condition, fitted: Fitted) -> list[Ints]:
    """Returns the items of a form, or those of each panel's first module.

    An examinee who answered none of them has no test.
    """
    if condition.panels is None:
        return [fitted[FORM]]
    panels = panels_of(condition, fitted).each
    return [np.array(panel.stages[0][Router(bank, panel, condition.test).first].rows) for panel in panels]


def answers_in_use(bank: Bank, condition: Condition, answers: Ints, fitted: Fitted) -> Ints:
    """Returns the recorded answers that a test may use, as (examinees, items).

    A form's test ends with its own items, so the answers to any others are taken out.
    """
    if not condition.test.lists_items:
        return answers
    for rows in openings(bank, condition, fitted):
        if len(blank := np.flatnonzero((answers[:, rows] == NO_ANSWER).all(axis=1))):
            raise InputError(
                f"answers[{blank[0]}] holds none to the form or first module; remove that examinee"
            )
    if condition.panels is not None:
        return answers
    kept = np.full_like(answers, NO_ANSWER)
    kept[:, rows] = answers[:, rows]
    return kept
