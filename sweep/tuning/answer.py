"""What `sweep tune` returns and prints."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from sweep.metrics.settings import value_text
from sweep.store.storage import Location
from sweep.text.tables import Tabled, Titled


@dataclass(frozen=True, repr=False)
class Tuning(Tabled):
    """The result of `sweep tune`, which prints as a table of the winners and notes on them.

    `table` has a row for each cell: its winner and the confirmed figures, or the limit that binds.
    """

    table: pd.DataFrame
    file: Location | None  # tuned.toml; None where no cell has a winner
    folder: Location | None  # the results folder of the winners
    simulees: int  # in all trials and confirmations
    heading: str
    searched: tuple[str, ...]  # the columns of the settings that were searched
    notes: tuple[str, ...]
    areas: pd.DataFrame  # where the bank's size was searched: the items of each winner's content areas

    def parts(self) -> Iterator[str | Titled]:
        """The heading, any winners, any content areas, and the notes."""
        winners = self.table[self.table["confirmed"]].drop(columns="confirmed").dropna(axis=1, how="all")
        # A count is far less sure than its twin, and could seem to break a limit that the design meets.
        winners = winners[[name for name in winners if f"expected_{name}" not in winners]]
        for name in winners.columns.intersection(list(self.searched)):  # with all their digits
            winners[name] = winners[name].astype(object).map(value_text, na_action="ignore")
        yield self.heading
        if len(winners):
            yield Titled("", winners)
        if len(self.areas):
            yield Titled("By content area:", self.areas, len(self.areas))
        yield "\n".join(self.notes)
