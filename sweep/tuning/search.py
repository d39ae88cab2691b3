"""Searches one cell for its best design, by response surfaces that guide a scatter of trials.

The problem is a constrained optimisation of a simulation:

    minimise    f(x)                  the column `goal.minimize`, such as the mean length,
    subject to  g[k](x) <= bound[k]   for each of `goal.limits`; a lower limit is the mirror image,
                x in [0, 1]^d         the d ranges, each scaled as in `goal.Range`.

f and g are known only through trials, which estimate them at one design x on some simulees. Trials use common
random numbers. Their sizes are multiples of the cell's effort: 0.4 for TINY, 2 for SMALL, 8 for MIDDLE and 20
for LARGE. A larger trial includes a smaller one's simulees, and `Evidence.largest` gives each design's
largest trial. A `Point` is a design's settings, and its position is its x. A design is allowed if a study
could run it.

The winner must later be confirmed on fresh simulees, by an interval that lies within each bound. So the
search holds g to a target inside the bound:

    target = bound - 1.96 s - aim * sqrt(s^2 + t^2),

where s and t are the standard errors of the confirmation and of a LARGE trial. The root is the standard error
of their difference, which we call a spare error. A higher `aim` is safer, and usually costs some of f.

A `Surface` fits a quadratic in x to f and to each g by weighted least squares, mostly on a log or logit
scale. A design's merit is a penalty function on those scales: f, plus a multiple of each g's excess over its
target. Lower is better.

A short test changes in jumps as its settings change, and no quadratic follows those. So near a trial, the
surface gives the slopes, and the trial gives the level, as far as its own errors let it be trusted. The
search has three kinds of stage.

1. Each `Round` tries a space-filling (Sobol) sample of a box round the centre, fits the surface to all trials
   so far, and moves the centre to the best merit in the box. They find the region.
2. Each `Scatter` takes a few parents: trials that lie apart, and from which a short step should reach the
   best merit. Round them it tries designs that should lie on the edge of the limits. Wide scatters look for a
   lucky side of a jump, and narrow ones move the best designs to just inside the limits.
3. Each `Check` gives the design of best merit a larger trial. That also shows how lucky the simulees of the
   smaller trials were, which corrects all of those.

`Evidence` then ranks the candidates for confirmation. The search is local, and can miss a better design.

Example. With four ranges, a quadratic has 15 terms. With an effort of 2,000, the rounds sample 45, 30 and 30
designs, and the scatters about 120 more, mostly on 800 simulees each. A LARGE trial has 40,000, and the
confirmation 80,000. For `expected_error_rate<=0.06`, s is then about 0.00004 and a spare error 0.00007, so
the target is 0.05985 at an aim of 1.
"""

import math
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats
from cct.settings import SEARCH
from sweep.tuning.cells import LARGE, MIDDLE, SMALL, TINY, Sizes, TunedCell
from sweep.tuning.confirmation import Findings
from sweep.tuning.evidence import Evidence
from sweep.tuning.goal import Goal, Point
from sweep.tuning.surface import Surface, terms
from sweep.tuning.trials import Batch, Steps, Trial

AIM = 1  # in spare errors; a higher aim is confirmed more often, and a lower one gives a better winner


class Round(NamedTuple):
    """A round samples the region round the centre, and fits the surface again."""

    designs_per_term: float  # of the quadratic
    size: float  # each trial's simulees, in multiples of the cell's effort
    radius: float  # half the region's width, as a share of each range


class Scatter(NamedTuple):
    """A scatter tries designs round the most promising trials, on the predicted edge of the limits."""

    designs_per_term: float
    size: float  # as in a round
    radius: float
    aim: float = AIM


class Check(NamedTuple):
    """A check gives the design of best merit a larger trial."""

    size: float
    aim: float = AIM


# The schedules trade simulees against the chance of settling on a worse design. No theory fixes their
# numbers; `benchmarks/tuning.py` measures them as a whole.

# The first region is the whole cube.
ROUNDS = (
    Round(designs_per_term=3, size=TINY / 2, radius=0.5),
    Round(designs_per_term=2, size=TINY / 2, radius=0.4),
    Round(designs_per_term=2, size=TINY, radius=0.3),
)
FALLBACK_AIM = 3  # of a safer design, in case the first candidate is not confirmed
STAGES = (
    Scatter(designs_per_term=2, size=TINY, radius=0.3),
    Check(SMALL),
    Scatter(designs_per_term=1.5, size=TINY, radius=0.25),
    Scatter(designs_per_term=1.5, size=TINY, radius=0.2),
    Scatter(designs_per_term=1, size=TINY, radius=0.15),
    Scatter(designs_per_term=0.3, size=SMALL, radius=0.1),
    Check(MIDDLE),
    Scatter(designs_per_term=1, size=TINY, radius=0.07),
    Scatter(designs_per_term=0.3, size=SMALL, radius=0.04),
    Check(LARGE),
    Scatter(designs_per_term=0.2, size=SMALL, radius=0.015),
    Check(MIDDLE),
    Check(MIDDLE),  # which costs nothing if the last one's design is still the best
    Scatter(designs_per_term=0.2, size=SMALL, radius=0.02, aim=FALLBACK_AIM),
    Check(MIDDLE, FALLBACK_AIM),
    Check(MIDDLE, FALLBACK_AIM),
)

# After the first round, we sample this many times the designs, and try those of best merit. More would spend
# fewer trials on poor designs, but would bunch the trials where the old surface is best.
OVERSAMPLING = 4
# A round's designs are rounded to at least this many steps in a radius. Coarse values recur, so that trials
# share the simulator's tables.
STEPS_PER_RADIUS = 10
GENTLE_PENALTY = 4  # far below `surface.PENALTY`, so that a design that just misses a limit is promising
FIT_RADIUS = 0.2  # of the region that the surface is fitted for, once the rounds are over

RIVALS = 30  # trials of best merit, among which parents are sought
SHORT_STEP, STEPS = (
    0.1,
    256,
)  # the longest step from one, as a share of each range; and how many are looked at
DOUBT = 0.15  # a step's merit is charged this times its length, so a tenth of a range must gain 1.5%
PARENTS = 5
RETRIED = 2  # of the parents, at the size of their scatter
OFFERS = 64  # random designs close together, of which a scatter tries the one of best predicted merit
OFFER_PENALTY = 10  # between the other two, so that offers are taken on both sides of the edge


class Search:
    """A search proposes one cell's trials and learns from their results. Its caller runs them."""

    def __init__(self, cell: TunedCell, goal: Goal, sizes: Sizes) -> None:
        self._cell, self._box, self._goal, self._sizes = cell, cell.box, goal, sizes
        self._evidence = Evidence(goal, cell.box, sizes)
        self._centre = np.full(len(cell.box), 0.5)
        self._random = np.random.default_rng(cell.study.seed)

    def steps(self) -> Steps[Findings]:
        """Yields each batch of designs to try, is sent its trials, and returns the candidates to confirm."""
        if not self._box:  # nothing varies, so the one design, which has no settings, is the candidate
            return Findings([()], None)
        surface = None
        for number, round in enumerate(ROUNDS):
            points = self._designs(number, surface)
            self._evidence.add((yield Batch(points, self._sizes.of_trial(round.size), SEARCH)))
            if not self._evidence.largest():
                return Findings([], None)  # no design that was sampled is allowed
            surface = self._fitted(round.radius)
            self._centre = self._optimum(surface, round.radius)
        assert surface
        for stage in STAGES:
            yield from (
                self._check(stage, surface) if isinstance(stage, Check) else self._scatter(stage, surface)
            )
            surface = self._fitted(FIT_RADIUS)
        return self._evidence.findings()

    def _designs(self, number: int, surface: Surface | None) -> list[Point]:
        """Returns a round's sample of its region. Once there is a surface, that picks the best of them."""
        round, box = ROUNDS[number], self._box
        count = math.ceil(round.designs_per_term * terms(len(box)))
        low, high = box.region(self._centre, round.radius)
        positions = low + (high - low) * box.spread((self._cell.study.seed, number))
        sample = box.points(positions, STEPS_PER_RADIUS / round.radius)
        points = self._cell.allowed(sample, count * OVERSAMPLING if surface else count)
        if surface is None or not points:
            return points
        bounds = [limit.bound for limit in self._goal.limits]
        merits = surface.merits(box.positions(points), bounds, GENTLE_PENALTY)
        return [points[at] for at in np.argsort(merits, kind="stable")[:count]]

    def _fitted(self, radius: float) -> Surface:
        return Surface(self._goal, self._box, list(self._evidence.largest().values()), self._centre, radius)

    def _optimum(self, surface: Surface, radius: float) -> Floats:
        """Returns the position of best predicted merit within `radius` of the centre."""
        low, high = self._box.region(self._centre, radius)
        positions = self._rounded(low + (high - low) * self._box.spread((0,)))
        bounds = [limit.bound for limit in self._goal.limits]
        return np.asarray(positions[surface.merits(positions, bounds, GENTLE_PENALTY).argmin()])

    def _promising(self, surface: Surface, targets: list[float]) -> list[Trial]:
        """Returns the best trials, in order of the merit that a short step from each should reach."""
        trials = self._evidence.largest(self._sizes.of_trial(TINY)) or self._evidence.largest()
        rivals = sorted(trials.values(), key=lambda trial: surface.merit_of(trial, targets, GENTLE_PENALTY))
        steps = (
            self._random.uniform(-1, 1, (STEPS, len(self._box))) * np.linspace(0, SHORT_STEP, STEPS)[:, None]
        )

        def promise(trial: Trial) -> float:
            positions = self._rounded((start := self._position(trial)) + steps)
            distances = np.linalg.norm(positions - start, axis=1)
            return float((surface.merits_from(trial, positions, targets) + DOUBT * distances).min())

        return sorted(rivals[:RIVALS], key=promise)

    def _apart(self, trials: list[Trial], distance: float) -> list[Trial]:
        """Returns the first PARENTS of these trials that are not within `distance` of an earlier one."""
        positions, kept = self._box.positions([trial.point for trial in trials]), list[int]()
        for at, position in enumerate(positions):
            if (np.abs(positions[kept] - position).max(axis=1) > distance).all():
                kept.append(at)
        return [trials[at] for at in kept[:PARENTS]]

    def _scatter(self, scatter: Scatter, surface: Surface) -> Steps[None]:
        """Tries new designs round the parents, and moves the centre to the best parent."""
        box, targets = self._box, self._targets(scatter.aim)
        parents = self._apart(self._promising(surface, targets), scatter.radius / 2)
        self._centre = self._position(parents[0])
        # Cheap trials always reach the next whole number, however few a range has.
        radii = box.reaching(scatter.radius) if scatter.size < SMALL else scatter.radius
        points, tried = [parent.point for parent in parents[:RETRIED]], self._evidence.largest()
        for parent in islice(cycle(parents), math.ceil(scatter.designs_per_term * terms(len(box)))):
            middle = np.clip(self._position(parent) + radii * self._random.uniform(-1, 1, len(box)), 0, 1)
            offers = self._rounded(middle + radii * self._random.uniform(-1, 1, (OFFERS, len(box))))
            order = np.argsort(surface.merits_from(parent, offers, targets, OFFER_PENALTY), kind="stable")
            fresh = (
                point for point in box.points(offers[order]) if point not in points and point not in tried
            )
            points += self._cell.allowed(fresh, 1)
        yield from self._try(points, scatter.size)

    def _check(self, check: Check, surface: Surface) -> Steps[None]:
        trials, targets = self._surest_trials(), self._targets(check.aim)
        best = min(trials, key=lambda trial: surface.merit_of(trial, targets))
        yield from self._try([best.point], check.size)

    def _try(self, points: list[Point], size: float) -> Steps[None]:
        """Tries the designs at each size up to `size`, unless they have that trial already."""
        # The smaller sizes cost nothing more, and show how lucky their simulees were.
        sizes = [
            self._sizes.of_trial(multiple) for multiple in (TINY, SMALL, MIDDLE, LARGE) if multiple <= size
        ]
        for n in dict.fromkeys(sizes):
            if untried := [point for point in points if not self._evidence.has(point, n)]:
                self._evidence.add((yield Batch(untried, n, SEARCH)))

    def _targets(self, aim: float) -> list[float]:
        """Returns a value to stay within for each limit, by the errors of a trial near the centre."""
        trials = self._surest_trials()
        distances = np.linalg.norm(
            self._box.positions([trial.point for trial in trials]) - self._centre, axis=1
        )
        return self._evidence.targets(trials[int(distances.argmin())], aim)

    def _surest_trials(self) -> list[Trial]:
        """Returns each design's largest trial, and only those of at least SMALL size once there are any."""
        return list((self._evidence.largest(self._sizes.small) or self._evidence.largest()).values())

    def _position(self, trial: Trial) -> Floats:
        return np.asarray(self._box.positions([trial.point])[0])

    def _rounded(self, positions: Floats) -> Floats:
        """Moves positions to those of the designs that they stand for."""
        return self._box.positions(self._box.rounded(np.clip(positions, 0, 1)))
