"""Searches one cell: response surfaces find the best region, and larger trials the edge of the limits."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats
from cct.settings import SEARCH
from sweep.tuning.batches import Batch, Steps
from sweep.tuning.cells import TunedCell
from sweep.tuning.confirmation import Findings
from sweep.tuning.evidence import Evidence
from sweep.tuning.goal import Goal
from sweep.tuning.ranges import Point
from sweep.tuning.sizes import LARGE, MIDDLE, SMALL, Sizes
from sweep.tuning.sliding import Slider
from sweep.tuning.surface import Surface, least, terms
from sweep.tuning.trial import Trial


class Round(NamedTuple):
    designs: float  # for each term of the quadratic
    size: float  # each trial's simulees, in multiples of the study's n
    radius: float  # of the region, as a share of each range


ROUNDS = (
    Round(3, 0.1, 0.5),
    Round(2, 0.25, 0.4),
    Round(2, 0.5, 0.3),
    Round(1.3, 1, 0.2),
    Round(1, SMALL, 0.15),
)
SIFTED = 4  # a round's designs are the most promising of this many times as many
AIM = 1  # in spare errors, as are the other aims below
# Each has a size, and the aims of the designs that it tries. With no aim, it tries the last one's best again.
APPROACHES = ((SMALL, (AIM, -8, 10, 40)), (SMALL, (AIM,)), (MIDDLE, (AIM,)), (LARGE, ()), (MIDDLE, (AIM,)))
SLIDES = (False, True, False, True, False)  # while no design is at the edge: whether each looks around
FALLBACKS = (3.5, 7)  # the aims of the designs to fall back on, should the first not be confirmed
GENTLE_PENALTY = 4  # lets a design that just misses a limit count as promising
RELUCTANCE = 1.0  # to leave a design that has been tried: a tenth of a range must gain 1%


class Search:
    def __init__(self, cell: TunedCell, goal: Goal, sizes: Sizes) -> None:
        self._cell, self._box, self._goal, self._sizes = cell, cell.box, goal, sizes
        self._evidence = Evidence(goal, cell.box, sizes)
        self._slider = Slider(goal, cell.box, self._evidence)
        self._centre = np.full(len(cell.box), 0.5)

    def steps(self) -> Steps[Findings]:
        if not self._box:
            return Findings([()], None)
        surface, points = None, []
        for number, round in enumerate(ROUNDS):
            points += self._designs(number, surface)
            self._evidence.add((yield Batch(points, self._sizes.of_trial(round.size), SEARCH)))
            if not (trials := list(self._evidence.largest().values())):
                return Findings([], None)
            surface = Surface(self._goal, self._box, trials, self._centre, round.radius)
            points = [self._optimum(surface, round.radius, AIM, reluctance=0)]
            self._centre = self._box.positions(points)[0]
        assert surface
        for size, aims in APPROACHES:
            yield from self._approach(surface, size, aims)
        for looks_around in SLIDES:
            if (best := self._evidence.best(AIM)) is None:
                yield from self._approach(surface, MIDDLE, (AIM + 1,))
            elif not self._evidence.is_settled():
                yield from self._slide(best, looks_around)
        if first := self._evidence.first_candidate():
            self._follow(surface, first)
            yield from self._try(self._proposals(surface, FALLBACKS), MIDDLE)
        return self._evidence.findings()

    def _approach(self, surface: Surface, size: float, aims: tuple[float, ...]) -> Steps[None]:
        """Tries what the surface proposes, and then corrects the surface by the most promising trial."""
        points = self._proposals(surface, aims)
        points += self._points(self._slider.crossing(aims[0])) if aims else [self._nearest().point]
        yield from self._try(points, size)
        if trials := [trial for point, trial in self._evidence.largest().items() if point in points]:
            targets = self._evidence.targets(trials[0], AIM)
            self._follow(surface, min(trials, key=lambda one: surface.merit_of(one, targets, GENTLE_PENALTY)))

    def _follow(self, surface: Surface, trial: Trial) -> None:
        surface.pass_through(trial)
        self._centre = self._box.positions([trial.point])[0]

    def _proposals(self, surface: Surface, aims: tuple[float, ...]) -> list[Point]:
        return [self._optimum(surface, ROUNDS[-2].radius, aim, RELUCTANCE) for aim in aims]

    def _slide(self, start: Trial, looks_around: bool) -> Steps[None]:
        if looks_around:
            neighbours = self._points(self._slider.neighbours(start))
            yield from self._try(neighbours, SMALL)
            yield from self._try(self._points(self._slider.onwards(start, neighbours, AIM)), SMALL)
        yield from self._try(self._points(self._slider.crossing(AIM)), SMALL)
        if best := self._evidence.best(AIM):
            yield from self._try([best.point], MIDDLE)

    def _try(self, points: list[Point], size: float) -> Steps[None]:
        # The smaller sizes cost nothing more, and show how lucky their simulees were.
        sizes = [self._sizes.of_trial(one) for one in (SMALL, MIDDLE, LARGE) if one <= size]
        for n in dict.fromkeys(sizes):
            if untried := [point for point in points if not self._evidence.has(point, n)]:
                self._evidence.add((yield Batch(untried, n, SEARCH)))

    def _designs(self, number: int, surface: Surface | None) -> list[Point]:
        round, box = ROUNDS[number], self._box
        count = math.ceil(round.designs * terms(len(box)))
        low, high = box.region(self._centre, round.radius)
        positions = low + (high - low) * box.spread((self._cell.study.seed, number))
        # Coarsely rounded, so that trials share the simulator's tables.
        points = self._cell.allowed(
            box.points(positions, 10 / round.radius), count * (SIFTED if surface else 1)
        )
        if surface is None or not points:
            return points
        bounds = [limit.bound for limit in self._goal.limits]
        merits = surface.merits(box.positions(points), bounds, GENTLE_PENALTY)
        return [points[at] for at in np.argsort(merits, kind="stable")[:count]]

    def _optimum(self, surface: Surface, radius: float, aim: float, reluctance: float) -> Point:
        box, nearest = self._box, self._nearest()
        targets = self._evidence.targets(nearest, aim)
        found = least(
            lambda at: surface.merits(at, targets) + reluctance * ((at - self._centre) ** 2).sum(axis=1),
            box,
            *box.region(self._centre, radius),
            self._cell.study.seed,
        )
        # Where that is not allowed, go back from it towards a design that is.
        back = np.linspace(found, box.positions([nearest.point])[0], 30)
        return self._cell.allowed(chain(box.points(back), [nearest.point]), 1)[0]

    def _points(self, positions: list[Floats]) -> list[Point]:
        return list(self._box.points(np.array(positions))) if positions else []

    def _nearest(self) -> Trial:
        """To the centre."""
        trials = self._evidence.largest()
        distances = np.linalg.norm(self._box.positions(list(trials)) - self._centre, axis=1)
        return list(trials.values())[int(distances.argmin())]
