"""Reads a bank file in any known layout. What would change the results is asked for, never guessed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cct.errors import InputError, located
from cct.irt.bank import FAMILIES, LOGISTIC, MAX_TEXT, Bank, Item
from cct.irt.content import one_spelling
from cct.settings import BankSettings
from sweep.inputs.assumptions import ASK_MODEL, ASK_RATING_SCALE, ASK_SCALING, ASK_STEPS, Doubts
from sweep.inputs.attributes import read_attributes
from sweep.inputs.bad_rows import Rows, bad_rows_error
from sweep.inputs.bank_table import BankTable, read_table
from sweep.inputs.file_column import FileColumn
from sweep.inputs.filters import Column, Filter, Table
from sweep.inputs.headings import find_column, headings_text, named_column
from sweep.inputs.items import MULTIDIMENSIONAL, Fields, UnsettledModel, UnsettledRatingScale, UnsettledSteps
from sweep.inputs.naming import ROW_NAMES, Naming, names_ids
from sweep.inputs.sheet import Source
from sweep.text.quantities import counted

CONTENT_HEADINGS = ("content", "contentarea", "group", "subtest", "subscale")

Columns = dict[str, list[str]]


@dataclass(frozen=True)
class BankFile:
    bank: Bank
    layout: str
    scaling: float
    usual_scaling: float | None  # the layout's own, if it has one
    columns: Columns  # those that hold no parameter, and any attributes
    naming: Naming
    remarks: tuple[str, ...]  # on the rows and the numeric columns that were not read
    unfiltered: Table  # the columns of all its rows, with those that were left out

    def with_content(self, column: str) -> Bank:
        return replace(self.bank, content=np.array(_areas(self.columns, column)))

    @property
    def models_text(self) -> str:
        return ", ".join(
            f"{name}: {count:,}" for name, count in Counter(self.bank.models.tolist()).most_common()
        )


def read_bank(settings: BankSettings, source_of: Callable[[str], Source]) -> BankFile:
    """`source_of` finds the files that the settings name."""
    assert settings.file is not None
    with located(settings.file):
        step_file = None if settings.step_file is None else source_of(settings.step_file)
        table = read_table(source_of(settings.file), step_file, settings)
        naming = _naming(table, settings)
    attributes: Columns = {}
    absent: set[str] = set()
    if settings.attributes is not None:
        with located(settings.attributes):
            naming.check_ids_are_real()
            attributes, absent = read_attributes(source_of(settings.attributes), table.ids)
    with located(settings.file):
        file = _Reader(table, attributes, settings).read(naming)
    if missing := [id for id in file.bank.ids.tolist() if id in absent]:
        raise InputError(
            f"{settings.attributes}: it has no row for {len(missing):,} of the bank's items, such as "
            f"{missing[0]!r}; add them"
        )
    return file


def _naming(table: BankTable, settings: BankSettings) -> Naming:
    ids, heading = table.ids, None if table.id_at is None else table.headings[table.id_at]
    if settings.columns is not None and "id" in dict(settings.columns.pairs):
        return Naming(tuple(ids))
    may_number_rows = heading is None or (not names_ids(heading) and all(map(str.isdigit, ids)))
    possible = [
        column.heading.text
        for column in (_columns(table, range(len(ids)), are_read=False) if may_number_rows else ())
        if column.texts != ids and column.heading.name not in CONTENT_HEADINGS and column.could_be_ids()
    ]
    is_index = table.has_index and table.id_at == 0
    numbering = "none" if heading is None else heading.text or ROW_NAMES
    return Naming(tuple(ids), (*table.possible_ids, *possible), is_index, numbering)


def _columns(table: BankTable, kept: Sequence[int], *, are_read: bool) -> list[FileColumn]:
    """Those that the layout reads as parameters, or the others."""
    return [
        FileColumn(heading, [table.rows[row][1][at] for row in kept])
        for at, heading in enumerate(table.headings)
        if heading.text and at != table.id_at and table.layout.holds_parameter(heading) == are_read
    ]


def _areas(columns: Columns, name: str) -> list[str]:
    texts = list(columns.values())[named_column(list(columns), name)]
    return one_spelling(["" if text == "NA" else text[:MAX_TEXT] for text in texts])


class _Reader:
    """Filters a table's rows, and then reads and checks those that are left."""

    def __init__(self, table: BankTable, attributes: Columns, settings: BankSettings) -> None:
        self._table, self._attributes, self._settings = table, attributes, settings
        self._scaling = settings.scaling or table.layout.scaling
        self._kept = self._filtered()
        ids = table.ids
        self._ids = [ids[row] for row in self._kept]
        self._unread = _columns(table, self._kept, are_read=False)
        self._columns = {column.heading.text: column.texts for column in self._unread}
        self._columns |= {name: [texts[row] for row in self._kept] for name, texts in attributes.items()}

    def _unfiltered(self, name: str) -> Column:
        """By its heading, among the attributes, or by our name for it."""
        table, attributes = self._table, self._attributes
        header, names = [one.text for one in table.headings], [one.name for one in table.headings]
        at, ours = find_column(header, name), name.lower()
        spellings = {"content": CONTENT_HEADINGS, "d": ("intercept",)}.get(ours, (ours,))
        if at is None and find_column(list(attributes), name) is None:
            at = next((names.index(one) for one in spellings if one in names), None)
        if at is not None:
            return Column.of(table.column(at))
        others = {"id": table.ids, "row": [str(line) for line, _ in table.rows]} | attributes
        known = [*others, *(text for text in header if text not in others)]
        return Column.of(others[known[named_column(known, name)]])

    def _filtered(self) -> list[int]:
        table, where = self._table, self._settings.where
        present = [row for row, (line, _) in enumerate(table.rows) if line not in table.left_out]
        if where is not None:
            with located("where"):
                keeps = Filter.parse(where).keeps(self._unfiltered, len(table.rows))
            present = [row for row in present if keeps[row]]
        if not present:
            raise InputError(
                f'where = "{where}" keeps none of its rows' if where else "it has no item to use"
            )
        return present

    def read(self, naming: Naming) -> BankFile:
        layout = self._table.layout
        read = _columns(self._table, self._kept, are_read=True)
        doubts = Doubts(layout, read, self._unread, self._settings)
        doubts.check_columns()
        items, bad_rows = self._items()
        if items:  # first, as a column that was missed can be what makes the other rows bad
            doubts.check_nothing_is_dropped(list(items.values()))
        if bad_rows:
            raise bad_rows
        doubts.check_model(list(items.values()))
        if self._scaling is None:
            raise InputError(ASK_SCALING)
        columns = {name: [texts[at] for at in items] for name, texts in self._columns.items()}
        bank = Bank.of(items.values(), self._scaling)
        remarks = self._remarks(len(items))
        return BankFile(
            bank,
            layout.title,
            self._scaling,
            layout.scaling,
            columns,
            naming,
            remarks,
            cache(self._unfiltered),
        )

    def _items(self) -> tuple[dict[int, Item], InputError | None]:
        """By position among the rows that were kept. A row that repeats an item exactly counts once."""
        table, items, faults, repeats = self._table, {}, {}, {}
        read = [(at, one) for at, one in enumerate(table.headings) if table.layout.holds_parameter(one)]
        places = {one.key: at for at, one in read} | {one.name: at for at, one in read}
        first_of: dict[str, int] = {}
        for at, (row, id, area) in enumerate(zip(self._kept, self._ids, self._content(), strict=True)):
            line, texts = table.rows[row]
            try:
                if line in table.faults or not id:
                    raise InputError(table.faults.get(line, "it has no id"))
                item = replace(
                    self._item({name: texts[place] for name, place in places.items()}), id=id, content=area
                )
                item.check(self._scaling or 1.0)
            except UnsettledModel:
                raise InputError(ASK_MODEL + f". Also, {ASK_SCALING}" * (self._scaling is None)) from None
            except UnsettledSteps:
                raise InputError(ASK_STEPS) from None
            except UnsettledRatingScale:
                raise InputError(ASK_RATING_SCALE) from None
            except InputError as error:
                faults[at] = str(error)
                continue
            if (first := first_of.setdefault(id, at)) == at:
                items[at] = item
            elif items[first] != item:
                repeats[at] = first
        if faults or repeats:
            parameters = {one.text: [table.rows[row][1][at] for row in self._kept] for at, one in read}
            slope = table.headings[places["a"]].text if "a" in places else None
            rows = Rows(
                [table.rows[row][0] for row in self._kept], self._ids, parameters, self._columns, slope
            )
            return items, bad_rows_error(rows, faults, repeats, self._settings.where)
        return items, None

    def _item(self, texts: dict[str, str]) -> Item:
        layout = self._table.layout
        row = Fields(texts, self._settings.model, layout.model)
        if any(
            row.number(name, 0.0) for name in texts if name[0] == "a" and re.fullmatch(r"a([2-9]|\d\d)", name)
        ):
            raise InputError(MULTIDIMENSIONAL)
        item = layout.item(row)
        own = layout.model if layout.is_model_fixed and layout.model else item.model
        said = (None if "par1" in texts else row.stated_model()) or row.model
        if said and len(item.steps) > 1 and FAMILIES[said] not in (LOGISTIC, FAMILIES[own]):
            raise InputError(f"the file makes it a {own} item, but the model is given as {said}")
        return item

    def _content(self) -> list[str]:
        mapped = dict(self._settings.columns.pairs) if self._settings.columns else {}
        usual = (name for name in CONTENT_HEADINGS if find_column(list(self._columns), name) is not None)
        column = mapped["content"] if "content" in mapped else next(usual, None)
        return [""] * len(self._kept) if column is None else _areas(self._columns, column)

    def _remarks(self, items: int) -> tuple[str, ...]:
        table, remarks = self._table, []
        for cause, count in Counter(table.left_out.values()).items():
            remarks.append(f"Left out, as {cause}: {counted(count, 'item')}.")
        if dropped := len(table.rows) - len(table.left_out) - len(self._kept):
            remarks.append(f"The filter left out {counted(dropped, 'row')}.")
        if repeats := len(self._kept) - items:
            remarks.append(f"Left out, as exact repeats of an item: {counted(repeats, 'row')}.")
        if numeric := [column.heading.text for column in self._unread if len(column.numbers)]:
            remarks.append(f"Numeric columns that were not read as parameters: {headings_text(numeric)}.")
        return tuple(remarks)
