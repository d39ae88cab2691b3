"""Quantities in words."""

import math
from collections.abc import Iterable

MAX_LISTED = 12


def duration_text(seconds: float) -> str:
    """Writes a time in the unit that suits it, as in "40 s", "12 min" or "2.5 h". The least is "1 s"."""
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def bytes_text(size: float) -> str:
    """Writes a number of bytes in kB, MB or GB, which are powers of 1,000."""
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e6:.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"


def counted(number: int, noun: str) -> str:
    """Writes a number with its noun, as in "1 item" or "1,200 items". The plural only adds an s."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def work_text(conditions: int, simulees: int) -> str:
    """Writes the size of some work, as in "12 conditions, 60,000 simulees"."""
    return f"{counted(conditions, 'condition')}, {counted(simulees, 'simulee')}"


def rounded_up(number: float) -> int:
    """Rounds a positive number up to a whole number with at most two significant digits."""
    unit = 10 ** max(0, int(math.log10(number)) - 1)
    return int(math.ceil(number / unit) * unit)


def listed(things: Iterable[str], last: str = "or") -> str:
    """Joins one or more words as "a, b or c". More than MAX_LISTED are cut short, and counted."""
    words = list(things)
    if len(words) > MAX_LISTED:
        return f"{words[0]}, {words[1]}, ... {last} {words[-1]} ({len(words)} in all)"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]
