"""Reads a form, which lists items in order, or a panel, which also gives each a stage and a module."""

import re
from collections.abc import Sequence
from itertools import pairwise

from cct.errors import InputError, located
from cct.irt.bank import MAX_ITEMS, MAX_TEXT, Bank
from cct.irt.panel import Entry, Panels, plain_name, rows_named
from sweep.inputs import cells, layouts
from sweep.inputs.examinees.items import LEFT_OUT, Items
from sweep.inputs.formats import File, Purpose
from sweep.inputs.layouts import Naming, names_ids
from sweep.inputs.opening import with_columns
from sweep.inputs.sheet import has_heading
from sweep.inputs.table import Row, Table
from sweep.text.quantities import listed

POSITIONS = ("position", "pos", "order", "sequence", "seq", "itemposition", "itemorder")
STAGES, MODULES = ("stage", "stageid", "stagenumber"), ("module", "moduleid", "modulename", "testlet")
NEXT, PANELS = ("next", "nextmodule", "nextmodules"), ("panel", "panelid", "panelname")


def read_form(file: File, bank: Bank, naming: Naming) -> tuple[int, ...]:
    """Reads a fixed form, and gives the bank's row of each of its items, in the order they are given.

    A single column of ids needs no header.
    """
    items = Items(bank, naming)

    def is_item(row: list[str]) -> float:
        filled = list(filter(None, row))
        return 0.5 if len(filled) == 1 and items.find(items.respelled(filled)[0]) is not None else 0.0

    sheet = with_columns(file, Purpose(MAX_ITEMS), {"item": _has_ids}, is_item)
    if _has_ids(sheet.first[1]):
        table = sheet.table(may_have_row_names=True)
    elif sheet.above:
        raise InputError(
            f"{sheet.above[-1][0][:60]!r}, above row {sheet.first[0]}, is no item of the bank; if it is a "
            "heading, write item there"
        )
    else:
        table = sheet.table(["item" if text else "" for text in sheet.first[1]])
        if lines := [line for line, row in table.rows() if sum(map(bool, row)) > 1]:
            raise InputError(
                f"row {lines[0]} has several cells; give one id in each row, or head their column item"
            )
    rows = _in_order(table, "form")
    places = (f"row {line}" for line, _ in rows)
    return rows_named(bank, zip(places, _ids(table.header, rows, items), strict=True))


def read_panels(file: File, bank: Bank, naming: Naming) -> Panels:
    """Reads a multistage test's panels, from a table that gives each item a stage and a module.

    It can also say which modules may follow each, and name several parallel panels.
    """
    needed = {"item": _has_ids, "stage": has_heading(*STAGES), "module": has_heading(*MODULES)}
    table = with_columns(file, Purpose(MAX_ITEMS), needed).table(may_have_row_names=True)
    header, rows = table.header, _in_order(table, "panel")
    places = [_column(header, names) for names in (STAGES, MODULES, NEXT, PANELS)]
    read = {*places, _column(header, POSITIONS), *_id_columns(header)}
    if unread := [name for at, name in enumerate(header) if name and at not in read]:
        all_open = " Every route is allowed, as it has no column next." if places[2] is None else ""
        file.note(f"these columns are not used: {listed(unread, 'and')}.{all_open}")
    entries, spellings = [], dict[object, str]()
    for (line, row), id in zip(rows, _ids(header, rows, Items(bank, naming)), strict=True):
        written, module, after, panel = ("" if at is None else row[at] for at in places)
        with located(f"row {line}"):
            stage = _stage(written)
            if len(panel) > MAX_TEXT:
                raise InputError(f"its panel's name has over {MAX_TEXT} characters")
            if not 0 < len(module) <= MAX_TEXT:
                raise InputError(f"its module needs a name, of up to {MAX_TEXT} characters")
        panel = spellings.setdefault(plain_name(panel), panel)
        module = spellings.setdefault((panel, stage, plain_name(module)), module)
        entries.append(
            Entry(f"row {line}", id, stage, module, "" if cells.is_missing(after) else after, panel)
        )
    if len({entry.panel for entry in entries} - {""}) == 1:  # which may stand in its first row alone
        entries = [entry._replace(panel="") for entry in entries]
    return Panels.of(bank, entries)


def _column(header: Sequence[str], names: Sequence[str]) -> int | None:
    keys = list(map(cells.key, header))
    return next((keys.index(name) for name in names if name in keys), None)


def _id_columns(header: list[str]) -> list[int]:
    return [
        at
        for at, heading in enumerate(layouts.headings_of(header, {}))
        if names_ids(heading) and not re.match("form|panel|stage|module|next", heading.name)
    ]


def _has_ids(row: list[str]) -> bool:
    return bool(_id_columns(row))


def _names(header: list[str], rows: list[Row], items: Items) -> list[str]:
    """Takes the column that fits the bank best. Of two that fit, one may only number the rows."""
    columns = {header[at]: items.respelled([row[at] for _, row in rows]) for at in _id_columns(header)}
    found = {name: tuple(map(items.find, texts)) for name, texts in columns.items()}
    fewest = min(places.count(None) for places in found.values())
    best = [name for name in columns if found[name].count(None) == fewest]
    numbers = {str(number) for number in range(len(rows) + 1)}
    best = [name for name in best if not set(columns[name]) <= numbers] or best
    if not fewest and len({found[name] for name in best}) > 1:
        raise InputError(
            f"the columns {' and '.join(best)} could each hold the items' ids; remove or rename one"
        )
    return columns[best[0]]


def _in_order(table: Table, kind: str) -> list[Row]:
    """Sorts its rows by a column of positions if it has one."""
    header, rows = table.header, table.rows()
    at = _column(header, ("form", "formid", "formname")) if kind == "form" else None
    if at is not None and len(names := list(dict.fromkeys(row[at] for _, row in rows if row[at]))) > 1:
        raise InputError(f"it holds several forms, such as {names[0]} and {names[1]}; give each a file")
    if (position_at := _column(header, POSITIONS)) is None:
        return rows

    def position(row: Row) -> float:
        with located(f"row {row[0]}"):
            return cells.number(row[1][position_at], header[position_at])

    ordered = sorted(rows, key=position)
    for row, after in pairwise(ordered):
        if kind == "form" and position(row) == position(after):  # in a panel, each module can count its own
            raise InputError(
                f"row {after[0]} has the {header[position_at]} of row {row[0]}; give each its own"
            )
    return ordered


def _ids(header: list[str], rows: list[Row], items: Items) -> list[str]:
    """Spells the ids as the bank does."""
    names = _names(header, rows, items)
    items.check_names(names)
    found = list(map(items.find, names))
    for (line, _), name, item in zip(rows, names, found, strict=True):
        if item == LEFT_OUT:
            raise InputError(
                f"row {line}: the item {name} is in the bank's file, but a filter, its status or "
                "bank.sample leaves it out of the bank"
            )
    return [name if item is None else items.ids[item] for name, item in zip(names, found, strict=True)]


def _stage(text: str) -> int:
    stage = cells.number(re.sub(r"(?i)^stage\W*(?=\d)", "", text), "its stage")
    if stage % 1 or not 0 <= stage <= MAX_ITEMS:
        raise InputError(f"its stage is {text[:40]}; give a whole number from 1")
    return int(stage)
