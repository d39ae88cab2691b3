"""Response times: each item's parameters, each simulee's speed, and the clock that the loop reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from cct.arrays import Floats, Ints
from cct.distributions import Distribution
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.kernel.structs import CELL_BITS, OCTAVES, Clock
from cct.settings import TestSettings, TimingSettings
from cct.settings.timing import MAX_SD, MAX_SECONDS
from cct.streams import stream_key

NO_CLOCK = Clock(np.zeros((0, 2)), np.zeros(0), np.zeros(0), math.inf, False, 0, 0, 0.0)
STANDARD_NORMAL = Distribution("normal", (0.0, 1.0))
QUANTILES = 2**16  # from which a population's mean and SD are found


@dataclass(frozen=True, eq=False)
class Timing:
    """How long a condition's simulees take: log time = log seconds - speed + item_sd * a normal draw."""

    settings: TimingSettings
    items: Floats  # (items, 2): log seconds, and item_sd
    theta_mean: float  # of the whole population, in which speed has its correlation with theta
    theta_sd: float

    @classmethod
    def of(
        cls,
        settings: TimingSettings,
        bank: Bank,
        population: Distribution | Floats,
        column: Callable[[str], Floats],
        *,
        seed: int,
        draw: int,
    ) -> "Timing":
        """Builds the times of one draw. `column` gives the numbers in a column of the bank."""

        def by_item(name: str, least: float, most: float) -> Floats:
            value = getattr(settings, name)
            with located(f"timing.{name}"):
                if isinstance(value, Distribution):
                    values = value.draw(stream_key(seed, name, draw), bank.origin)
                else:
                    values = column(value) if isinstance(value, str) else np.full(len(bank), value)
                if len(bad := np.flatnonzero(~((least <= values) & (values <= most)))):
                    found = "no number" if np.isnan(values[bad[0]]) else f"{values[bad[0]]:g}"
                    raise InputError(
                        f"item {bank.ids[bad[0]]} has {found}; each needs one from {least:g} to {most:,g}"
                    )
            return values

        items = np.column_stack(
            [np.log(by_item("seconds", 0.01, MAX_SECONDS)), by_item("item_sd", 0, MAX_SD)]
        )
        theta = _evenly_spaced(population) if isinstance(population, Distribution) else population
        mean, sd = theta.mean(), theta.std()
        if settings.speed_correlation and sd < 1e-9:
            raise InputError("timing.speed_correlation needs thetas that vary; remove it")
        return cls(settings, items, float(mean), float(sd))

    def usual_speeds(self, theta: Floats) -> Floats:
        """The mean speed of the simulees at each theta."""
        if not (slope := self.settings.speed_correlation * (self.settings.speed_sd or 0)):
            return np.zeros(len(theta))
        return slope * (theta - self.theta_mean) / self.theta_sd

    @property
    def own_speed_sd(self) -> float:
        """The SD of speed among simulees of one theta."""
        return (self.settings.speed_sd or 0) * math.sqrt(1 - self.settings.speed_correlation**2)

    def clock(self, test: TestSettings, theta: Floats, key: np.uint64, numbers: Ints, factor: float) -> Clock:
        """The clock of these simulees, whose time limit is `factor` times the test's."""
        first, second = test.prior.arguments
        return Clock(
            items=np.array(self.items),
            speeds=self.usual_speeds(theta) + self.own_speed_sd * STANDARD_NORMAL.draw(key, numbers),
            normal_scores=_normal_scores(),
            limit=60 * factor * (test.time_limit or math.inf),
            cuts_off=test.can_be_cut_off,
            pretest_items=test.pretest_items,
            fewest_items=test.fewest_in_time,
            prior_sd=second if test.prior.name == "normal" else (second - first) / math.sqrt(12),
        )


@lru_cache(8)
def _evenly_spaced(population: Distribution) -> Floats:
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return population.quantiles(shares) if population.is_random else population.points()


@cache
def _normal_scores() -> Floats:
    """The normal quantile at each end of a cell, for chances up to a half. Each octave has equal cells."""
    octave, cell = np.divmod(np.arange((OCTAVES << CELL_BITS) + 1), 2**CELL_BITS)
    return STANDARD_NORMAL.quantiles(2.0 ** (octave - OCTAVES - 1) * (1 + cell / 2**CELL_BITS))
