"""Opens a user's file, and turns its bytes into text."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from cct.errors import InputError

Note = Callable[[str], object]  # takes a sentence on how a file was read, for the run to print
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # we say ourselves what is no text


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Parts a path such as book.xlsx#Rules into the workbook and its worksheet."""
    found = re.fullmatch(r"(.*\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(found[1]), found[2]) if found else (path, None)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Reads a whole file or pipe, and refuses one that is unreadable, empty or larger than `max_bytes`."""
    try:
        with path.open("rb") as file:
            data = b"" if (size := path.stat().st_size) > max_bytes else file.read(size or max_bytes)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"cannot read it: {cause}. A path in a study is relative to the study file"
        ) from None
    if size > max_bytes or (not size and len(data) == max_bytes):  # a pipe has no size
        raise InputError(f"the file is larger than the limit of {max_bytes // 2**20:,} MiB")
    if not data:
        raise InputError("it is empty")
    return data


def decode(data: bytes, note: Note, encoding: str | None = None, usual: str | None = None) -> str:
    """Decodes by `encoding`, or else by a byte-order mark, or as the first encoding that fits all the bytes.

    Detection by the letters comes last, because it often takes a Western file for something else.
    """
    if encoding:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(f'it is not text in encoding = "{encoding}" ({error})') from None
    else:
        from bs4.dammit import UnicodeDammit  # slow to import, and the commands on results read no text

        found = UnicodeDammit(data, user_encodings=["utf-8", usual or "utf-8", "windows-1252", "cp932"])
        text = "\0" if found.contains_replacement_characters else found.unicode_markup or ""
        encoding = found.original_encoding
    if "\0" in text:
        raise InputError(
            "it is not text, and so it is no table that can be read. Save it as UTF-8 text, or as a file "
            "named .xlsx, .parquet, .sav, .dta, .sas7bdat or .rds. If it is text, give its `encoding`"
        )
    if encoding not in ("utf-8", "utf8", "UTF-8"):
        start = letter.start() if (letter := re.search(r"[^\0-\x7f]", text)) else 0
        word = re.search(r"[^\s,;|\"]*[^\0-\x7f][^\s,;|\"]*", text[max(start - 15, 0) : start + 15])
        check = f'; if "{word[0]}" is garbled, that is the wrong `encoding`' if word else ""
        note(f"It was read as {encoding}{check}.")
    return text.removesuffix("\x1a")  # with which DOS ended a file
