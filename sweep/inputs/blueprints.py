"""Reads a blueprint in the layout of TestDesign's constraints, and turns its rows into rules on a bank.

`read_lines` reads the file, and needs no bank. `rules_of` then finds the items or sets that each line counts.
"""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.blueprint.blueprint import (
    ALL_OR_NONE,
    BAR,
    MAX_MATCHES,
    MAX_RULES,
    MEAN,
    NO_SET,
    ORDER,
    PER_SET,
    TOTAL,
    UNBOUNDED,
    Bound,
    Rule,
)
from cct.errors import InputError, located, unknown
from cct.irt.content import label_key
from sweep.inputs import cells
from sweep.inputs.cells import Column
from sweep.inputs.filters import Filter, Lookup, Unmatched, value_text
from sweep.inputs.formats import File, Purpose
from sweep.inputs.opening import with_columns
from sweep.inputs.sheet import has_heading
from sweep.inputs.table import Row
from sweep.text.quantities import counted

HEADINGS = ("constraintid", "type", "what", "condition", "lb", "ub", "onoff")
# With TestDesign's other words for each.
TYPES = {
    "Number": ("count",),
    "Sum": (),
    "Average": ("mean",),
    "Enemy": ("mutuallyexclusive", "xor"),
    "Include": (),
    "Exclude": ("not", "notinclude"),
    "AllOrNone": ("iif",),
    "Order": (),
}
UNITS = {"Item": ("items",), "Stimulus": ("passage", "set", "testlet")}
SWITCHES = {"ON": ("", "na"), "OFF": ()}
WHOLE_TEST = ("", "pertest", "test")
QUOTE_IT = "a CONDITION with a comma needs double quotes around it"
PER_SET_WORDS = ("perstimulus", "perpassage", "perset", "pertestlet")
MAX_VALUE = 1e6  # of a bound, and in a column that is summed
BARE_COLUMN = r"`[^`]+`|[\w. -]+"
IDLE = "bars nothing in the bank that bank.where leaves"


class Line(NamedTuple):
    """One row of a blueprint's file that is switched on, not yet put to any bank."""

    name: str
    place: str
    type: str
    is_on_sets: bool
    condition: str
    lower: str
    upper: str

    @property
    def is_per_set(self) -> bool:
        return self.type == "Number" and not self.is_on_sets and cells.key(self.condition) in PER_SET_WORDS

    @property
    def is_length(self) -> bool:
        """Whether it bounds the number of items in the whole test."""
        return self.type == "Number" and not self.is_on_sets and cells.key(self.condition) in WHOLE_TEST

    @property
    def definition(self) -> str:
        """The line in a few words for people, as in "Number, Item, DOK == 1: 5 to 10"."""
        bounds = " to ".join(dict.fromkeys([self.lower or "any", self.upper or "any"]))
        subject = f"{self.type}, {'Stimulus' if self.is_on_sets else 'Item'}, {self.condition}".rstrip(", ")
        return f"{subject}: {bounds}" if self.type in ("Number", "Sum", "Average") else subject


def read_lines(file: File) -> list[Line]:
    """Reads the rows of a blueprint's file that are switched on."""
    needed = {name: has_heading(name) for name in ("TYPE", "WHAT", "CONDITION")}
    sheet = with_columns(file, Purpose(MAX_RULES, may_sum_up=False, keeps_percent=True), needed)
    # Only row numbers can stand before the header's columns, or a comma in each CONDITION would pass.
    table = sheet.table(may_have_row_names=all(row[0].isdigit() for row in sheet.below))
    header, rows = table.header, table.rows()
    keys = [cells.key(heading) for heading in header]
    keys = keys if HEADINGS[0] in keys else [HEADINGS[0] if key == "id" else key for key in keys]
    _check_headings(header, keys, rows)
    lines = []
    for number, (row, texts) in enumerate(rows, 1):
        given = {key: text for key, text in zip(keys, texts, strict=False) if not cells.is_missing(text)}
        id, type, what, condition, lower, upper, switch = (given.get(key, "") for key in HEADINGS)
        with located(place := f"row {row} ({id})" if id else f"row {row}"):
            if strays := [text for text in (lower, upper, switch) if re.search(r"[)\]]|\w\s*[<>=%].", text)]:
                raise InputError(f"{strays[0][:40]} seems to be a part of its CONDITION; {QUOTE_IT}")
            if _word("ONOFF", switch, SWITCHES) == "ON":
                type, is_on_sets = _word("TYPE", type, TYPES), _word("WHAT", what, UNITS) != "Item"
                lines.append(Line(id or f"C{number}", place, type, is_on_sets, condition, lower, upper))
    if not lines:
        raise InputError("every row is OFF; switch one on, or do without test.blueprint")
    return lines


def _check_headings(header: list[str], keys: list[str], rows: list[Row]) -> None:
    """Other columns are passed over, unless one may be a missing column under another name."""
    if twins := [key for key in HEADINGS if keys.count(key) > 1]:
        raise InputError(f"it has two columns named {header[keys.index(twins[0])]}; remove one")
    for at in (at for at, key in enumerate(keys) if key and key not in HEADINGS):
        values = {texts[at].casefold().removesuffix("%").strip() for _, texts in rows}
        has_numbers = any(map(cells.is_number, values))
        for name, fits in (("LB", has_numbers), ("UB", has_numbers), ("ONOFF", "off" in values)):
            if fits and name.lower() not in keys:
                raise InputError(
                    f"it has no column {name}, and {header[at]} could be that. "
                    f"Rename it, or add an empty {name}"
                )


def _word(heading: str, text: str, words: dict[str, tuple[str, ...]]) -> str:
    for word, others in words.items():
        if cells.key(text) in (word.lower(), *others):
            return word
    raise unknown(heading, text, words)


@dataclass(frozen=True)
class Units:
    """The units that a rule counts are the items of a bank, or its sets."""

    noun: str
    count: int
    column: Lookup
    is_narrowed: bool = False  # by bank.where, which may have left out all that a rule bars
    unfiltered: Lookup | None = None  # the columns of their file, with the rows that were left out
    set_column: str | None = None  # whose numbers are ids, though they repeat

    def was_left_out(self, named: Unmatched) -> bool:
        """Tells whether a value that no unit has is in their file, in a row that was left out."""
        with suppress(InputError):  # a column that the file does not have
            if self.unfiltered is not None:
                return bool(self.unfiltered(named.column).codes_of(named.value, is_number=named.is_number))
        return False


def rules_of(
    lines: list[Line],
    items: Units,
    sets: Units,
    set_of: Ints,
    note: Callable[[str], None],
    *,
    is_proportional: bool,
) -> list[Rule]:
    """Turns each line of a blueprint into a rule on a bank's items or sets.

    `set_of` has each item's set, or `NO_SET`, and `note` takes remarks on how lines were understood. With
    `is_proportional`, bounds on totals become shares of the blueprint's own length.
    """
    length = own_length(lines) if is_proportional else None
    rules, matches, ordered = [], 0, set[bool]()
    for line in lines:
        with located(line.place):
            reader = _RuleReader(line, sets if line.is_on_sets else items, length)
            rules.append(reader.per_set(set_of) if line.is_per_set else reader.rule())
            if line.type == "Order" and line.is_on_sets in ordered:
                raise InputError("an earlier row gives an order too, and a test can follow only one")
        if line.type == "Order":
            ordered.add(line.is_on_sets)
        if reader.remark:
            note(f"{line.place} {reader.remark}")
        if (matches := matches + len(rules[-1].members)) > MAX_MATCHES:
            raise InputError(f"its rules match over {MAX_MATCHES:,} items in all, which is the limit")
    return rules


def own_length(lines: list[Line]) -> float:
    """Finds the length that a proportional blueprint's counts are for."""
    lengths = {(line.lower, line.upper) for line in lines if line.is_length}
    numbers = {cells.number(text, "") if cells.is_number(text) else 0 for pair in lengths for text in pair}
    if len(numbers) != 1 or min(numbers) <= 0:
        raise InputError(
            'blueprint_counts = "proportional" needs the length that its counts are for: one row with TYPE '
            "Number, WHAT Item, no CONDITION, and that length as both LB and UB"
        )
    return numbers.pop()


class _RuleReader:
    """Turns one line into a rule, and leaves in `remark` anything that the user should be told."""

    def __init__(self, line: Line, units: Units, own_length: float | None) -> None:
        self._line, self._units, self._own_length = line, units, own_length
        self._may_be_idle = units.is_narrowed and line.type in ("Enemy", "Exclude")
        self.remark = ""

    def rule(self) -> Rule:
        """Makes the rule of any line but one that counts the items per set."""
        line = self._line
        if line.type in ("Sum", "Average"):
            return self._sum()
        if line.type == "Number":
            members, groups = self._grouped()
            rule = self._bounded(self._rule(TOTAL, members, groups), least=0)
            if groups is None:
                return rule
            column, firsts = self._column(line.condition), np.unique(groups, return_index=True)[1]
            return replace(
                rule, group_names=tuple(column.texts[code] for code in column.codes[members[firsts]])
            )
        rule = self._order() if line.type == "Order" else self._without_bounds()
        for text, heading, bound in ((line.lower, "LB", rule.lower), (line.upper, "UB", rule.upper)):
            if text and not (cells.is_number(text) and cells.number(text, heading) == bound.fixed):
                raise InputError(f"{line.type} takes no {heading}; remove it, or make the TYPE Number")
        return rule

    def _without_bounds(self) -> Rule:
        line = self._line
        if line.type == "Enemy" and (pairs := self._listed_enemies()) is not None:
            rule = self._rule(BAR, pairs.ravel(), np.arange(pairs.size) // 2)
            return replace(rule, upper=Bound(1))
        members, groups = self._grouped()
        rule = self._rule(TOTAL, members, groups)
        if line.type in ("Enemy", "AllOrNone") and len(members):
            self._check_groups(rule, is_by_column=groups is not None)
        if line.type == "Include":
            return replace(rule, lower=Bound(len(members)), upper=Bound(len(members)))
        if line.type == "AllOrNone":
            return replace(rule, kind=ALL_OR_NONE, upper=Bound(UNBOUNDED))
        return replace(rule, kind=BAR, upper=Bound(line.type == "Enemy"))

    def _listed_enemies(self) -> Ints | None:
        """Finds the pairs of enemies, if the condition names a column that lists them by id."""
        said = re.fullmatch(rf"(?i)id\s*(?:%in%|\sin\s)\s*({BARE_COLUMN})", self._line.condition)
        name = said[1] if said and not cells.is_number(said[1]) else self._line.condition
        if not _is_column(name):
            return None
        lists = _IdLists(self._column(name), self._units)
        if not said and not lists.are_beyond_doubt():
            if lists.unknown and lists.no_label() in lists.cells_with_ids:
                raise InputError(
                    f"{name} seems to list ids, but no {self._units.noun} has {lists.unknown[0]!r} as its "
                    f'id; mend it, or write "id in {name}" to pass over such ids'
                )
            if lists.cells_with_ids:
                self.remark = f'takes {name} for the labels of groups; if it lists ids, write "id in {name}"'
            return None
        pairs = sorted({(min(pair), max(pair)) for pair in lists.pairs})
        if not pairs and not self._may_be_idle:
            raise InputError(f"{name} gives no {self._units.noun} an enemy; mend it, or set its ONOFF to OFF")
        self.remark = f"finds {counted(len(pairs), 'pair')} of enemies in {name}"
        if outside := [id for id, at in lists.named.items() if at is None]:
            self.remark += f", and {counted(len(outside), 'id')} outside the bank, such as {outside[0]}"
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _check_groups(self, rule: Rule, *, is_by_column: bool) -> None:
        line, noun = self._line, self._units.noun
        mend = f"give the {noun}s of each group one label, or write a row for each group"
        if line.type == "Enemy":
            mend += f'. If it lists the ids of enemies, write "id in {line.condition}"'
        if is_by_column and (text := _IdLists(self._column(line.condition), self._units).no_label()):
            raise InputError(
                f"{line.condition} lists other {noun}s or several groups, as in {text!r}; {mend}"
            )
        if np.bincount(rule.groups).max() > 1:
            return
        if self._may_be_idle:
            self.remark = self.remark if is_by_column and self.remark else IDLE
        elif is_by_column:
            raise InputError(f"no two {noun}s share a value of {line.condition}; {mend}")
        else:
            cause = f". It {self.remark}" if self.remark else ""
            raise InputError(f'only one {noun} meets "{line.condition}", and {line.type} needs two{cause}')

    def per_set(self, set_of: Ints) -> Rule:
        """Makes the rule that bounds the number of items from each set."""
        members = np.flatnonzero(set_of != NO_SET)
        return self._bounded(self._rule(PER_SET, members, set_of[members]), least=0)

    def _rule(
        self, kind: int, members: Ints, groups: Ints | None = None, values: Floats | None = None
    ) -> Rule:
        line = self._line
        groups = np.zeros(len(members), np.int64) if groups is None else groups
        values = np.ones(len(members)) if values is None else values
        return Rule(line.name, line.place, line.definition, kind, line.is_on_sets, members, groups, values)

    def _grouped(self) -> tuple[Ints, Ints | None]:
        """A bare column makes a group of each of its values."""
        line = self._line
        if line.type == "Number" and cells.key(line.condition) in WHOLE_TEST:
            return np.arange(self._units.count), None
        if cells.key(line.condition) in PER_SET_WORDS:
            raise InputError(f"{line.condition} needs the TYPE Number and the WHAT Item")
        if line.type in ("Include", "Exclude") or not _is_column(line.condition):
            return self._meeting(line.condition), None
        groups = self._column(line.condition).ranks()
        if not len(members := np.flatnonzero(groups >= 0)):
            raise InputError(f"no {self._units.noun} has a value in {line.condition}")
        return members, groups[members]

    def _column(self, name: str) -> Column:
        if name.lstrip().startswith("-"):  # a heading's signs are otherwise passed over
            raise InputError(f"{name} has a minus sign, which only Order takes")
        return self._units.column(name.strip().strip("`"))

    def _meeting(self, condition: str) -> Ints:
        if not condition:
            raise InputError(f"{self._line.type} needs a CONDITION")
        parsed = Filter.parse(condition)
        members = np.flatnonzero(parsed.keeps(self._units.column, self._units.count))
        if not len(members) and not self._may_be_idle:
            left = " that bank.where leaves" if self._units.is_narrowed else ""
            raise InputError(
                f'no {self._units.noun}{left} meets "{condition[:200]}"; mend it, or set its ONOFF to OFF'
            )
        for named in parsed.unmatched(self._units.column):
            self._check_unmatched(named)
        if not len(members):
            self.remark = IDLE
        return members

    def _check_unmatched(self, named: Unmatched) -> None:
        """A mistyped id or word would leave the rule enforced without it."""
        noun, value = self._units.noun, value_text(named.value[:60])
        if self._units.was_left_out(named):
            self.remark = f"names {value}, which was left out of the bank"
            return
        column = self._units.column(named.column)
        holds_ids = len(column.levels()) == np.count_nonzero(~column.is_missing())
        holds_ids |= cells.key(named.column) == cells.key(self._units.set_column or "")
        if named.is_number and not holds_ids:
            self.remark = f"names {value}, which no {noun} has"
            return
        nearest = get_close_matches(named.value, column.texts, 1)
        advice = f"did you mean {value_text(nearest[0])}?" if nearest else "mend it, or take it out"
        raise InputError(f"no {noun} has {value} as its {named.column}; {advice}")

    def _order(self) -> Rule:
        name, is_descending = self._line.condition.removeprefix("-"), self._line.condition.startswith("-")
        column = self._column(name)
        ranks = column.ranks()
        if missing := np.count_nonzero(ranks < 0):
            raise InputError(f"{name} is empty for {missing:,} of the {self._units.noun}s; fill it in")
        ranks = ranks.max() - ranks if is_descending else ranks
        if np.isnan(column.numbers()).any():
            texts = column.levels()[:: -1 if is_descending else 1]
            self.remark = f"orders text by the alphabet: {', '.join(texts[:5])}{', ...' if texts[5:] else ''}"
        return self._rule(ORDER, np.arange(len(ranks)), values=ranks.astype(np.float64))

    def _sum(self) -> Rule:
        """A sum is written as WORDS, as "WORDS, DOK == 1" or as WORDS[DOK == 1]."""
        name, sign, condition = (*re.split(r"([,\[])", self._line.condition, maxsplit=1), "", "")[:3]
        condition = condition.removesuffix("]") if sign == "[" else condition
        numbers, every = self._column(name).numbers(), np.arange(self._units.count)
        members = self._meeting(condition.strip()) if sign else every
        if len(bad := members[~(np.abs(numbers[members]) <= MAX_VALUE)]):
            text, id = self._column(name).cells()[bad[0]], self._column("id").cells()[bad[0]]
            raise InputError(
                f"{name} is no number within ±{MAX_VALUE:,.0f} for {len(bad):,} of the {self._units.noun}s, "
                f"such as {id} ({text[:40]!r})"
            )
        if self._line.type == "Sum":
            return self._bounded(self._rule(TOTAL, members, values=numbers[members]))
        values = np.where(np.isin(every, members), numbers, 0)
        rule = self._bounded(self._rule(MEAN, every, values=values))
        lowest, highest = min(values.min(), rule.upper.fixed), max(values.max(), rule.lower.fixed)
        lower, upper = max(rule.lower.fixed, lowest), min(rule.upper.fixed, highest)
        return replace(rule, lower=Bound(lower), upper=Bound(upper))

    def _bounded(self, rule: Rule, least: float = -UNBOUNDED) -> Rule:
        line = self._line
        if not (line.lower or line.upper):
            raise InputError(f"{line.type} needs an LB, a UB or both")
        lower = self._bound(line.lower, "LB", rule) if line.lower else Bound(least)
        upper = self._bound(line.upper, "UB", rule) if line.upper else Bound(UNBOUNDED)
        are_alike = line.lower and line.upper and not (lower.fixed * upper.share or lower.share * upper.fixed)
        if are_alike and lower.fixed + lower.share > upper.fixed + upper.share:
            raise InputError(f"its LB ({line.lower}) is above its UB ({line.upper})")
        return replace(rule, lower=lower, upper=upper)

    def _bound(self, text: str, heading: str, rule: Rule) -> Bound:
        number, is_count = cells.number(text.removesuffix("%").strip(), heading), self._line.type == "Number"
        is_whole_sum = self._line.type == "Sum" and not np.any(rule.values % 1)
        if (mark := cells.thousands_mark(text)) == "comma" or (mark and is_whole_sum):
            raise InputError(
                f"the {mark} in {text} could mark decimals or thousands; write {heading} without it"
            )
        if abs(number) > MAX_VALUE or (is_count and number < 0):
            raise InputError(f"{heading} is {text}, which is out of range")
        if text.endswith("%"):
            if rule.kind != TOTAL or self._line.is_on_sets or (is_count and number > 100):
                raise InputError(
                    f"{heading} is {text}, which cannot be a percentage of the test's length here"
                )
            return Bound(share=number / 100)
        if is_count and number % 1:
            raise InputError(f"{heading} is {text}; give a whole number, or a percentage such as 25%")
        if self._own_length is None or rule.kind != TOTAL:
            return Bound(number)
        return Bound(0, number / self._own_length, is_scaled=True)


def _is_column(condition: str) -> bool:
    is_filter = re.search(r"(?i) (in|not) ", condition) and "`" not in condition
    return re.fullmatch(BARE_COLUMN, condition) is not None and not is_filter


class _IdLists:
    """Reads a column as if each cell listed ids, as in q1; q2 or ['q1', 'q2'], and judges if it does."""

    def __init__(self, column: Column, units: Units) -> None:
        self._units, self._cells, ids = units, column.cells(), units.column("id").cells()
        self._places = {_plain_id(id): at for at, id in enumerate(ids)}
        self._places |= {id: at for at, id in enumerate(ids)}
        self._parts = {text: self._parts_of(text) for text in column.texts if not cells.is_missing(text)}
        lists = {text: self._ids_in(parts) for text, parts in self._parts.items()}
        self.named = {id: self._place(id) for listed in lists.values() for id in listed}
        self.unknown = [id for id in self.named if not self._is_id(id)]
        self.pairs = {
            (at, other)
            for at, text in enumerate(self._cells)
            for id in lists.get(text, ())
            if (other := self.named[id]) is not None and other != at
        }
        # A number among its words, as in "Set 1", does not make a cell a list.
        self.cells_with_ids = [
            text
            for text, ids in lists.items()
            if any(self._is_id(id) and not cells.is_number(id) for id in ids)
            or any(all(map(self._is_id, self._ids_in([part]))) for part in self._parts[text])
        ]

    def are_beyond_doubt(self) -> bool:
        """All must be ids. Numbers may be labels too, so they must name each pair from both sides."""
        is_mutual = bool(self.pairs) and self.pairs == {(other, at) for at, other in self.pairs}
        are_numbers = all(map(cells.is_number, self.named))
        return not self.unknown and (is_mutual or bool(self.no_label() and not are_numbers))

    def no_label(self) -> str | None:
        """Finds a cell that cannot be one group's label: it lists several groups, or other units."""
        counts = Counter(part for parts in self._parts.values() for part in set(parts))
        for text, parts in self._parts.items():
            if len(parts) > 1 and any(counts[part] > 1 for part in parts):
                return text
        lists = [text for text in self.cells_with_ids if not cells.is_number(text)]
        if 2 * len(lists) < sum(not cells.is_number(text) for text in self._parts):
            return None
        return next((text for text in lists if not self._is_named_after_member(text)), None)

    def _is_named_after_member(self, text: str) -> bool:
        """A group may well be named after one of its members, which bank.where may have left out."""
        at = self._place(text)
        return self._is_id(text) if at is None else self._cells[at] == text

    def _parts_of(self, text: str) -> list[str]:
        if self._place(text) is not None:
            return [text]
        inner = re.sub(r"^c?[(\[{](.*)[)\]}]$", r"\1", text)
        return list(filter(None, (part.strip().strip("'\"") for part in re.split(r"[;,|\n]", inner))))

    def _ids_in(self, parts: list[str]) -> list[str]:
        """Spaces, quotes and slashes part ids too, unless an id has them."""
        return [
            id
            for part in parts
            for id in ([part] if self._is_id(part) else re.findall(r"[^\s/+&'\"]+", part))
        ]

    def _place(self, id: str) -> int | None:
        return self._places[id] if id in self._places else self._places.get(_plain_id(id))

    def _is_id(self, id: str) -> bool:
        return self._place(id) is not None or self._units.was_left_out(Unmatched("id", id, id.isdecimal()))


def _plain_id(id: str) -> str:
    """A column of numbers may have turned the id 007 into 7, or into 7.0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", label_key(id))
