"""A delivery system written from docs/reference/export.md alone. It imports nothing of the simulator's."""

import json
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from scipy.interpolate import CubicSpline

from tests.sweep.handoff.scoring import Bank, Scoring, read_csv

TIE = 1e-9
MASK = 2**64 - 1


def mix(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def unit(bits):
    return ((bits >> 12) + 0.5) / 2**52


def at_or_below(cuts, theta):
    return sum(cut - TIE <= theta for cut in cuts)


@dataclass
class Sitting:
    key: int
    estimate: float
    standard_error: float = np.inf
    items: list = field(default_factory=list)  # rows, less 1
    responses: list = field(default_factory=list)
    estimates: list = field(default_factory=list)
    llrs: list = field(default_factory=list)
    aside: set = field(default_factory=set)
    module: list = field(default_factory=list)  # what is left of it
    route: list = field(default_factory=list)  # the names of its modules
    switched: bool = False
    decision: int | None = None
    forced: bool = False


class Player:
    def __init__(self, folder):
        self.design = design = json.loads((folder / "design.json").read_text(encoding="utf-8"))
        self.settings, self.selection, self.stopping = (
            design[k] for k in ("settings", "selection", "stopping")
        )
        self.cuts = design["cuts"]
        self.bank = Bank(folder / "bank.csv")
        self.everything = range(len(design["items"]))
        self.scoring = scoring = Scoring(design, self.bank)
        self.own = self.node_scores = None
        if (folder / "scores.csv").exists():
            table = np.array([list(line.values()) for line in read_csv(folder / "scores.csv")], float)
            self.own = [own_scores(table[table[:, 0] == cut], cut) for cut in self.cuts]
            if self.selection.get("over_posterior"):
                self.node_scores = [np.array([at(node) for node in scoring.nodes]) for at in self.own]
        elif (selector := self.settings["selector"]).startswith("posterior-"):
            self.node_scores = [scoring.node_criterion(selector, k) for k in range(len(self.cuts))]

    def play(self, key, responses, rows=None):
        """Under a blueprint, the `rows` are given, and only the last of them can end the test."""
        test = Sitting(key, self.design["estimation"]["first_estimate"])
        for n, response in enumerate(responses):
            test.items.append(rows[n] - 1 if rows else self.select(test))
            test.responses.append(response)
            test.estimate, test.standard_error = self.scoring.estimate(test.items, test.responses)
            test.switched |= test.standard_error < self.settings.get("switch_se", 0)
            test.estimates.append(test.estimate)
            test.llrs.append(self.statistic(test, "likelihood-ratio")[self.scoring.nearest(test.estimate)])
            if not rows or n + 1 == len(rows):
                self.decide(test, is_last=bool(rows))
            if test.decision is not None:
                break
        return test

    def select(self, test):
        n = len(test.items)
        listed = self.selection.get("form") or self.selection.get("first_rows", [])
        if n < len(listed):
            return listed[n] - 1
        if panel := self.panel(test):
            if not test.module:
                stage = panel["stages"][len(test.route)]
                rule = next((rule for rule in panel.get("rules", []) if rule["after"] == test.route), stage)
                by_score = self.settings["route_by"] == "score" and test.route
                reached = sum(test.responses) if by_score else test.estimate
                test.route.append(name := rule["route"][at_or_below(rule["route_cuts"], reached)])
                test.module = next(list(each["rows"]) for each in stage["modules"] if each["name"] == name)
            return test.module.pop(0) - 1
        draws = map(partial(mix, mix(test.key, n)), count())
        return self.choose(test, self.area_due(test, draws), draws)

    def panel(self, test):
        if panels := self.selection.get("panels"):
            return panels[int(unit(mix(mix(test.key, 0), 0)) * len(panels))]
        return self.selection if "stages" in self.selection else {}

    def area_due(self, test, draws):
        due, highest, ties = self.everything, -np.inf, 0
        for area in self.selection.get("areas", []):
            items = [row - 1 for row in area["rows"]]
            given = len(set(items) & set(test.items))
            if given == len(items):
                continue
            deficit = area["target"] - given / max(len(test.items), 1)
            if deficit > highest + TIE:
                due, highest, ties = items, deficit, 1
            elif deficit >= highest - TIE:
                ties += 1
                if unit(next(draws)) * ties < 1:
                    due = items
        return due

    def scores(self, test):
        theta = test.estimate
        if len(test.items) < self.settings.get("start_items", 0):
            theta = self.design["estimation"]["first_estimate"]
        if strata := self.selection.get("strata"):
            due = len(test.items) * len(strata) // self.design["stopping"]["longest"]
            away = {row - 1: abs(at - due) for at, rows in enumerate(strata) for row in rows}
            return -abs(theta - np.array(self.selection["locations"])) - [
                1000 * away[item] for item in self.everything
            ]
        k = self.scoring.nearest(theta)
        if self.node_scores:
            return self.scoring.posterior(test.items, test.responses) @ self.node_scores[k]
        if self.own:
            return self.own[k](theta)
        selector = "elr" if test.switched else self.settings["selector"].removesuffix("-hybrid")
        return self.scoring.criterion(selector, theta, k)

    def choose(self, test, area, draws):
        candidates = [item for item in area if item not in test.items]
        scores = None if self.settings["selector"] == "random" else self.scores(test)
        exposure = self.settings["exposure"]
        while True:
            if test.aside.issuperset(candidates):
                test.aside.difference_update(candidates)
            ranked = [item for item in candidates if item not in test.aside]
            if scores is None:
                picks = (area[int(unit(bits) * len(area))] for bits in draws)
                ranked = [next(item for item in picks if item in ranked)]
            else:
                ranked.sort(key=(-scores).tolist().__getitem__)
            if exposure == "none":
                return ranked[0]
            if exposure.startswith("randomesque"):
                size = min(self.settings["group_size"], len(ranked))
                last = scores[ranked[size - 1]]
                group = [j for j in ranked if scores[j] >= last - TIE * abs(last)]
                item = group.pop(int(unit(next(draws)) * len(group)))
                if exposure == "randomesque-discard":
                    aside = [j for j in group if scores[j] - TIE * abs(scores[j]) > last]
                    tied = [j for j in group if j not in aside]
                    for place, other in enumerate(tied):
                        if unit(next(draws)) * (len(tied) - place) < size - 1 - len(aside):
                            aside.append(other)
                    test.aside.update(aside)
                return item
            if exposure == "progressive":
                bits, spread = next(draws), np.ptp(scores[candidates]) or 1
                s = len(test.items) / (self.settings["max_items"] - self.settings["pretest_items"])
                return max(candidates, key=lambda j: s * scores[j] + (1 - s) * spread * unit(mix(bits, j)))
            band = at_or_below(self.selection["band_cuts"], test.estimate)
            if unit(next(draws)) < self.selection["probabilities"][band][ranked[0]]:
                return ranked[0]
            test.aside.add(ranked[0])

    def statistic(self, test, name):
        if name == "likelihood-ratio":
            return self.scoring.llr[:, test.items, test.responses].sum(1)
        if name == "generalized-ratio":
            return self.scoring.generalized_ratio(test.items, test.responses)
        if name == "distance":
            return (test.estimate - self.scoring.cuts) / test.standard_error
        p = self.scoring.class_probabilities(test.items, test.responses)
        return np.log([p[k:].sum() / p[:k].sum() for k in range(1, len(p))])

    def decide(self, test, is_last):
        n, stopping = len(test.items), self.stopping
        last_module = len(test.route) == len(self.panel(test).get("stages", [None]))
        out_of_items = is_last or n == stopping["longest"] or (last_module and not test.module)
        if n >= stopping["shortest"] and (out_of_items or not test.module):
            test.decision = self.settled(test, out_of_items)
            if test.decision is None and "curtail" in self.settings and not out_of_items:
                test.decision = self.curtailed(test)
        if test.decision is None and out_of_items:
            test.decision, test.forced = self.forced(test, stopping["forced_by"]), True

    def forced(self, test, by):
        if by == "estimate":
            return at_or_below(self.cuts, test.estimate)
        if by == "posterior":
            p = self.scoring.class_probabilities(test.items, test.responses)
            return int(np.flatnonzero(p >= p.max() - TIE)[-1])
        statistics = self.statistic(test, self.stopping["statistic"])
        return int((statistics >= self.stopping["middle"][len(test.items) - 1]).sum())

    def settled(self, test, out_of_items):
        stopping, place = self.stopping, len(test.items) - 1
        name = stopping["statistic"]
        if name == "none":
            return self.forced(test, "estimate") if out_of_items else None
        if name == "standard-error":
            return self.forced(test, "estimate") if test.standard_error < stopping["target"] else None
        if name == "posterior-error":
            k = self.forced(test, "posterior")
            error = 1 - self.scoring.class_probabilities(test.items, test.responses)[k]
            return k if error <= stopping["thresholds"][place][k] else None
        statistics, lower, upper = (
            self.statistic(test, name),
            stopping["lower"][place],
            stopping["upper"][place],
        )
        above = [True] + [upper is not None and x >= upper for x in statistics]
        below = [lower is not None and x <= lower for x in statistics] + [True]
        return next((k for k in range(len(above)) if above[k] and below[k]), None)

    def curtailed(self, test):
        n, scoring = len(test.items), self.scoring
        r = self.stopping["longest"] - n
        unused = np.array([item for item in self.everything if item not in test.items])
        if "form" in self.selection:
            unused = np.array(self.selection["form"][n : n + r]) - 1
        margins = self.statistic(test, self.stopping["statistic"]) - self.stopping["middle"][n - 1]
        for k, margin in enumerate(margins):
            sign = 1 if margin >= 0 else -1
            llr = sign * scoring.llr[k]
            if self.settings["curtail"] == 1:
                worst = np.sort(np.where(self.bank.has, llr, np.inf).min(1)[unused])[:r].sum()
                clear = (margin + sign * worst >= 0) == (margin >= 0)
            else:
                information = self.bank.information(self.cuts[k])[0]
                ahead = unused[np.argsort(-information[unused], kind="stable")[:r]]
                p = np.exp(scoring.log_p_below if sign > 0 else scoring.log_p_above)[k]
                mean = (p * llr).sum(1)
                variance = (p * llr**2).sum(1) - mean**2
                middle, z = sign * self.stopping["middle"][n - 1], self.stopping["curtail_z"]
                ratio = llr[test.items, test.responses].sum()
                lead = ratio - (max(middle, 0) if self.settings["stop"] == "glr" else middle)
                to_come, given = variance[ahead].sum(), variance[test.items].sum()
                trend = ratio - (1 + max(sign * self.cuts[k], 0)) * given**0.5
                clear = lead + mean[ahead].sum() > z * to_come**0.5
                clear &= lead + trend * to_come / given > z * (to_come + to_come**2 / given) ** 0.5
            if not clear:
                return None
        return self.forced(test, "statistic")


def own_scores(lines, cut):
    """A function of theta, from one cut's lines of scores.csv."""

    def curve(side):
        return CubicSpline(side[:, 1], side[:, 2:]) if len(side) > 1 else lambda theta: side[0, 2:]

    upper = lines[:, 1] >= cut - TIE
    below, above = curve(lines[~upper]), curve(lines[upper])
    return lambda theta: above(theta) if theta >= cut - TIE else below(theta)
