"""One condition of a study, with its inputs."""

from dataclasses import dataclass, replace
from operator import attrgetter

from cct.errors import InputError, located, unknown
from cct.irt.bank import Bank
from cct.settings import BankSettings, RealitySettings, SimuleeSettings, SubgroupSettings, TimingSettings
from cct.settings.declare import SettingsTable
from cct.simulation.condition import Condition
from cct.simulation.engine import check_answers, check_pool
from cct.simulation.fitting import check_population, quantiles_of, stored_tables
from cct.simulation.forms import first_rows, openings
from cct.simulation.prepare import TableSize
from cct.simulation.quotas import needs_plan
from sweep.design.own_rules import OwnRule
from sweep.inputs.examinees import Examinees
from sweep.metrics.premises import Premises
from sweep.metrics.settings import Key
from sweep.metrics.strata import Population
from sweep.metrics.summary import PRECISION_METRICS
from sweep.store.conditions import SizeRule

Cell = tuple[int, ...]  # a level of each factor


@dataclass(frozen=True, slots=True)
class PlannedCondition:
    """A condition, with its inputs and the cells that it stands for."""

    condition: Condition
    n: int
    bank: Bank
    examinees: Examinees | None
    own_rule: OwnRule | None
    scaling: float
    table_size: TableSize
    simulee_settings: SimuleeSettings
    bank_settings: BankSettings
    reality_settings: RealitySettings
    timing_settings: TimingSettings
    subgroup_settings: tuple[SubgroupSettings, ...]  # as they were written
    cells: list[Cell]

    @property
    def size_rule(self) -> SizeRule:
        who, condition = self.simulee_settings, self.condition
        population = Population(
            condition.theta,
            condition.test.all_cuts,
            subgroups=self._subgroups,
            is_theta_true=not self.is_theta_estimated,
        )
        most = min(who.max_n, len(self.examinees)) if self.examinees else who.max_n
        return SizeRule(self.n, most if who.precision else None, who.precision, population)

    @property
    def _subgroups(self) -> tuple[SubgroupSettings, ...]:
        return tuple(subgroup.settings for subgroup in self.condition.subgroups)

    @property
    def sections(self) -> dict[str, SettingsTable]:
        """Its settings, by their table of the study file."""
        sections = self.simulee_settings, self.bank_settings, self.reality_settings, self.timing_settings
        by_table: dict[str, SettingsTable] = {each.table: each for each in (*sections, self.condition.test)}
        return by_table | {f"{each.table}.{each.name}": each for each in self.subgroup_settings}

    def applies(self, key: Key) -> bool:
        """Whether a setting has any effect in this condition, given its other settings."""
        section, when = self.sections.get(key.table), key.setting.when
        return section is not None and (when is None or when.holds(section))

    def ready_to_run(self) -> Condition:
        """Its condition, with the table of any own selector."""
        return replace(self.condition, own_rule=self.own_rule.selector()) if self.own_rule else self.condition

    @property
    def needs_plan(self) -> bool:
        """Whether a plan keeps its first attempts to a blueprint, and not just quotas on areas."""
        return self.condition.test.is_planned if self.is_recorded else needs_plan(self.condition)

    @property
    def is_recorded(self) -> bool:
        """Whether its answers come from a file of examinees, and are not simulated."""
        return self.examinees is not None and self.examinees.answers is not None

    @property
    def is_theta_estimated(self) -> bool:
        """Whether its thetas come from the very answers that it replays."""
        return self.examinees is not None and self.is_recorded and not self.examinees.is_theta_true

    @property
    def premises(self) -> Premises:
        condition = self.condition
        return Premises.of(
            condition.test,
            self.reality_settings,
            condition.theta,
            len(self.bank),
            condition.panels,
            is_recorded=self.is_recorded,
            subgroups=self._subgroups,
        )


def check_planned(planned: PlannedCondition) -> None:
    """Raises InputError for a fault in a condition that no one table of the study file can show alone."""
    check_population(planned.condition)
    first_rows(planned.bank, planned.condition.test)
    check_answers(planned.bank, planned.condition, is_recorded=planned.is_recorded)
    for subgroup in planned.condition.subgroups:
        if subgroup.pool:
            with located(f"subgroup.{subgroup.settings.name}.items"):
                check_pool(planned.bank, planned.condition, subgroup.pool)
    if planned.reality_settings.testlet_sd and not planned.condition.has_sets:
        raise InputError("reality.testlet_sd needs sets; name their column in test.set_column")
    if precision := planned.simulee_settings.precision:
        if planned.n > (most := planned.simulee_settings.max_n):
            raise InputError(
                f"simulees.n ({planned.n:,}) is the least, and is above max_n ({most:,}); lower it"
            )
        if misnamed := [name for name, _ in precision.targets if name not in PRECISION_METRICS]:
            with located("simulees.precision"):
                raise unknown("column", misnamed[0], PRECISION_METRICS)
        for name, _ in precision.targets:
            with located("simulees.precision"):
                PRECISION_METRICS[name].check_applies(planned.condition)
        if planned.condition.test.cuts and any(
            PRECISION_METRICS[name].needs_one_cut for name, _ in precision.targets
        ):
            raise InputError(
                "simulees.precision names a rate at one cut, and the test has several; use error_rate"
            )
    if (theta := planned.condition.theta) and planned.n < theta.strata:
        raise InputError(
            f"simulees.n ({planned.n}) is shared among the {theta.strata} points of {theta}; raise it"
        )
    if planned.examinees:
        with located(planned.simulee_settings.file):
            if planned.condition.retake_gain and planned.examinees.true_class is not None:
                raise InputError(
                    "retake_gain moves theta, and not a true class that a column gives; remove one"
                )
            if planned.is_recorded and planned.condition.test.lists_items:
                _check_listed_answers(planned, planned.examinees)
            planned.examinees.check_classes(len(planned.condition.test.all_cuts))
            if planned.condition.test.methods.selector.at_true_theta and not planned.examinees.is_theta_true:
                raise InputError(
                    f"the selector {planned.condition.test.selector} needs true thetas; "
                    "add a column named theta"
                )


def _check_listed_answers(planned: PlannedCondition, examinees: Examinees) -> None:
    bank, condition = planned.bank, planned.condition
    for rows in openings(bank, condition, stored_tables(bank, condition, quantiles_of(examinees.theta))):
        examinees.check_answers_reach(
            bank.take(rows), "form's" if condition.test.gives_form else "first module's"
        )


def check_same_sources(first: PlannedCondition, other: PlannedCondition) -> None:
    """Raises InputError if two cells with one condition id name different files, filters or rules.

    Two files, filters or rules with the same values are two equal levels.
    """
    sources = (
        f"{table}.{name}" for table in ("bank_settings", "simulee_settings") for name in ("file", "where")
    )
    of_test = (f"condition.test.{name}" for name in ("blueprint", "selector", "stop", "form", "panel"))
    for name in map(attrgetter, (*sources, "reality_settings.file", *of_test)):
        if name(first) != name(other):
            raise InputError(f"{name(first)} and {name(other)} give the same values; remove one")
