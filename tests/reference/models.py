"""Item response models, in logs so that steep items neither overflow nor cancel.

Each model takes items with equally many categories and theta of shape (..., 1, 1). It returns
log P(k | theta), P'/P and P''/P, all of shape (..., items, categories).
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax


@dataclass(frozen=True)
class Item:
    model: str
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    upper: float = 1.0
    steps: tuple = ()
    content: str = ""

    @property
    def categories(self):
        return len(self.steps) + 1 if self.steps else 2


def logistic(items, a, theta):
    b, c, upper = np.array([(item.b, item.c, item.upper) for item in items]).T[:, :, None]
    z = a * (theta - b)
    with np.errstate(divide="ignore"):
        log_wrong = np.logaddexp(np.log(1 - upper), np.log(upper - c) + log_expit(-z))
        log_right = np.logaddexp(np.log(c), np.log(upper - c) + log_expit(z))
    log_p = np.concatenate([log_wrong, log_right], axis=-1)
    log_steepness = np.log(a * (upper - c)) + log_expit(z) + log_expit(-z)
    derivative = np.exp(log_steepness - log_p) * [-1, 1]
    return log_p, derivative, -a * np.tanh(z / 2) * derivative


def partial_credit(items, a, theta):
    z = a * (theta - np.array([item.steps for item in items]))
    log_p = log_softmax(np.concatenate([np.zeros_like(z[..., :1]), z.cumsum(axis=-1)], axis=-1), axis=-1)
    k = np.arange(log_p.shape[-1])
    derivative = a * (k - (k * np.exp(log_p)).sum(axis=-1, keepdims=True))
    return log_p, derivative, derivative**2 - (np.exp(log_p) * derivative**2).sum(axis=-1, keepdims=True)


def graded(items, a, theta):
    thresholds = np.array([(-np.inf, *item.steps, np.inf) for item in items])
    z = a * (theta - thresholds)
    z_this, z_next = z[..., :-1], z[..., 1:]
    log_p = log_expit(z_this) + log_expit(-z_next) + np.log(-np.expm1(-a * np.diff(thresholds)))
    derivative = a * (expit(-z_this) - expit(z_next))
    bend = a**2 * (expit(z_this) * expit(-z_this) + expit(z_next) * expit(-z_next))
    return log_p, derivative, derivative**2 - bend


MODELS = {
    "1pl": logistic,
    "2pl": logistic,
    "3pl": logistic,
    "4pl": logistic,
    "pcm": partial_credit,
    "gpcm": partial_credit,
    "grm": graded,
}


class Bank:
    """Methods take theta of any shape and append an axis of items, then one of categories.

    A category that an item lacks has probability 0.
    """

    def __init__(self, items, scaling=1.0):
        self.items = list(items)
        self.scaling = scaling
        self.slopes = scaling * np.array([item.a for item in self.items])
        self.categories = np.array([item.categories for item in self.items])

    def __len__(self):
        return len(self.items)

    def subset(self, rows):
        return Bank([self.items[row] for row in rows], self.scaling)

    @property
    def steepness(self):
        """A bound on any item's |d log P / d theta|: no curve bends over much less than its inverse."""
        ranks = [item.categories - 1 if MODELS[item.model] is partial_credit else 1 for item in self.items]
        return (self.slopes * ranks).max()

    def curves(self, theta):
        """log P, P'/P and P''/P."""
        theta = np.asarray(theta, dtype=float)
        curves = np.zeros((3, *theta.shape, len(self), self.categories.max()))
        curves[0] = -np.inf
        alike = defaultdict(list)
        for row, item in enumerate(self.items):
            alike[MODELS[item.model], item.categories].append(row)
        for (model, categories), rows in alike.items():
            curves[..., rows, :categories] = model(
                [self.items[row] for row in rows], self.slopes[rows, None], theta[..., None, None]
            )
        return curves

    def log_probabilities_and_derivatives(self, theta):
        return self.curves(theta)[:2]

    def log_probabilities(self, theta):
        return self.log_probabilities_and_derivatives(theta)[0]

    def probabilities(self, theta):
        return np.exp(self.log_probabilities(theta))

    def information(self, theta):
        log_p, derivative = self.log_probabilities_and_derivatives(theta)
        return (np.exp(log_p) * derivative**2).sum(axis=-1)

    def warm_terms(self, theta):
        """log I and J / I, with J the sum of P'P''/P. Scaled, since both underflow far from a steep item."""
        log_p, first, second = self.curves(theta)
        with np.errstate(divide="ignore"):
            scale = (log_p + 2 * np.log(np.abs(first))).max(axis=-1, keepdims=True)
        root = np.exp((log_p - scale) / 2)
        information = ((root * first) ** 2).sum(axis=-1)
        return scale[..., 0] + np.log(information), ((root * first) * (root * second)).sum(
            axis=-1
        ) / information

    def llr(self, cut, delta):
        """log P(k | cut + delta) - log P(k | cut - delta); 0 for a category that the item lacks."""
        above, below = self.log_probabilities([cut + delta, cut - delta])
        return np.subtract(above, below, out=np.zeros_like(above), where=np.isfinite(above))

    def expected_llr(self, theta, cut, delta):
        return (self.probabilities(theta) * self.llr(cut, delta)).sum(axis=-1)
