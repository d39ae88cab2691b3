"""The items that a form or a panel still has to give. An item's id is its row's number, from 1."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from tests.reference.design import is_above
from tests.reference.selectors import best_first


class Module(NamedTuple):
    name: str
    rows: tuple
    next: tuple = ()  # the names of those that may follow; any, if it is empty


def rows_of(ids):
    return [int(id) - 1 for id in ids]


def panels_of(bank, design):
    """Each is a list of stages, and each of those a list of modules. A form is one module."""
    if design.selector == "multistage":
        panels = {}
        for id, stage, name, following, panel in ((*entry, "", "")[:5] for entry in design.panel):
            modules = panels.setdefault(panel, {}).setdefault(stage, {})
            _, rows, after = modules.get(name, (name, (), ()))
            modules[name] = Module(name, (*rows, int(id) - 1), after or tuple(following.split()))
        return [[list(stages[at].values()) for at in sorted(stages)] for stages in panels.values()]
    if design.form != "best":
        return [[[Module("", tuple(rows_of(design.form)[: design.max_items]))]]]
    information = sum(bank.information(cut) for cut in design.cuts)
    return [[[Module("", tuple(best_first(information, range(len(bank)))[: design.max_items]))]]]


@cache
def peak(bank, module):
    items, grid = bank.subset(module.rows), np.linspace(-12, 12, 2401)
    near = grid[items.information(grid).sum(axis=1).argmax()]
    bounds, options = (near - 0.01, near + 0.01), {"xatol": 1e-8}
    return minimize_scalar(lambda x: -items.information(x).sum(), bounds=bounds, options=options).x


def most_informative(bank, modules, theta):
    peaks = [peak(bank, module) for module in modules]
    if not min(peaks) <= theta <= max(peaks):
        return modules[np.abs(np.subtract(peaks, theta)).argmin()]
    information = np.array([bank.information(theta)[list(module.rows)].sum() for module in modules])
    return modules[np.argmax(information >= information.max() * (1 - 1e-12))]


def theta_of_score(items, score, low, high):
    """Where these items' expected sum is the score."""

    def excess(theta):
        chances = items.probabilities(theta)
        return (chances * np.arange(chances.shape[-1])).sum() - score

    return low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)


class Listed:
    def __init__(self, bank, design, stages, answerable):
        self.bank, self.design, self.stages, self.answerable = bank, design, stages, set(answerable)
        self.route, self.waiting = [], []
        self.longest = max(self.most_items(panel) for panel in panels_of(bank, design))

    def most_items(self, stages, following=()):
        allowed = [module for module in stages[0] if module.name in following or not following]
        return max(
            len(module.rows) + (self.most_items(stages[1:], module.next) if stages[1:] else 0)
            for module in allowed
        )

    def move_on(self, theta, score):
        """Returns whether the test may stop here, which a multistage one may only between modules."""
        may_stop = not self.waiting or self.design.selector == "form"
        while len(self.route) < len(self.stages) and not self.waiting:
            self.route.append(self.next_module(theta, score))
            self.waiting = [row for row in self.route[-1].rows if row in self.answerable]
        return may_stop

    def next_module(self, theta, score):
        bank, design, modules = self.bank, self.design, self.stages[len(self.route)]
        following = self.route[-1].next if self.route else ()
        allowed = [module for module in modules if module.name in following or not following]
        by_score = design.route_by == "score" and self.route
        if len(allowed) == 1:
            return allowed[0]
        if design.route_cuts is None or (design.route_by == "score" and not by_score):
            if by_score:
                given = bank.subset([row for module in self.route for row in module.rows])
                theta = theta_of_score(given, score, *design.range)
            return most_informative(bank, allowed, theta)
        ranked = sorted(modules, key=lambda module: peak(bank, module))
        named = sum(is_above(score if by_score else theta, cut) for cut in self.cuts())
        return min(allowed, key=lambda module: (abs(ranked.index(module) - named), ranked.index(module)))

    def cuts(self):
        """Text has a list for each stage that cuts choose in."""
        if not isinstance(self.design.route_cuts, str):
            return self.design.route_cuts
        earlier = self.stages[self.design.route_by == "score" : len(self.route)]
        text = self.design.route_cuts.split(";")[sum(len(modules) > 1 for modules in earlier)]
        return list(map(float, text.split(",")))
