"""Finds the probabilities of conditional Sympson-Hetter control by simulation."""

import math
from dataclasses import replace

import numpy as np

from cct.arrays import (
    BAND_ACCEPTANCE,
    EXPOSURE_RATE,
    RATES_FROM,
    SET_ACCEPTANCE,
    SET_EXPOSURE_RATE,
    Fitted,
    Floats,
    Ints,
)
from cct.blueprint.blueprint import NO_SET
from cct.irt.bank import Bank
from cct.methods.exposure import ESTIMATE_BANDS
from cct.simulation.condition import Condition, Simulees, bin_bounds, bin_edges
from cct.simulation.engine import run_tests
from cct.simulation.quotas import needs_plan
from cct.simulation.sympson_hetter import LOWEST_SHARE, without_exact_curtailment
from cct.simulation.sympson_hetter import MARGIN as OVERALL_MARGIN

TAIL = 1e-3  # the share of the population, at each end, that the bands of true theta need not reach
SIZES = (200,) * 8 + (800,) * 4  # simulees in each of those bands, in the rounds that find the neighbourhood
FULL_SIZE, FULL_ROUNDS = 3000, 8
MARGIN, MARGIN_TOLERANCE = 3.0, 1.5  # standard errors, as for the unconditional control
PRICINGS = 25
# Under a plan, the rounds are smaller. The first of them soon forget one another, and the rest are averaged.
PLANNED_SIZES, AVERAGED_SIZES, MEMORY = (20,) * 4 + (40,) * 6, (120,) * 10, 0.5

Bands = list[tuple[float, float]]


def calibrate(bank: Bank, condition: Condition, theta: Floats, fitted: Fitted) -> Fitted:
    """Fits the probabilities that hold each item's exposure to the cap in every band of true theta.

    Returns a probability for each band of the estimate and item, and each item's highest expected rate.
    """
    condition = replace(condition, theta=None, test=without_exact_curtailment(condition.test))
    cap, bands = condition.test.exposure_cap, _true_bands(theta)
    if needs_plan(condition):
        return _calibrate_eligibility(bank, condition, bands, fitted)
    acceptance = np.full((len(ESTIMATE_BANDS) + 1, len(bank)), cap)

    def selection_rates(size: int) -> tuple[Ints, Floats]:
        """The items that were selected, and their rates as (bands of theta, bands of the estimate, those)."""
        counts = _selections(
            bank, condition, bands, range(size), {**fitted, BAND_ACCEPTANCE: acceptance.ravel()}
        )
        used = np.flatnonzero(counts.any(axis=(0, 1)))
        return used, counts[:, :, used].astype(np.float64) / size

    sizes = SIZES + (FULL_SIZE,) * FULL_ROUNDS
    for number, size in enumerate(sizes, 1):
        used, rates = selection_rates(size)
        tried = acceptance[:, used]
        is_held = _loads(rates, tried, MARGIN - MARGIN_TOLERANCE).max(axis=0) <= cap + 1e-9
        is_stuck = tried.max(axis=0) <= cap + 1e-9
        if number == len(sizes) or (number > len(SIZES) + 1 and (is_held | is_stuck).all()):
            break
        acceptance = np.ones_like(acceptance)
        acceptance[:, used] = _fairest(rates, cap, cap, MARGIN)
    expected = np.zeros(len(bank))
    expected[used] = _loads(rates, tried, 0).max(axis=0)
    return {BAND_ACCEPTANCE: acceptance.ravel(), EXPOSURE_RATE: expected}


def _calibrate_eligibility(bank: Bank, condition: Condition, bands: Bands, fitted: Fitted) -> Fitted:
    """A plan selects only what is eligible, so a rate of selection is that of exposure over the probability.

    The cap binds the sets, and through them their items.
    """
    assert condition.blueprint is not None
    cap, items, sets = condition.test.exposure_cap, len(bank), condition.blueprint.sets
    aim = max(cap - OVERALL_MARGIN * math.sqrt(cap * (1 - cap) / sum(AVERAGED_SIZES)), cap / 2)
    is_capped = np.append(condition.blueprint.set_of == NO_SET, np.ones(sets, np.bool_))
    acceptance = np.tile(np.where(is_capped, aim, 1), (len(ESTIMATE_BANDS) + 1, 1))

    def probabilities() -> Fitted:
        return {BAND_ACCEPTANCE: acceptance[:, :items].ravel(), SET_ACCEPTANCE: acceptance[:, items:].ravel()}

    given: Floats = np.zeros((len(bands), *acceptance.shape), np.float32)
    eligible, first = np.zeros_like(acceptance), 0
    for number, size in enumerate(PLANNED_SIZES + AVERAGED_SIZES):
        kept = MEMORY if number <= len(PLANNED_SIZES) else 1
        counts = _selections(
            bank, condition, bands, range(first, first + size), {**fitted, **probabilities()}
        )
        given, eligible, first = kept * given + counts, kept * eligible + size * acceptance, first + size
        used = np.flatnonzero(given.any(axis=(0, 1)) & is_capped)
        acceptance[:, used] = _fairest(given[:, :, used] / eligible[:, used], aim, LOWEST_SHARE * cap, 0)
    # The last probabilities were chosen to meet the aim, so only the counts can show whether it can be met.
    tested = sum(AVERAGED_SIZES) + sum(size * MEMORY**age for age, size in enumerate(PLANNED_SIZES[::-1], 1))
    highest = np.minimum(given.sum(axis=1, dtype=np.float64).max(axis=0) / tested, 1)
    counted = {EXPOSURE_RATE: highest[:items], SET_EXPOSURE_RATE: highest[items:]}
    return {**probabilities(), **counted, RATES_FROM: np.array([round(tested)])}


def _selections(bank: Bank, condition: Condition, bands: Bands, numbers: range, trial: Fitted) -> Floats:
    """Tests as many simulees in each band of theta. The counts are (those bands, the estimate's, items)."""
    size, first = len(numbers), numbers.start * len(bands)
    shares = (np.arange(size) + 0.5) / size
    groups = (
        Simulees(first + at * size, low + shares * (high - low)) for at, (low, high) in enumerate(bands)
    )
    runs = (run_tests(bank, condition, group, fitted=trial, purpose="calibration") for group in groups)
    return np.array([run.selections.reshape(len(ESTIMATE_BANDS) + 1, -1) for run in runs], np.float32)


def _true_bands(theta: Floats) -> Bands:
    """The bins of the results that the population reaches. The open ones end where it does."""
    ends = np.quantile(theta, [TAIL, 1 - TAIL])
    first, last = bin_edges(None).searchsorted(ends, side="right")
    lows, highs = (
        np.where(np.isinf(bounds), end, bounds) for bounds, end in zip(bin_bounds(None), ends, strict=True)
    )
    return list(zip(lows[first : last + 1], highs[first : last + 1], strict=True))


def _loads(rates: Floats, acceptance: Floats, margin: float) -> Floats:
    """Each item's exposure in each band of theta, plus `margin` standard errors of a full round."""
    mean, square = (np.einsum("tei,ei->ti", rates, power) for power in (acceptance, acceptance**2))
    return np.asarray(mean + margin * np.sqrt(np.maximum(square - mean**2, 0) / FULL_SIZE))


def _fairest(rates: Floats, cap: float, lowest: float, margin: float) -> Floats:
    """Each band of theta has a price that rises while it is over the cap, and selections pay their bands'."""
    totals = rates.sum(axis=0)
    shares, prices = rates / np.maximum(totals, 1e-12), rates.sum(axis=1) / cap
    # This is for a band of the estimate that never chose the item.
    everywhere = 1 / np.clip(prices.max(axis=0), 1, 1 / lowest)
    for _ in range(PRICINGS):
        paid = np.einsum("tei,ti->ei", shares, prices)
        acceptance = np.where(totals > 0, 1 / np.clip(paid, 1, 1 / lowest), everywhere)
        prices *= _loads(rates, acceptance, margin) / cap
    # At the lowest probability only a forced item can pass the cap, so drawing towards it removes any excess.
    loads, least = _loads(rates, acceptance, margin), _loads(rates, np.full_like(acceptance, lowest), margin)
    kept = np.where(loads > cap, (cap - least) / np.maximum(loads - least, 1e-12), 1).min(axis=0)
    return np.asarray(lowest + (acceptance - lowest) * np.clip(kept, 0, 1))
