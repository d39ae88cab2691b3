"""Rough costs of work. They size tasks and feed estimates, and never affect a result."""

from collections.abc import Iterable

from cct.irt.bank import Bank
from cct.methods.method import FastPath, Needs
from cct.settings import TestSettings
from cct.settings.reality import MOST_EXPOSED
from cct.simulation.condition import Condition
from cct.simulation.fitting import FITTING_THETAS
from sweep.design.planned import PlannedCondition
from sweep.metrics.keep import Keep

SECONDS_PER_CHUNK = 1e-3
SECONDS_PER_SIMULEE = 4e-7
SECONDS_PER_FIXED_ITEM = 6e-8
SECONDS_PER_ADAPTIVE_ITEM = 1.5e-7
SECONDS_PER_SCORE = 5e-10  # most items are passed over
SECONDS_PER_PLANNED_ITEM, SECONDS_PER_PRICE = 5e-6, 3e-9  # under a blueprint
SECONDS_PER_TABULATED_ITEM = 4e-5
SECONDS_PER_PROBABILITY = 2e-8
SIMULEES_PER_FIT = 280_000  # over all its rounds
SIMULEES_PER_PLANNED_FIT = 30_000
BYTES_PER_SIMULEE = 52  # in the store and the tables together; likewise below
BYTES_PER_PATH_ROW = 30
BYTES_PER_CONDITION = 3000
BYTES_PER_ITEM = 25


def typical_length(test: TestSettings, bank: Bank) -> float:
    longest = min(test.longest, len(bank))
    shortest = min(test.shortest, longest)
    return shortest + (longest - shortest) / 4


def seconds_per_simulee(test: TestSettings, bank: Bank) -> float:
    per_item = SECONDS_PER_ADAPTIVE_ITEM if test.selects_by_estimate else SECONDS_PER_FIXED_ITEM
    if FastPath.BEST_RANKED not in test.fast_paths or bank.steps.shape[1] > 1:
        per_item += SECONDS_PER_FIXED_ITEM
    if Needs.ALL_SCORES in test.methods.needs:
        per_item += SECONDS_PER_SCORE * len(bank)
    if test.is_planned:
        per_item += SECONDS_PER_PLANNED_ITEM + SECONDS_PER_PRICE * len(bank)
    return SECONDS_PER_SIMULEE + per_item * typical_length(test, bank)


def simulees_to_fit(condition: Condition) -> int:
    reality = condition.reality
    finds_exposure = reality is not None and reality.settings.leak_items == MOST_EXPOSED
    per_fit = SIMULEES_PER_PLANNED_FIT if condition.test.is_planned else SIMULEES_PER_FIT
    fits = sum(Needs.CALIBRATION in method.needs for method in condition.test.methods.all)
    return per_fit * fits**2 + FITTING_THETAS * finds_exposure


def table_seconds(conditions: Iterable[PlannedCondition]) -> float:
    """Conditions of one bank whose tables have the same size mostly share them."""
    distinct = {(planned.bank.digest, planned.table_size) for planned in conditions}
    return SECONDS_PER_PROBABILITY * sum(size.probabilities for _, size in distinct)


def disk_bytes(test: TestSettings, bank: Bank, simulees: int, keep: Keep) -> float:
    per_simulee = BYTES_PER_SIMULEE * (keep >= Keep.SIMULEES)
    per_path = BYTES_PER_PATH_ROW * typical_length(test, bank) * (keep >= Keep.PATHS)
    return BYTES_PER_CONDITION + BYTES_PER_ITEM * len(bank) + simulees * (per_simulee + per_path)
