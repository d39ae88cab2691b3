"""Reads a user's file."""

from pathlib import Path

from cct.errors import InputError


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is larger than the limit of {max_bytes // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}. Paths are relative to the study file") from None
    except UnicodeError:
        raise InputError("it is not UTF-8 text; save it as such") from None
