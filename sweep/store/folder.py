"""The storage that is a folder on a local or mounted disk."""

import errno
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
from filelock import BaseFileLock, FileLock, Timeout
from typing_extensions import override

from cct.errors import InputError
from sweep.store.storage import (
    DRAFT,
    DRAFTS,
    LOCK,
    NO_ROOM,
    Entry,
    Storage,
    checksum,
    draft_name,
)

if TYPE_CHECKING:
    import pyarrow.dataset as ds

PAUSES = (0.01, 0.05, 0.2, 0.75)  # seconds; enough for `sweep status` or a virus scanner to let go of a file
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class Folder(Storage):
    """A folder on a local or mounted disk. A file is written as a draft, and then renamed into place."""

    swaps_at_once = False

    def __init__(self, folder: Path) -> None:
        self._given = folder
        self.location = self._path = folder.absolute()  # pyarrow takes a relative path with a colon for a URI

    @override
    def get(self, name: str) -> pa.NativeFile:
        if not (path := self._path / name).is_file():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        return pa.OSFile(str(path))

    @override
    @contextmanager
    def put(self, name: str | Callable[[], str]) -> Iterator[BinaryIO]:
        if callable(name) or name.startswith("store/"):
            draft = self._path / draft_name()
        else:  # a draft that a killed command left is taken over by the next
            path = self._path / name
            draft = path.with_name(f".{checksum(os.fsencode(path.name))[:16]}.sweep-draft")
        with self._placing(draft, name), draft.open("wb") as file:
            yield file

    @contextmanager
    def _placing(self, draft: Path, name: str | Callable[[], str]) -> Iterator[None]:
        """Renames the draft that the block makes, or deletes it if that raises."""
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            yield
            self.guard()
            (path := self._path / (name() if callable(name) else name)).parent.mkdir(
                parents=True, exist_ok=True
            )
            _once_closed(path, lambda: draft.replace(path))
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise

    @override
    def link(self, name: str, link: str) -> None:
        source, path = f"{self._path}/{name}", f"{self._path}/{link}"
        if os.path.islink(source):  # noqa: PTH114
            source = os.path.realpath(source)
        self.guard()
        try:
            os.link(source, path)
        except OSError:  # its folder is missing, its name is taken, or this disk has no links
            with self._placing(draft := self._path / draft_name(), link):
                try:
                    os.link(source, draft)
                except OSError:
                    shutil.copyfile(source, draft)

    @override
    def list(self, prefix: str = "") -> Iterator[Entry]:
        return _walk(self._path / prefix, f"{prefix}/" if prefix else "", is_linked=self._is_linked(prefix))

    @override
    def entry(self, name: str) -> Entry | None:
        with suppress(OSError):
            if stat.S_ISREG((status := (self._path / name).stat()).st_mode):
                return _entry(name, status, is_linked=self._is_linked(name))
        return None

    @override
    def delete(self, name: str) -> None:
        """Also deletes the folders outside the store that this empties. It never follows a link."""
        if self._is_linked(name):
            return
        self.guard()
        *folders, path = (self._path / step for step in _steps(name))
        _once_closed(path, lambda: path.unlink(missing_ok=True))
        for folder in () if name.startswith("store/") else reversed(folders):
            with suppress(OSError):
                folder.rmdir()

    def _is_linked(self, name: str) -> bool:
        """The store as a whole can be moved to another disk and linked back, and is then still ours."""
        return any((self._path / step).is_symlink() for step in _steps(name) if step != "store")

    @override
    def swap(self, name: str, old: bytes | None, new: bytes | None) -> bool:
        if (self.read(name) or None) != (old or None):
            return False
        if new is None:
            self.delete(name)
            return True
        is_new = not (self._path / name).exists()
        with self.put(written := draft_name() if is_new else name) as file:
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        return self._create(written, name) if is_new else True

    def _create(self, draft: str, name: str) -> bool:
        """Of two nodes that link the same name together, one fails. A rename would let both through."""
        source, path = self._path / draft, self._path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, path)
        except (FileExistsError, FileNotFoundError):  # the winner may have cleared the drafts already
            return False
        except OSError:  # this disk has no links
            source.replace(path)
        finally:
            source.unlink(missing_ok=True)
        return True

    @override
    @contextmanager
    def lock(self) -> Iterator[bool]:
        with ExitStack() as held:
            try:
                (self._path / LOCK).parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(self._file_lock(timeout=0.2))  # outlasts a reader's look at the lock
                has_lock = True
            except Timeout:
                raise InputError(
                    f"another run is writing to {self._given}; wait, or give --out another"
                ) from None
            except NotImplementedError:
                has_lock = False
            except OSError as error:
                if error.errno in NO_ROOM:
                    raise
                if error.errno not in _NO_LOCKS:
                    raise self._unwritable(error) from None
                has_lock = False
            yield has_lock

    def _file_lock(self, timeout: float) -> BaseFileLock:
        # The fallback is a marker file, which a killed run would leave in the way of every other node.
        return FileLock(self._path / LOCK, timeout=timeout, fallback_to_soft=False)

    @override
    def clear_drafts(self) -> None:
        self.guard()
        found = (self._path / DRAFTS).glob("*")
        for path in [path for path in found if re.fullmatch(DRAFT, f"{DRAFTS}/{path.name}")]:
            with suppress(OSError):  # the next run tries again
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        with suppress(OSError):
            (self._path / DRAFTS).rmdir()

    @override
    def is_locked(self) -> bool | None:
        try:
            with self._file_lock(timeout=0):
                return False
        except Timeout:
            return True
        except (OSError, NotImplementedError):  # a read-only copy, or one on a disk without locks
            return None

    @override
    def check_reachable(self) -> None:
        try:
            mode = self._path.stat().st_mode
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not self._path.is_symlink():
                return
            raise self._unwritable(error) from None
        if not stat.S_ISDIR(mode):
            raise InputError(f"{self._given} is a file; give --out a new or empty folder")

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot write to {self._given}: {error.strerror}; give --out another")

    @override
    def dataset(self, files: Sequence[Entry], schema: pa.Schema | None = None) -> "ds.Dataset":
        import pyarrow.dataset as ds  # slow to import, and no worker needs it

        return ds.dataset([str(self._path / entry.name) for entry in files], schema=schema)

    @override
    def address(self, name: str = "") -> str:
        return str(self._given / name)

    @override
    def obstacle(self, name: str) -> str | None:
        return self._blocked(name.rpartition("/")[0]) or (
            name if os.path.lexists(self._path / name) else None
        )

    @override
    def check_folders(self, folders: Iterable[str]) -> None:
        if blocked := next(filter(None, map(self._blocked, sorted(folders))), None):
            raise self._in_the_way(blocked)

    def _blocked(self, folder: str) -> str | None:
        """The first link or file on the way into a folder."""
        paths = ((step, self._path / step) for step in _steps(folder))
        return next(
            (step for step, path in paths if path.is_symlink() or (path.exists() and not path.is_dir())), None
        )


def _steps(name: str) -> list[str]:
    """The folders on the way to a name, and then the name."""
    parts = name.split("/") if name else []
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def _walk(folder: Path | str, prefix: str, *, is_linked: bool) -> Iterator[Entry]:
    """A link to a folder is listed, and not followed."""
    try:
        with os.scandir(folder) as scan:
            found = list(scan)
    except OSError:
        return
    for path in found:
        if path.is_dir(follow_symlinks=False):
            yield from _walk(path.path, f"{prefix}{path.name}/", is_linked=is_linked)
            continue
        with suppress(OSError):
            # Windows gives a file's number only by its path, and links to one file are known by that.
            status = os.stat(path, follow_symlinks=path.is_file())  # noqa: PTH116
            yield _entry(prefix + path.name, status, is_linked=is_linked or path.is_symlink())


def _entry(name: str, status: os.stat_result, *, is_linked: bool) -> Entry:
    return Entry(
        name, status.st_size, f"{status.st_ino or name} {status.st_size} {status.st_mtime_ns}", is_linked
    )


def _once_closed(path: Path, change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while any program has it open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    raise PermissionError(f"{path} is open in another program, or is read-only")
