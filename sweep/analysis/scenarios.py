"""Scenarios: the levels of [reality] and of the population, in each of which a robust design must hold."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from cct.errors import InputError
from sweep.metrics.premises import Premises
from sweep.metrics.settings import Key, value_text
from sweep.store.runs import WINNER, FactorRecord, RunRecord

Values = frozenset[tuple[Key, str]]  # what some levels give to their settings


class Scenarios:
    """Tells which of a study's designs are one test in several scenarios.

    It goes by the values that their levels give, since one [factor.*] table can set both kinds of setting.
    """

    def __init__(self, record: RunRecord, planned: pd.DataFrame, finished: pd.DataFrame) -> None:
        """Both tables have the labels of each factor but the draw. `finished` has a row per design."""
        self._record, self._factors = record, [record.factor(str(name)) for name in finished]
        self._by_label = [dict(zip(factor.levels, factor.values, strict=True)) for factor in self._factors]
        self._names: dict[Values, dict[Values, str]] = {}  # by the cuts, and then by scenario
        tests: dict[tuple[Values, Values], set[Values]] = {}
        for labels in planned[list(finished)].drop_duplicates().to_numpy().tolist():
            cuts, scenario, test = self._split(labels)
            self._names.setdefault(cuts, {}).setdefault(scenario, self._name(labels))
            tests.setdefault((cuts, test), set()).add(scenario)
        if not any(scenarios == self._names[cuts].keys() for (cuts, _), scenarios in tests.items()):
            raise InputError(f"no design was run in every scenario, so none is robust{self._mixed()}")
        self._parts = [self._split(labels) for labels in finished.to_numpy().tolist()]
        self._designs = {parts: design for design, parts in enumerate(self._parts)}

    def of(self, design: int) -> dict[str, int | None]:
        """The design that is this one's test in each scenario, by its name; None where that was not run."""
        cuts, _, test = self._parts[design]
        return {
            name: self._designs.get((cuts, scenario, test)) for scenario, name in self._names[cuts].items()
        }

    def varied(self, design: int) -> set[Key]:
        """The settings in which its scenarios differ."""
        return varied(map(dict, self._names[self._parts[design][0]]))

    def _mixed(self) -> str:
        for factor in self._factors:
            of_test = [str(key) for key in factor.keys if not key.is_given]
            if of_test and any(key.is_of_scenario for key in factor.keys):
                return (
                    f". The levels of {factor.name} also set {', '.join(of_test)}, which is a part of the "
                    "test; give that outside the factor"
                )
        return "; remove the [[exclude]] that keeps them apart"

    def _split(self, labels: Sequence[str]) -> tuple[Values, Values, Values]:
        """Into the cuts, the scenario and the rest of the test."""
        levels = (values[label] for values, label in zip(self._by_label, labels, strict=True))
        given = frozenset(
            (Key.of(name), value_text(value)) for level in levels for name, value in level.items()
        )
        scenario = frozenset(pair for pair in given if pair[0].is_of_scenario)
        cuts = frozenset(pair for pair in given if pair[0].is_given) - scenario
        return cuts, scenario, given - scenario - cuts

    def _name(self, labels: Sequence[str]) -> str:
        named = (self._words(factor, label) for factor, label in zip(self._factors, labels, strict=True))
        return ", ".join(filter(None, named))

    def _words(self, factor: FactorRecord, label: str) -> str:
        keys = [key for key in factor.keys if key.is_of_scenario]
        if factor.name == WINNER and (goal := self._record.tuned_for) and label in goal.scenarios:
            return goal.scenarios[label][1]
        if len(factor.levels) == 1 or not keys:
            return ""
        if keys == factor.keys:
            return f"{factor.name} = {label}"
        values = factor.values[factor.levels.index(label)]
        return ", ".join(f"{key.column} = {value_text(values.get(str(key), 'as usual'))}" for key in keys)


def varied(scenarios: Iterable[Mapping[Key, Any]]) -> set[Key]:
    """The settings that do not have one value in all these scenarios."""
    first, *others = scenarios
    return {
        key for other in others for key in first.keys() | other.keys() if first.get(key) != other.get(key)
    }


def check_one_test(premises: Premises, differing: Iterable[Key]) -> None:
    """Raises InputError if scenarios that differ in these settings would each get their own cap or panel."""
    keys = [
        key for key in differing if key.name in ("theta", "share", "file", "where") and key.table != "reality"
    ]
    if keys and premises.is_calibrated_on_own:
        made = "the panel is assembled" if premises.cap is None else "the exposure cap is calibrated"
        raise InputError(
            f"{made} anew for each level of {min(keys)}, so those scenarios have "
            'different tests. Give test.calibration_theta, such as "normal(0, 1)", to make them one'
        )
    if keys and premises.cap is not None and premises.has_pools:
        raise InputError(
            f"with an accommodated pool, the exposure cap is calibrated anew for each level of {min(keys)}, "
            "so those scenarios have different tests. Keep one level, or use randomesque control"
        )
