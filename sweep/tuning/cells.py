"""The cells of a study that is tuned, what a goal needs of them, and whom each stage of a search tests.

A tuned cell is a family of designs, which differ only in the settings that are searched. `tuned_cells` finds
them, `check_cell` checks each before any work, and `Sizes` says how many simulees a stage gets, in which
draws.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from cct.blueprint.assembly import SolverTimeout
from cct.errors import InputError, located
from cct.settings import DEFAULT_SIMULEES, HELD_OUT, SEARCH
from cct.settings.simulees import ALL, MAX_SIMULEES, SUBSETS
from sweep.analysis.intervals import TAIL
from sweep.analysis.limits import BLUEPRINT, IN_TIME
from sweep.analysis.scenarios import check_one_test, varied
from sweep.analysis.verdicts import HIGHEST_RATES
from sweep.design.crossing import cells_of, conditions_of
from sweep.design.loader import Loader
from sweep.design.planned import PlannedCondition
from sweep.design.study import Factor, Level, Study
from sweep.metrics.settings import SETTINGS_TABLES, Key, section_of
from sweep.metrics.summary import METRICS
from sweep.tuning.goal import Box, Goal, Point

MAX_TUNED_CELLS = 200
EXAMPLES = 16  # designs that are tried before a cell is given up as a mistake in the study
DRAW = Key("bank", "draw")
N, SUBSET, RESPONSES = (Key("simulees", name) for name in ("n", "subset", "responses"))
SET_BY_TUNING = {N, SUBSET, Key("simulees", "precision"), Key("simulees", "max_n")}
FEWEST_EXAMINEES = 200  # in a file that is tuned on

# The stages' sizes, in multiples of a cell's effort.
TINY, SMALL, MIDDLE, LARGE, CONFIRMATION = 0.4, 2, 8, 20, 40
FEWEST_N = 1000  # a smaller n counts as this
# The effort is the study's n, or that over SHARP_SAVING where the goal has the sharp expected_ columns. It
# may also limit these counts, whose errors cost a winner little.
SHARP_SAVING = 5
MILD_COUNTS = ("forced_rate", BLUEPRINT.metric, IN_TIME.metric, *HIGHEST_RATES)
FEWEST_IN_TRIAL = 400
RAREST = 0.005  # a limit on a subgroup raises the effort, as far as this share would
FEWEST_TO_SPLIT = 2000  # examinees; half of a smaller file can neither find a design nor confirm one

# Under a random departure, or where the bank's size is searched, each draw is one sample. A larger trial has
# more draws, of half the effort each.
DRAWS_PER_EFFORT, FEWEST_DRAWS = 2, 4
FIRST_FRESH_DRAW = 1001  # the confirmation's draws, which the search never saw, start here
FILE_DRAWS = 16  # every trial's, where each draw has the same examinees


@dataclass(frozen=True, eq=False)
class TunedCell:
    """A family of designs that differ only in the searched settings, and among which one winner is sought."""

    study: Study
    loader: Loader
    labels: dict[str, str]  # of the factors that apply to it
    values: dict[Key, Any]  # the settings that apply to it and are not searched
    draws: list[int]  # they are replicates of a design, and have one winner
    box: Box
    others: Mapping[str, "TunedCell"] = field(default_factory=dict)  # in a robust search: it in each scenario

    @property
    def scenarios(self) -> Mapping[str, "TunedCell"]:
        """The cell in each scenario in which its winner must meet the limits, by that one's name."""
        return self.others or {"": self}

    @property
    def name(self) -> str:
        return _name(self.labels)

    def settings(self, point: Point) -> dict[Key, Any]:
        """The settings of the design at this point: the cell's fixed values, and the searched ones."""
        return self.values | self.box.settings(point)

    def conditions(
        self, point: Point, draws: Sequence[int], n: int | None, subset: str
    ) -> list[PlannedCondition]:
        """The conditions that test the design at this point: one for each draw, with `n` simulees each.

        An `n` of None means all of a file's subset, or else the default number. Raises InputError where the
        settings are not allowed.
        """
        fixed = self.settings(point) | {N: n, SUBSET: subset}
        if subset == SEARCH:
            fixed[RESPONSES] = "common"
        levels = tuple(Level(str(draw), {DRAW: draw}) for draw in draws)
        factor = Factor(DRAW.column, levels, DRAW, is_named=False)
        return conditions_of(replace(self.study, fixed=fixed, factors=(factor,), exclusions=()), self.loader)

    def allowed(self, points: Iterable[Point], count: int) -> list[Point]:
        """The first `count` of these points whose settings are allowed, without repeats."""
        return list(islice(filter(self.allows, dict.fromkeys(points)), count))

    def allows(self, point: Point) -> bool:
        """Whether the design at this point is valid, by a quick check of the settings alone."""
        try:
            for table, given in _by_table(self.settings(point)).items():
                section_of(table).of(given, **_declared(given, table, self.loader))
        except InputError:
            return False
        return True

    def example(self, subset: str) -> PlannedCondition:
        """One design's condition on a subset of the simulees, which shows what all designs have in common.

        With a file of examinees, its n is the size of that whole subset.
        """
        return self._examples[subset]

    @cached_property
    def _examples(self) -> dict[str, PlannedCondition]:
        points = list(self.box.points(self.box.spread((0,)))) if self.box else [()]
        errors = []
        for point in self.allowed(points, EXAMPLES) or points[:1]:
            try:
                return {subset: self.conditions(point, self.draws, None, subset)[0] for subset in SUBSETS}
            except SolverTimeout:
                raise
            except InputError as error:
                errors.append(error)
        raise errors[0]

    @property
    def has_drawn_departure(self) -> bool:
        """Whether its departure from the model is random, so that each draw has another."""
        return self.example(SEARCH).premises.is_drawn

    @property
    def has_file(self) -> bool:
        """Whether its examinees come from a file."""
        return self.values.get(Key("simulees", "file")) is not None


def tuned_cells(study: Study, goal: Goal, loader: Loader) -> list[TunedCell]:
    """The cells of a study that each get a search and a winner.

    Cells that differ only in their draw, or in a setting that does not apply, are one.
    """
    found: dict[frozenset[tuple[Key, Any]], TunedCell] = {}
    searched = {span.key: span.low for span in goal.ranges}
    for cell in cells_of(study):
        levels = [(factor, factor.levels[at]) for factor, at in zip(study.factors, cell, strict=True)]
        given = study.fixed | {key: value for _, level in levels for key, value in level.values.items()}
        draw = given.pop(DRAW, DRAW.setting.default)
        applied = set(_applying(given | searched, loader))
        values = {key: given[key] for key in given if key in applied - SET_BY_TUNING - searched.keys()}
        labels = {
            factor.name: level.label
            for factor, level in levels
            if len(factor.levels) > 1 and factor.keys != {DRAW} and factor.key in (None, *applied)
        }
        box = Box(tuple(span for span in goal.ranges if span.key in applied))
        tuned = found.setdefault(frozenset(values.items()), TunedCell(study, loader, labels, values, [], box))
        if draw not in tuned.draws:
            tuned.draws.append(draw)
        if len(found) > MAX_TUNED_CELLS:
            raise InputError(f"it has more than {MAX_TUNED_CELLS} cells to tune; use fewer levels")
    _check_ranges_apply(goal, found.values())
    return list(found.values())


def robust_cells(cells: Sequence[TunedCell]) -> list[TunedCell]:
    """Joins the cells that differ only in their scenario, so that they get one search and one winner."""

    def part(cell: TunedCell, is_wanted: Callable[[Key], bool]) -> frozenset[tuple[Key, Any]]:
        return frozenset(pair for pair in cell.values.items() if is_wanted(pair[0]))

    groups: dict[object, list[TunedCell]] = {}
    by_cuts: dict[object, set[object]] = {}
    for cell in cells:
        groups.setdefault(part(cell, lambda key: not key.is_of_scenario), []).append(cell)
        scenario = part(cell, lambda key: key.is_of_scenario)
        by_cuts.setdefault(part(cell, lambda key: key.is_given) - scenario, set()).add(scenario)
    joined = []
    for first, *rest in groups.values():
        if len(rest) + 1 < len(by_cuts[part(first, lambda key: key.is_given and not key.is_of_scenario)]):
            raise InputError(
                f"tune.robust needs every design in every scenario, and some lack {first.name}; "
                "remove the [[exclude]] or split the [factor.*] table that keeps them apart"
            )
        check_one_test(first.example(SEARCH).premises, varied(cell.values for cell in (first, *rest)))
        shared = {
            name: label
            for name, label in first.labels.items()
            if all(cell.labels.get(name) == label for cell in rest)
        }
        scenarios = {
            _name({name: label for name, label in cell.labels.items() if name not in shared}): cell
            for cell in (first, *rest)
        }
        joined.append(replace(first, labels=shared, others=scenarios))
    return joined


def _name(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{factor} = {label}" for factor, label in labels.items())


def _by_table(values: Mapping[Key, Any]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {table: {} for table in SETTINGS_TABLES}
    for key, value in values.items():
        tables.setdefault(key.table, {})[key.name] = value
    return tables


def _declared(given: Mapping[str, Any], table: str, loader: Loader) -> Mapping[str, Any]:
    return loader.own_rules.declared(given) if table == "test" else {}


def _applying(values: Mapping[Key, Any], loader: Loader) -> Iterator[Key]:
    for table, given in _by_table(values).items():
        section = section_of(table)
        if any(
            setting.default is MISSING and name not in given for name, setting in section.declared().items()
        ):
            section.of(given)  # which names what is missing
        unchecked = section(**section.completed(given), **_declared(given, table, loader))
        for key in (Key(table, name) for name in given):
            if key.setting.when is None or key.setting.when.holds(unchecked):
                yield key


def _check_ranges_apply(goal: Goal, cells: Iterable[TunedCell]) -> None:
    used = {span for cell in cells for span in cell.box.ranges}
    if unused := [span.key for span in goal.ranges if span not in used]:
        key = unused[0]
        assert key.setting.when
        raise InputError(
            f"tune.vary: {key} applies in no cell; remove it. It applies when: {key.setting.when.description}"
        )


def check_cell(cell: TunedCell, goal: Goal) -> None:
    """Raises InputError if the cell lacks a result that the goal names, or its file has too few examinees."""
    condition = cell.example(SEARCH).condition
    if goal.minimizes_setting and all(span.key.column != goal.minimize for span in cell.box.ranges):
        raise InputError(
            f"tune.minimize: {goal.minimize} does not apply where {cell.name}; exclude that cell"
        )
    for span in (span for span in cell.box.ranges if span.key == Key("bank", "sample")):
        file = cell.loader.bank_file(settings := cell.example(SEARCH).bank_settings)
        if span.high > (items := len(file.bank) if file else settings.size or 0):
            raise InputError(
                f"tune.vary: bank.sample reaches {span.high:,}, and the bank has {items:,} items"
            )
    for name in goal.columns:
        if METRICS[name].needs_one_cut and condition.test.cuts:
            raise InputError(f"[tune]: {name} needs a test with one cut; with several, use error_rate")
        with located("[tune]"):
            METRICS[name].check_applies(condition)
    if cell.has_file:
        with located(cell.example(SEARCH).simulee_settings.file):
            _check_examinees(cell.example(ALL).n, goal)


def _check_examinees(examinees: int, goal: Goal) -> None:
    if examinees < FEWEST_EXAMINEES:
        raise InputError(f"it has {examinees} examinees, and tuning needs {FEWEST_EXAMINEES} or more")
    for limit in goal.limits:
        room = limit.bound if limit.is_upper else 1 - limit.bound
        if METRICS[limit.metric].share_of and 0 < room < 1 and not limit.is_on_blueprint:
            needed = math.ceil(math.log(TAIL) / math.log1p(-room))
            if max(needed, examinees) >= FEWEST_TO_SPLIT:  # and so half are held out
                needed *= 2
            if examinees < needed:
                raise InputError(
                    f"it has {examinees:,} examinees, and even a faultless test would need {needed:,} "
                    f"to show {limit.text}; loosen the limit, or simulate the examinees"
                )


class Testing(NamedTuple):
    """Whom a trial or a confirmation tests: which draws, and how many simulees in each."""

    draws: Sequence[int]
    n: int | None  # in each; None for all of a file's examinees


class Sizes:
    """How many simulees each stage of one cell's search tests, and in which draws.

    A size counts the simulees of one draw, unless the draws grow with it.
    """

    def __init__(self, cell: TunedCell, cells: Sequence[TunedCell], goal: Goal) -> None:
        """The winners become one study, with one n and one subset, so those depend on all the `cells`."""
        self._cell = cell
        counted = {name for name in goal.columns if not METRICS[name].sharpens}
        is_sharp = counted != set(goal.columns) and counted <= set(MILD_COUNTS)
        self._saving = SHARP_SAVING if is_sharp else 1
        self.study_n = max(cell.study.fixed.get(N) or DEFAULT_SIMULEES, FEWEST_N)
        self._effort = max(self.study_n / self._saving, *_for_subgroups(cells, goal), 0)
        self.sizes_bank = goal.sizes_bank
        self.has_fresh_draws = goal.sizes_bank or any(other.has_drawn_departure for other in cells)
        # The highest of many counted rates is too high, by more the fewer simulees they are counted among.
        limits_exposure = any(METRICS[name].plain in HIGHEST_RATES for name in goal.columns)
        self._fewest_in_draw = self.study_n if goal.sizes_bank and limits_exposure else 0
        files = [other.example(ALL).n for other in cells if other.has_file]
        self.is_unsplit = any(size < FEWEST_TO_SPLIT for size in files)
        self._draws_grow = self.has_fresh_draws and not files
        self.final_subset = ALL if self.is_unsplit else HELD_OUT
        wanted = max(self._wanted(other, CONFIRMATION) for other in cells)
        available = [other.example(self.final_subset).n for other in cells if other.has_file]
        self._confirms_on_all = len(files) == len(cells) and min(available) < wanted
        self.confirmation = (
            cell.example(self.final_subset).n if self._confirms_on_all else min([wanted, *available])
        )
        self.small, self.middle, self.large = map(self.of_trial, (SMALL, MIDDLE, LARGE))

    def of_trial(self, multiple: float) -> int:
        """The size of a trial of this many times the effort, but no more than a file's search half."""
        halves = (cell.example(SEARCH).n for cell in self._cell.scenarios.values() if cell.has_file)
        return min([self._wanted(self._cell, multiple), *halves])

    def testing(self, size: int, subset: str) -> Testing:
        """The draws, and the simulees in each, that make up a trial of this size on this subset."""
        if not self.has_fresh_draws:
            return Testing(self._cell.draws, size)
        first = FIRST_FRESH_DRAW if subset == HELD_OUT else 1
        if not self._draws_grow:
            return Testing(range(first, first + FILE_DRAWS), size)
        draws = max(FEWEST_DRAWS, round(DRAWS_PER_EFFORT * size / self._effort))
        return Testing(
            range(first, first + draws),
            max(math.ceil(size / draws), 2 * _points(self._cell), self._fewest_in_draw),
        )

    def n_confirming(self, simulees: float) -> float:
        """The study's n at which a confirmation would have this many simulees."""
        return simulees * self._saving / CONFIRMATION

    @property
    def final(self) -> Testing:
        """The draws and simulees of the winner's confirmation."""
        testing = self.testing(self.confirmation, self.final_subset)
        return testing._replace(n=None) if self._confirms_on_all else testing

    def _wanted(self, cell: TunedCell, multiple: float) -> int:
        """Draws share the simulees out, except that each has the same examinees of a file."""
        draws = FILE_DRAWS if self.has_fresh_draws else len(cell.draws)
        size = multiple * self._effort / (1 if cell.has_file or self._draws_grow else draws)
        points = _points(cell)
        return min(points * max(2, math.ceil(max(size, FEWEST_IN_TRIAL) / points)), MAX_SIMULEES)


def _for_subgroups(cells: Sequence[TunedCell], goal: Goal) -> Iterator[float]:
    """The efforts at which each subgroup that the goal reads has as many simulees as the least n gives."""
    for metric in (METRICS[name] for name in goal.columns if METRICS[name].part):
        for subgroup in (each for cell in cells for each in cell.example(SEARCH).premises.subgroups):
            if metric.subgroup in (None, subgroup.name):
                yield FEWEST_N / (SHARP_SAVING if metric.sharpens else 1) / max(subgroup.share or 0, RAREST)


def _points(cell: TunedCell) -> int:
    """Of a grid of thetas, which share the simulees equally."""
    return theta.strata if (theta := cell.example(SEARCH).condition.theta) else 1
