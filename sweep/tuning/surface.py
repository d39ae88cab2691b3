"""Response surfaces: quadratics that are fitted to the trials near one design."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from cct.arrays import Floats
from sweep.analysis.limits import Limit
from sweep.metrics.summary import METRICS
from sweep.tuning.goal import Box, Goal, side
from sweep.tuning.trials import Trial

PENALTY = 50  # for missing a limit by 1%, a design counts as this many percent longer
# How far a design's true results usually lie from the quadratics, on their scales.
OBJECTIVE_ROUGHNESS, LIMIT_ROUGHNESS = 0.05, 0.02
RIDGE = 1e-3  # holds to 0 the terms that the trials leave open
WELL_WITHIN = 0.9  # of its bound: where a limit is taken to be when an exposure cap settles it


def terms(dimensions: int) -> int:
    """The number of coefficients of a quadratic in this many variables, with its constant."""
    return (dimensions + 1) * (dimensions + 2) // 2


class Surface:
    """Predicts the column to minimize, and then each limited column, on scales where they are nearly flat."""

    def __init__(self, goal: Goal, box: Box, trials: Sequence[Trial], centre: Floats, radius: float) -> None:
        self._goal, self._box, self._centre, self._radius = goal, box, centre, radius
        self._cap_varies = any(span.key.name == "exposure_cap" for span in box.ranges)
        self._pairs = np.triu_indices(len(box) + 1)
        self._sides = np.array([side(limit) for limit in goal.limits])
        self._roughness = np.array([OBJECTIVE_ROUGHNESS, *(LIMIT_ROUGHNESS for _ in goal.limits)])
        positions = box.positions([trial.point for trial in trials])
        sizes = np.array([trial.n for trial in trials])
        self._floor = 0.5 / max(trial.sample.simulees for trial in trials)
        # A trial errs by chance, and the quadratic by the cube of the distance.
        distance = np.linalg.norm(positions - centre, axis=1) / (radius * np.sqrt(len(box)))
        weights = (sizes.max() / sizes + (1.5 * distance) ** 6)[:, None] ** -0.5
        # Trials of one size have the same simulees, and so share much of their luck.
        luck = sizes[:, None] == np.unique(sizes)[:-1]
        design = np.hstack([self._terms(positions), luck]) * weights
        prior = np.sqrt(RIDGE) * np.eye(design.shape[1])[1:]
        observed = np.array([self._observed(trial) for trial in trials]) * weights
        padded = np.vstack([observed, np.zeros((len(prior), observed.shape[1]))])
        self._coefficients = np.linalg.lstsq(np.vstack([design, prior]), padded)[0][: terms(len(box))]

    def merits(self, positions: Floats, targets: Sequence[float], penalty: float = PENALTY) -> Floats:
        """The predicted merit at each position: the objective, plus a penalty for each target missed.

        Lower is better. `targets` has a value to stay within for each limit.
        """
        return self._merits(self._predict(positions), targets, penalty)

    def merits_from(
        self, trial: Trial, positions: Floats, targets: Sequence[float], penalty: float = PENALTY
    ) -> Floats:
        """As `merits`, near a trial. The quadratics are shifted towards it, as far as its errors allow."""
        return self._merits(self._predict(positions) + self._shift(trial), targets, penalty)

    def merit_of(self, trial: Trial, targets: Sequence[float], penalty: float = PENALTY) -> float:
        """The merit of a trial's own design, likewise."""
        return float(self.merits_from(trial, self._box.positions([trial.point]), targets, penalty)[0])

    def _shift(self, trial: Trial) -> Floats:
        observed = self._observed(trial)
        noise = self._observed(trial, errors=1) - observed
        trust = 1 / (1 + np.square(noise / self._roughness))
        return np.asarray(trust * (observed - self._predict(self._box.positions([trial.point]))[0]))

    def _merits(self, scaled: Floats, targets: Sequence[float], penalty: float) -> Floats:
        bounds = [
            self._scaled(limit.metric, to) for limit, to in zip(self._goal.limits, targets, strict=True)
        ]
        missed = np.maximum((scaled[:, 1:] - bounds) * self._sides, 0)
        return np.asarray(scaled[:, 0] + penalty * missed.sum(axis=1))

    def _predict(self, positions: Floats) -> Floats:
        return np.asarray(self._terms(positions) @ self._coefficients)

    def _terms(self, positions: Floats) -> Floats:
        linear = np.hstack([np.ones((len(positions), 1)), (positions - self._centre) / self._radius])
        first, second = self._pairs
        return np.asarray(linear[:, first] * linear[:, second])

    def _observed(self, trial: Trial, errors: float = 0) -> Floats:
        """A trial's results on the quadratics' scales, after adding so many standard errors to each."""
        goal, scaled = self._goal, []
        values = [(goal.minimize, goal.minimize, trial.value(goal.minimize))]
        values += [(limit.metric, limit.key, self._limited(trial, limit)) for limit in goal.limits]
        for name, key, value in values:
            se = trial.estimates[key].se
            scaled.append(self._scaled(name, value if math.isnan(se) else value + errors * se))
        return np.array(scaled)

    def _limited(self, trial: Trial, limit: Limit) -> float:
        value = trial.value(limit.key)
        if value == 0 and METRICS[limit.metric].share_of:  # which a small trial gives for any rare outcome
            value = min(0.5 / max(trial.among(limit), 1), limit.bound / 2)
        is_settled = trial.is_capped(limit) and not self._cap_varies
        return min(value, WELL_WITHIN * limit.bound) if is_settled else value

    def _scaled(self, column: str, value: float) -> float:
        if self._goal.minimizes_setting and column == self._goal.minimize:
            span = next(span for span in self._box.ranges if span.key.column == column)
            return math.log(value) if span.low > 0 else (value - span.low) / (span.high - span.low)
        metric = METRICS[column]
        if metric.share_of:
            return float(logit(min(max(value, self._floor), 1 - self._floor)))
        return float(np.log(max(value, self._floor))) if metric.better == "lower" else value
