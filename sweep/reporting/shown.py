"""Results as a page shows them. It may be sent anywhere, so it names files without their folders."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from cct.methods.combination import OWN_METHODS
from cct.settings.shared import PATH_SETTINGS
from sweep.results import Results
from sweep.text.paths import shortened


class ShownResults(Results):
    def __init__(self, results: Results) -> None:
        vars(self).update({name: one for name, one in vars(results).items() if not hasattr(Results, name)})
        self._results = results
        self._short = shortened(_paths(results.record["study"]))
        longest_first = sorted(self._short, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def record(self) -> dict[str, Any]:
        shown: dict[str, Any] = self._shown(self._results.record)
        return shown

    @property
    def overrides(self) -> list[str]:
        # A list's backslashes were doubled, as in JSON.
        return [self._shown(text.replace("\\\\", "\\")) for text in self._results.overrides]

    @cached_property
    def cells(self) -> pd.DataFrame:
        cells = self._results.cells
        return cells.assign(**{name: cells[name].cat.rename_categories(self._shown) for name in self.factors})

    @cached_property
    def summary(self) -> pd.DataFrame:
        summary = self._results.summary
        texts: Any = (
            summary.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all") if self._short else {}
        )
        return summary.assign(**{str(name): summary[name].map(self._shown) for name in texts})

    def _shown(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._shown(key): self._shown(one) for key, one in value.items()}
        if isinstance(value, list):
            return list(map(self._shown, value))
        return (
            self._pattern.sub(lambda path: self._short[path[0]], value) if isinstance(value, str) else value
        )


def _paths(value: Any, is_path: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, one in value.items():
            yield from _paths(one, is_path or key.rpartition(".")[2] in (*PATH_SETTINGS, *OWN_METHODS))
    elif isinstance(value, list):
        yield from (path for one in value for path in _paths(one, is_path))
    elif is_path and isinstance(value, str):
        yield value
