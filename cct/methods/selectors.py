"""The selectors. The loop only reads tables of their criteria, so a selector needs no code there."""

from dataclasses import dataclass, replace

from cct.errors import InputError
from cct.methods import criteria
from cct.methods.criteria import Criterion
from cct.methods.method import (
    EVERY_FAST_PATH,
    OR_EXCLUDE,
    PATHS_BESIDE_SELECTION,
    FastPath,
    Method,
    Needs,
    Test,
)

BY_RANK, BY_POSTERIOR, AT_RANDOM, BY_PANEL = range(4)
BEST = "best"  # in place of a form's file


@dataclass(frozen=True, kw_only=True)
class Selector(Method):
    criterion: Criterion
    after_switch: Criterion | None = None  # takes over once the standard error is below `switch_se`
    reads_halfway: bool = False  # between the estimate and the nearest cut, so that all cuts share one table

    @property
    def at_true_theta(self) -> bool:
        return Needs.TRUE_THETA in self.needs

    def uses_estimate(self, cuts: int) -> bool:
        """With several cuts, the estimate also says which is the nearest."""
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
    """A record, with the code, needs and settings that follow from its criteria."""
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
    if test.is_enforced and test.shortest < test.longest:
        raise InputError(
            f'only the whole form meets the blueprint, so form = "{BEST}" needs stop = "fixed"; '
            f'or say blueprint_mode = "audit"{OR_EXCLUDE}'
        )


def _check_panel(test: Test) -> None:
    if test.panel is None:
        raise InputError(
            'test.selector = "multistage" needs test.panel; give a file of item, stage and module'
        )
    if test.curtail is not None:
        raise InputError(f"test.curtail cannot foresee a route through a panel; remove it{OR_EXCLUDE}")


_NO_PREFERENCE = Criterion(criteria.no_preference, is_constant=True, uses_cut=False)
_OVER_POSTERIOR = Criterion(criteria.elr, is_constant=True, uses_delta=True, over_posterior=True)
_POSTERIOR_PATHS = PATHS_BESIDE_SELECTION | FastPath.SHARED_STEPS
_FI_ABILITY = Criterion(criteria.fi_ability, uses_cut=False)
_KL_ESTIMATED = Criterion(criteria.kl_estimated, is_constant=True, uses_side=True, uses_delta=True)
_ELR = Criterion(criteria.elr, uses_side=True, uses_delta=True)

SELECTORS = {
    record.name: record
    for record in (
        selector(
            "fi-bound",
            "Fisher information at the cut",
            Criterion(criteria.fi_bound, is_constant=True),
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
            Criterion(criteria.kl_bound, is_constant=True, uses_delta=True),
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
            Criterion(criteria.fi_ability, is_constant=True, uses_cut=False, over_posterior=True),
            fast_paths=_POSTERIOR_PATHS,
        ),
        selector(
            "posterior-kl",
            "Kullback-Leibler information against the cut's other side, over the posterior",
            replace(_OVER_POSTERIOR, formula=criteria.kl_other_side),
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
            "one module of each stage of a panel, by the estimate",
            Needs.LISTED_ITEMS,
            ("panel", "route_cuts"),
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
