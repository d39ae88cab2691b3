"""The files of Winsteps: the measures in an IFILE or a PFILE, and the Andrich thresholds in an SFILE.

An IFILE has a row for each item, and a PFILE for each person. Either can be in fixed columns, delimited or in
a workbook. The formats are those of ifile.htm, pfile.htm, sfile.htm, saitem.htm and stkeep.htm in the manual
at https://www.winsteps.com/winman/.
"""

import math
import re
from dataclasses import replace
from functools import partial
from itertools import pairwise, zip_longest
from statistics import fmean
from typing import NamedTuple

from cct.errors import InputError, located
from cct.irt.bank import MAX_CATEGORIES, MAX_ITEMS, Item
from sweep.inputs import cells
from sweep.inputs.formats import File, Purpose
from sweep.inputs.opening import open_sheet
from sweep.inputs.programs.table import ItemRow, ProgramTable, item_table
from sweep.inputs.sheet import Line, Sheet
from sweep.inputs.table import Row

SPELLINGS = {
    **dict.fromkeys(("st", "stts"), "status"),
    **dict.fromkeys(("modlse", "modelse", "realse", "error"), "se"),
    **dict.fromkeys(("g", "grouping"), "group"),
    **dict.fromkeys(("discr", "discrm"), "discrim"),
    "m": "model",
    "id": "name",
}
OWN_HEADINGS = {"entry", "modlse", "realse", "inmsq", "outmsq", "outms"}
KNOWN_HEADINGS = re.compile(
    r"|entry|measure|status|count|score|se|(in|out)\w+|displ\w*|pt[bm]\w*|weight|(obs|exp)ma\w*|discrim|lower"
    r"|upper|pvalu?e?|rmsr|wmle|group|model|r|recode|name|\w*label"
)
OUR_HEADINGS = re.compile(r"[abc]|b1|theta")  # with one of these, it is a table that someone made
# Under their own names, these would pass for parameters or for content areas.
RENAMED = ("group", "model", "discrim", "lower", "upper")
DELIMITED = re.compile(r"measure[\"\s]*[,;|\t]|[,;|\t][\"\s]*measure", re.IGNORECASE)
TITLE = re.compile(r"^\W*;\W*(item|person)\b", re.IGNORECASE | re.MULTILINE)
WORD = re.compile(r'[^\s,;|"]+')
NO_MEASURE = 9999
EXTREME = (0, -1)  # the statuses of the highest and the lowest possible score
STATUSES = {-2: "it has no responses", -3: "it was deleted", -4: "it is inestimable", -5: "it is inestimable"}
# In logits, measures stay within these, and someone's responses have an information of over 1 / 8**2 each.
PLAUSIBLE_MEAN, PLAUSIBLE_MEASURE, PLAUSIBLE_SE_OF_ONE_RESPONSE = 6, 20, 8

# For telling which items have steps, and which of them share their thresholds.
OWN_SCALE = "0"  # the group of items that share their thresholds with no other
STEP_WORDS = re.compile(r"partial.credit|rating.scale|likert|polytom|\b(pcm|rsm|([3-9]|\d\d) cats)\b", re.I)
SE_MARGIN = 0.97  # estimation stops a little short of convergence
# Information over score falls below this on an easy dichotomous item. On one with steps it does so only if
# they are over four logits apart, as the variance midway between steps at -t and t is 2 / (2 + exp(t)).
EASY_DICHOTOMY = 0.2


class Entry(NamedTuple):
    """The row of one item in an IFILE, or of one person in a PFILE."""

    line: int
    texts: dict[str, str]  # by field
    is_marked: bool  # with a semicolon, as missing, deleted or extreme

    @property
    def group(self) -> str:
        return self.texts.get("group", "")

    def number(self, field: str) -> float:
        """Reads a field as a number, and gives NaN where the file has no such field."""
        if field not in self.texts:
            return math.nan
        with located(f"row {self.line}"):
            return cells.number(self.texts[field], field.upper())

    def why_left_out(self, subject: str) -> str | None:
        """Gives the reason why this "item" or "person" cannot be used, or None if it can.

        Persons with extreme scores stay, since without them the sample would lack its tails.
        """
        if (status := self.number("status")) < -1:
            return f"{STATUSES.get(int(status), 'it was set aside')} (Winsteps status {status:g})"
        if math.isnan(status) and (self.is_marked or self.number("count") == 0):
            return "Winsteps marks it as deleted, extreme or without responses"
        if self.number("measure") == NO_MEASURE:
            return "Winsteps gives it no measure"
        if subject == "item" and status in EXTREME:
            return "its score was extreme, so Winsteps could only extrapolate its measure"
        return None


class Measures(NamedTuple):
    """An IFILE or a PFILE as it was read: all its entries, and why any of them are left out."""

    title: str
    headings: dict[str, str]  # by field
    entries: list[Entry]
    left_out: dict[int, str]  # the reasons, by row

    @property
    def kept(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.line not in self.left_out]

    def others(self, entry: Entry) -> dict[str, str]:
        """Gives an entry's cells other than its measure, under the headings that a filter can use."""
        return {
            f"winsteps_{field}" if field in RENAMED else heading: entry.texts[field]
            for field, heading in self.headings.items()
            if field != "measure"
        }


class Scale(NamedTuple):
    """A rating scale, with an Andrich threshold for each category above its lowest.

    The thresholds are in logits from an item's measure.
    """

    top: float  # the highest category
    thresholds: list[float]


def read_measures(sheet: Sheet, subject: str) -> Measures | None:
    """Reads an IFILE or a PFILE, and checks that its measures are logits.

    The `subject` is "item" for an IFILE and "person" for a PFILE. A file that is neither gives None.
    """
    lines = sheet.head.split("\n")
    if (at := _header_at(lines)) is None:
        return None
    if sheet.text and not DELIMITED.search(lines[at].lstrip("; ")):
        header, rows = _fixed_width(lines[at], sheet.lines()[at + 1 :])
    else:
        header, rows = _delimited(sheet)
    fields, title = [_field(heading) for heading in header], "\n".join(lines[:at])
    headings = {field: heading for field, heading in zip(fields, header, strict=True) if field}
    if twice := [heading for heading in header if _field(heading) and fields.count(_field(heading)) > 1]:
        raise InputError(f"the columns {' and '.join(twice[:2])} hold the same field; keep one")
    if "measure" not in fields:
        raise InputError("its headings cannot be told apart; use the file as Winsteps wrote it")
    if not rows:
        raise InputError("it has 0 rows under its headings")
    sheet.purpose.check(len(rows), 0)
    # The title starts with the user's word for an item or a person, so it does not always tell.
    named = found[1].casefold() if (found := TITLE.search(title)) else None
    if subject == "item" and named == "person":
        raise InputError("it is a Winsteps PFILE, of persons; a bank needs the IFILE")
    if subject == "person" and (named == "item" or (not named and {"group", "model"} <= {*fields})):
        raise InputError("it is a Winsteps IFILE, of items; examinees need the PFILE")
    entries = [_entry(row, fields) for row in rows]
    left_out = {entry.line: reason for entry in entries if (reason := entry.why_left_out(subject))}
    file = Measures(title, headings, entries, left_out)
    _check_logits(file.kept)
    return file


def _check_logits(entries: list[Entry]) -> None:
    """The file does not record USCALE and UMEAN, so they can only show in the numbers."""
    if not (measures := [entry.number("measure") for entry in entries]):
        raise InputError("Winsteps measured none of its rows: each is deleted, extreme or without responses")
    errors = [
        entry.number("se") * math.sqrt(entry.number("count"))
        for entry in entries
        if entry.number("count") > 0 and entry.number("status") not in EXTREME
    ]
    is_far = abs(fmean(measures)) > PLAUSIBLE_MEAN or max(map(abs, measures)) > PLAUSIBLE_MEASURE
    if is_far or min(errors, default=0) > PLAUSIBLE_SE_OF_ONE_RESPONSE:
        raise InputError(
            f"its measures ({min(measures):g} to {max(measures):g}) or their standard errors look rescaled, "
            "and they must be logits. Write the file again with USCALE=1 and UMEAN=0, or give a plain table "
            "of (MEASURE - UMEAN) / USCALE"
        )


def _field(heading: str) -> str:
    return SPELLINGS.get(key := cells.key(heading), key)


def _header_at(lines: list[str]) -> int | None:
    """The headings are a line of words alone above one with numbers, since a title can have MEASURE too."""
    for at, text in enumerate(lines):
        words = set(map(cells.key, WORD.findall(text))) if "measure" in text.casefold() else set()
        if "measure" not in words or any(map(str.isdigit, words)):
            continue
        below = next(filter(None, map(WORD.findall, lines[at + 1 :])), ["0"])
        if any(map(cells.is_number, below)):
            is_marked = text.lstrip('" ').startswith(";") and words & OWN_HEADINGS
            are_all_known = all(KNOWN_HEADINGS.fullmatch(SPELLINGS.get(word, word)) for word in words)
            is_titled = TITLE.search("\n".join(lines[:at]))
            is_winsteps = is_titled or is_marked or (are_all_known and words & OWN_HEADINGS)
            return at if is_winsteps and not any(map(OUR_HEADINGS.fullmatch, words)) else None
    return None


def _fixed_width(heading_line: str, lines: list[Line]) -> tuple[list[str], list[Row]]:
    """Each field ends where its heading does, and NAME takes the rest. Fields can be blank, or touch."""
    headings = list(re.finditer(r"[^;\s]+", heading_line))
    ends = [heading.end() for heading in headings if _field(heading[0]) != "name"]
    if "name" in (_field(heading[0]) for heading in headings[:-1]):
        raise InputError("NAME must be the last of its fixed columns, since names can have spaces")
    rows = []
    for line, text in lines:
        mark = ";" if text.lstrip().startswith(";") else ""
        plain = text.replace(";", " ", 1) if mark else text
        *fields, name = (plain[start:end] for start, end in pairwise([0, *ends, None]))
        texts = [field.strip() for field in (*fields, name)]
        if name[:1].strip() or not all(field and re.fullmatch(r"\s*\S*", field) for field in fields):
            texts = plain.split(maxsplit=len(ends)) or [""]  # the columns were moved, so spaces part them
        rows.append((line, [mark + texts[0], *texts[1:]]))
    return [heading[0] for heading in headings], rows


def _delimited(whole: Sheet) -> tuple[list[str], list[Row]]:
    """The semicolon that marks a row can have a cell of its own, which is then joined to the next."""
    sheet = whole.find(lambda row: sum(map(bool, row)) if "measure" in map(cells.key, row) else 0)
    (_, header), *rows = [
        (line, [texts[0] + texts[1], *texts[2:]] if len(texts) > 1 and not texts[0].strip(";") else texts)
        for line, texts in (sheet or whole.any_table()).rows()
    ]
    width = max(at + 1 for at, text in enumerate(header) if text)
    return [heading.lstrip("; ") for heading in header[:width]], rows


def _entry(row: Row, fields: list[str]) -> Entry:
    line, (first, *rest) = row
    texts = [first.lstrip("; "), *rest]
    needed = max(at + 1 for at, field in enumerate(fields) if field not in ("", "name"))
    if len(texts) < needed or any(texts[len(fields) :]):
        raise InputError(f"row {line} has {len(texts)} cells under {len(fields)} headings; mend or remove it")
    return Entry(line, dict(zip_longest(fields, texts[: len(fields)], fillvalue="")), first.startswith(";"))


def read_items(sheet: Sheet, step_file: File | None, model: str | None) -> ProgramTable | None:
    """Reads an IFILE as Rasch and partial credit items, or gives None if the sheet is not from Winsteps.

    `step_file` is the SFILE with their thresholds, and `model` is the study's.
    """
    if not (file := read_measures(sheet, "item")):
        return None
    scales = _scales(file, step_file) if step_file else _no_steps(file, model)

    def item(entry: Entry) -> Item | None:
        return None if entry.line in file.left_out else _item(entry, scales[entry.line])

    ids, possible_ids = _ids(file, {entry.line: entry.texts.get("name", "") for entry in file.entries})
    rows = [
        ItemRow(entry.line, ids[entry.line], partial(item, entry), file.others(entry))
        for entry in file.entries
    ]
    return replace(item_table("Winsteps", rows, 1.0), left_out=file.left_out, possible_ids=possible_ids)


def read_persons(sheet: Sheet) -> ProgramTable | None:
    """Reads a PFILE, with each measure as a theta, or gives None if the sheet is not from Winsteps."""
    if not (file := read_measures(sheet, "person")):
        return None
    names = {entry.line: entry.texts.get("name", "").partition("|")[0].strip() for entry in file.entries}
    ids, possible_ids = _ids(file, names)
    rows = [
        (entry.line, [ids[entry.line], entry.texts["measure"], *file.others(entry).values()])
        for entry in file.entries
    ]
    header = ["id", "theta", *file.others(file.entries[0])]
    return ProgramTable("Winsteps", header, rows, left_out=file.left_out, possible_ids=possible_ids)


def _ids(file: Measures, names: dict[int, str]) -> tuple[dict[int, str], tuple[str, ...]]:
    """Entry numbers stand in for names that repeat or are empty, whose heading is then given too."""
    used = [names[entry.line] for entry in file.kept]
    if all(used) and len(set(used)) == len(used):
        return names, ()
    numbers = {entry.line: entry.texts.get("entry", str(at)) for at, entry in enumerate(file.entries, 1)}
    return numbers, (file.headings["name"],) if any(used) else ()


def _no_steps(file: Measures, model: str | None) -> dict[int, Scale | None]:
    """Without an SFILE, the IFILE or the study must show that the items are dichotomous."""
    if sign := _proof_of_steps(file.kept):
        raise InputError(f"its items have steps: {sign}. Give the SFILE of the same run as step_file")
    if model != "1pl" and (sign := _sign_of_steps(file)):
        raise InputError(
            f"its items may have steps, which a Winsteps IFILE leaves out: {sign}. Give the SFILE of the "
            'same run as step_file, or say model = "1pl" if every item is scored 0 or 1'
        )
    return {entry.line: Scale(1, [0.0]) for entry in file.kept}


def _scales(file: Measures, step_file: File) -> dict[int, Scale | None]:
    """Gives each row's scale. An SFILE names one item of each group, and G says which others belong to it."""
    with located("step_file"):
        listed = _read_scales(step_file)
        if None in listed and len(listed[None].thresholds) > 1 and _has_several_scales(file.kept):
            raise InputError("it has one scale, and the IFILE's column G has several; use the same run's")
    by_group = {
        entry.group: listed[entry.number("entry")]
        for entry in file.entries
        if entry.number("entry") in listed and entry.group != OWN_SCALE and (entry.group or len(listed) == 1)
    }
    scales = {
        entry.line: listed.get(None) or listed.get(entry.number("entry")) or by_group.get(entry.group)
        for entry in file.kept
    }
    dichotomous = [
        entry for entry in file.kept if (scale := scales[entry.line]) and len(scale.thresholds) == 1
    ]
    if sign := _proof_of_steps(dichotomous):
        raise InputError(
            f"step_file makes an item dichotomous, but {sign}; use one run's files, with USCALE=1"
        )
    return scales


def _item(entry: Entry, scale: Scale | None) -> Item:
    if (model := entry.texts.get("model", "")).upper() not in ("R", ""):
        raise InputError(f"its Winsteps model is {model[:40]}, and only R (Andrich's and Masters') is read")
    if scale is None or not scale.thresholds:
        raise InputError("step_file has no thresholds for it; use one run's files, with ENTRY and G")
    if entry.number("score") > scale.top * entry.number("count"):
        raise InputError(f"its SCORE needs a category above step_file's highest, {scale.top:g}")
    locations = [entry.number("measure") + threshold for threshold in scale.thresholds]
    return Item("pcm", steps=locations) if len(locations) > 1 else Item("1pl", b=locations[0])


def _read_scales(file: File) -> dict[float | None, Scale]:
    """Each scale is under the entry number of an item that has it, or under None if all items share it."""
    whole = open_sheet(file, Purpose(MAX_ITEMS * MAX_CATEGORIES), _is_threshold)
    if (sheet := whole.find(_is_threshold)) is None:
        raise InputError("it is no SFILE, whose rows end with a category and its threshold")
    width = len(_uncommented(sheet.first[1]))
    scales: dict[float | None, Scale] = {}
    for line, texts in sheet.rows():
        if not (numbers := _uncommented(texts)):
            continue
        with located(f"row {line}"):
            if len(numbers) != width or not _is_threshold(texts):
                raise InputError(f"it needs {width} numbers, as row {sheet.first[0]} has; mend or remove it")
            *item, category, threshold = (cells.number(text, "a value") for text in numbers)
            scale = scales.get(key := item[0] if item else None)
            if scale is None and threshold != 0:
                raise InputError("a scale must start with its lowest category, at a threshold of 0; add it")
            if scale is not None and category <= scale.top:
                raise InputError("the categories of a scale must ascend; mend or remove the row")
        scales[key] = Scale(category, [*scale.thresholds, threshold] if scale else [])
    return scales


def _uncommented(row: list[str]) -> list[str]:
    """A comment follows a semicolon, at which the row may have been split."""
    return (row[0] if " " in row[0] else " ".join(row)).partition(";")[0].split()


def _is_threshold(texts: list[str]) -> bool:
    numbers = _uncommented(texts)
    are_whole = all(text.removesuffix(".0").isdecimal() for text in numbers[:-1])
    return len(numbers) in (2, 3) and are_whole and cells.is_number(numbers[-1])


def _has_several_scales(entries: list[Entry]) -> bool:
    groups = {entry.group for entry in entries}
    return len(groups) > 1 or OWN_SCALE in groups


def _proof_of_steps(entries: list[Entry]) -> str | None:
    """A dichotomous item's information is at most n p (1 - p), where p is its expected mean score."""
    rounding = _rounding(entries)
    for entry in (entry for entry in entries if entry.number("count") > 0):
        if (p := entry.number("score") / entry.number("count")) > 1:
            return f"in row {entry.line}, SCORE is above COUNT"
        # Only an estimated item is expected to get the score that it got.
        variance = p * (1 - p) if entry.number("status") == 1 and 0 < p < 1 else 0.25
        if entry.number("se") + rounding < SE_MARGIN / math.sqrt(entry.number("count") * variance):
            return f"in row {entry.line}, the standard error is too small for a dichotomous item"
    return None


def _sign_of_steps(file: Measures) -> str | None:
    """Says why the items cannot be taken for dichotomous, unless the file shows that they are."""
    if _has_several_scales(file.kept):
        return "its column G gives the items more than one scale"
    if words := STEP_WORDS.search(file.title):
        return f'its title says "{words[0]}"'
    rounding = _rounding(file.kept)
    for entry in file.kept:
        error = max(entry.number("se") - rounding, 0)
        if entry.number("count") > 0 and EASY_DICHOTOMY * entry.number("score") * error**2 > 1:
            return None
    return "no item's COUNT, SCORE and standard error show that it has none"


def _rounding(entries: list[Entry]) -> float:
    """A standard error can be this far from the one that was printed."""
    decimals = (len(re.sub(r"^\d*[.,]?", "", entry.texts.get("se", ""))) for entry in entries)
    return 0.5 * 10.0 ** -max(decimals, default=0)
