"""The selectors, and the formulas of their criteria. The loop only reads tables of those.

A criterion's formula takes (theta, bank, cut, delta), where theta holds estimates of shape (points,), and
returns scores of shape (points, items). The highest unused item wins. It is smooth except at the cut.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cct.arrays import Floats
from cct.errors import InputError
from cct.irt import models
from cct.irt.bank import Bank
from cct.methods.method import (
    EVERY_FAST_PATH,
    OR_EXCLUDE,
    PATHS_BESIDE_SELECTION,
    FastPath,
    Method,
    Needs,
    Test,
)

CUT_TOLERANCE = 1e-9  # an estimate this close to the cut counts as above it
BY_RANK, BY_POSTERIOR, AT_RANDOM, BY_PANEL = range(4)  # the loop's ways of selecting
BEST = "best"  # in place of a form's or a panel's file

Formula = Callable[[Floats, Bank, float, float], Floats]


@lru_cache(1)  # conditions come bank by bank, and cut by cut
def log_likelihood_ratios(bank: Bank, cut: float, delta: float) -> Floats:
    """Returns each response's log-likelihood ratio across the indifference region, as (categories, items).

    That is log P(k | cut + delta) - log P(k | cut - delta).
    """
    logs = models.log_probabilities(bank, np.array([cut - delta, cut + delta]))
    ratios: Floats = logs[:, 1] - logs[:, 0]
    ratios.flags.writeable = False  # as it is remembered
    return ratios


def expected_ratio(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """The expected log-likelihood ratio at theta: Nydick's (2016) equation 7."""
    ratios = log_likelihood_ratios(bank, cut, delta)
    if len(ratios) == 2:
        return models.dichotomous_mean(bank, theta, ratios)
    return np.asarray(np.einsum("kpi,ki->pi", models.probabilities(bank, theta), ratios))


def side(theta: Floats, cut: float) -> Floats:
    """Returns 1 for each theta at or above the cut, and -1 for each below it."""
    return np.where(theta >= cut - CUT_TOLERANCE, 1.0, -1.0)


def fi_bound(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items by their Fisher information at the cut."""
    return models.information(bank, np.full_like(theta, cut))


def fi_ability(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items by their Fisher information at theta."""
    return models.information(bank, theta)


def kl_bound(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items by the Kullback-Leibler information of cut + delta against cut - delta."""
    return expected_ratio(np.full_like(theta, cut + delta), bank, cut, delta)


def kl_estimated(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items as `kl_bound` does above the cut, and with the two ends exchanged below it."""
    return elr(cut + side(theta, cut) * delta, bank, cut, delta)


def elr(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items by the expected log-likelihood ratio at theta, in favour of its side of the cut."""
    scores = expected_ratio(theta, bank, cut, delta)
    scores *= side(theta, cut)[:, None]
    return scores


def kl_other_side(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores the items by the Kullback-Leibler information of theta against the cut's other side.

    That side is the end of the indifference region that lies across the cut.
    """
    logs = models.log_probabilities(bank, theta)
    ends = models.log_probabilities(bank, np.array([cut + delta, cut - delta]))
    return np.asarray((np.exp(logs) * (logs - ends[:, (side(theta, cut) > 0).astype(int)])).sum(axis=0))


def no_preference(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Scores every item 0, for the selectors that have no criterion."""
    return np.zeros((len(theta), len(bank)))


@dataclass(frozen=True)
class Criterion:
    """A formula and what it depends on, which decides how finely and how often it is tabulated."""

    formula: Formula
    is_constant: bool = False  # on each side of the cut
    uses_cut: bool = True
    uses_side: bool = False
    uses_delta: bool = False
    over_posterior: bool = False  # averaged over the posterior, and not read at one theta
    by_strata: bool = False  # it has a stretch of theta for each stratum; see cct.tabulation.strata


@dataclass(frozen=True, kw_only=True)
class Selector(Method):
    """The record of a way to choose the next item, with the criterion that it maximises."""

    criterion: Criterion
    after_switch: Criterion | None = None  # takes over once the standard error is below `switch_se`
    reads_halfway: bool = False  # between the estimate and the nearest cut, so that all cuts share one table

    @property
    def at_true_theta(self) -> bool:
        return Needs.TRUE_THETA in self.needs

    def uses_estimate(self, cuts: int) -> bool:
        """Whether the estimate affects which item is chosen, in a test with this many cuts.

        With several cuts, the estimate also says which is the nearest.
        """
        criterion = self.criterion
        follows = not criterion.is_constant or criterion.uses_side or (criterion.uses_cut and cuts > 1)
        return (follows or self.code == BY_PANEL) and not self.at_true_theta


def selector(
    name: str,
    help: str,
    criterion: Criterion,
    *,
    after_switch: Criterion | None = None,
    reads_halfway: bool = False,
    needs: Needs = Needs.NOTHING,
    fast_paths: FastPath = FastPath.NONE,
) -> Selector:
    """Returns a selector's record, with the code, needs and settings that follow from its criteria."""
    code, settings = AT_RANDOM if Needs.RANDOM_DRAWS in needs else BY_RANK, []
    if criterion.uses_delta or (after_switch and after_switch.uses_delta):
        settings.append("delta")
    if criterion.over_posterior:
        code, needs, settings = BY_POSTERIOR, needs | Needs.POSTERIOR | Needs.ALL_SCORES, [*settings, "prior"]
    if after_switch:
        needs, settings = needs | Needs.STANDARD_ERROR, [*settings, "switch_se"]
    return Selector(
        name,
        code,
        help,
        needs,
        tuple(settings),
        fast_paths,
        criterion=criterion,
        after_switch=after_switch,
        reads_halfway=reads_halfway,
    )


def _check_form(test: Test) -> None:
    if test.form is None:
        raise InputError(f'test.selector = "form" needs test.form; give a file of item ids, or "{BEST}"')
    _check_given_whole(test, "form")


def _check_given_whole(test: Test, kind: str) -> None:
    if test.is_enforced and test.shortest < test.longest:
        raise InputError(
            f'only a whole test meets the blueprint, so {kind} = "{BEST}" needs stop = "fixed"; '
            f'or say blueprint_mode = "audit"{OR_EXCLUDE}'
        )


def _check_panel(test: Test) -> None:
    if test.panel is None:
        raise InputError(
            'test.selector = "multistage" needs test.panel; give a file of item, stage and module, or '
            f'"{BEST}"'
        )
    _check_given_whole(test, "panel")
    if test.curtail is not None:
        raise InputError(f"test.curtail cannot foresee a route through a panel; remove it{OR_EXCLUDE}")


def _check_strata(test: Test) -> None:
    if test.strata > test.longest:
        raise InputError(f"test.strata ({test.strata}) is above the scored items ({test.longest}); lower it")
    if Needs.ALL_SCORES in test.methods.exposure.needs:
        raise InputError(
            f"test.exposure = {test.exposure} would let chance pick from any stratum; use another "
            f"control with a-stratified{OR_EXCLUDE}"
        )


_NO_PREFERENCE = Criterion(no_preference, is_constant=True, uses_cut=False)
_OVER_POSTERIOR = Criterion(elr, is_constant=True, uses_delta=True, over_posterior=True)
_POSTERIOR_PATHS = PATHS_BESIDE_SELECTION | FastPath.SHARED_STEPS
_FI_ABILITY = Criterion(fi_ability, uses_cut=False)
_KL_ESTIMATED = Criterion(kl_estimated, is_constant=True, uses_side=True, uses_delta=True)
_ELR = Criterion(elr, uses_side=True, uses_delta=True)

SELECTORS = {
    record.name: record
    for record in (
        selector(
            "fi-bound",
            "Fisher information at the cut",
            Criterion(fi_bound, is_constant=True),
            fast_paths=EVERY_FAST_PATH,
        ),
        selector("fi-ability", "Fisher information at the estimate", _FI_ABILITY, fast_paths=EVERY_FAST_PATH),
        selector(
            "fi-middle",
            "Fisher information halfway between the cut and the estimate",
            _FI_ABILITY,
            reads_halfway=True,
            fast_paths=EVERY_FAST_PATH,
        ),
        selector(
            "kl-bound",
            "Kullback-Leibler information across the cut",
            Criterion(kl_bound, is_constant=True, uses_delta=True),
            fast_paths=EVERY_FAST_PATH,
        ),
        selector(
            "kl-estimated",
            "Kullback-Leibler information from the estimate's side of the cut",
            _KL_ESTIMATED,
            fast_paths=EVERY_FAST_PATH,
        ),
        selector(
            "elr", "the expected log-likelihood ratio at the estimate", _ELR, fast_paths=EVERY_FAST_PATH
        ),
        selector(
            "fi-ability-hybrid",
            "fi-ability at first, and then elr",
            _FI_ABILITY,
            after_switch=_ELR,
            fast_paths=EVERY_FAST_PATH,
        ),
        selector(
            "kl-estimated-hybrid",
            "kl-estimated at first, and then elr",
            _KL_ESTIMATED,
            after_switch=_ELR,
            fast_paths=EVERY_FAST_PATH,
        ),
        selector(
            "posterior-elr",
            "the expected log-likelihood ratio over the posterior",
            _OVER_POSTERIOR,
            fast_paths=_POSTERIOR_PATHS,
        ),
        selector(
            "posterior-fi",
            "Fisher information over the posterior",
            Criterion(fi_ability, is_constant=True, uses_cut=False, over_posterior=True),
            fast_paths=_POSTERIOR_PATHS,
        ),
        selector(
            "posterior-kl",
            "Kullback-Leibler information against the cut's other side, over the posterior",
            replace(_OVER_POSTERIOR, formula=kl_other_side),
            fast_paths=_POSTERIOR_PATHS,
        ),
        selector(
            "elr-true",
            "elr at the true theta, which no real test knows",
            _ELR,
            needs=Needs.TRUE_THETA,
            fast_paths=PATHS_BESIDE_SELECTION,
        ),
        selector(
            "random",
            "any unused item",
            _NO_PREFERENCE,
            needs=Needs.RANDOM_DRAWS,
            fast_paths=PATHS_BESIDE_SELECTION,
        ),
        Selector(
            "a-stratified",
            BY_RANK,
            "the location nearest the estimate, within strata of rising slopes",
            settings=("strata",),
            fast_paths=EVERY_FAST_PATH,
            check=_check_strata,
            criterion=Criterion(no_preference, uses_cut=False, by_strata=True),  # until the bank is known
        ),
        Selector(
            "form",
            BY_RANK,
            "the same items in the same order for everyone",
            Needs.LISTED_ITEMS | Needs.STORED_TABLE,
            ("form",),
            EVERY_FAST_PATH,
            _check_form,
            criterion=_NO_PREFERENCE,  # until the form is known
        ),
        Selector(
            "multistage",
            BY_PANEL,
            "one module of each stage of a panel",
            Needs.LISTED_ITEMS,
            ("panel", "route_by", "route_cuts"),
            PATHS_BESIDE_SELECTION,
            _check_panel,
            criterion=_NO_PREFERENCE,
        ),
    )
}
# A user's rule before it is tabulated: it may depend on all that elr does.
OWN_RULE = selector("your own", "a function of the user's", _ELR, fast_paths=EVERY_FAST_PATH)
OWN_OVER_POSTERIOR = selector(
    "your own over the posterior", "a function of the user's", _OVER_POSTERIOR, fast_paths=_POSTERIOR_PATHS
)
