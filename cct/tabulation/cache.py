"""Keeps the most recently used tables in memory, up to a number of bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Tables = TypeVar("Tables", bound=tuple[Any, ...])
Key = tuple[Hashable, ...]

MAX_BYTES = 400 * 2**20


class TableCache:
    """A least-recently-used cache of tables, whose limit is in bytes.

    The tables of the condition in hand stay even beyond it, or each round or chunk would build them again.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries: OrderedDict[Key, tuple[Any, int]] = OrderedDict()
        self._in_use: set[Key] = set()

    def begin_condition(self) -> None:
        """Says that the tables which were asked for until now may go."""
        self._in_use.clear()

    def get(self, key: Key, build: Callable[[], Tables], filled: float = 1.0) -> Tables:
        """The tuple of arrays kept under `key`, built if need be. Only the share `filled` takes memory."""
        self._in_use.add(key)
        if key in self._entries:
            self._entries.move_to_end(key)
            kept: Tables = self._entries[key][0]
            return kept
        tables = build()
        size = int(filled * _bytes_of(tables))
        while self._entries and self._bytes + size > self._max_bytes:
            if next(iter(self._entries)) in self._in_use:
                break
            self._bytes -= self._entries.popitem(last=False)[1][1]
        self._entries[key] = tables, size
        self._bytes += size
        return tables

    def forget(self, digest: str) -> None:
        """Drops a bank's tables. Reusing their memory for the next bank's is quicker than taking more."""
        for key in [key for key in self._entries if digest in key]:
            self._bytes -= self._entries.pop(key)[1]


def _bytes_of(part: Any) -> int:
    return sum(map(_bytes_of, part)) if isinstance(part, tuple) else getattr(part, "nbytes", 0) + 200


CACHE = TableCache()
