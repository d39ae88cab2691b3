"""Finds the table in a file of examinees: its header, or else its rows of scores."""

import re
from dataclasses import replace
from pathlib import Path

from cct.errors import InputError
from cct.settings import ColumnMap
from sweep.inputs import cells
from sweep.inputs.examinees.columns import WORDS, Roles, is_heading
from sweep.inputs.examinees.items import Items
from sweep.inputs.examinees.wide import SCORE_STRING, are_decimals, is_score_string
from sweep.inputs.formats import NO_DELIMITER
from sweep.inputs.sheet import COMMENT, TITLE_ROWS, Sheet
from sweep.inputs.table import Table, mapped_columns, names_places

# The table starts at the row that fits best. One that names items or thetas fits by their number, from 1 up.
LONG_HEADER, PATTERN_HEADER, STRING_HEADER = 1e9, 0.8, 0.7
ROW_OF_SCORES, ROW_WITH_STRING = 0.5, 0.4


class Opener:
    """Finds the table on a sheet of examinees, which may have a header, bare scores or strings of scores."""

    def __init__(self, whole: Sheet, items: Items, columns: ColumnMap | None) -> None:
        self._whole, self._items, self._columns = whole, items, columns
        self._given = dict(columns.pairs if columns else ())
        headings = [text for text in self._given.values() if text and "*" not in text]
        self._given_keys = {cells.key(text) or text for text in headings}

    def table(self) -> Table:
        """Gives the table, with headings made up if it has none, or asks what its columns are."""
        whole = self._whole
        if names_places(self._columns) and (table := self._by_place(whole)):
            return table
        if whole.text and whole.delimiter in (" ", NO_DELIMITER) and (table := self._fixed_width(whole)):
            return table
        if (sheet := whole.find(self._fit)) is None:
            raise self._no_match(whole)
        first, fit = sheet.first[1], self._fit(sheet.first[1])
        if fit == ROW_OF_SCORES:
            return self._scores(sheet)
        if fit == ROW_WITH_STRING:
            return self._strings(sheet)
        if fit != LONG_HEADER and self._is_data(sheet):
            raise self._no_match(whole)
        return sheet.table(may_have_row_names=fit in (LONG_HEADER, PATTERN_HEADER) or self._is_name(first[0]))

    def _by_place(self, whole: Sheet) -> Table | None:
        """Gives the table whose columns `columns` names by their place, unless a header names its items."""
        values = {role for role, heading in self._given.items() if heading} - {"id", "item", "subgroup"}
        may_be_wide = values <= {"theta"}
        if may_be_wide and (headed := whole.find(self._fit_by_names)) and not self._is_data(headed):
            return None
        table = whole.by_place(self._columns)
        header, given = list(table.header), mapped_columns(table.header, self._columns)
        others = [at for at in range(len(header)) if at not in given.values()]
        if may_be_wide and len(others) in self._items.orders:
            for at, id in zip(others, self._items.orders[len(others)], strict=True):
                header[at] = id
        return replace(table, header=header, by_position=True)

    def _fixed_width(self, sheet: Sheet) -> Table | None:
        """Each line has an id and a string. The strings start in one column, and may hold blanks."""
        if any(self._is_long(line.split()) for line in sheet.head.split("\n")[:TITLE_ROWS]):
            return None
        header, titles = ["id", "scores"], []
        lines = [(line, text) for line, text in sheet.lines() if not COMMENT.match(text)]
        if heads := [at for at, (_, text) in enumerate(lines[:TITLE_ROWS]) if self._heads_strings(text)]:
            at = heads[-1]  # a title may be the one word Responses
            header = ["id", *lines[at][1].split()][-2:]
            titles, lines = lines[:at], lines[at + 1 :]
        end = max((len(text) for _, text in lines), default=0)
        for start in (end - width for width in self._items.orders if 1 < width <= end):
            if not all(_is_id_and_string(text, start) for _, text in lines):
                continue
            # One column under a heading may be a delimited file, in which a short string has lost its zeros.
            written = sheet.text.splitlines() if heads and start == 0 else []
            if written and any(len(written[line - 1]) < end for line, _ in lines):
                continue
            rows = [(line, [text[:start].strip(), text[start:].ljust(end - start)]) for line, text in lines]
            strings = [row[1] for _, row in rows]
            # A column of blanks could as well part two fields, and then the strings' place is not known.
            has_gap = any(all(text[at] == " " for text in strings) for at in range(end - start))
            if not has_gap and not are_decimals(strings):
                sheet.note_rows("above the table", [line for line, _ in titles])
                sheet.note_rows("comments", [line for line, text in sheet.lines() if COMMENT.match(text)])
                if start == 0:  # it has no ids
                    return Table.of(header[1:], [(line, row[1:]) for line, row in rows])
                return Table.of(header, rows)
        return None

    def _heads_strings(self, line: str) -> bool:
        """Any word can head the ids if `columns` names the strings. Otherwise the line may be a title."""
        *firsts, last = line.split()
        given = self._given.get("scores")
        if len(firsts) > 1 or not (last == given or is_heading(last, "scores")):
            return False
        return all(_is_id_heading(word) or (given and not is_heading(word, "theta")) for word in firsts)

    def _is_long(self, row: list[str]) -> bool:
        if not self._given_keys and not any(is_heading(text, "response") for text in row):
            return False
        try:
            return Roles(row, self._columns, self._items).is_long()
        except InputError:  # it lacks a heading that `columns` gives
            return False

    def _fit(self, row: list[str]) -> float:
        if len(row) > 2 and self._is_long(row):
            return LONG_HEADER
        if fit := self._fit_by_names(row):
            return fit
        if all(cells.is_number(text) or cells.is_missing(text) for text in row):
            if any(width <= len(row) and not any(row[width:]) for width in self._items.orders):
                return ROW_OF_SCORES
        elif self._items.patterns(row):
            return PATTERN_HEADER
        filled = [text for text in row if text]
        if len(filled) > 1 and any(is_heading(text, "scores") for text in filled):
            return STRING_HEADER if any(map(_is_id_heading, row)) else 0
        # One cell with blanks in it may be a whole line of a table that is parted by spaces.
        is_field = len(filled) == 2 or (len(filled) == 1 and " " not in filled[0])
        return ROW_WITH_STRING if is_field and is_score_string(filled[-1], self._items) else 0

    def _is_name(self, text: str) -> bool:
        is_given = (cells.key(text) or text) in self._given_keys
        return is_given or self._items.find(text) is not None or is_heading(text, "theta")

    def _fit_by_names(self, row: list[str]) -> float:
        """Where ids are numbers, an examinee's row holds some too, and must not pass for the header."""
        named = set(filter(self._is_name, row))
        others = [text for text in row if text not in named]
        fit = len(named) + 1 / (1 + len(row))  # of two rows with as many names, the narrower wins
        if not all(map(cells.is_number, named)):
            return fit
        if not named or any(cells.is_number(text) and cells.number(text, "") % 1 for text in others):
            return 0
        top_score = self._items.bank.categories.max()  # where scores count from 1
        if len(named) > top_score + 1:
            return fit
        # A few numbers make a header beside a heading for ids, or if they are all the ids, and no scores.
        is_first = row == next((top for _, top in self._whole.top if len(top) == len(row)), None)
        are_ids = {*self._items.ids} <= named and any(cells.number(text, "") > top_score for text in named)
        are_words = bool(others) and not any(map(cells.is_number, others))
        is_header = any(map(_is_id_heading, others)) or (is_first and are_ids and are_words)
        return fit if is_header and len(set(row)) == len(row) else 0

    def _is_data(self, sheet: Sheet) -> bool:
        """Tells whether the row that was taken for the header is an answer, such as u1,m1,0."""
        of_items = [at for at, text in enumerate(sheet.first[1]) if self._items.find(text) is not None]
        under = {text for row in sheet.below for at in of_items for text in row[at : at + 1]}
        return any(self._items.find(text) is not None and text[1:] and not _is_score(text) for text in under)

    def _scores(self, sheet: Sheet) -> Table:
        """Without a header, the columns are the bank's items, or the rows of its file, in order."""
        (line, first), ids, orders = sheet.first, self._items.ids, self._items.orders
        if len(set(first)) == len(first) and all(map(self._is_name, first)):
            if sheet.grid().names is not None:
                return sheet.table()
            raise InputError(
                f"row {line} could be a header of the items' ids, or an examinee's scores; give the file a "
                "header, with a column named id"
            )
        if any(sum(map(bool, row)) > len(ids) / 2 for row in sheet.above):  # a header of other names
            raise self._no_match(sheet)
        header = orders[max(orders)] if len(first) >= max(orders) else ids
        table = replace(sheet.table(header), by_position=True)
        # A row that lacks a cell would give each of its later answers to the wrong item.
        texts = dict(sheet.lines())
        for line in table.lines.tolist() if texts and not sheet.is_spaced else ():
            if (count := texts.get(line, "").count(sheet.delimiter) + 1) < len(first):
                raise InputError(f"row {line} has {count} cells, and the first has {len(first)}; mend it")
        if header[: len(ids)] != ids and not any(any(table.cells(at)) for at in range(len(ids), len(header))):
            raise InputError(
                f"its last columns are empty, so it could follow the bank's {len(ids):,} items or the "
                f"{len(header):,} rows of the bank's file; add a header of ids"
            )
        labels = [str(at) for at in range(len(first))]
        if not isinstance(sheet.file.source, Path) and header != labels and set(header) == set(labels):
            raise InputError(
                "its columns are labelled from 0, and the bank has those ids in another order. Give both the "
                "same ids that are not numbers, or put the bank in the order of its ids"
            )
        return table

    def _strings(self, sheet: Sheet) -> Table:
        """A row above the first string may be a header of other names, or hold a string that is amiss."""
        width, above = max(at + 1 for at, text in enumerate(sheet.first[1]) if text), sheet.above
        if above and is_heading("".join(above[-1]), "scores"):
            above = above[:-1]
        are_titles = all(
            sum(map(bool, row)) < width and cells.key(row[-1]).isalpha() for row in above if row[-1]
        )
        if width > 2 or not are_titles:
            raise self._no_match(sheet)
        return sheet.table(["id", "scores"][-width:])

    def _no_match(self, whole: Sheet) -> InputError:
        sheet = whole.any_table()
        header = sheet.first[1]
        table = Table.of(header, [(0, row + [""] * len(header)) for row in sheet.below])
        return Roles(header, self._columns, self._items).no_match(table)


def _is_id_heading(text: str) -> bool:
    """CandID and case_id are such headings, but a name such as David is not."""
    is_usual = is_heading(text, "id", "other id") or cells.key(text) == "name"
    return is_usual or re.search(r"(?:[_. ][iI]d|ID|[a-z]Id)$", text) is not None


def _is_id_and_string(line: str, start: int) -> bool:
    id, words = line[:start], line[:start].split()
    is_one_field = not re.search(r"[\t,;|]", id) and not any(map(SCORE_STRING.fullmatch, words[1:]))
    is_parted = start == 0 or (bool(words) and line[start - 1 : start] in ("", " "))
    return is_one_field and is_parted and SCORE_STRING.fullmatch(line, start) is not None


def _is_score(text: str) -> bool:
    return cells.is_number(text) or cells.is_missing(text) or text.casefold() in WORDS
