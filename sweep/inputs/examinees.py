"""Reads a file of examinees: true thetas, with or without recorded answers."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cct.arrays import Floats, Ints
from cct.bank import Bank
from cct.condition import NO_ANSWER, Simulees
from cct.errors import InputError, located
from sweep.inputs.sheet import number, read_rows


@dataclass(frozen=True, eq=False)
class Examinees:
    theta: Floats
    answers: Ints | None  # (examinees, items of the bank before sampling)

    def __len__(self) -> int:
        return len(self.theta)

    @cached_property
    def digest(self) -> str:
        parts = (b"" if part is None else part.tobytes() for part in (self.theta, self.answers))
        return hashlib.sha256(b"|".join(parts)).hexdigest()[:16]

    def between(self, first: int, stop: int, bank: Bank) -> Simulees:
        answers = None if self.answers is None else self.answers[first:stop, bank.origin]
        return Simulees(first, self.theta[first:stop], answers)

    def check_answers_reach(self, bank: Bank) -> None:
        if self.answers is not None:
            for row in np.flatnonzero((self.answers[:, bank.origin] == NO_ANSWER).all(axis=1))[:1]:
                raise InputError(f"examinee {row + 1} answered none of the bank's items; remove that row")


def read_examinees(path: Path, bank: Bank) -> Examinees:
    with located(path):
        rows = read_rows(path)
        header = next(iter(rows.values()))
        columns = [(item, id) for item, id in enumerate(bank.ids.tolist()) if id in header]
        theta, answers = np.empty(len(rows)), np.full((len(rows), len(bank)), NO_ANSWER, np.int8)
        for at, (line, row) in enumerate(rows.items()):
            with located(f"row {line}"):
                theta[at] = number(row, "theta")
                for item, id in (column for column in columns if row[column[1]]):
                    if (score := number(row, id)) not in range(bank.categories[item]):
                        raise InputError(f"{id} is {score:g}; give 0 to {bank.categories[item] - 1}")
                    answers[at, item] = score
        return Examinees(theta, answers if columns else None)
