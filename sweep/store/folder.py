"""A results folder: its marker, its lock and its atomic writes."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cct.errors import InputError, unknown

FORMAT = 1
_LEFT_BY_SYSTEMS = {".DS_Store", "lost+found"}


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def is_intact(path: Path) -> bool:
    """Whether a file named after its checksum is there, and still has it."""
    try:
        return file_checksum(path) == path.stem[-32:]
    except FileNotFoundError:
        return False


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two paths in one step, and says whether this system could."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return bool(libc.renameat2(here, bytes(one), here, bytes(other), exchange) == 0)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "store"
        self.staging = self.root / "tmp"
        self._marker = self.root / "format.json"

    @classmethod
    def existing(cls, folder: Path) -> "Store":
        store = cls(folder)
        if not store.exists():
            nearby = [*folder.glob("*/store/format.json"), *folder.parent.glob("*/store/format.json")]
            nearby += Path("results").glob("*/store/format.json")
            raise unknown("results folder", folder, sorted({str(marker.parents[1]) for marker in nearby}))
        return store

    def exists(self) -> bool:
        """Raises InputError for a store that this release cannot read."""
        if not self._marker.is_file():
            return False
        try:
            version = int(json.loads(self._marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._marker} is damaged or is not ours; choose another folder") from None
        if version > FORMAT:
            raise InputError(
                f"{self.folder} has store format {version}, and this release reads up to {FORMAT}; "
                "upgrade cct-sweep, or choose another folder"
            )
        return True

    def check_usable(self) -> None:
        """Raises InputError unless the folder is a store, is empty or does not exist."""
        if self.exists() or not self.folder.exists():
            return
        if not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; give --out a new or empty folder")
        found = {path.name for path in self.folder.iterdir()} - _LEFT_BY_SYSTEMS
        # A run that was killed before it wrote the marker leaves just this.
        unborn = {self.root / "lock", self.root / "format.json.new"}
        if found and not (found == {"store"} and self.root.is_dir() and set(self.root.iterdir()) <= unborn):
            raise InputError(f"{self.folder} is not empty and is no results folder; give --out another")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Creates the store if need be, and holds its lock."""
        self.check_usable()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.root / "lock", timeout=0.2).acquire()  # outlasts a reader's look at the lock
        except Timeout:
            raise InputError(
                f"another run is writing to {self.folder}; wait, or give --out another"
            ) from None
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}; give --out another") from None
        with lock:
            if not self.exists():
                draft = self.root / "format.json.new"
                with draft.open("w") as file:
                    print(json.dumps({"format": FORMAT}), file=file, flush=True)
                    os.fsync(file.fileno())  # the one file that a run cannot redo after a power cut
                draft.replace(self._marker)
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.staging, ignore_errors=True)

    def is_being_written(self) -> bool:
        try:
            with FileLock(self.root / "lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    def staged(self) -> Path:
        return self.staging / uuid.uuid4().hex

    def write(self, path: Path, data: bytes) -> None:
        draft = self.staged()
        draft.write_bytes(data)
        path.parent.mkdir(exist_ok=True)
        draft.replace(path)

    def replace_folder(self, path: Path, draft: Path) -> None:
        """Without a draft, `path` just goes. On Linux's local disks a replaced folder is never absent."""
        if _exchange(draft, path):
            return
        if os.path.lexists(path):
            path.rename(self.staged())
        if draft.exists():
            draft.rename(path)

    def write_json(self, path: Path, content: Any) -> None:
        self.write(path, (json.dumps(content, indent=1, default=str) + "\n").encode())

    def file(self, kind: str, name: str) -> Path:
        """`kind` is inputs, calibrations, tallies or rows."""
        return self.root / kind / f"{name}.parquet"

    def files(self, kind: str) -> list[Path]:
        return sorted((self.root / kind).glob("*.parquet"))
