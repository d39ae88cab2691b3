"""Whether a cap on exposure holds, and if not, why. Every verdict on a cap rests on this.

Many items sit at a cap that holds, so luck puts the highest counted rate a little above it. The calibration,
which has far more simulees, therefore decides, unless the run refutes it. Where the calibration does not
speak for these simulees, the counts alone must show that the cap holds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtri

from cct.arrays import (
    ACCEPTANCE,
    BAND_ACCEPTANCE,
    EXPOSURE_RATE,
    RATES_FROM,
    SET_EXPOSURE_RATE,
    Fitted,
    Floats,
)
from sweep.metrics.premises import Premises
from sweep.metrics.statistics import Statistics

HOLDS, IN_DOUBT, MISSED = "holds", "in doubt", "missed"
FALSE_ALARM = 0.001  # the chance that a cap which holds is reported as missed
FALSE_ASSURANCE = 0.025  # the chance that counts alone clear a cap which is missed
CAP_TOLERANCE, USUAL_CAP = 0.001, 0.25  # a lower cap has a tolerance in proportion
# Under a plan the calibration's rates are counts. These standard errors show that one is over, or under.
SURELY_OVER, SURELY_UNDER = 3.5, 2.0
UNRATED_CALIBRATION = 20_000  # the simulees of a calibration that stored no rates


class _Counts(NamedTuple):
    """Of the most used item or set, in each group of simulees in which the cap must hold."""

    highest: Floats
    n: Floats
    rivals: int  # that could each have passed the cap by luck

    def refute(self, cap: float) -> bool:
        as_high_by_luck = betainc(self.highest, self.n - self.highest + 1, cap)  # the binomial's upper tail
        return bool(as_high_by_luck.min() < FALSE_ALARM / (max(1, self.rivals) * len(self.n)))

    def show(self, cap: float) -> bool:
        as_low_by_luck = 1 - betainc(self.highest + 1, self.n - self.highest, cap)
        return cap == 1 or bool(as_low_by_luck.max() < FALSE_ASSURANCE)


def cap_statuses(statistics: Statistics) -> list[str | None]:
    """The status of each condition's exposure cap: HOLDS, or IN_DOUBT or MISSED with a colon and the cause.

    It is None where there is no cap, or its calibration stored no rates.
    """
    return [
        _status(statistics, at, facts.premises) if facts.premises and EXPOSURE_RATE in facts.fitted else None
        for at, facts in enumerate(statistics.conditions)
    ]


def caps_met(statistics: Statistics) -> list[bool | None]:
    """Whether each condition's exposure cap is known to hold; None where it has no cap."""
    return [
        status == HOLDS if status else _held_by_counts(statistics, at)
        for at, status in enumerate(cap_statuses(statistics))
    ]


def cap_text(status: object) -> str:
    """A clause on a cap that is not known to hold. One whose calibration stored no rates has no status."""
    state, _, cause = status.partition(": ") if isinstance(status, str) else (MISSED, "", "")
    return f"the exposure cap is {state}" + (f", because {cause}" if cause else "")


def _status(statistics: Statistics, at: int, premises: Premises) -> str:
    assert premises.cap is not None
    cap, fitted = premises.cap, statistics.conditions[at].fitted
    tolerated = min(cap + CAP_TOLERANCE * min(1, cap / USUAL_CAP), 1)
    if causes := list(_foreseen(statistics, at, premises, tolerated)):
        return f"{MISSED}: {', and '.join(causes)}"
    # The counts, each with the reason why the calibration does not speak for them, if there is one.
    doubt = premises.calibration_doubt or _too_near(fitted, tolerated)
    checks = [(_of_items(statistics, at), doubt)]
    if statistics.tallies.has("set_exposure"):
        uncalibrated = None if SET_EXPOSURE_RATE in fitted else "its sets were counted, but not held to it"
        checks.append((_of_sets(statistics, at), uncalibrated or doubt))
    for counts, doubt in checks:
        if counts.refute(tolerated):
            return f"{MISSED}: {doubt or 'the counted rates are higher than its calibration expected'}"
    for counts, doubt in checks:
        if doubt and not counts.show(cap):
            return f"{IN_DOUBT}: {doubt}"
    return HOLDS


def _rates(fitted: Fitted, name: str, errors: float) -> Floats:
    """The calibration's rates, plus so many standard errors where they are counts."""
    rates = fitted.get(name, np.zeros(0))
    return (
        rates + errors * np.sqrt(rates * (1 - rates) / fitted[RATES_FROM]) if RATES_FROM in fitted else rates
    )


def _too_near(fitted: Fitted, tolerated: float) -> str | None:
    """A conditional cap's rates need no margin, since each is already the highest of many bins."""
    errors = 0 if BAND_ACCEPTANCE in fitted else SURELY_UNDER
    if any((_rates(fitted, name, errors) > tolerated).any() for name in (EXPOSURE_RATE, SET_EXPOSURE_RATE)):
        return "its calibration left an item or a set too near the cap to tell"
    return None


def _foreseen(statistics: Statistics, at: int, premises: Premises, tolerated: float) -> Iterator[str]:
    """The causes that are known before any simulee is tested."""
    fitted = statistics.conditions[at].fitted
    assert premises.cap is not None
    # No tolerance excuses a bank whose items would be over the cap even if all were used alike.
    rates = _rates(fitted, EXPOSURE_RATE, -SURELY_OVER)
    is_over = (rates > tolerated) | (rates.mean() > premises.cap + 1e-9)
    is_reserved = fitted[ACCEPTANCE] == 1 if premises.has_reserve else np.zeros(len(is_over), np.bool_)
    if premises.has_first_items and tolerated < 1:
        yield "everyone gets the first_items"
    if (is_over & is_reserved).any():
        yield "reserve_items exempts items from it"
    if (_rates(fitted, SET_EXPOSURE_RATE, -SURELY_OVER) > tolerated).any():
        yield "the blueprint forces a set, or the bank has too few sets"
    elif (is_over & ~is_reserved).any():
        if premises.is_enforced:
            yield "the blueprint forces an item, or the bank has too few items that it can use"
        elif premises.balances_content:
            yield "the bank or a content area has too few items"
        else:
            yield "the bank has too few items"


def _of_items(statistics: Statistics, at: int) -> _Counts:
    fitted = statistics.conditions[at].fitted
    probabilities = fitted.get(BAND_ACCEPTANCE, fitted.get(ACCEPTANCE))
    assert probabilities is not None
    controlled = int((probabilities.reshape(-1, statistics.items) < 1).any(axis=0).sum())
    if SET_EXPOSURE_RATE in fitted:  # an item can be held at the cap by its set alone
        controlled = statistics.items
    if BAND_ACCEPTANCE in fitted:
        most, sizes = (by_band[at] for by_band in statistics.exposure_by_band)
        return _Counts(most[sizes > 0], sizes[sizes > 0], controlled)
    return _Counts(np.array([statistics.exposure[at].max()]), np.array([statistics.n[at]]), controlled)


def _of_sets(statistics: Statistics, at: int) -> _Counts:
    seen, sizes = statistics.set_exposure_by_band(at)
    if BAND_ACCEPTANCE not in statistics.conditions[at].fitted:
        seen, sizes = seen.sum(axis=0, keepdims=True), sizes.sum(keepdims=True)
    return _Counts(seen.max(axis=1), sizes, seen.shape[1])


def _held_by_counts(statistics: Statistics, at: int) -> bool | None:
    """For a calibration that stored no rates, and so had luck of its own."""
    facts, n = statistics.conditions[at], int(statistics.n[at])
    if facts.premises is None or (cap := facts.premises.cap) is None:
        return None
    chance = FALSE_ALARM / max(1, int(np.count_nonzero(facts.fitted[ACCEPTANCE] < 1)))
    error = np.sqrt(cap * (1 - cap) * (1 / n + 1 / UNRATED_CALIBRATION))
    return bool(statistics.exposure[at].max() / n <= cap - ndtri(chance) * error)
