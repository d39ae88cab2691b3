"""The filter language: conditions on columns, in Python's spelling or R's. It is never run as code.

As in R, a comparison with a missing value is unknown, and a row is kept only where the whole filter is true.
"""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cct.arrays import Bools, Floats, Ints
from cct.errors import InputError
from cct.irt.content import label_key
from sweep.inputs import cells

MAX_DEPTH = 50  # of brackets
FALSE, UNKNOWN, TRUE = 0, 1, 2  # so that `and` is the minimum, `or` the maximum, and `not` TRUE minus

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?(?![\w.])
    |(?P<text>'[^']*'|"[^"]*")
    |(?P<quoted>`[^`]+`)
    |(?P<word>[\w.]+)
    |(?P<sign>%in%|[<>=!]=|&&?|\|\|?|[<>=!(),\[\]]))""",
    re.VERBOSE,
)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_SPELLINGS = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "%in%": "in", "=": "=="}
_KEYWORDS = ("and", "or", "not", "in", "is.na", "true", "false")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LOGICAL = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `texts[codes[i]]`, so that a long column's texts are each looked at once."""

    texts: Sequence[str]
    codes: Ints

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Column":
        codes, distinct = pd.factorize(np.array(texts, object))
        return cls(distinct.tolist(), codes)

    @property
    def parts(self) -> tuple[Sequence[str], Ints]:
        return self.texts, self.codes

    def numbers(self) -> Floats:
        """NaN where there is no number."""
        return self._numbers[self.codes]

    def folded(self) -> Any:
        return self._folded[self.codes]

    def is_missing(self) -> Bools:
        return self._is_missing[self.codes]

    def ranks(self) -> Ints:
        """Equal for cells of one value, from 0 for the lowest; -1 where a cell is empty."""
        is_numeric = not np.isnan(self._numbers[~self._is_missing]).any()
        values = self._numbers if is_numeric else self._folded
        ranks = np.full(len(self.texts), -1)
        ranks[~self._is_missing] = np.unique(values[~self._is_missing], return_inverse=True)[1]
        return ranks[self.codes]

    def levels(self) -> list[str]:
        """The first cell of each rank."""
        ranks, first = np.unique(self.ranks(), return_index=True)
        return [self.texts[code] for code in self.codes[first[ranks >= 0]]]

    def codes_of(self, value: str, *, is_number: bool) -> list[int]:
        return (
            self._by_number.get(_number(value), []) if is_number else self._by_text.get(label_key(value), [])
        )

    @cached_property
    def _numbers(self) -> Floats:
        grouped = [text for text in self.texts if re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}", text)]
        if grouped and any(re.fullmatch(r"\d{3,}", text) for text in self.texts):
            mark = "comma" if "," in grouped[0] else "point"
            if mark == "comma" or sum("." in text for text in self.texts) == len(grouped):
                raise InputError(
                    f"the {mark} in {grouped[0]} could mark decimals or thousands; save it without"
                )
        return np.array([_number(text) for text in self.texts], np.float64)

    @cached_property
    def _folded(self) -> Any:
        return np.array([label_key(text) for text in self.texts], object)

    @cached_property
    def _is_missing(self) -> Bools:
        return np.array([cells.is_missing(text) for text in self.texts], bool)

    @cached_property
    def _by_number(self) -> dict[Any, list[int]]:
        return _places(self._numbers.tolist())

    @cached_property
    def _by_text(self) -> dict[Any, list[int]]:
        return _places(self._folded)


def _places(values: Iterable[Any]) -> dict[Any, list[int]]:
    places: dict[Any, list[int]] = {}
    for place, value in enumerate(values):
        places.setdefault(value, []).append(place)
    return places


Table = Callable[[str], Column]  # finds a column by name, or raises InputError


class _Operand(NamedTuple):
    kind: str  # column, number or text
    text: str

    def column(self, table: Table) -> Column:
        return table(self.text) if self.kind == "column" else Column([self.text], np.zeros(1, np.int64))

    def codes_in(self, column: Column) -> list[int]:
        return column.codes_of(self.text, is_number=self.kind == "number")


_Truth = Callable[[Table], Ints]


@dataclass(frozen=True)
class Filter:
    columns: tuple[str, ...]  # that it names, as they were written
    _truth: _Truth
    _listed: list[tuple[_Operand, _Operand]]  # each column, and a value that it is said to have

    @classmethod
    def parse(cls, text: str) -> "Filter":
        parser = _Parser(text)
        truth = parser.whole()
        return cls(tuple(dict.fromkeys(parser.columns)), truth, parser.listed)

    def keeps(self, table: Table, rows: int) -> Bools:
        return np.broadcast_to(self._truth(table) == TRUE, rows)

    def unmatched(self, table: Table) -> list["Unmatched"]:
        """The values that it names, and that no row has."""
        return [
            Unmatched(column.text, value.text, value.kind == "number")
            for column, value in self._listed
            if not (cells.is_missing(value.text) or value.codes_in(column.column(table)))
        ]


class Unmatched(NamedTuple):
    column: str
    value: str
    is_number: bool


def column_text(heading: str) -> str:
    """A heading as a filter must write it."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*", heading) and heading.casefold() not in _KEYWORDS
    return heading if is_plain else f"`{heading}`"


def value_text(text: str) -> str:
    """A cell as a filter must write it."""
    return (
        text if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text) else f'"{text}"' if "'" in text else f"'{text}'"
    )


class _Parser:
    """By recursive descent: `or` binds least, then `and`, then `not`, and a comparison most."""

    def __init__(self, text: str) -> None:
        self._text, self._depth = text, 0
        self._tokens = _tokens(text)[::-1]
        self.columns: list[str] = []
        self.listed: list[tuple[_Operand, _Operand]] = []

    def whole(self) -> _Truth:
        truth = self._either()
        if self._tokens:
            raise self._expected("and, or, or the end")
        return truth

    def _either(self) -> _Truth:
        parts = [self._both()]
        while self._takes("or"):
            parts.append(self._both())
        return _joined(np.maximum, parts)

    def _both(self) -> _Truth:
        parts = [self._negated()]
        while self._takes("and"):
            parts.append(self._negated())
        return _joined(np.minimum, parts)

    def _negated(self) -> _Truth:
        is_negated = False
        while self._takes("not"):
            is_negated = not is_negated
        truth = self._bracketed() if self._takes("(") else self._condition()
        return _negation(truth) if is_negated else truth

    def _bracketed(self) -> _Truth:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"the filter has brackets nested over {MAX_DEPTH} deep")
        truth = self._either()
        self._require(")")
        self._depth -= 1
        return truth

    def _condition(self) -> _Truth:
        if self._takes("is.na"):
            self._require("(")
            operand = self._operand()
            self._require(")")
            return lambda table: TRUE * operand.column(table).is_missing().astype(np.int8)
        left = self._operand()
        if self._takes("not"):
            self._require("in")
            return _negation(_membership(left, self._values(left)))
        if self._takes("in"):
            return _membership(left, self._values(left))
        if (sign := next((sign for sign in _COMPARISONS if self._takes(sign)), None)) is None:
            raise self._expected("a comparison, such as == 1 or in ('x', 'y')")
        right = self._operand()
        if sign in ("==", "!=") and (left.kind == "column") != (right.kind == "column"):
            self.listed.append((left, right) if left.kind == "column" else (right, left))
        return _comparison(left, sign, right)

    def _values(self, left: _Operand) -> list[_Operand]:
        if self._tokens[-2:] == [("sign", "("), ("column", "c")]:  # R's c(...)
            self._tokens.pop()
        closing = next((end for start, end in ("()", "[]") if self._takes(start)), None)
        values = [self._operand(may_be_column=False)]
        while closing and self._takes(",") and self._tokens[-1:] != [("sign", closing)]:
            values.append(self._operand(may_be_column=False))
        if closing:
            self._require(closing)
        self.listed += [(left, value) for value in values]
        return values

    def _operand(self, *, may_be_column: bool = True) -> _Operand:
        if not self._tokens or self._tokens[-1][0] not in ("number", "text", *["column"] * may_be_column):
            raise self._expected("a column, " * may_be_column + "a number or a text in quotes")
        operand = _Operand(*self._tokens.pop())
        if operand.kind == "column":
            self.columns.append(operand.text)
        return operand

    def _takes(self, sign: str) -> bool:
        if is_next := self._tokens[-1:] == [("sign", sign)]:
            self._tokens.pop()
        return is_next

    def _require(self, sign: str) -> None:
        if not self._takes(sign):
            raise self._expected(f'"{sign}"')

    def _expected(self, what: str) -> InputError:
        place = f'at "{self._tokens[-1][1]}"' if self._tokens else "at its end"
        return InputError(f'cannot read the filter "{self._text[:200]}": {place} it needs {what}')


def _tokens(text: str) -> list[tuple[str, str]]:
    """Each is a sign, a column, a number or a text."""
    tokens, at, plain = [], 0, text.translate(_STRAIGHT_QUOTES).rstrip()
    while at < len(plain):
        if (match := _TOKEN.match(plain, at)) is None:
            raise InputError(
                f'cannot read the filter "{text[:200]}" from "{plain[at:].strip()[:20]}" on. Text needs a '
                "quote at each end, and a heading with spaces or signs in it needs `backticks`"
            )
        kind = str(match.lastgroup)
        word, at = match[kind], match.end()
        if kind in ("text", "quoted"):
            # From the original, as a curly apostrophe inside may be part of the text.
            tokens.append(("text" if kind == "text" else "column", text[match.start(kind) + 1 : at - 1]))
        elif word.casefold() in _LOGICAL:
            tokens.append(("number", str(_LOGICAL[word.casefold()])))
        elif kind == "sign" or word.casefold() in _KEYWORDS:
            tokens.append(("sign", _SPELLINGS.get(word, word.casefold())))
        else:
            tokens.append(("column" if kind == "word" else kind, word))
    return tokens


def _joined(combine: np.ufunc, parts: list[_Truth]) -> _Truth:
    def truth(table: Table) -> Ints:
        result = parts[0](table)
        for part in parts[1:]:
            result = combine(result, part(table))
        return result

    return truth


def _negation(truth: _Truth) -> _Truth:
    return lambda table: TRUE - truth(table)


def _comparison(left: _Operand, sign: str, right: _Operand) -> _Truth:
    """As numbers where both cells are numbers, unless one must equal a text in quotes; otherwise as text."""
    compare, kinds = _COMPARISONS[sign], {left.kind, right.kind}

    def truth(table: Table) -> Ints:
        one = left.column(table)
        try:
            other = right.column(table)
        except InputError as error:
            raise InputError(f"{error}. If {right.text} is a value, write it in quotes") from None
        numbers = one.numbers(), other.numbers()
        are_numbers = ~np.isnan(numbers[0] + numbers[1]) & ("text" not in kinds or sign not in ("==", "!="))
        holds = compare(*numbers)
        if "number" not in kinds:
            holds = np.where(are_numbers, holds, compare(one.folded(), other.folded()))
        elif sign not in ("==", "!="):  # a word is neither above a number nor below it
            return np.where(are_numbers, TRUE * holds, UNKNOWN).astype(np.int8)
        is_missing = one.is_missing() | other.is_missing()
        if "text" in kinds and sign in ("==", "!="):  # 'none' or '' can be asked for
            is_missing &= ~(one.is_missing() & other.is_missing())
        return np.where(is_missing, UNKNOWN, TRUE * holds).astype(np.int8)

    return truth


def _membership(left: _Operand, values: list[_Operand]) -> _Truth:
    """As R's %in%, it is never unknown."""

    def truth(table: Table) -> Ints:
        column = left.column(table)
        is_listed = np.zeros(len(column.texts), np.int8)
        is_listed[[code for value in values for code in value.codes_in(column)]] = TRUE
        return np.asarray(is_listed[column.codes])

    return truth


def _number(text: str) -> float:
    return cells.number(text, "") if cells.is_number(text) else _LOGICAL.get(text.casefold(), np.nan)
