"""Items that a test gives by name: a form, a multistage panel, or its first items."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from cct.errors import InputError
from cct.irt.bank import Bank

MAX_ROUTES = 1_000  # counting those that stop before the last stage


def rows_named(bank: Bank, listed: Iterable[tuple[str, str]]) -> tuple[int, ...]:
    """The bank's rows. `listed` gives how messages name each entry, and its item's id."""
    row_of = {id: row for row, id in enumerate(bank.ids.tolist())}
    places: dict[int, str] = {}
    for place, id in listed:
        if not id:
            raise InputError(f"{place} names no item; give its id, or remove it")
        if (row := row_of.get(id)) is None:
            raise InputError(f"{place}: the bank has no item {id[:60]!r}; its ids are such as {bank.ids[0]}")
        if row in places:
            raise InputError(f"{place}: the item {id} repeats that of {places[row]}; list each item once")
        places[row] = place
    if not places:
        raise InputError("it lists no item")
    return tuple(places)


class Entry(NamedTuple):
    place: str  # how messages name it
    item: str
    stage: int
    module: str


class Module(NamedTuple):
    name: str
    rows: tuple[int, ...]  # of the bank, in the order in which they are given


@dataclass(frozen=True)
class Panel:
    stages: tuple[tuple[Module, ...], ...]

    @classmethod
    def of(cls, bank: Bank, entries: Sequence[Entry]) -> "Panel":
        rows = rows_named(bank, ((entry.place, entry.item) for entry in entries))
        found: dict[int, dict[str, list[int]]] = {}
        for entry, row in zip(entries, rows, strict=True):
            found.setdefault(entry.stage, {}).setdefault(entry.module, []).append(row)
        for entry in (entry for entry in entries if entry.stage < 0):
            raise InputError(f"{entry.place}: its stage is {entry.stage}; give a whole number from 1")
        for number, stage in enumerate(sorted(found), int(0 not in found)):
            if stage != number:
                later = next(entry.place for entry in entries if entry.stage == stage)
                raise InputError(
                    f"stage {number} has no item, yet {later} is in stage {stage}; renumber them"
                )
        stages = (found[stage].items() for stage in sorted(found))
        panel = cls(tuple(tuple(Module(name, tuple(own)) for name, own in stage) for stage in stages))
        if panel.route_count > MAX_ROUTES:
            raise InputError(f"it has over {MAX_ROUTES:,} routes; use fewer stages or modules")
        return panel

    @property
    def rows(self) -> list[int]:
        return [row for stage in self.stages for module in stage for row in module.rows]

    @property
    def shortest(self) -> int:
        return sum(min(len(module.rows) for module in stage) for stage in self.stages)

    @property
    def longest(self) -> int:
        return sum(max(len(module.rows) for module in stage) for stage in self.stages)

    @property
    def route_count(self) -> int:
        return sum(prod(map(len, self.stages[: stage + 1])) for stage in range(len(self.stages)))

    @property
    def routes(self) -> list[tuple[str, ...]]:
        """The modules' names along each route, by its number. Routes of fewer stages come first."""
        names = [[module.name for module in stage] for stage in self.stages]
        return [route for stage in range(len(names)) for route in product(*names[: stage + 1])]
