"""The settings of [test], and the parsers of those that list items or cuts."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass
from itertools import chain, pairwise
from typing import Any

from cct.distributions import Distribution, number_text
from cct.errors import InputError
from cct.irt.bank import MAX_ITEMS
from cct.irt.content import FORM, PROPORTIONAL, ContentTargets
from cct.methods.combination import METHODS, OWN_METHODS, Methods, methods_named
from cct.methods.exposure import EXPOSURE_CONTROLS
from cct.methods.method import ESTIMATORS, OR_EXCLUDE, FastPath, Needs
from cct.methods.own import UNDECLARED, Declared, is_own
from cct.methods.selectors import AT_RANDOM, BEST, BY_RANK, SELECTORS
from cct.methods.stopping import STOPPING_RULES
from cct.settings.declare import (
    PATH,
    RANDOM,
    THETA,
    Kind,
    SettingsTable,
    When,
    check_thetas,
    choice,
    distribution,
    integer,
    is_of_numbers,
    number,
    setting,
    text,
)

MAX_CUTS = 20
EXACT, ENFORCE, AUDIT, WRONG = "exact", "enforce", "audit", "wrong"
SCORE = "score"
MAX_STAGES, MAX_MODULES, MAX_PANELS, MAX_STRATA = 8, 9, 50, 20

_PROBABILITY = number(gt=0, lt=1)
_CHOOSES = When("selector is neither form nor multistage", lambda test: not test.lists_items)
_ASSEMBLES = When(f'selector is multistage, and panel is "{BEST}"', lambda test: test.assembles_panel)
_ITEMS = 'item ids, such as ["Q7", "Q12"] or "Q7, Q12"'
_ROUTE_CUTS = 'ascending numbers, such as [-0.5, 0.5]; or each stage\'s own, such as "0; -0.5, 0.5"'


@dataclass(frozen=True)
class ItemIds:
    """The value of `first_items`: items' ids, in the order in which they are given."""

    ids: tuple[str, ...]

    def __str__(self) -> str:
        return ", ".join(self.ids)


@dataclass(frozen=True)
class RouteCuts:
    """The value of `route_cuts`: the ascending estimates or scores that divide each stage's modules."""

    by_stage: tuple[tuple[float, ...], ...]  # for those with several modules; a single list serves them all

    def __str__(self) -> str:
        return "; ".join(", ".join(map(number_text, cuts)) for cuts in self.by_stage)


def _item_ids(value: object) -> ItemIds:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    ids = tuple(str(part).strip() for part in parts)
    if type(value) not in (str, int, list, tuple) or not ids or not all(ids):
        raise InputError(f"{value!r} is not allowed; give {_ITEMS}")
    return ItemIds(ids)


def _route_cuts(value: object) -> RouteCuts:
    written: list[list[Any]]
    try:
        if isinstance(value, str):
            written = [list(map(float, stage.split(","))) for stage in value.split(";")]
        else:
            written = [list(value) if isinstance(value, list | tuple) else [value]]
        by_stage = tuple(tuple(map(number(ge=-1e6, le=1e6).parse, stage)) for stage in written)
    except ValueError:
        by_stage = ((),)
    if not all(cuts and all(low < high for low, high in pairwise(cuts)) for cuts in by_stage):
        raise InputError(f"{value!r} is not allowed; give {_ROUTE_CUTS}")
    return RouteCuts(by_stage)


def _is_of_ids(values: list[Any]) -> bool:
    return not any(
        isinstance(value, list) or "," in str(value) or value in ("none", None) for value in values
    )


ITEM_IDS = Kind(_item_ids, f"{_ITEMS}; a list of lists is a factor", str, _is_of_ids)
ROUTE_CUTS = Kind(_route_cuts, _ROUTE_CUTS, str, is_of_numbers)


def _cuts(value: object) -> tuple[float, ...]:
    cuts = tuple(map(THETA.parse, value)) if isinstance(value, list | tuple) else ()
    if not 0 < len(cuts) <= MAX_CUTS or any(high - low < 1e-3 for low, high in pairwise(cuts)):
        raise InputError(f"{value!r} is not allowed; give 1 to {MAX_CUTS} ascending numbers, such as [-1, 1]")
    return cuts


def _built_in_or_own(noun: str, methods: Iterable[str]) -> Kind:
    built_in = choice(noun, methods)
    description = f'{built_in.description}; or your own, as "rules.py:name"'
    return Kind(lambda value: value if is_own(value) else built_in.parse(value), description, str)


def _file_or_best(value: object) -> str:
    return BEST if str(value).strip().lower() == BEST else str(PATH.parse(value))


def _stages(value: object) -> str:
    shape = re.sub(r"\s*[-\u2010-\u2015]\s*", "-", str(value).strip())
    if not re.fullmatch(rf"1(-[1-{MAX_MODULES}]){{1,{MAX_STAGES - 1}}}", shape):
        raise InputError(f"{value!r} is not allowed; give {STAGES.description}")
    return shape


FILE_OR_BEST = Kind(_file_or_best, f'{PATH.description}; or "{BEST}"', str)
STAGES = Kind(
    _stages,
    f'the number of modules in each stage, such as "1-3-3": one in the first, up to {MAX_MODULES} in any '
    f"other, and 2 to {MAX_STAGES} stages",
    str,
)


def _if_used(name: str) -> When:
    """A setting applies where one of the test's methods lists it."""
    parts = []
    for kind, methods in METHODS.items():
        candidates = [*methods.values(), *OWN_METHODS.get(kind, ())]
        users = [method.name for method in candidates if name in method.settings]
        own_names = [method.name for method in OWN_METHODS.get(kind, ())]
        if own_names and users[-len(own_names) :] == own_names:
            users[-len(own_names) :] = ["your own"]
        if users:
            parts.append(f"{kind} is {' or '.join(filter(None, [', '.join(users[:-1]), users[-1]]))}")
    return When("; or ".join(parts), lambda test: name in test.methods.settings)


@dataclass(frozen=True, kw_only=True)
class TestSettings(SettingsTable):
    """The [test] table: the cuts, and how a test selects items, estimates theta and stops."""

    __test__ = False  # not a pytest class
    table = "test"

    selector: str = setting(_built_in_or_own("selector", SELECTORS), MISSING, "How the next item is chosen.")
    cut: float | None = setting(THETA, None, "The theta that divides fail from pass. Give this or cuts.")
    cuts: tuple[float, ...] | None = setting(
        Kind(
            _cuts,
            f"a list of up to {MAX_CUTS} ascending numbers; a list of lists is a factor",
            str,
            is_of_numbers,
        ),
        None,
        "Several cuts in one test.",
    )
    max_items: int = setting(integer(1, MAX_ITEMS), MISSING, "The most items that a test may have.")
    pretest_items: int = setting(
        integer(0, MAX_ITEMS), 0, "Unscored items in every test. They count in min_items and max_items."
    )
    form: str | None = setting(
        FILE_OR_BEST,
        None,
        "The items of a fixed form, in order.",
        _if_used("form"),
        is_reading=True,
    )
    panel: str | None = setting(
        FILE_OR_BEST,
        None,
        "The stage and module of each item of a multistage test.",
        _if_used("panel"),
        is_reading=True,
    )
    stages: str = setting(STAGES, "1-3-3", "The shape of the panel that is assembled.", _ASSEMBLES)
    panels: int = setting(
        integer(1, MAX_PANELS),
        1,
        "How many parallel panels are assembled, to be given at random.",
        _ASSEMBLES,
    )
    route_by: str = setting(
        choice("kind of routing", ("estimate", SCORE)),
        "estimate",
        "Whether the next module follows from the estimate, or from the summed score so far.",
        _if_used("route_by"),
    )
    route_cuts: RouteCuts | None = setting(
        ROUTE_CUTS,
        None,
        "The estimates or scores that divide a stage's modules. Without them, information divides them.",
        _if_used("route_cuts"),
    )
    strata: int = setting(
        integer(1, MAX_STRATA), 4, "How many strata of slopes the bank is split into.", _if_used("strata")
    )
    first_items: ItemIds | None = setting(
        ITEM_IDS, None, "Items that every test starts with, in order.", _CHOOSES
    )

    stop: str = setting(
        _built_in_or_own("stopping rule", STOPPING_RULES),
        "sprt",
        "The rule that ends the test. For a form or a panel the default is fixed, which gives it whole.",
    )
    min_items: int = setting(
        integer(1, MAX_ITEMS),
        1,
        "No rule stops before this many items, and nobody passes who runs out of time sooner.",
        When(
            f"{_if_used('min_items').description}; or a time limit can end the test",
            lambda s: not s.is_fixed_length or s.can_be_cut_off,
        ),
    )
    delta: float = setting(
        number(ge=1e-4, le=10),
        0.1,
        "Half the width of the indifference region round a cut.",
        _if_used("delta"),
    )
    alpha: float = setting(_PROBABILITY, 0.05, "The nominal false positive rate.", _if_used("alpha"))
    beta: float | None = setting(
        _PROBABILITY, None, "The nominal false negative rate: alpha unless given.", _if_used("beta")
    )
    forced_decision: str = setting(
        choice("forced decision", ("likelihood-ratio", "estimate")),
        "likelihood-ratio",
        "What decides the class when a test ends before its stopping rule is met.",
        _if_used("forced_decision"),
    )
    confidence: float = setting(
        _PROBABILITY,
        0.95,
        "The level of the two-sided interval, or the posterior probability that a class needs.",
        _if_used("confidence"),
    )
    error_cost: float = setting(
        number(ge=2, le=1e6), 100, "How many items a wrong decision is worth.", _if_used("error_cost")
    )
    target_se: float | None = setting(
        number(gt=0), None, "The test ends once the standard error is below this.", _if_used("target_se")
    )
    curtail: float | None = setting(
        number(gt=0.5, le=1),
        None,
        "Stop early once the decision would stand with this probability. At 1, no decision changes.",
        _if_used("curtail"),
    )

    estimator: str = setting(choice("estimator", ESTIMATORS), "eap", "How theta is estimated.")
    prior: Distribution = setting(
        distribution("normal", "uniform"), "normal(0, 1)", "The prior for theta.", _if_used("prior")
    )
    start_theta: float = setting(
        THETA,
        0,
        "The estimate before the first answer.",
        When("selection uses the estimate", lambda s: s.selects_by_estimate),
    )
    start_items: int = setting(
        integer(0, MAX_ITEMS),
        1,
        "How many items are selected at start_theta, whatever the answers.",
        When(
            "selection is by a criterion at the estimate",
            lambda s: s.selects_by_estimate and s.methods.selector.code == BY_RANK,
        ),
    )
    theta_min: float = setting(THETA, -6, "The lowest estimate.")
    theta_max: float = setting(THETA, 6, "The highest estimate.")
    switch_se: float = setting(
        number(gt=0), 0.5, "The standard error below which a hybrid switches to elr.", _if_used("switch_se")
    )

    exposure: str = setting(
        choice("exposure control", EXPOSURE_CONTROLS), "none", "Item exposure control.", _CHOOSES
    )
    exposure_cap: float = setting(
        number(ge=0.001, le=1), 0.25, "The highest exposure rate aimed at.", _if_used("exposure_cap")
    )
    reserve_items: int = setting(
        integer(0, MAX_ITEMS),
        0,
        "How many items are exempt from the cap, and so always given when selected.",
        _if_used("reserve_items"),
    )
    calibration_theta: Distribution | None = setting(
        distribution(*RANDOM),
        None,
        "The population to calibrate on, or to assemble a panel for: the simulees' own unless given.",
        When(
            f'{_if_used("calibration_theta").description}; or panel is "{BEST}"', lambda s: s.uses_population
        ),
    )
    group_size: int = setting(
        integer(1, MAX_ITEMS), 3, "How many of the best items to choose among.", _if_used("group_size")
    )
    content: ContentTargets | None = setting(
        Kind(ContentTargets.parse, FORM, str), None, "Each content area's share of a test.", _CHOOSES
    )
    content_column: str | None = setting(
        text("a column of the bank or its attributes"),
        None,
        "The column that holds the content areas, if it has none of the usual names.",
        When("content is given", lambda s: s.content is not None and not s.lists_items),
    )
    blueprint: str | None = setting(
        PATH, None, "The rules that the items of every test must meet.", is_reading=True
    )
    blueprint_counts: str = setting(
        choice("kind of counts", (EXACT, PROPORTIONAL)),
        EXACT,
        "Whether the blueprint's counts and sums hold as written, or as shares of its own length.",
        When("blueprint is given", lambda s: s.blueprint is not None),
    )
    blueprint_mode: str = setting(
        choice("mode", (ENFORCE, AUDIT)),
        ENFORCE,
        "Whether tests are kept to the blueprint and its sets, or only checked against them.",
        When("blueprint or set_column is given", lambda s: s.is_audited),
    )
    set_column: str | None = setting(
        text("a column of the bank or its attributes"),
        None,
        "The column that names each item's set, such as its passage.",
        is_reading=True,
    )
    repeat_items: str = setting(
        choice("rule for repeats", ("allowed", "never")),
        "allowed",
        "Whether a retake can hold an item that the simulee has had. With one attempt, it is always allowed.",
    )
    time_limit: float | None = setting(
        number(gt=0, le=100_000), None, "The minutes that a simulee has for the test. It needs [timing]."
    )
    out_of_time: str = setting(
        choice("rule for running out of time", ("estimate", WRONG)),
        "estimate",
        "Whether a test that runs out of time is classed by its estimate, or goes on with wrong answers.",
        When("time_limit is given", lambda s: s.time_limit is not None),
    )
    own: Declared = UNDECLARED  # by the user's functions

    @classmethod
    def completed(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the values, with "fixed" as the default stopping rule of a form or a panel."""
        selector = SELECTORS.get(values.get("selector", ""))
        if selector and Needs.LISTED_ITEMS in selector.needs:
            return {"stop": "fixed", **values}
        return values

    def __post_init__(self) -> None:
        object.__setattr__(self, "start_items", max(self.start_items, 1))
        if self.lists_items and self.is_audited and not self.assembles:
            object.__setattr__(self, "blueprint_mode", AUDIT)  # its items are settled already
        if self.cuts is not None and len(self.cuts) == 1 and self.cut is None:
            object.__setattr__(self, "cut", self.cuts[0])
            object.__setattr__(self, "cuts", None)
        if self.beta is None:
            object.__setattr__(self, "beta", self.alpha)

    @property
    def methods(self) -> Methods:
        return methods_named(self.selector, self.stop, self.estimator, self.exposure, self.own)

    @property
    def fast_paths(self) -> FastPath:
        """The shortcuts that the methods allow, less those that another setting rules out."""
        allowed = self.methods.fast_paths
        if self.content is not None or self.is_planned:
            allowed &= ~(FastPath.BEST_RANKED | FastPath.SHARED_STEPS)
        if self.first_items is not None:
            allowed &= ~FastPath.BEST_RANKED
        if self.cuts is not None or self.curtail is not None:
            allowed &= ~FastPath.ONE_RATIO
        return allowed

    @property
    def is_audited(self) -> bool:
        """Whether it has a blueprint or sets, against which its finished tests are checked."""
        return self.blueprint is not None or self.set_column is not None

    @property
    def is_enforced(self) -> bool:
        """Whether its tests are kept to a blueprint or to sets."""
        return self.is_audited and self.blueprint_mode == ENFORCE

    @property
    def is_planned(self) -> bool:
        """Whether quotas or a plan keep its tests to a blueprint or sets. A form needs neither."""
        return self.is_enforced and not self.lists_items

    @property
    def lists_items(self) -> bool:
        """Whether its items come from a form or a panel."""
        return Needs.LISTED_ITEMS in self.methods.selector.needs

    @property
    def gives_form(self) -> bool:
        return "form" in self.methods.settings

    @property
    def assembles_panel(self) -> bool:
        return self.panel == BEST and "panel" in self.methods.settings

    @property
    def assembles(self) -> bool:
        """Whether its form or panel is to be assembled from the bank."""
        return self.assembles_panel or (self.gives_form and self.form == BEST)

    @property
    def routes_by_score(self) -> bool:
        return self.route_by == SCORE

    @property
    def uses_population(self) -> bool:
        """Whether it is made for a population, as a calibrated cap and an assembled panel are."""
        return "calibration_theta" in self.methods.settings or self.assembles_panel

    @property
    def scores_all(self) -> bool:
        """Whether selection reads every item's criterion, and not just the best items in order."""
        return self.is_planned or Needs.ALL_SCORES in self.methods.needs

    @property
    def has_own_rule(self) -> bool:
        """Whether the selector is a function of the user's."""
        return self.selector not in SELECTORS

    @property
    def has_own_stop(self) -> bool:
        return self.stop not in STOPPING_RULES

    @property
    def all_cuts(self) -> tuple[float, ...]:
        return self.cuts or (() if self.cut is None else (self.cut,))

    @property
    def selects_by_estimate(self) -> bool:
        return self.methods.selector.uses_estimate(len(self.all_cuts))

    @property
    def first_estimate(self) -> float:
        """The estimate before any answer: `start_theta`, kept within the theta range.

        Where `start_theta` does not apply, its default can lie outside the range.
        """
        return min(max(self.start_theta, self.theta_min), self.theta_max)

    @property
    def is_fixed_length(self) -> bool:
        return "min_items" not in self.methods.settings

    @property
    def longest(self) -> int:
        """The most scored items that a test can have, which leaves out the pretest items."""
        return self.max_items - self.pretest_items

    @property
    def shortest(self) -> int:
        """No stopping rule ends a test before this many scored items."""
        return self.longest if self.is_fixed_length else max(1, self.min_items - self.pretest_items)

    @property
    def can_be_cut_off(self) -> bool:
        """Whether the time limit can end a test at any length."""
        return self.time_limit is not None and self.out_of_time != WRONG

    @property
    def fewest_in_time(self) -> int:
        """A test that is cut off with fewer scored items than this gets the lowest class."""
        return max(1, self.min_items - self.pretest_items)

    @property
    def estimate_range(self) -> tuple[float, float]:
        """Where an estimate can lie: a uniform prior narrows the theta range."""
        low, high = self.prior.arguments if self.prior.name == "uniform" else (-math.inf, math.inf)
        return max(low, self.theta_min), min(high, self.theta_max)

    def check(self) -> None:
        """Raises InputError where a value is out of range, or does not suit the methods or the others."""
        if (self.cut is None) == (self.cuts is None):
            raise InputError("[test] needs either cut or cuts, and not both")
        self._check_ranges()
        for method in self.methods.all:
            method.check(self)
        self._check_combination()

    def _check_combination(self) -> None:
        if self.content is not None and self.is_planned:
            raise InputError(
                "test.content would pick each item's area, where a blueprint or set_column picks it too; "
                f"write the shares into the blueprint as percentages{OR_EXCLUDE}"
            )
        if self.first_items is not None and self.is_planned:
            raise InputError(
                "test.first_items would pick items that a blueprint or set_column must pick; write them "
                f'into the blueprint as an Include rule, or say blueprint_mode = "audit"{OR_EXCLUDE}'
            )
        if self.curtail is not None and self.forced_decision == "estimate":
            raise InputError(
                "test.curtail foresees the decision that the likelihood ratio would force, so it needs "
                f'forced_decision = "likelihood-ratio"{OR_EXCLUDE}'
            )
        if self.methods.selector.code == AT_RANDOM and Needs.CRITERION in self.methods.needs:
            others = (
                name for name, control in EXPOSURE_CONTROLS.items() if Needs.CRITERION not in control.needs
            )
            raise InputError(
                f"test.exposure = {self.exposure} mixes chance into a criterion, and the selector "
                f"{self.selector} has none; use {' or '.join(others)}{OR_EXCLUDE}"
            )

    def _check_ranges(self) -> None:
        low, high = self.theta_min, self.theta_max
        least, most = self.estimate_range
        if self.min_items > self.max_items:
            raise InputError(
                f"test.min_items ({self.min_items}) is above max_items ({self.max_items}); lower it"
            )
        if self.longest < (first := len(self.first_items.ids) if self.first_items else 1):
            raise InputError(
                f"test.max_items ({self.max_items}) must hold the pretest_items ({self.pretest_items}) "
                f"and {'the first_items' if self.first_items else 'a scored item'} ({first}); raise it"
            )
        if high - low < 0.1:
            raise InputError(f"test.theta_min ({low:g}) must be 0.1 or more below theta_max ({high:g})")
        for cut in self.all_cuts:
            if not low + 1e-6 < cut < high - 1e-6:
                raise InputError(
                    f"test.cut {cut:g} is outside the theta range ({low:g} to {high:g}); "
                    "move it, or widen theta_min and theta_max"
                )
            if not least < cut < most:
                raise InputError(f"test.prior {self.prior} leaves out the cut {cut:g}; widen it")
        for cut in chain(*self.route_cuts.by_stage) if self.route_cuts and not self.routes_by_score else ():
            if not least < cut < most:
                raise InputError(
                    f"test.route_cuts has {cut:g}, which is outside the range of the estimate ({least:g} to "
                    f"{most:g}), so nobody would get the modules beyond it; give cuts on the theta scale, or "
                    'say route_by = "score"'
                )
        if not low <= self.start_theta <= high and self.selects_by_estimate:
            raise InputError(
                f"test.start_theta ({self.start_theta:g}) is outside the theta range; "
                f"give one from {low:g} to {high:g}"
            )
        if self.alpha + (self.beta or 0) >= 1:
            raise InputError(
                f"test.alpha ({self.alpha:g}) + beta ({self.beta:g}) must be below 1; 0.05 each is usual"
            )
        if self.prior.name == "normal" and self.prior.arguments[1] < 0.01:
            raise InputError(f"test.prior {self.prior} is too narrow; give an sd of 0.01 or more")
        if self.calibration_theta is not None:
            check_thetas("test.calibration_theta", self.calibration_theta)
