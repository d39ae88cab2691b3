"""Tabulates panels: the items of each route, and the module that each estimate or score leads to after it."""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.errors import InputError
from cct.irt import models
from cct.irt.bank import Bank
from cct.irt.panel import Module, Panel, Panels, Route
from cct.kernel.structs import Routing
from cct.methods.selectors import CUT_TOLERANCE
from cct.settings import TestSettings
from cct.settings.declare import MAX_ESTIMATE
from cct.tabulation.cache import CACHE

HALVINGS = 30
PEAK_REACH, PEAK_STEP = 2, 0.005  # a peak is sought this far beyond the locations, as guessing can move it
TIE = 1e-12  # modules whose information differs by less than this share are equal, and the first is given

_NONE = np.zeros(0, np.int64)
NO_ROUTING = Routing(False, _NONE, _NONE, _NONE, _NONE, _NONE, np.zeros(0), _NONE)


class Rule(NamedTuple):
    """Divides the estimates, or the summed scores, into stretches that each lead to a module."""

    lows: Floats  # where each stretch starts
    modules: Ints  # by their places in the stage


def routing(bank: Bank, panels: Panels, test: TestSettings) -> Routing:
    """Returns the items and the rule of each route, as the flat arrays that the loop reads."""

    def build() -> Routing:
        routers = {id(panel): Router(bank, panel, test) for panel in panels.each}
        number = {(id(panel), route): at for at, (panel, route) in enumerate(panels.routes)}
        starts = accumulate((len(module.rows) for module in panels.modules), initial=0)
        start_of = dict(zip(map(id, panels.modules), starts, strict=False))
        last = [panel.modules(route)[-1] for panel, route in panels.routes]
        rules = [routers[panel].after(route) for panel, route in number]
        leads_to = [
            number[panel, (*route, at)]
            for (panel, route), rule in zip(number, rules, strict=True)
            for at in rule.modules.tolist()
        ]
        return Routing(
            by_score=test.routes_by_score,
            rows=np.array(panels.rows, np.int64),
            first_routes=np.array([number[panel, (routers[panel].first,)] for panel in routers], np.int64),
            module_starts=np.array([start_of[id(module)] for module in last], np.int64),
            module_ends=np.array([start_of[id(module)] + len(module.rows) for module in last], np.int64),
            stretch_starts=np.cumsum([0, *(len(rule.lows) for rule in rules)], dtype=np.int64),
            lows=np.concatenate([rule.lows for rule in rules]),
            leads_to=np.array(leads_to, np.int64),
        )

    settings = test.route_cuts, test.route_by, test.estimate_range, test.first_estimate
    return CACHE.get(("routing", bank.digest, panels, *settings), build)


class Router:
    """Gives the rule by which a test picks its next module of one panel."""

    def __init__(self, bank: Bank, panel: Panel, test: TestSettings) -> None:
        self._bank, self._panel, self._test = bank, panel, test
        self._cuts = cuts_by_stage(panel, test)
        self._peaks = cache(lambda stage: peaks(bank, panel.stages[stage]))
        self._informative = cache(self._by_information)

    @property
    def first(self) -> int:
        """The place of the first module, which the starting estimate picks."""
        lows, modules = self.after(())
        return int(modules[np.searchsorted(lows, self._test.first_estimate, side="right") - 1])

    def after(self, route: Route) -> Rule:
        """The rule that follows a route. Before the first stage it is on the estimate in any case."""
        stage, allowed = len(route), self._panel.allowed_after(route)
        if len(allowed) < 2:
            return Rule(np.full(len(allowed), -np.inf), np.array(allowed, np.int64))
        if self._cuts[stage]:
            return self._by_cuts(stage, allowed)
        lows, modules = self._informative(stage, allowed)
        if not (self._test.routes_by_score and route):
            return Rule(lows, modules)
        given = self._bank.take(
            np.array([row for module in self._panel.modules(route) for row in module.rows])
        )
        chances = models.probabilities(given, lows[1:]).sum(axis=2)
        return Rule(np.append(-np.inf, np.ceil(np.arange(len(chances)) @ chances)), modules)

    def _by_cuts(self, stage: int, allowed: tuple[int, ...]) -> Rule:
        """Where the cuts name a module that is not allowed, the nearest in rank is given, or the easier."""
        order = np.argsort(self._peaks(stage), kind="stable")
        open_ranks = np.flatnonzero(np.isin(order, allowed))
        nearest = np.abs(np.arange(len(order))[:, None] - open_ranks).argmin(axis=1)
        return Rule(np.array([-np.inf, *self._cuts[stage]]) - CUT_TOLERANCE, order[open_ranks[nearest]])

    def _by_information(self, stage: int, allowed: tuple[int, ...]) -> Rule:
        """Beyond all the peaks the flattest items tell most, however hard, so the nearest peak decides."""
        bank, (low, high), tops = self._bank, self._test.estimate_range, self._peaks(stage)[list(allowed)]
        modules = [bank.take(np.array(self._panel.stages[stage][at].rows)) for at in allowed]

        def best(theta: Floats) -> Ints:
            information = np.array([models.information(module, theta).sum(axis=1) for module in modules])
            most = (information >= (1 - TIE) * information.max(axis=0)).argmax(axis=0)
            return np.select([theta < tops.min(), theta > tops.max()], [tops.argmin(), tops.argmax()], most)

        theta = np.linspace(low, high, int((high - low) / min(0.01, 0.1 / bank.max_steepness)) + 2)
        theta = np.union1d(theta, np.clip([tops.min(), tops.max()], low, high))
        winners = best(theta)
        before = np.flatnonzero(np.diff(winners))
        left, right = theta[before], theta[before + 1]
        for _ in range(HALVINGS if len(before) else 0):
            middle = (left + right) / 2
            is_before = best(middle) == winners[before]
            left, right = np.where(is_before, middle, left), np.where(is_before, right, middle)
        return Rule(np.append(-np.inf, right), np.array(allowed)[np.append(winners[0], winners[before + 1])])


def peaks(bank: Bank, stage: tuple[Module, ...]) -> Floats:
    """The theta at which each module's information peaks, which ranks them from the easiest.

    Their mean b would not do, as one weak item can turn it round.
    """
    found = []
    for module in stage:
        items = bank.take(np.array(module.rows))
        low, high = np.clip([np.nanmin(items.steps), np.nanmax(items.steps)], -MAX_ESTIMATE, MAX_ESTIMATE)
        theta = np.arange(low - PEAK_REACH, high + PEAK_REACH, PEAK_STEP)
        near = theta[models.information(items, theta).sum(axis=1).argmax()]
        theta = near + np.linspace(-PEAK_STEP, PEAK_STEP, 2001)  # modules that share items can nearly tie
        found.append(theta[models.information(items, theta).sum(axis=1).argmax()])
    return np.array(found)


def cuts_by_stage(panel: Panel, test: TestSettings) -> list[tuple[float, ...]]:
    """Returns each stage's route cuts, if cuts choose its module. It refuses a wrong number of them."""
    if test.route_cuts is None:
        return [()] * len(panel.stages)
    by_score, given = test.routes_by_score, test.route_cuts.by_stage
    sizes = {
        at: len(stage) for at, stage in enumerate(panel.stages) if len(stage) > 1 and (at or not by_score)
    }
    # Scores grow from stage to stage, so one list of them cannot serve several.
    lists = given * len(sizes) if len(given) == 1 and not by_score else given
    if [len(cuts) + 1 for cuts in lists] != list(sizes.values()):
        example = "; ".join(
            ", ".join(f"{3 * at * cut if by_score else cut - size / 2:g}" for cut in range(1, size))
            for at, size in sizes.items()
        )
        raise InputError(
            f"test.route_cuts ({test.route_cuts}) does not fit stages of {panel.shape} modules. A stage with "
            f"several needs {'a list of its own, with ' if by_score else ''}one cut fewer than it has "
            f'modules, as in "{example}"'
        )
    by_stage = dict(zip(sizes, lists, strict=True))
    return [by_stage.get(at, ()) for at in range(len(panel.stages))]


def check_cuts(bank: Bank, panels: Panels, test: TestSettings, *, is_outline: bool = False) -> None:
    """Raises InputError unless the route cuts fit the stages, and any that are scores can be reached."""
    by_stage = cuts_by_stage(panels.each[0], test)
    if not test.routes_by_score:
        return
    tops = np.full(len(bank), bank.categories.max() - 1) if is_outline else bank.categories - 1
    for stage, cuts in enumerate(by_stage):
        before = (panel.modules(route) for panel, route in panels.routes if len(route) == stage)
        most = max(
            (sum(tops[list(module.rows)].sum() for module in modules) for modules in before), default=0
        )
        if beyond := [cut for cut in cuts if not 0 < cut <= most]:
            raise InputError(
                f'test.route_cuts has {beyond[0]:g}, and with route_by = "score" the cuts before stage '
                f"{stage + 1} are summed scores so far; give them above 0 and up to {most}"
            )
