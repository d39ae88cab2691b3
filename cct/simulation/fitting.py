"""What a condition must have fitted before its simulees can be tested, and which of its items leak.

Whatever is fitted is a set of named arrays: computed once per condition, stored, and handed to each chunk.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cct.arrays import (
    ACCEPTANCE,
    BOUNDARIES,
    FORM,
    LEAKED,
    SET_ACCEPTANCE,
    STATISTIC,
    THRESHOLDS,
    Fitted,
    Floats,
)
from cct.blueprint.blueprint import NO_SET
from cct.distributions import Distribution
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.methods.method import Method, Needs
from cct.settings import TestSettings
from cct.settings.reality import MOST_EXPOSED
from cct.simulation import conditional_exposure, forms, optimal, sympson_hetter
from cct.simulation.condition import Condition, Simulees
from cct.simulation.engine import run_tests
from cct.simulation.quotas import needs_plan
from cct.streams import stream_key, uniforms

# By the name of the method that needs it. Each takes the bank, the condition, the thetas to fit on, and what
# the test's earlier methods have fitted.
FITS: Mapping[str, Callable[[Bank, Condition, Floats, Fitted], Fitted]] = {
    "optimal": optimal.fit_thresholds,
    "sympson-hetter": sympson_hetter.calibrate,
    "conditional-sympson-hetter": conditional_exposure.calibrate,
}
FITTING_THETAS = 80_000
# Whole tests that cost as much as all the rounds, as a rule: without a plan, and with one.
TESTS_TO_CALIBRATE = {"sympson-hetter": (200_000, 24_000), "conditional-sympson-hetter": (300_000, 60_000)}
USUAL_THRESHOLD = 10  # items' worth of error, at which the optimal rule stops


def fit(bank: Bank, condition: Condition, given: Floats | None = None) -> Fitted:
    """Returns all that must be fitted or stored before a condition's simulees are tested.

    It is empty for a condition that needs nothing. `given` holds the `quantiles_of` a file's thetas.
    """
    fitted, methods = stored_tables(bank, condition, given), _methods_to_fit(condition.test)
    if not (methods or condition.has_leak):
        return fitted
    own_theta, theta = _populations(condition, given)
    modelled = condition.modelled()
    # Each of two fits depends on the other, so both are made again. The cap's comes last, and so holds.
    for method in methods * len(methods):
        fitted = {**fitted, **FITS[method.name](bank, modelled, theta, fitted)}
    if condition.has_leak:
        fitted = {**fitted, **leak(bank, condition, own_theta, fitted)}
    return fitted


def _populations(condition: Condition, given: Floats | None) -> tuple[Floats, Floats]:
    """The thetas of its own simulees, and those that its test is made for."""
    own_theta = _evenly_spaced(condition.theta) if condition.theta else given
    assert own_theta is not None
    population = condition.test.calibration_theta
    return own_theta, _evenly_spaced(population) if population else own_theta


def guessed_fit(bank: Bank, condition: Condition) -> Fitted:
    """Returns arrays of the kind that `fit` does, without simulation. They serve to time the tests."""
    test, fitted = condition.test, dict(_tables_but_panels(bank, condition))
    if condition.panels and test.assembles_panel:
        fitted |= forms.stand_in(condition.panels)
    sets = condition.blueprint.sets if condition.blueprint else 0
    if "exposure_cap" in test.methods.settings:
        is_in_set = condition.blueprint.set_of != NO_SET if condition.blueprint and test.is_planned else False
        fitted |= {
            ACCEPTANCE: np.where(is_in_set, 1, np.full(len(bank), test.exposure_cap)),
            SET_ACCEPTANCE: np.full(sets, test.exposure_cap),
        }
    if Needs.CALIBRATION in test.methods.stop.needs:
        limits = min(test.longest, len(bank)) * (len(test.all_cuts) + 1)
        fitted[THRESHOLDS] = np.full(limits, USUAL_THRESHOLD / test.error_cost)
    if condition.has_leak:
        fitted[LEAKED] = np.zeros(len(bank), np.bool_)
    return fitted


def tests_to_fit(condition: Condition, mean_length: float) -> float:
    """Estimates how many tests `fit` takes, counting a longer one as more."""
    test, reality, counts = condition.test, condition.reality, []
    if Needs.CALIBRATION in test.methods.stop.needs:  # whose tests never stop early
        counts.append(min(optimal.MAX_SIMULEES * test.longest, optimal.MAX_STEPS) / mean_length)
    if Needs.CALIBRATION in test.methods.exposure.needs:
        counts.append(TESTS_TO_CALIBRATE[test.exposure][needs_plan(condition)])
    finds_exposure = reality is not None and reality.settings.leak_items == MOST_EXPOSED
    return len(counts) * sum(counts) + FITTING_THETAS * finds_exposure


def stored_tables(bank: Bank, condition: Condition, given: Floats | None) -> Fitted:
    """Returns what `fit` finds without simulation.

    A form or a panel is stored, since another release of its solver could find another.
    """
    if not condition.test.assembles_panel:
        return _tables_but_panels(bank, condition)
    with located("test.panel"):
        panels = forms.assembled(bank, condition, _populations(condition, given)[1])
    return {**_tables_but_panels(bank, condition), **panels}


def _tables_but_panels(bank: Bank, condition: Condition) -> Fitted:
    tables: dict[str, NDArray[Any]] = {}
    if condition.test.gives_form:
        tables[FORM] = forms.form_of(bank, condition)
    elif condition.test.is_planned:
        tables[FORM] = np.array(condition.form)
    if condition.boundaries is not None:
        tables[BOUNDARIES] = condition.boundaries.ravel()
        tables[STATISTIC] = np.array([condition.test.own.statistic])
    return tables


def quantiles_of(thetas: Floats) -> Floats:
    """Returns FITTING_THETAS evenly spaced quantiles of given thetas, to stand for them in a calibration."""
    return np.asarray(np.quantile(thetas, _shares(), method="inverted_cdf"))


def _evenly_spaced(population: Distribution) -> Floats:
    return (
        population.quantiles(_shares())
        if population.is_random
        else np.resize(population.points(), FITTING_THETAS)
    )


def _shares() -> Floats:
    return (np.arange(FITTING_THETAS) + 0.5) / FITTING_THETAS


def check_population(condition: Condition) -> None:
    """Raises InputError if a cap or a panel would have to be made for a grid or a single theta."""
    test, theta = condition.test, condition.theta
    needs_population = test.uses_population and test.calibration_theta is None
    if needs_population and theta and not theta.is_random:
        needs = 'panel = "best" needs a population to aim at'
        if not test.assembles_panel:
            needs = f"{test.exposure} needs a population to calibrate on"
        raise InputError(
            f'{needs}, and theta = {theta} is none; add test.calibration_theta, such as "normal(0, 1)"'
        )


def _methods_to_fit(test: TestSettings) -> list[Method]:
    return [method for method in test.methods.all if Needs.CALIBRATION in method.needs]


def leak(bank: Bank, condition: Condition, theta: Floats, fitted: Fitted) -> Fitted:
    """Chooses the items that have leaked: at random, or those most exposed in tests of these thetas.

    A larger leak holds every smaller one. Chance settles ties in exposure too.
    """
    reality = condition.reality
    assert reality is not None
    exposure = np.zeros(len(bank))
    if reality.settings.leak_items == MOST_EXPOSED:
        unleaked = {**fitted, LEAKED: np.zeros(len(bank), np.bool_)}
        before = replace(condition, theta=None)
        outcomes = run_tests(bank, before, Simulees(0, theta), fitted=unleaked, purpose="before the leak")
        exposure = outcomes.exposure.sum(axis=0)
    chance = uniforms(stream_key(condition.seed, "leak", condition.draw), bank.origin)
    leaked = np.zeros(len(bank), np.bool_)
    leaked[np.lexsort((chance, -exposure, ~reality.may_leak))[: reality.leak_count]] = True
    return {LEAKED: leaked}
