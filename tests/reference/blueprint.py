"""An audit of finished tests, straight from a blueprint's text. An item or a set is a dict of its columns."""

import csv
import math
import re
from collections import defaultdict
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path


def read_table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [{name.upper(): _cell(text) for name, text in row.items()} for row in csv.DictReader(file)]


def _cell(text):
    try:
        number = Fraction(text)
    except ValueError:
        return text or None
    return int(number) if number.denominator == 1 else number


def _python(condition):
    for r, python in (("%in% c", "in listed"), ("&", " and "), ("!is.na", "is_present")):
        condition = condition.replace(r, python)
    return compile(condition, "condition", "eval")


def _meeting(condition, units):
    names = {"listed": lambda *values: values, "is_present": lambda value: value is not None}
    code = _python(condition or "True")
    return {key for key, unit in units.items() if eval(code, names, unit)}


class Rule:
    def __init__(self, row, items, sets, own_length):
        self.name, self.type, self.condition = row["CONSTRAINT_ID"], row["TYPE"], row["CONDITION"] or ""
        self.is_on_sets = row["WHAT"] != "Item"
        self.is_per_set = self.condition == "Per Stimulus"
        self.units = sets if self.is_on_sets else items
        self.written = row["LB"], row["UB"]
        self.own_length = None if self.is_per_set or self.type == "Average" else own_length
        self.weights = dict.fromkeys(self.units, 1)
        if self.type in ("Sum", "Average"):
            column, _, condition = self.condition.partition(",")
            self.weights = {key: unit[column] for key, unit in self.units.items()}
            self.groups = [_meeting(condition.strip(), self.units)]
        elif self.is_per_set or re.fullmatch(r"\w+", self.condition):
            by_value = defaultdict(set)
            for key, unit in self.units.items():
                by_value[unit["STID" if self.is_per_set else self.condition]].add(key)
            self.groups = [group for value, group in by_value.items() if value is not None]
        else:
            self.groups = [_meeting(self.condition, self.units)]
        self.is_whole = all(self.weights[key] % 1 == 0 for group in self.groups for key in group)

    def bounds(self, length):
        if self.type in ("Enemy", "Exclude", "Order"):
            return 0, int(self.type == "Enemy")
        if self.type == "Include":
            return len(self.groups[0]), len(self.groups[0])
        lower, upper = self.written
        return (
            -math.inf if lower is None else self._at(length, lower, math.floor),
            math.inf if upper is None else self._at(length, upper, math.ceil),
        )

    def _at(self, length, bound, outward):
        if isinstance(bound, str):
            exact = Fraction(bound.removesuffix("%")) * length / 100
            inward = math.ceil if outward is math.floor else math.floor
            return inward(exact) if self.is_whole else exact
        if not self.own_length:
            return bound
        exact = Fraction(bound * length, self.own_length)
        if not self.is_whole:
            return exact
        return max(outward(exact), 1) if bound > 0 else outward(exact)

    def values(self, items, sets):
        """What each of its groups comes to. `sets` has the set of each item given, or None."""
        visited = [name for name, _ in groupby(sets) if name is not None]
        if self.type == "Order":
            within = [
                [item for item, own in zip(items, sets, strict=True) if own == name] for name in set(sets)
            ]
            return [
                sum(
                    self.units[early][self.condition] > self.units[late][self.condition]
                    for run in ([visited] if self.is_on_sets else within)
                    for early, late in pairwise(run)
                )
            ]
        given = set(visited if self.is_on_sets else items)
        totals = [sum(self.weights[key] for key in group & given) for group in self.groups]
        if self.type == "Average":
            return [Fraction(totals[0]) / len(given)] if given else []
        return [total for total in totals if total or not self.is_per_set]

    def is_met(self, values, length):
        if self.type == "AllOrNone":
            return all(value in (0, len(group)) for value, group in zip(values, self.groups, strict=True))
        lower, upper = self.bounds(length)
        return all(lower <= value <= upper for value in values)


class Blueprint:
    def __init__(self, constraints, attributes, set_attributes=None, is_proportional=False):
        rows = [row for row in read_table(constraints) if row.get("ONOFF") != "OFF"]
        self.items = {str(row["ID"]): row for row in read_table(attributes)}
        sets = {row["STID"]: row for row in read_table(set_attributes)} if set_attributes else {}
        lengths = (
            row["LB"]
            for row in rows
            if (row["TYPE"], row["WHAT"], row["CONDITION"]) == ("Number", "Item", None)
        )
        own_length = next(lengths) if is_proportional else None
        self.rules = [Rule(row, self.items, sets, own_length) for row in rows]

    def sets(self, test):
        return [self.items[item].get("STID") for item in test]

    def broken(self, test):
        """The names of the rules that a list of item ids breaks."""
        sets = self.sets(test)
        visited = [name for name, _ in groupby(sets) if name is not None]
        names = [rule.name for rule in self.rules if not rule.is_met(rule.values(test, sets), len(test))]
        return (
            names + ["sets"] * (len(set(visited)) < len(visited)) + ["repeats"] * (len(set(test)) < len(test))
        )
