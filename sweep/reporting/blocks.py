"""The parts that a report is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from sweep.reporting.drawing import Spec


@dataclass(frozen=True)
class Chart:
    """A figure with its caption. `draw` gives it in Vega-Lite."""

    name: str  # of its files
    caption: str
    draw: Callable[[], Spec]
    stamp: str = ""  # written into the figure, for what a reader of its file alone must know
    theta_axis: Literal["x", "y", None] = None  # which is put on the reporting scale


@dataclass(frozen=True)
class Table:
    """A table on the page, which is also written whole as CSV.

    With `max_rows` 0, the page only offers that.
    """

    name: str  # of its file
    caption: str
    frame: pd.DataFrame
    max_rows: int = 60  # on the page; the file has them all
    labels: int | None = None  # how many columns name a row; without it, those before the first number
    by: str | None = None  # a column whose values each get a table of their own, and so are no label
    is_amiss: Sequence[bool] = ()  # by row: whether it fails or breaks something


@dataclass(frozen=True)
class Notice:
    """A warning, as a paragraph that stands out."""

    text: str


@dataclass(frozen=True)
class Points:
    """A bulleted list, with an item for each of `texts`."""

    texts: list[str]
    shown: int | None = None  # the others are folded away


@dataclass(frozen=True)
class Answer:
    """What the reader came for, in paragraphs, of which all but the first `shown` are folded away."""

    texts: list[str]
    shown: int = 2


@dataclass(frozen=True)
class Explorer:
    """The interactive plot and table of all designs. `content` goes to explorer.js as JSON."""

    content: dict[str, Any]


Block = str | Answer | Notice | Points | Chart | Table | Explorer


@dataclass(frozen=True)
class Section:
    """A heading and the blocks under it. A section with no blocks is left off the page."""

    title: str
    blocks: list[Block]
    findings: Sequence[str] = ()  # for the top of the page
    is_open: bool = False  # or else it is folded away, until it is clicked or printed
