"""Checks, replaces and deletes single files in a results folder, which may also hold a user's own."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cct.errors import InputError

PAUSES = (0.01, 0.05, 0.2, 0.75)  # seconds; enough for `sweep status` or a virus scanner to let go of a file


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def file_checksum(path: Path) -> str | None:
    """None where there is no file to read."""
    if not path.is_file():
        return None
    with suppress(FileNotFoundError), path.open("rb") as file:  # a run may be deleting it
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return None


def is_intact(path: Path) -> bool:
    """Whether a file named after its checksum is there, and still has it."""
    return file_checksum(path) == path.stem[-32:]


def move(draft: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _once_closed(path, lambda: draft.replace(path))


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Each appears whole or not at all, and none appears unless the disk had room for them all."""
    # A draft that a killed command left is taken over by the next.
    drafts = {path: path.with_name(f".{checksum(os.fsencode(path.name))[:16]}.sweep-draft") for path in files}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            draft.write_bytes(files[path])
        for path, draft in drafts.items():
            move(draft, path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def delete(path: Path) -> None:
    _once_closed(path, lambda: path.unlink(missing_ok=True))


def _once_closed(path: Path, change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while any program has it open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    raise PermissionError(f"{path} is open in another program, or is read-only")


def delete_if_empty(folder: Path) -> None:
    if not folder.is_symlink():
        with suppress(OSError):
            folder.rmdir()


def is_plain_file(folder: Path, name: str) -> bool:
    """Whether folder/name is a file that no link leads to. We make no links, so a link is a user's."""
    return (folder / name).is_file() and not any(path.is_symlink() for path in _steps(folder, name))


def check_free(folder: Path, names: Iterable[str], is_ours: Callable[[str], bool]) -> None:
    """Raises InputError if writing these files would overwrite something that is not ours."""
    for name in sorted(names):
        *parents, file = _steps(folder, name)
        taken = [path for path in parents if path.is_symlink() or (path.exists() and not path.is_dir())]
        if taken or (os.path.lexists(file) and not is_ours(name)):
            raise InputError(
                f"{[*taken, file][0]} is in the way of a file that sweep must write, and is not as sweep "
                "left it; move or rename it, and try again"
            )


def _steps(folder: Path, name: str) -> list[Path]:
    parts = name.split("/")
    return [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
