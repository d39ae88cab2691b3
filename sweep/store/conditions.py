"""The typed record of each condition of a run. It gives back the settings and inputs without the study."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import count
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from cct.arrays import LEAKED, STATISTIC, Fitted
from cct.distributions import Distribution
from cct.errors import InputError
from cct.irt.bank import Bank
from cct.irt.content import ContentTargets
from cct.irt.panel import Panels
from cct.methods.combination import METHODS
from cct.methods.own import Declared, is_own
from cct.methods.stopping import RATIO
from cct.settings import Precision, RealitySettings, SubgroupSettings, TestSettings
from cct.settings.declare import SettingsTable
from cct.simulation.condition import Condition
from cct.tabulation.own_rules import NodeTable, RuleTable, selector_of
from sweep.metrics.premises import Premises
from sweep.metrics.settings import Key
from sweep.metrics.strata import Population
from sweep.store import encoding, upgrade
from sweep.store.store import Store
from sweep.store.upgrade import Simulator

RUNGS = (100, 125, 160, 200, 250, 320, 400, 500, 640, 800)  # times each power of ten
REMEMBERED_INPUTS = 4  # conditions that share a bank are neighbours

Value = TypeVar("Value")
Settings = TypeVar("Settings", bound=SettingsTable)


class SizeRule(NamedTuple):
    """How many simulees a condition gets: `n`, or with a precision as many as that takes."""

    n: int
    max_n: int | None
    precision: Precision | None
    population: Population

    def sizes(self) -> Iterator[int]:
        """A fixed ladder, so that a condition's size depends on nothing but its own simulees."""
        yield self.n
        if self.precision and self.max_n and self.max_n > self.n:
            for size in (rung * 10**power for power in count() for rung in RUNGS):
                if size >= self.max_n:
                    break
                if size > self.n:
                    yield size
            yield self.max_n


class Inputs(NamedTuple):
    """The names of a condition's files in store/inputs."""

    bank: str
    examinees: str | None
    blueprint_rules: str | None
    blueprint_rows: str | None
    set_names: str | None
    panel_modules: str | None
    pools: str | None


INPUT_COLUMNS = (
    "bank",
    "examinees",
    "blueprint_rules",
    "_blueprint_rows",
    "set_names",
    "panel_modules",
    "_pools",
)


class NotDelivered(InputError):
    """The store cannot give a condition's test as it ran, until that is computed again."""


@dataclass(frozen=True)
class Delivered:
    """A condition's test alone, as the simulator takes it: with no population, retakes or departures."""

    bank: Bank
    condition: Condition
    fitted: Fitted

    @property
    def test(self) -> TestSettings:
        return self.condition.test


@dataclass(frozen=True, eq=False)
class ConditionRecord:
    """One stored condition. What takes long to read is read when it is first asked for."""

    conditions: "Conditions"
    row: int  # in their table
    id: str
    size_rule: SizeRule
    content: ContentTargets | None
    needs_fitting: bool
    has_cap: bool
    has_delta: bool
    bank_id: str
    bank_size: int
    inputs: Inputs
    own_scores: str | None  # what the name of its file in store/scores begins with

    @property
    def theta(self) -> Distribution | None:
        """None where the simulees come from a file."""
        return self.size_rule.population.theta

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.size_rule.population.cuts

    @property
    def subgroups(self) -> tuple[SubgroupSettings, ...]:
        return self.size_rule.population.subgroups

    @property
    def pools(self) -> dict[str, list[bool]]:
        """For each subgroup that can get only a part of the bank, whether that holds each item."""
        return dict(self.conditions.input(self.inputs.pools).to_pydict()) if self.inputs.pools else {}

    @property
    def test(self) -> TestSettings:
        """Its settings of [test]. What an own function declares comes with its table, in `delivered`."""
        exact = json.loads(self._value("_exact_settings")) | {"cuts": list(self.cuts), "cut": None}
        return self._settings(TestSettings, exact)

    @property
    def reality(self) -> RealitySettings:
        """Its settings of [reality], but for those on how the true file was read."""
        reading = (
            name
            for name, setting in RealitySettings.declared().items()
            if setting.is_reading and name != "file"
        )
        return self._settings(RealitySettings, dict.fromkeys(reading))

    def _value(self, column: str) -> Any:
        return None if column in self.conditions.labels else self.conditions.column(column)[self.row]

    def _settings(self, table: type[Settings], exact: Mapping[str, Any]) -> Settings:
        """They were checked when they ran, and later checks must not lock their results away."""
        stored = {name: self._value(Key(table.table, name).column) for name in table.declared()} | dict(exact)
        return table(
            **{name: table.lookup(name).parse(value) for name, value in stored.items() if value is not None}
        )

    @property
    def bank(self) -> Bank:
        """The bank as its test used it."""
        return encoding.bank_from(self.conditions.input(self.inputs.bank))

    @property
    def panels(self) -> Panels | None:
        """As they were listed, or the outline of those that were assembled."""
        name = self.inputs.panel_modules
        return encoding.panels_from(self.conditions.input(name)) if name else None

    @property
    def is_recorded(self) -> bool:
        """Whether it replays the answers in a file."""
        return self.conditions.has_answers(self.inputs.examinees)

    @cached_property
    def premises(self) -> Premises:
        """What its settings say about how far its results can be trusted."""
        return Premises.of(
            self.test,
            self.reality,
            self.theta,
            self.bank_size,
            self.panels,
            is_recorded=self.is_recorded,
            subgroups=self.subgroups,
        )

    @property
    def attempts(self) -> int:
        return int(self._value("simulees_attempts") or 1)

    @property
    def retake_gain(self) -> float:
        return float(self._value("simulees_retake_gain") or 0)

    @property
    def outdated(self) -> dict[str, str]:
        """Why an earlier release's results for it mislead, by the column that they spoil most."""
        return self.conditions.simulator.outdated(self)

    def set_names(self, sets: int) -> list[str]:
        """The names of its bank's sets, of which there are this many."""
        name = self.inputs.set_names
        return upgrade.set_names(self.conditions.input(name)["set"].to_pylist() if name else None, sets)

    def delivered(self, seed: int, fitted: Fitted) -> Delivered:
        """Its test, from the store alone. Raises NotDelivered where that could differ from what ran."""
        test, inputs, read = self.test, self.inputs, self.conditions.input
        scores, blueprint = self._scores() if test.has_own_rule else None, None
        if inputs.blueprint_rules:
            if inputs.blueprint_rows is None:
                raise _gone("the blueprint of this design")
            names = read(inputs.set_names)["set"].to_pylist() if inputs.set_names else []
            blueprint = encoding.blueprint_from(
                read(inputs.blueprint_rules), read(inputs.blueprint_rows), names
            )
        statistic = str(fitted[STATISTIC][0]) if STATISTIC in fitted else RATIO
        condition = Condition(
            self.id,
            seed,
            self._value("bank_draw"),
            theta=None,
            independent=False,
            test=replace(test, own=Declared(isinstance(scores, NodeTable), statistic)),
            own_rule=selector_of(scores) if scores else None,
            blueprint=blueprint,
            panels=self.panels,
        )
        fitted = {name: values for name, values in fitted.items() if name != LEAKED}
        if not self.conditions.simulator.gives_todays_test(condition.test):
            raise NotDelivered("these results are from a release whose tests differ a little")
        if condition.needs_fitting and not fitted:
            raise _gone("what was fitted for this design")
        return Delivered(self.bank, condition, fitted)

    def _scores(self) -> RuleTable:
        store = self.conditions.store
        for name in store.files("scores"):
            if name.startswith(f"{self.own_scores}-") and store.is_intact("scores", name):
                return encoding.scores_from(store.table("scores", name))
        raise _gone("the table of this design's own selector")


class Conditions:
    """The conditions of one run: their stored table, and a record of each.

    `labels` names the columns of its [factor.*] tables, which can share a name with a setting.
    """

    def __init__(self, table: pa.Table, store: Store, simulator: Simulator, labels: Collection[str]) -> None:
        _check_methods(table)
        self.labels = labels
        self.table, self.store, self.simulator = upgrade.conditions(table), store, simulator
        self.column: Callable[[str], list[Any]] = cache(lambda name: self.table[name].to_pylist())
        self.input = lru_cache(REMEMBERED_INPUTS)(self._input)
        self.has_answers = cache(self._has_answers)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[ConditionRecord]:
        return iter(self.by_id.values())

    def __getitem__(self, id: str) -> ConditionRecord:
        return self.by_id[id]

    @cached_property
    def by_id(self) -> dict[str, ConditionRecord]:
        column = self.column

        def parsed(name: str, parse: Callable[[str], Value]) -> list[Value | None]:
            once = cache(parse)
            return [None if text is None else once(text) for text in column(name)]

        several = parsed("cuts", lambda text: tuple(map(float, text.split(","))))
        populations = (
            Population(
                theta,
                cuts or (cut,),
                self.simulator.spreads_thetas,
                subgroups or (),
                not is_estimated,
            )
            for theta, cuts, cut, subgroups, is_estimated in zip(
                parsed("simulees_theta", Distribution.parse),
                several,
                column("cut"),
                parsed("_subgroups", encoding.subgroups_from),
                column("_is_theta_estimated"),
                strict=True,
            )
        )
        precisions = parsed("simulees_precision", Precision.from_text)
        fields = zip(
            column("condition"),
            map(SizeRule, column("simulees_n"), column("simulees_max_n"), precisions, populations),
            parsed("content", ContentTargets.parse),
            column("_needs_fitting"),
            (cap is not None for cap in column("exposure_cap")),
            (delta is not None for delta in column("delta")),
            column("bank_id"),
            column("bank_size"),
            map(Inputs, *map(column, INPUT_COLUMNS)),
            column("_own_scores"),
            strict=True,
        )
        return {values[0]: ConditionRecord(self, row, *values) for row, values in enumerate(fields)}

    def _input(self, name: str) -> pa.Table:
        return self.store.table("inputs", name)

    def _has_answers(self, examinees: str | None) -> bool:
        return examinees is not None and "answers" in self.input(examinees).column_names


def _gone(what: str) -> InputError:
    return NotDelivered(f"{what} is not in the folder")


def _check_methods(table: pa.Table) -> None:
    for kind in METHODS.keys() & table.column_names:
        names = table[kind].drop_null().unique().to_pylist()
        if unknown := {name for name in names if not is_own(name)} - METHODS[kind].keys():
            raise InputError(
                f'these results use {kind} = "{min(unknown)}", which this release lacks; upgrade cct-sweep'
            )
