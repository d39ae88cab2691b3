"""Reads a file of examinees into `Examinees`: opens it, filters its rows, and takes answers and truth."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from cct.arrays import Floats, Ints
from cct.errors import InputError, located, unknown
from cct.irt.bank import MAX_TEXT, NO_ANSWER, Bank
from cct.settings import FULL_BANK, SimuleeSettings
from cct.settings.subgroup import MAX_SUBGROUPS
from cct.simulation.condition import Simulees, sampling_order
from cct.simulation.full_bank import full_bank_eap
from cct.streams import stream_key, uniforms
from sweep.inputs.bad_rows import Fault, refuse
from sweep.inputs.cells import Column
from sweep.inputs.examinees import columns
from sweep.inputs.examinees.columns import LONG_ROLES, Answers, Roles, is_heading
from sweep.inputs.examinees.items import Items
from sweep.inputs.examinees.long import read_long, seems_long, value_of_each
from sweep.inputs.examinees.opening import Opener
from sweep.inputs.examinees.wide import read_wide, seems_wide
from sweep.inputs.formats import File, Purpose, Source
from sweep.inputs.layouts import Naming
from sweep.inputs.opening import open_sheet
from sweep.inputs.programs.winsteps import read_persons
from sweep.inputs.table import Table, find_column, headings_text
from sweep.text.quantities import counted

# With a row for each answer, these files can be far larger than any other.
MAX_ROWS, MAX_FILE_BYTES = 20_000_000, 2 * 2**30
PURPOSE = Purpose(MAX_ROWS, MAX_FILE_BYTES, columns.MAX_ANSWERS)
NO_SUBGROUP = "(missing)"
KEY_LINES = ("KEY", "NFN", "OMIT")  # the ids that BILOG-MG's data files give their keys


@dataclass(frozen=True, eq=False)
class Examinees:
    """The people in a file of examinees: their thetas, and any recorded answers, true classes and ids."""

    theta: Floats  # true, or else the estimate from all of the answers
    is_theta_true: bool
    answers: Ints | None  # (examinees, items of the bank before sampling)
    true_class: Ints | None
    truth: str  # theta, full-bank or the column of classes
    ids: list[str] | None
    lines: list[int]
    reading: str  # how the file was understood
    subgroup: Ints | None = None  # each one's place among `subgroup_names`
    subgroup_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.theta)

    @cached_property
    def digest(self) -> str:
        """A hash of the true thetas, answers, true classes and subgroups, which ignores the ids."""
        arrays = (self.theta if self.is_theta_true else None, self.answers, self.true_class)
        digest = hashlib.sha256()
        for at, array in enumerate(arrays):  # each as it lies, since the answers can take 500 MB
            digest.update(b"|" if at else b"")
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        digest.update(b"" if self.subgroup is None else self.subgroup.tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def highest_class(self) -> int:
        return 0 if self.true_class is None else int(self.true_class.max())

    def between(self, first: int, stop: int, bank: Bank, seed: int) -> Simulees:
        """Gives the examinees at these places in the seed's order."""
        if seed not in self._orders:
            self._orders[seed] = sampling_order(seed, np.arange(len(self)))
        rows = self._orders[seed][first:stop]
        answers = None if self.answers is None else self.answers[np.ix_(rows, bank.origin)]
        classes = None if self.true_class is None else self.true_class[rows]
        subgroup = None if self.subgroup is None else self.subgroup[rows]
        return Simulees(first, self.theta[rows], answers, classes, rows=rows, subgroup=subgroup)

    @cached_property
    def _orders(self) -> dict[int, Ints]:
        return {}

    def half(self, seed: int, *, is_held_out: bool) -> "Examinees":
        """Gives the half of the examinees that is held out, or the other half.

        The seed splits them at random, however the file is sorted.
        """
        if len(self) < 2:
            raise InputError("one examinee cannot be split into halves; remove simulees.subset")
        order = np.argsort(uniforms(stream_key(seed, "halves"), np.arange(len(self))), kind="stable")
        rows = order[len(self) // 2 :] if is_held_out else order[: len(self) // 2]
        return replace(
            self,
            theta=self.theta[rows],
            answers=None if self.answers is None else self.answers[rows],
            true_class=None if self.true_class is None else self.true_class[rows],
            ids=None if self.ids is None else [self.ids[row] for row in rows],
            lines=[self.lines[row] for row in rows],
            subgroup=None if self.subgroup is None else self.subgroup[rows],
        )

    def check_answers_reach(self, bank: Bank, whose: str = "bank's") -> None:
        """Refuses recorded answers in which some examinee has answered no item of `bank`.

        `whose` is what the message calls those items, such as "form's".
        """
        if self.answers is None:
            return
        if (is_blank := (self.answers[:, bank.origin] == NO_ANSWER).all(axis=1)).any():
            raise InputError(
                f"row {self.lines[is_blank.argmax()]} answers none of the {whose} items; remove it"
            )

    def check_classes(self, cuts: int) -> None:
        """Refuses a true class above the highest that a test with this number of cuts has."""
        if self.true_class is not None and self.highest_class > cuts:
            raise InputError(
                f"row {self.lines[int(self.true_class.argmax())]}: {self.truth} is {self.highest_class}, but "
                f"the test has the classes 0 (the lowest) to {cuts}; recode the column"
            )


def read_examinees(source: Source, bank: Bank, who: SimuleeSettings, naming: Naming) -> Examinees:
    """Reads the examinees that the settings `who` describe, with any answers matched to `bank`.

    Where no true thetas are read, each theta is the EAP estimate from all of the examinee's answers.
    """
    items, remarks, notes = Items(bank, naming), list[str](), list[str]()
    sheet = open_sheet(File(source, remarks.append, who.sheet, who.encoding), PURPOSE)
    if program := read_persons(sheet):
        table = Table.of(program.header, [row for row in program.rows if row[0] not in program.left_out])
        notes.append(f"read as {program.program}")
        if reasons := "; ".join(dict.fromkeys(program.left_out.values())):
            notes.append(f"{len(program.left_out):,} left out, as in the program ({reasons})")
    else:
        table = Opener(sheet, items, who.columns).table()
    roles = Roles(table.header, who.columns, items)
    is_long = program is None and roles.is_long()
    taken = roles.taken(is_long=is_long)
    if not is_long and len(table) > columns.MAX_EXAMINEES:
        raise InputError(
            f"it has more examinees than the limit of {columns.MAX_EXAMINEES:,}. If it has a row for each "
            f"answer, say {roles.blanks(*LONG_ROLES)}"
        )
    if who.where is not None:
        with located("simulees.where"):
            if not (kept := table.meets(who.where, taken)).any():
                raise InputError(f'"{who.where}" keeps none of the {len(table):,} rows; check its values')
        notes.append(f"the filter kept {kept.sum():,} of {counted(len(table), 'row')} ({who.where})")
        table = replace(table.only(kept), where=who.where)

    answers = None
    if is_long:
        answers = read_long(table, roles, taken, who.first_score)
    elif program is None or roles.item_columns:
        answers = read_wide(sheet, table, roles, who.first_score)
    if answers is not None:
        recorded = f"answers to {answers.items:,} of the bank's {counted(len(bank), 'item')}"
        notes = [*answers.notes, *notes, f"{recorded}, scored from {answers.first_score}"]
    else:
        notes.append("answers are simulated")
        if program is None:
            _check_only_thetas(table, roles, taken)
    examinees = _examinees(table, roles, taken, answers, who.truth, notes)
    return replace(examinees, reading=" ".join([f"{examinees.reading}.", *remarks]))


def _check_only_thetas(table: Table, roles: Roles, taken: dict[str, int]) -> None:
    """Refuses to simulate the answers of a file that seems to hold them, or that has no thetas."""
    if "theta" not in taken:
        raise roles.no_match(table)
    if not roles.denies("item", "response") and seems_long(table, roles, taken["theta"]):
        raise InputError(
            "it seems to have a row for each answer, and not for each examinee. The headings found are: "
            f"{headings_text(table.header)}. Say {roles.blanks(*LONG_ROLES)}, or "
            f"{roles.setting(item='none')} if it only lists thetas"
        )
    if not roles.denies("scores") and seems_wide(table, roles, taken.get("id")):
        mend = f"To simulate the answers from its thetas, say {roles.setting(scores='none')}"
        raise InputError(f"{roles.no_match(table)}\n  {mend}")


def _examinees(
    table: Table,
    roles: Roles,
    taken: dict[str, int],
    answers: Answers | None,
    truth: str | None,
    notes: list[str],
) -> Examinees:
    if truth == FULL_BANK and answers is None:
        raise InputError(
            f'truth = "{FULL_BANK}" needs recorded answers, and no column is named after an item'
        )
    theta_at = None if truth == FULL_BANK else taken.get("theta")
    class_at = None if truth in (None, "theta", FULL_BANK) else _class_column(roles, str(truth))
    theta_notes = [] if truth == FULL_BANK else _theta_notes(table, roles, truth, theta_at, class_at)
    truth = truth or (FULL_BANK if theta_at is None else "theta")

    examinee_of = (
        np.arange(len(table)) if answers is None or answers.examinee_of is None else answers.examinee_of
    )
    faults = _faults_of_answers(table, answers, examinee_of, taken.get("id")) if answers else []
    theta = classes = None
    if theta_at is not None:
        theta, fault = value_of_each(table, roles, theta_at, columns.theta, examinee_of)
        faults.append(fault)
    if class_at is not None:
        parse = partial(columns.whole_number, column=truth)
        classes, fault = value_of_each(table, roles, class_at, parse, examinee_of)
        faults.append(fault)
    refuse(table, faults)
    if theta is None:
        assert answers is not None
        theta = full_bank_eap(roles.items.bank, answers.responses)

    # Examinees are numbered as they first appear, so each one's first row raises the highest number.
    numbers = np.arange(len(theta), dtype=examinee_of.dtype)
    first_rows = np.searchsorted(np.maximum.accumulate(examinee_of), numbers)
    ids = table.column(taken["id"]) if "id" in taken else None
    subgroup, names = None, tuple[str, ...]()
    if "subgroup" in taken:
        subgroup, names = _subgroups(table, roles, taken["subgroup"], examinee_of)
        sizes = (f"{name} ({size:,})" for name, size in zip(names, np.bincount(subgroup), strict=True))
        notes = [*notes, f"the subgroups are {', '.join(sizes)}"]
    return Examinees(
        theta=theta,
        is_theta_true=theta_at is not None,
        answers=None if answers is None else answers.responses,
        true_class=None if classes is None else classes.astype(np.int8),
        truth=truth,
        ids=None if ids is None else [ids.texts[code] for code in ids.codes[first_rows]],
        lines=table.lines[first_rows].tolist(),
        reading="; ".join([counted(len(theta), "examinee"), *notes, f"truth is {truth}", *theta_notes]),
        subgroup=subgroup,
        subgroup_names=names,
    )


def _subgroups(table: Table, roles: Roles, at: int, examinee_of: Ints) -> tuple[Ints, tuple[str, ...]]:
    """Each examinee's subgroup, and their names in order. Those who have none are a last subgroup."""
    column = table.column(at)
    rank_of = dict(zip(column.texts, Column.of(column.texts).ranks().tolist(), strict=True))
    # Words such as None and NA can name a subgroup, so only an empty cell is missing.
    marks = sorted({text.casefold() for text, number in rank_of.items() if text and number < 0})
    rank_of |= {
        text: len(rank_of) + marks.index(text.casefold()) for text in rank_of if text and rank_of[text] < 0
    }

    def rank(text: str) -> float:
        if rank_of[text] < 0:
            raise InputError("it is missing")  # and so another of the examinee's rows can give it
        return float(rank_of[text])

    ranks, _ = value_of_each(table, roles, at, rank, examinee_of)
    used, subgroup = np.unique(ranks, return_inverse=True)
    if len(used) > MAX_SUBGROUPS:
        raise InputError(
            f"the column {table.header[at]} gives {len(used):,} subgroups, and the limit is {MAX_SUBGROUPS}; "
            "join some of its values"
        )
    spellings = {rank_of[text]: text for text in reversed([column.texts[code] for code in column.used()])}
    # Programs write codes with decimals where their column has gaps.
    names = tuple(
        re.sub(r"^(\d+)\.0+$", r"\1", spellings.get(number, NO_SUBGROUP)) for number in used.tolist()
    )
    if len(set(names)) < len(names) or max(map(len, names)) > MAX_TEXT:
        raise InputError(
            f'the column {table.header[at]} has both empty cells and "{NO_SUBGROUP}", or a value of over '
            f"{MAX_TEXT} characters; change those"
        )
    return subgroup.astype(np.uint8), names


def _faults_of_answers(table: Table, answers: Answers, examinee_of: Ints, id_at: int | None) -> list[Fault]:
    faults, by_id = [], [] if id_at is None else [id_at]
    if (is_blank := answers.responses.max(axis=1) == NO_ANSWER).any():
        message = " answers none of the bank's items"
        faults.append(Fault(is_blank[examinee_of], message, by_id + answers.columns, int(is_blank.sum())))
    if id_at is not None:
        ids = table.column(id_at)
        is_key = np.array([text.upper() in KEY_LINES for text in ids.texts])
        faults.append(Fault(is_key[ids.codes], " seems to be a scoring key, and no examinee", by_id))
    return faults


def _class_column(roles: Roles, truth: str) -> int:
    others = [text if roles.items.find(text) is None else "" for text in roles.header]
    if (at := find_column(others, truth)) is None:
        raise unknown("truth", truth, ["theta", FULL_BANK, *filter(None, others)])
    return at


def _theta_notes(
    table: Table, roles: Roles, truth: str | None, theta_at: int | None, class_at: int | None
) -> list[str]:
    """Says where theta comes from, and asks about a column that could hold the true thetas."""
    if theta_at is not None:
        return [f"theta is read from {table.header[theta_at]}"] if "theta" in roles.given else []
    headings = {at: table.header[at] for at in roles.spare if "theta" not in roles.given}
    likely = [
        heading
        for at, heading in headings.items()
        if is_heading(heading, "like theta")
        and not is_heading(heading, "standard error")
        and table.holds_decimals(at)
    ]
    if likely and (class_at is None or table.header[class_at] in likely):
        raise InputError(
            f"it has no column named theta, but {' or '.join(likely[:5])} could hold the true thetas. Say "
            f'{roles.setting(theta=likely[0])}, or truth = "{FULL_BANK}" to estimate them'
        )
    if truth == "theta":
        raise InputError(
            f'truth is "theta", but it has no such column; name one with {roles.setting(theta="...")}, '
            f'or say truth = "{FULL_BANK}"'
        )
    return [f"theta is the full-bank estimate, not {likely[0]}"] if likely else []
