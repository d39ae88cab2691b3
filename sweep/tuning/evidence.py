"""The trials of one search, and which designs they put forward for confirmation."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from sweep.tuning.cells import Sizes
from sweep.tuning.confirmation import FALSE_CLEARANCES, FIRST_QUANTILE, Findings
from sweep.tuning.goal import Box, Goal, Point, side
from sweep.tuning.trials import Trial

# Spare errors are standard errors by which a design is further inside a limit than confirming takes.
SPARE_ERRORS = (0.25, 1, 2.5, 5)  # of each candidate in turn
SAFER = 1  # each has at least this many errors more room than the one before
# Small trials are many, so the best of them was lucky. These errors are held against its limits and its lead.
LIMIT_LUCK, LEAD_LUCK = 1.5, 3
NEAR = 0.03  # of the ranges: designs this close have much the same luck


class Evidence:
    """Keeps one search's trials, and picks the candidates for confirmation from them without any model."""

    def __init__(self, goal: Goal, box: Box, sizes: Sizes) -> None:
        self._goal, self._box, self._sizes = goal, box, sizes
        self._by_size: dict[int, dict[Point, Trial]] = {}
        self._largest: dict[int, dict[Point, Trial]] = {}  # as worked out since the last trials came

    def add(self, trials: Iterable[Trial]) -> None:
        """Records trials, but drops any in which one of the goal's columns is null."""
        self._largest.clear()
        for trial in trials:
            if not any(math.isnan(trial.value(name)) for name in self._goal.columns):
                self._by_size.setdefault(trial.n, {})[trial.point] = trial

    def has(self, point: Point, n: int) -> bool:
        """Whether a trial of this design at size `n` is recorded."""
        return point in self._by_size.get(n, ())

    def largest(self, fewest: int = 0) -> Mapping[Point, Trial]:
        """Each design's largest trial, less the luck that its simulees are known to have had.

        Trials of one size share their simulees, so the luck shows in the designs that went on to more. Sizes
        below `fewest` are left out.
        """
        if fewest in self._largest:
            return self._largest[fewest]
        found = self._largest[fewest] = {}
        for size in sorted((size for size in self._by_size if size >= fewest), reverse=True):
            trials = self._by_size[size]
            pairs = [(trials[point], found[point]) for point in trials if point in found]
            found |= {
                point: self._less_luck(trial, pairs) for point, trial in trials.items() if point not in found
            }
        return found

    def _less_luck(self, trial: Trial, pairs: list[tuple[Trial, Trial]]) -> Trial:
        """Each pair is a small and a large trial of one design. The nearer that is, the more it tells."""
        if not pairs:
            return trial
        position, *others = self._box.positions([trial.point, *(small.point for small, _ in pairs)])
        weights = 1 / (((others - position) ** 2).sum(axis=1) + NEAR**2)
        estimates = dict(trial.estimates)
        for name in (name for name in self._goal.keys if estimates[name].se != 0):
            luck = np.average(
                [small.value(name) - large.value(name) for small, large in pairs], weights=weights
            )
            estimates[name] = estimates[name]._replace(value=trial.value(name) - float(luck))
        return replace(trial, estimates=estimates)

    def targets(self, trial: Trial, spare: float) -> list[float]:
        """For each limit, the value to aim at with designs that are like this trial's."""
        margin = self._margin(trial, spare, self._sizes.large)
        return [limit.bound - side(limit) * margin * trial.error(limit) for limit in self._goal.limits]

    def findings(self) -> Findings:
        """The designs to confirm, in the order to try them, and the trial nearest to meeting the limits."""
        limits, trials, candidates = self._goal.limits, list(self.largest().values()), []
        for spare in SPARE_ERRORS:
            if best := self._candidate(trials, spare):
                candidates.append(best.point)
                # A design that is hardly safer would fail with it.
                trials = [
                    trial
                    for trial in trials
                    if trial is not best and self._room(trial) >= self._room(best) + SAFER
                ]
        large = self.largest(self._sizes.middle) or self.largest()
        nearest = min(
            large.values(), key=lambda trial: (sum(map(trial.shortfall, limits)), -self._room(trial))
        )
        if nearest.point not in candidates and all(map(nearest.meets, limits)):
            candidates.append(nearest.point)
        del candidates[2:-1]  # so that an attempt is left for a last resort
        candidates = list(dict.fromkeys(candidates + self._last_resorts(candidates)))[: len(FALSE_CLEARANCES)]
        return Findings(candidates, nearest)

    def _last_resorts(self, candidates: list[Point]) -> list[Point]:
        """Where results change in jumps, the large trials can all be alike, and would fail together."""
        trials = self.largest()
        safest = max((self._room(trials[point]) for point in candidates), default=FIRST_QUANTILE)
        rooms = sorted(room for room in map(self._room, trials.values()) if room >= safest + SAFER)
        if not rooms:  # as where small trials all count 0; the costlier of those should be the safer
            tied = (trial for trial in trials.values() if self._room(trial) >= safest > 0)
            points = [
                trial.point for trial in sorted(tied, key=lambda trial: trial.value(self._goal.minimize))
            ]
            return points[len(points) // 2 :][:1] + points[-1:]
        safer = (
            [trial for trial in trials.values() if self._room(trial) >= least]
            for least in (*rooms[len(rooms) // 2 :][:1], *rooms[-1:])
        )
        return [min(group, key=lambda trial: trial.value(self._goal.minimize)).point for group in safer]

    def _candidate(self, trials: Iterable[Trial], spare: float) -> Trial | None:
        def is_small(trial: Trial) -> bool:
            return trial.n < self._sizes.middle

        def at_worst(trial: Trial) -> float:
            value, se = trial.estimates[self._goal.minimize]
            if not is_small(trial):
                return value
            return value + LEAD_LUCK * float(np.nan_to_num(se, nan=trial.n**-0.5))

        def is_within(trial: Trial) -> bool:
            return self._has_spare(trial, spare + LIMIT_LUCK if is_small(trial) else spare, trial.n)

        return min(filter(is_within, trials), key=at_worst, default=None)

    def _has_spare(self, trial: Trial, spare: float, n: int) -> bool:
        return all(trial.meets(limit, self._margin(trial, spare, n)) for limit in self._goal.limits)

    def _margin(self, trial: Trial, spare: float, n: int) -> float:
        """In the trial's standard errors. A spare error is that of `n` simulees against the confirmation."""
        confirming = trial.n / self._sizes.confirmation
        return FIRST_QUANTILE * math.sqrt(confirming) + spare * math.sqrt(confirming + trial.n / n)

    def _room(self, trial: Trial) -> float:
        """Within the tightest limit, in standard errors of the confirmation."""
        errors = {limit: trial.error(limit) for limit in self._goal.limits if not trial.is_capped(limit)}
        rooms = (
            side(limit) * (limit.bound - trial.value(limit.key)) / se for limit, se in errors.items() if se
        )
        return min(rooms, default=math.inf) * math.sqrt(self._sizes.confirmation / trial.n)
