"""Items that a test gives by name: a form, a multistage panel, or its first items."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from string import ascii_uppercase
from typing import NamedTuple

from cct.errors import InputError, located
from cct.irt.bank import Bank

MAX_ROUTES = 1_000  # over all parallel panels, counting those that stop before the last stage

Route = tuple[int, ...]  # a module of each stage so far, by its place in the stage


def rows_named(bank: Bank, listed: Iterable[tuple[str, str]]) -> tuple[int, ...]:
    """Returns the bank's rows of the listed items, in order, and refuses an unknown or repeated id.

    `listed` gives how messages name each entry, and its item's id.
    """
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
    """One line of a panel as its user lists it: an item's id, with its stage and module."""

    place: str  # how messages name it
    item: str
    stage: int
    module: str
    next: str = ""  # the names of the modules that may follow this one
    panel: str = ""  # where there are parallel ones


class Module(NamedTuple):
    """A block of items that a multistage test gives together."""

    name: str
    rows: tuple[int, ...]  # of the bank, in the order in which they are given
    next: tuple[int, ...] | None = None  # the places of the modules that may follow; None for any


@dataclass(frozen=True)
class Panel:
    """A multistage test: its stages in order, each with the modules of which a simulee gets one."""

    stages: tuple[tuple[Module, ...], ...]
    name: str = ""

    def modules(self, route: Route) -> list[Module]:
        """The modules along a route."""
        return [stage[at] for stage, at in zip(self.stages, route, strict=False)]

    def allowed_after(self, route: Route) -> tuple[int, ...]:
        """The places of the modules that may follow a route, in the next stage; none after the last."""
        if len(route) == len(self.stages):
            return ()
        listed = self.modules(route)[-1].next if route else None
        return tuple(range(len(self.stages[len(route)]))) if listed is None else listed

    def walk(self) -> Iterator[Route]:
        """Yields each route, with those that stop early. Routes of fewer stages come first."""
        routes: list[Route] = [()]
        for route in routes:
            for at in self.allowed_after(route):
                routes.append((*route, at))
                yield routes[-1]

    def route_name(self, route: Route) -> str:
        """Names a route as in "router > hard", after the panel's name if it has one."""
        names = " > ".join(module.name for module in self.modules(route))
        return f"panel {self.name}: {names}" if self.name else names

    @property
    def shape(self) -> str:
        """The number of modules in each stage, as in "1-3-3"."""
        return "-".join(str(len(stage)) for stage in self.stages)


@dataclass(frozen=True)
class Panels:
    """The parallel panels of a multistage test, of which a simulee gets one at random; mostly just one."""

    each: tuple[Panel, ...]

    @classmethod
    def of(cls, bank: Bank, entries: Sequence[Entry]) -> "Panels":
        """Checks the entries and builds their panels. Stages are numbered without gaps, from 0 or from 1."""
        if not entries:
            raise InputError("it lists no item")
        by_name: dict[str, list[Entry]] = {}
        for entry in entries:
            by_name.setdefault(entry.panel, []).append(entry)
        if len(by_name) > 1 and "" in by_name:
            raise InputError(f"{by_name[''][0].place} names no panel, though others do; give its panel")
        found = []
        for name, listed in by_name.items():
            with located(f"panel {name}" if len(by_name) > 1 else None):
                found.append(Panel(_stages(bank, listed), name if len(by_name) > 1 else ""))
        if len({panel.shape for panel in found}) > 1:
            shapes = ", ".join(f"panel {panel.name} is {panel.shape}" for panel in found[:5])
            raise InputError(f"parallel panels need one shape, but {shapes}; give each shape a file")
        panels = cls(tuple(found))
        panels.check_size()
        for panel, route in panels.routes:
            _check_route(bank, panel, route)
        for panel in found:
            _check_all_are_reached(panel)
        return panels

    @classmethod
    def outline(cls, shape: Sequence[int], panels: int, length: int) -> "Panels":
        """The panels that are yet to be assembled, with the bank's first rows standing in for their items."""
        ends, rows = [round(length * stage / len(shape)) for stage in range(len(shape) + 1)], count()

        def stage(at: int) -> tuple[Module, ...]:
            names = (f"{at + 1}{letter}" for letter in ascii_uppercase[: shape[at]])
            return tuple(Module(name, tuple(islice(rows, ends[at + 1] - ends[at]))) for name in names)

        names = [str(number + 1) for number in range(panels)] if panels > 1 else [""]
        return cls(tuple(Panel(tuple(map(stage, range(len(shape)))), name) for name in names))

    def filled(self, modules: Iterable[Sequence[int]]) -> "Panels":
        """These panels with other items, which are given for one module after another."""
        rows = iter(modules)

        def stage(modules: tuple[Module, ...]) -> tuple[Module, ...]:
            return tuple(module._replace(rows=tuple(next(rows))) for module in modules)

        return Panels(tuple(replace(panel, stages=tuple(map(stage, panel.stages))) for panel in self.each))

    @property
    def modules(self) -> list[Module]:
        """Those of one panel after another, stage by stage."""
        return [module for panel in self.each for stage in panel.stages for module in stage]

    @property
    def rows(self) -> list[int]:
        """The bank's rows of all its items, module after module."""
        return [row for module in self.modules for row in module.rows]

    def check_size(self) -> None:
        """Raises InputError if it has too many routes, without listing them all."""
        if any(islice((route for panel in self.each for route in panel.walk()), MAX_ROUTES, None)):
            raise InputError(f"it has over {MAX_ROUTES:,} routes; use fewer stages, modules or panels")

    @cached_property
    def routes(self) -> list[tuple[Panel, Route]]:
        """Every route, by its number."""
        return [(panel, route) for panel in self.each for route in panel.walk()]

    @cached_property
    def _lengths(self) -> list[int]:
        whole = (panel.modules(route) for panel, route in self.routes if len(route) == len(panel.stages))
        return [sum(len(module.rows) for module in modules) for modules in whole]

    @property
    def shortest(self) -> int:
        """The number of items on the shortest route through all the stages."""
        return min(self._lengths)

    @property
    def longest(self) -> int:
        """The number of items on the longest route."""
        return max(self._lengths)


def plain_name(name: str) -> str:
    """Modules whose names differ only in their case, or a last full stop, are one."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _stages(bank: Bank, entries: Sequence[Entry]) -> tuple[tuple[Module, ...], ...]:
    found: dict[int, dict[str, list[Entry]]] = {}
    for entry in entries:
        if entry.stage < 0:
            raise InputError(f"{entry.place}: its stage is {entry.stage}; give a whole number from 1")
        found.setdefault(entry.stage, {}).setdefault(entry.module, []).append(entry)
    for number, stage in enumerate(sorted(found), int(0 not in found)):
        if stage != number:
            later = next(entry.place for entry in entries if entry.stage == stage)
            raise InputError(f"stage {number} has no item, yet {later} is in stage {stage}; renumber them")
    has_next = any(entry.next for entry in entries)

    def module(listed: list[Entry]) -> Module:
        rows = rows_named(bank, ((entry.place, entry.item) for entry in listed))
        followers = list(found.get(listed[0].stage + 1, ()))
        allowed = _allowed(listed, followers) if has_next else None
        return Module(listed[0].module, rows, None if allowed == tuple(range(len(followers))) else allowed)

    return tuple(tuple(map(module, found[stage].values())) for stage in sorted(found))


def _allowed(module: Sequence[Entry], followers: Sequence[str]) -> tuple[int, ...]:
    """Any of a module's rows can say which may follow it, and the rest can be left empty."""
    said: dict[tuple[int, ...], Entry] = {}
    for entry in {entry.next: entry for entry in reversed(module) if entry.next}.values():
        with located(entry.place):
            said[_places(entry.next, followers)] = entry
    if len(said) > 1:
        first, second, *_ = said.values()
        raise InputError(
            f"{first.place} and {second.place} differ on what may follow {first.module}; give one list"
        )
    return next(iter(said), ())


def _places(text: str, names: Sequence[str]) -> tuple[int, ...]:
    """A name can hold a space too, so the longest that fits is taken."""
    if not names:
        raise InputError(f"its stage is the last, so {text[:60]!r} cannot follow; leave next empty there")
    place_of = {plain_name(name): at for at, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(place_of, key=len, reverse=True)))
    found = re.findall(rf"({known})\.?(?=[\s,;|]|$)|([^\s,;|]+)", plain_name(text))
    if strays := [stray for _, stray in found if stray]:
        written = re.search(re.escape(strays[0]), text, re.IGNORECASE) or strays
        raise InputError(
            f"next names {written[0][:60]!r}, which is no module of the next stage ({', '.join(names[:9])})"
        )
    return tuple(sorted({place_of[name] for name, _ in found}))


def _check_route(bank: Bank, panel: Panel, route: Route) -> None:
    *earlier, last = panel.modules(route)
    for module in earlier:
        if shared := set(module.rows).intersection(last.rows):
            raise InputError(
                f"the route {panel.route_name(route)} would give the item {bank.ids[min(shared)]} twice, in "
                f"{module.name} and in {last.name}; take it out of one, or close that route in a column next"
            )
    if len(route) < len(panel.stages) and not panel.allowed_after(route):
        raise InputError(
            f"the route {panel.route_name(route)} is a dead end; in next, list the modules that may follow "
            f"{last.name}"
        )


def _check_all_are_reached(panel: Panel) -> None:
    reached = {(len(route) - 1, route[-1]) for route in panel.walk()}
    for number, stage in enumerate(panel.stages):
        for at, module in enumerate(stage):
            if (number, at) not in reached:
                raise InputError(f"no route leads to the module {module.name}; list it in next, or remove it")
