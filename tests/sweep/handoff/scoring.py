"""The player's psychometrics, from docs/methods/test.md alone: models, estimators and criteria."""

import csv
import re

import numpy as np
from scipy.special import expit, roots_legendre, softmax

STEP = 1e-4  # of the numerical derivatives
SPACING = 0.005  # of the grid on which maxima are sought


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Bank:
    """Arrays have the shape (thetas, items, categories), without the first axis for a single theta."""

    def __init__(self, path):
        lines = read_csv(path)
        steps = [
            [float(x) for name, x in line.items() if x and re.fullmatch(r"b\d*", name)] for line in lines
        ]
        width = max(map(len, steps))
        self.steps = np.array([row + [np.inf] * (width - len(row)) for row in steps])
        self.categories = np.array([len(row) + 1 for row in steps])
        self.has = np.arange(width + 1) < self.categories[:, None]
        self.a, self.c, self.upper = (
            np.array([[float(line.get(name) or empty)] for line in lines])
            for name, empty in (("a", 1), ("c", 0), ("upper", 1))
        )
        self.partial_credit = np.array([[line["model"] in ("pcm", "gpcm")] for line in lines])

    def p(self, theta):
        z = self.a * (np.asarray(theta)[..., None, None] - self.steps)
        zero = np.zeros_like(z[..., :1])
        at_least = (self.c + (self.upper - self.c) * expit(z)) * self.has[:, 1:]
        p = -np.diff(np.concatenate([zero + 1, at_least, zero], axis=-1))
        if self.partial_credit.any():
            p = np.where(self.partial_credit, softmax(np.concatenate([zero, z.cumsum(-1)], -1), -1), p)
        return np.maximum(p, 1e-300)  # so that a category which an item lacks adds nothing, and no NaN

    def information(self, theta):
        """Also gives Warm's J."""
        below, p, above = self.p(np.add.outer([-STEP, 0, STEP], theta))
        slope, bend = (above - below) / (2 * STEP), (above - 2 * p + below) / STEP**2
        return (slope**2 / p).sum(-1), (slope * bend / p).sum(-1)


class Scoring:
    def __init__(self, design, bank):
        self.bank, self.cuts = bank, np.array(design["cuts"])
        self.estimator, self.delta = design["settings"]["estimator"], design["settings"].get("delta", 0)
        low, high = design["estimation"]["lowest"], design["estimation"]["highest"]
        normal = re.fullmatch(r"normal\((.*),(.*)\)", design["settings"].get("prior", ""))
        self.mean, self.sd = map(float, normal.groups()) if normal else (0, np.inf)

        self.grid = np.linspace(low, high, round((high - low) / SPACING) + 1)
        self.grid_log_p = np.log(bank.p(self.grid))
        self.grid_information, self.grid_j = bank.information(self.grid)

        # Each class has its own nodes, since criteria jump at a cut.
        edges = np.array([low, *self.cuts, high])
        x, w = roots_legendre(80)
        half = np.diff(edges)[:, None] / 2
        self.nodes = (edges[:-1, None] + half * (x + 1)).ravel()
        self.log_weights = np.log(half * w).ravel() + self.log_prior(self.nodes)
        self.node_log_p = np.log(bank.p(self.nodes))

        self.log_p_below = np.log(bank.p(self.cuts - self.delta))
        self.log_p_above = np.log(bank.p(self.cuts + self.delta))
        self.llr = self.log_p_above - self.log_p_below

    def log_prior(self, theta):
        return -0.5 * ((theta - self.mean) / self.sd) ** 2

    def posterior(self, items, responses):
        log = self.log_weights + self.node_log_p[:, items, responses].sum(1)
        weights = np.exp(log - log.max())
        return weights / weights.sum()

    def class_probabilities(self, items, responses):
        return self.posterior(items, responses).reshape(len(self.cuts) + 1, -1).sum(1)

    def estimate(self, items, responses):
        """The estimate and its standard error."""
        if self.estimator == "eap":
            posterior = self.posterior(items, responses)
            mean = posterior @ self.nodes
            return mean, np.sqrt(posterior @ (self.nodes - mean) ** 2)
        height = self.grid_log_p[:, items, responses].sum(1)
        if self.estimator == "map":
            height += self.log_prior(self.grid)
        if self.estimator == "wle":
            slope = self.grid_j[:, items].sum(1) / (2 * self.grid_information[:, items].sum(1))
            height += (slope.cumsum() - slope / 2) * (self.grid[1] - self.grid[0])
        theta = self.peak(height)
        information = np.interp(theta, self.grid, self.grid_information[:, items].sum(1))
        return theta, (information + (self.estimator == "map") / self.sd**2) ** -0.5

    def peak(self, height):
        top = height.argmax()
        if top in (0, len(height) - 1):
            return self.grid[top]
        left, middle, right = height[top - 1 : top + 2]
        return (
            self.grid[top] + (self.grid[1] - self.grid[0]) * (left - right) / (left - 2 * middle + right) / 2
        )

    def generalized_ratio(self, items, responses):
        height = self.grid_log_p[:, items, responses].sum(1)
        below, above = (at[:, items, responses].sum(1) for at in (self.log_p_below, self.log_p_above))
        return np.array(
            [
                height[self.grid >= cut + self.delta].max(initial=above[k])
                - height[self.grid <= cut - self.delta].max(initial=below[k])
                for k, cut in enumerate(self.cuts)
            ]
        )

    def nearest(self, theta):
        return np.abs(self.cuts - theta).argmin()

    def elr(self, theta, k):
        return (self.bank.p(theta) * self.llr[k]).sum(-1)

    def criterion(self, selector, theta, k):
        """Each item's score at the estimate theta, for the cut k."""
        cut = self.cuts[k]
        sign = 1 if theta >= cut - 1e-9 else -1
        if selector.startswith("fi-"):
            at = {"fi-bound": cut, "fi-ability": theta, "fi-middle": (cut + theta) / 2}[selector]
            return self.bank.information(at)[0]
        if selector == "kl-bound":
            return self.elr(cut + self.delta, k)
        return sign * self.elr({"kl-estimated": cut + sign * self.delta, "elr": theta}[selector], k)

    def node_criterion(self, selector, k):
        """What a selector averages over the posterior."""
        above = (self.nodes > self.cuts[k])[:, None]
        if selector == "posterior-fi":
            return self.bank.information(self.nodes)[0]
        if selector == "posterior-elr":
            return np.where(above, 1, -1) * self.elr(self.nodes, k)
        other = np.where(above[..., None], self.log_p_below[k], self.log_p_above[k])
        return (np.exp(self.node_log_p) * (self.node_log_p - other)).sum(-1)
