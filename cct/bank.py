"""Items, and the bank that holds them as arrays."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cct.arrays import Floats, Ints, Texts
from cct.errors import InputError, located, unknown

LOGISTIC, PARTIAL_CREDIT, GRADED = range(3)
FAMILIES = {
    "1pl": LOGISTIC,
    "2pl": LOGISTIC,
    "3pl": LOGISTIC,
    "4pl": LOGISTIC,
    "pcm": PARTIAL_CREDIT,
    "gpcm": PARTIAL_CREDIT,
    "grm": GRADED,
}
MAX_ITEMS = 200_000
MAX_CATEGORIES = 30
MAX_SLOPE = 50.0
MAX_LOCATION = 1000.0
MAX_TEXT = 200
# Parameters are rounded, so that one bank converted from two layouts has the same bits.
DECIMALS = 9


@dataclass(frozen=True)
class Item:
    """One item. Dichotomous models use `b`; polytomous ones use `steps` (the GRM's thresholds)."""

    model: str
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    upper: float = 1.0
    steps: Sequence[float] = ()
    id: str = ""
    content: str = ""

    @property
    def locations(self) -> Sequence[float]:
        return (self.b,) if FAMILIES[self.model] == LOGISTIC else self.steps

    def check(self, scaling: float = 1.0) -> None:
        if self.model not in FAMILIES:
            raise unknown("model", self.model, FAMILIES)
        if not all(map(math.isfinite, (self.a, self.c, self.upper, *self.locations))):
            raise InputError("a parameter is not a finite number; give each a value")
        if round(self.a * scaling, DECIMALS) <= 0:
            raise InputError(f"the slope is {self.a:g} and must be positive; rescore or remove the item")
        if self.a * scaling > MAX_SLOPE:
            raise InputError(f"the scaled slope is {self.a * scaling:g}; the limit is {MAX_SLOPE:g}")
        if not 0 <= round(self.c, DECIMALS) < round(self.upper, DECIMALS) <= 1:
            raise InputError(f"c is {self.c:g} and upper is {self.upper:g}; they need 0 <= c < upper <= 1")
        if (self.c != 0 and self.model not in ("3pl", "4pl")) or (self.upper != 1 and self.model != "4pl"):
            raise InputError(f"a {self.model} item has no such asymptote; c needs 3pl, and upper needs 4pl")
        if FAMILIES[self.model] == LOGISTIC and len(self.steps):
            raise InputError(f"a {self.model} item has no steps; give b alone, or use gpcm or grm")
        if not 0 < len(self.locations) < MAX_CATEGORIES:
            raise InputError(f"a {self.model} item needs 1 to {MAX_CATEGORIES - 1} steps (b1, b2, ...)")
        if max(map(abs, self.locations)) > MAX_LOCATION:
            raise InputError(f"a location is beyond +-{MAX_LOCATION:g}; put it on the theta scale")
        if self.model == "grm" and any(high - low < 10.0**-DECIMALS for low, high in pairwise(self.steps)):
            raise InputError("GRM thresholds must ascend; mend them, or use gpcm if they are steps")
        if max(len(self.id), len(self.content)) > MAX_TEXT:
            raise InputError(f"its id or content is longer than {MAX_TEXT} characters; shorten it")


@dataclass(frozen=True, eq=False)
class Bank:
    """Items as arrays, one row each. Slopes are already multiplied by the scaling constant."""

    ids: Texts
    models: Texts
    content: Texts
    a: Floats
    c: Floats
    upper: Floats
    steps: Floats  # (items, most categories - 1), padded with NaN; a dichotomous item's b is its one step
    origin: Ints  # each item's row in the bank before sampling
    source: str = ""  # identifies the parameters of the bank before sampling

    @classmethod
    def of(cls, items: Iterable[Item], scaling: float = 1.0) -> "Bank":
        """Checks the items and builds a bank. An item without an id gets its row number, from 1."""
        listed = list(items)
        if not 0 < len(listed) <= MAX_ITEMS:
            raise InputError(f"a bank needs 1 to {MAX_ITEMS:,} items, and this one has {len(listed):,}")
        rows: dict[str, int] = {}
        for row, item in enumerate(listed, 1):
            with located(f"item {item.id or row}"):
                item.check(scaling)
                if rows.setdefault(item.id or str(row), row) != row:
                    raise InputError("the id is repeated; give each item its own")
        steps = np.full((len(listed), max(len(item.locations) for item in listed)), np.nan)
        for row, item in enumerate(listed):
            steps[row, : len(item.locations)] = item.locations
        bank = cls(
            ids=np.array(list(rows)),
            models=np.array([item.model for item in listed]),
            content=np.array([item.content for item in listed]),
            a=_rounded([item.a * scaling for item in listed]),
            c=_rounded([item.c for item in listed]),
            upper=_rounded([item.upper for item in listed]),
            steps=_rounded(steps),
            origin=np.arange(len(listed)),
        )
        return replace(bank, source=_hash(bank.family, bank.a, bank.c, bank.upper, bank.steps))

    def __len__(self) -> int:
        return len(self.a)

    def take(self, rows: Ints | slice) -> "Bank":
        arrays = (field.name for field in fields(self) if field.name != "source")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    @cached_property
    def b(self) -> Floats:
        """Each item's location: the mean of its steps."""
        return np.asarray(np.nanmean(self.steps, axis=1))

    @cached_property
    def categories(self) -> Ints:
        return np.asarray(1 + np.count_nonzero(~np.isnan(self.steps), axis=1), dtype=np.int64)

    @cached_property
    def family(self) -> Ints:
        """LOGISTIC, PARTIAL_CREDIT or GRADED. With two categories, each model is the logistic one."""
        polytomous = np.where(self.models == "grm", GRADED, PARTIAL_CREDIT)
        return np.where(self.categories == 2, LOGISTIC, polytomous).astype(np.int64)

    @cached_property
    def steepness(self) -> Floats:
        """The fastest rate at which each item's log probabilities can change along theta."""
        return np.asarray(self.a * np.where(self.family == PARTIAL_CREDIT, self.categories - 1, 1))

    @cached_property
    def digest(self) -> str:
        """Identifies everything that the bank holds, but not how its models were named."""
        labels = "\0".join([self.source, *self.ids.tolist(), *self.content.tolist()])
        return _hash(np.frombuffer(labels.encode(), np.uint8), self.origin.astype(np.int64))


def _rounded(values: Sequence[float] | Floats) -> Floats:
    return np.asarray(np.round(values, DECIMALS) + 0.0, np.float64)


def _hash(*arrays: NDArray[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
