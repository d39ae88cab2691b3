"""A table of text cells, with the row numbers that messages name."""

import csv
import io
import math
from pathlib import Path

from cct.errors import InputError
from sweep.inputs.text import read_text

MAX_BYTES = 200 * 2**20


def read_rows(path: Path) -> dict[int, dict[str, str]]:
    reader = csv.DictReader(io.StringIO(read_text(path, MAX_BYTES)), restval="")
    rows = dict(enumerate(reader, 2))
    if not rows:
        raise InputError("it holds no rows under a header")
    return rows


def number(row: dict[str, str], column: str) -> float:
    try:
        if math.isfinite(value := float(row.get(column, ""))):
            return value
    except ValueError:
        pass
    raise InputError(f"{column} is {row.get(column, '')!r}; give a number")
