"""Tables as text: for a terminal, and as CSV in which a user's text stays text."""

import html
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from sweep.text.terminal import printable

# In a bank file, this column says "yes" in each row whose id or content area was marked.
MARKED_COLUMN = "apostrophe_added"

_NUMBER = re.compile(r"[-+]?\d+\.?\d*(e[-+]?\d+)?")
# Some spreadsheets start a new cell after a semicolon, tab or line break.
_CELL_START = r"(^|[;\t\r\n])"
# Text that has apostrophes of its own there gets one more, so that no two texts are marked alike.
_FORMULA = r"""(?='*[ "]*[-+=@])"""


def mark_as_text(text: str) -> str:
    """Puts an apostrophe in front of whatever could start a formula."""
    return text if _NUMBER.fullmatch(text) else re.sub(_CELL_START + _FORMULA, r"\1'", text)


def unmark(text: str) -> str:
    """Takes off the apostrophes that `mark_as_text` put in."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", text)


MAX_ROWS = 40
ROUNDING = 1e-9  # a smaller number is taken for an error of arithmetic


class Printed:
    """An answer that shows itself as its command prints it, also as the last line of a notebook's cell."""

    def __repr__(self) -> str:
        return printable(self.__str__())


class Titled(NamedTuple):
    """A table of an answer, under a line that can be empty. Only its first `most` rows are shown."""

    title: str
    table: pd.DataFrame
    most: int = MAX_ROWS


class Tabled(Printed):
    """An answer of paragraphs and tables, which a notebook shows as real tables."""

    def parts(self) -> Iterable[str | Titled]:
        """Its paragraphs and tables, in order."""
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(
            part if isinstance(part, str) else f"{part.title}\n{short_table(*part[1:])}".removeprefix("\n")
            for part in self.parts()
        )

    def _repr_html_(self) -> str:
        return notebook_html(self.parts())


def notebook_html(parts: Iterable[str | Titled]) -> str:
    """Writes paragraphs and tables as HTML in which a user's text is neither markup nor mathematics."""

    def paragraph(text: str) -> str:
        return f"<p>{html.escape(printable(text))}</p>".replace("\n", "<br>") if text else ""

    def table(part: Titled) -> str:
        rows = part.table.head(part.most).astype(object).map(cell_text).to_html(index=False, border=0)
        more = len(part.table) - part.most
        return paragraph(part.title) + rows + paragraph(f"... and {more:,} more rows." if more > 0 else "")

    body = "".join(paragraph(part) if isinstance(part, str) else table(part) for part in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def cell_text(value: Any) -> str:
    """Writes a value for a printed table, with nothing for a missing one.

    A float gets no decimals if it is whole, four if it is between -1 and 1, and otherwise two. One that would
    then read as 0, such as a small standard error, gets its first digit.
    """
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        if value.is_integer() or abs(value) >= 1:
            return f"{value:.{0 if value.is_integer() else 2}f}"
        return f"{value:.{-math.floor(math.log10(abs(value))) if ROUNDING < abs(value) < 5e-5 else 4}f}"
    return str(value)


def short_table(table: pd.DataFrame, most: int = MAX_ROWS) -> str:
    """Lays out the first `most` rows of a table for a terminal, and says how many more there are."""
    text = table.head(most).astype(object).map(cell_text).to_string(index=False)
    return text + (
        f"\n... and {len(table) - most:,} more rows; --csv prints them all." if len(table) > most else ""
    )


def csv_text(table: pd.DataFrame) -> str:
    """Writes a table as CSV, without its index.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    texts = {
        name: table[name].astype(object).map(_inert)
        for name in table.select_dtypes(exclude=["number", "bool"])
    }
    safe = table.assign(**{str(name): values for name, values in texts.items()}).rename(columns=_inert)
    # Before Python 3.13, a cell with a carriage return is quoted only if the rows end in one too.
    rows = safe.to_csv(index=False, lineterminator="\r\n")
    return re.sub(r'("[^"]*")|\r(?=\n)', r"\1", rows)


def _inert(value: Any) -> Any:
    return mark_as_text(value) if isinstance(value, str) else value
