"""The store of a results folder: its marker, and the files that are named after their checksums."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from cct.errors import InputError, unknown
from sweep.store.encoding import StoredFile, read_table
from sweep.store.folder import Folder
from sweep.store.lease import LEASE, Lease
from sweep.store.storage import (
    CHECKSUM_DIGITS,
    DRAFT,
    LOCK,
    NO_ROOM,
    Address,
    Entry,
    Location,
    Storage,
    checksum,
)

FORMAT = 2
MARKER = "store/format.json"
_LEFT_BY_SYSTEMS = {".ds_store", "lost+found", "desktop.ini", "thumbs.db"}
# By a run that was killed as it began.
_LEFT_BEFORE_THE_MARKER = re.compile(f"{LOCK}|{LEASE}|{DRAFT}|{MARKER}.new")
# By the kind of file: what stands before the checksum in its name.
KINDS = {
    "tallies": "",
    "rows": "",
    "calibrations": "[0-9a-f]{16}-[0-9]+-",
    "scores": "[0-9a-f]{16}-",
    "inputs": "",
}


class Store:
    """The part of a results folder that holds finished work. All its files go through `storage`."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder  # as the user gave it, for messages and answers
        self.storage = storage_at(folder)
        self.holder: str | None = None  # of its lease, while this one writes

    @classmethod
    def existing(cls, folder: Location) -> "Store":
        """Opens a store, or raises InputError with the names of any nearby."""
        store = cls(folder)
        if isinstance(folder, Address):
            store.storage.check_reachable()
        if not store.exists():
            if isinstance(folder, Address):
                raise InputError(f"{folder} holds no results; check its prefix")
            places = folder, folder.parent, Path("results")
            nearby = {str(marker.parents[1]) for place in places for marker in place.glob(f"*/{MARKER}")}
            raise unknown("results folder", folder, sorted(nearby))
        return store

    def exists(self) -> bool:
        """Whether the folder holds a store. Raises InputError for one that this release cannot read."""
        marker = self.storage.read(MARKER)
        if (version := _format_in(marker)) is None:
            # Without its marker, a store is still known by its files, which are named after their checksums.
            if any(self.is_intact(kind, name) for kind in ("inputs", "tallies") for name in self.files(kind)):
                return True
            if marker is not None:
                raise InputError(
                    f"{self.storage.address(MARKER)} is damaged or is not ours; choose another folder"
                )
            return False
        if version > FORMAT:
            raise InputError(
                f"{self.folder} has store format {version}, and this release reads up to {FORMAT}; "
                "upgrade cct-sweep, or choose another folder"
            )
        return True

    def check_usable(self) -> None:
        """Raises InputError unless the folder is a store, is empty or does not exist."""
        self.storage.check_reachable()
        if not self.exists() and any(map(_is_content, self.storage.list())):
            raise InputError(f"{self.folder} is not empty and is no results folder; give --out another")

    @contextmanager
    def writing(self, say: Callable[[str], None] = lambda text: None) -> Iterator[None]:
        """Creates the store if need be, and keeps other writers out. If one takes over, all writes raise."""
        self.check_usable()
        with self.storage.lock() as has_lock, ExitStack() as ending:
            lease = Lease(storage_at(self.folder))
            try:
                lease.take(has_lock=has_lock, say=say)
            except OSError as error:
                if error.errno not in NO_ROOM:
                    raise InputError(f"cannot write to {self.folder}: {error.strerror or error}") from None
                if not has_lock:  # with it, `prune` can still make room
                    raise
            else:
                ending.callback(self._stop_writing, lease)
                self.holder, self.storage.guard = lease.holder, lease.check
                self.storage.clear_drafts()
                lease.keep()
            if _format_in(self.storage.read(MARKER)) is None:
                self.mark_format()
            yield

    def _stop_writing(self, lease: Lease) -> None:
        with suppress(OSError, InputError):  # the next run clears the drafts, once the lease has run out
            lease.stop_renewing()
            self.storage.check_reachable()  # which fails in seconds, where the rest would retry for minutes
            self.storage.clear_drafts()
            lease.release()
        self.holder = None
        del self.storage.guard

    def mark_format(self) -> None:
        """Call it before today's files are written, so that an earlier release does not misread them."""
        if _format_in(marker := self.storage.read(MARKER)) != FORMAT:
            self.swap(MARKER, marker, f"{json.dumps({'format': FORMAT})}\n".encode())

    def swap(self, name: str, old: bytes | None, new: bytes) -> None:
        """Replaces a file that says what the folder holds, unless another writer has changed it."""
        if not self.storage.swap(name, old, new):
            raise OSError(f"{self.storage.address(name)} was changed by something else during this run")

    def add(self, file: StoredFile) -> None:
        """Stores a file under its kind."""
        self.storage.write({file_name(file.kind, file.name): file.data})

    def files(self, kind: str) -> dict[str, Entry]:
        """The files of one of KINDS, by name. One with a name that we would not give is a user's."""
        pattern = re.compile(rf"store/{kind}/({KINDS[kind]}[0-9a-f]{{{CHECKSUM_DIGITS}}})\.parquet")
        entries = sorted(self.storage.list(f"store/{kind}"))
        return {match[1]: entry for entry in entries if (match := pattern.fullmatch(entry.name))}

    def is_intact(self, kind: str, name: str) -> bool:
        """Whether a file is there, and still has the checksum in its name."""
        return self.storage.checksum(file_name(kind, name)) == name[-CHECKSUM_DIGITS:]

    def get(self, kind: str, name: str) -> pa.NativeFile:
        """Opens a file. Close it soon, as Windows cannot delete an open one."""
        return self.storage.get(file_name(kind, name))

    def table(self, kind: str, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Reads a file. Raises InputError if it is damaged or missing."""
        return self.checked_table(file_name(kind, name), name[-CHECKSUM_DIGITS:], columns)

    def checked_table(self, name: str, expected: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Reads the file of this full name. Raises InputError unless it has that checksum."""
        if (data := self.storage.read(name)) is None or checksum(data) != expected:
            raise self.damaged(name)
        return read_table(pa.BufferReader(data), columns)

    def damaged(self, name: str) -> InputError:
        """The error for a file without which the results cannot be read."""
        return InputError(
            f"{self.storage.address(name)} is damaged or missing; run the study again, which reuses the "
            "finished work"
        )


def storage_at(location: Location) -> Storage:
    """The storage at a path or an address."""
    if isinstance(location, Path):
        return Folder(location)
    from sweep.store.bucket import Bucket  # only those who use it pay for its import

    return Bucket(location)


def file_name(kind: str, name: str) -> str:
    """The full name of a file of one of KINDS."""
    return f"store/{kind}/{name}.parquet"


def _format_in(marker: bytes | None) -> int | None:
    with suppress(ValueError, KeyError, TypeError):
        return int(json.loads(marker or b"")["format"])
    return None


def _is_content(entry: Entry) -> bool:
    is_left_by_system = not _LEFT_BY_SYSTEMS.isdisjoint(entry.name.lower().split("/"))
    return not (is_left_by_system or _LEFT_BEFORE_THE_MARKER.fullmatch(entry.name))
