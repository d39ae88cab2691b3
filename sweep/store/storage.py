"""Where files are kept. A storage is put, get, list, delete and compare-and-swap, and it hands out no paths.

A file's name is relative to the storage, with forward slashes, as in "store/format.json".
"""

import errno
import hashlib
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeVar

import pyarrow as pa

from cct.errors import InputError

if TYPE_CHECKING:
    import pyarrow.dataset as ds

LOCK, DRAFTS = "store/lock", "store/tmp"
DRAFT = f"{DRAFTS}/[0-9a-f]{{32}}"  # the pattern of `draft_name`
CHECKSUM_DIGITS = 32
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ADDRESS = re.compile(r"(s3|gs|az):[/\\]{1,2}(.*)", re.DOTALL)  # a Path has lost one of the two slashes

Item = TypeVar("Item")
Result = TypeVar("Result")


class Address(str):
    """A place on an object store, such as s3://bucket/prefix. `/` joins a name to it, as to a path."""

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """None for text that is no such address. A message never repeats it, as it could hold a secret."""
        if not (match := _ADDRESS.fullmatch(text)):
            return None
        bucket, *parts = match[2].replace("\\", "/").removesuffix("/").split("/")
        is_plain = all(part.strip(".") and not re.search(r"[\x00-\x1f?#%]", part) for part in parts)
        if not (is_plain and re.fullmatch(r"[a-z0-9][\w.-]*", bucket, re.ASCII)):
            raise InputError(
                f"write an address as {match[1]}://bucket/prefix, with no ?, # or %, and no empty part. "
                "Credentials go in the environment"
            )
        return cls("/".join([f"{match[1]}:/", bucket, *parts]))

    def __truediv__(self, name: str) -> "Address":
        return Address(f"{self}/{name}") if name else self


Location = Path | Address


def draft_name() -> str:
    """A new name for a file that is on its way into the store or the tables. The writer clears them away."""
    return f"{DRAFTS}/{uuid.uuid4().hex}"


def checksum(data: bytes) -> str:
    """The first hex digits of the SHA-256, by which a damaged or edited file is known."""
    return hashlib.sha256(data).hexdigest()[:CHECKSUM_DIGITS]


class Entry(NamedTuple):
    """A file, as a listing gives it."""

    name: str
    size: int
    stamp: str  # it changes whenever the file does
    is_linked: bool = False  # it is a symbolic link, or one leads to it; we make none, so that is a user's


class Storage(ABC):
    """Named files, among which a user's own may stand."""

    location: Location  # by which another process can open it
    can_decay = True  # whether a file can change and keep its stamp
    swaps_at_once = True  # whether no other writer can come between a swap's look at a file and its write
    at_once = 1  # how many requests are best made together
    guard: Callable[[], None] = staticmethod(lambda: None)  # called before each change; it can forbid that

    @abstractmethod
    def get(self, name: str) -> pa.NativeFile:
        """Opens a file, of which any part can then be read. Raises FileNotFoundError if there is none."""

    @abstractmethod
    def put(self, name: str | Callable[[], str]) -> AbstractContextManager[BinaryIO]:
        """Opens a file to write. It appears whole when the block ends, or not at all if that raises.

        A file of the store that is named after its content has a function for its name.
        """

    @abstractmethod
    def list(self, prefix: str = "") -> Iterator[Entry]:
        """The files under a prefix, in no order."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Deletes a file, if it is there."""

    @abstractmethod
    def swap(self, name: str, old: bytes | None, new: bytes | None) -> bool:
        """Writes a file only if it still holds `old`, and returns whether it did. None stands for no file."""

    @abstractmethod
    def entry(self, name: str) -> Entry | None:
        """The listing of one file."""

    @abstractmethod
    def link(self, name: str, link: str) -> None:
        """Gives a file a second name, without its bytes passing through this process where that can be."""

    @abstractmethod
    def obstacle(self, name: str) -> str | None:
        """The name of whatever is at this name, or blocks the way to it."""

    @abstractmethod
    def check_reachable(self) -> None:
        """Raises InputError if no file could be kept here."""

    @abstractmethod
    def dataset(self, files: Sequence[Entry], schema: pa.Schema | None = None) -> "ds.Dataset":
        """These Parquet files as one table, which is not yet read."""

    @contextmanager
    def lock(self) -> Iterator[bool]:
        """Takes the system's lock, and says whether there is one. Raises InputError if a writer has it."""
        yield False

    def is_locked(self) -> bool | None:
        """Whether a writer has the system's lock; None where there is none."""
        return None

    def clear_drafts(self) -> None:
        """Deletes all that `draft_name` has named."""
        drafts = (entry.name for entry in self.list(DRAFTS))
        self.each(self.delete, [name for name in drafts if re.fullmatch(DRAFT, name)])

    def address(self, name: str = "") -> str:
        """How a message names a file, or the storage itself."""
        return str(self.location / name)

    def each(self, request: Callable[[Item], Result], items: Sequence[Item]) -> Sequence[Result]:
        """Makes a request for each item, side by side where that is quicker."""
        if self.at_once == 1 or len(items) < 2:
            return [request(item) for item in items]
        threads = ThreadPoolExecutor(self.at_once)
        try:
            return [*threads.map(request, items)]
        finally:
            threads.shutdown(cancel_futures=True)

    def has_plain(self, name: str) -> bool:
        """Whether there is such a file, and no link leads to it."""
        return (entry := self.entry(name)) is not None and not entry.is_linked

    def read(self, name: str) -> bytes | None:
        """A file's content, or None where there is no file."""
        with suppress(FileNotFoundError), self.get(name) as file:
            return bytes(file.read())
        return None

    def checksum(self, name: str) -> str | None:
        """The `checksum` of a file's content, or None where there is no file."""
        with suppress(FileNotFoundError), self.get(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:CHECKSUM_DIGITS]
        return None

    def write(self, files: Mapping[str, bytes]) -> None:
        """Puts files in this order. None appears unless there was room for them all."""
        with ExitStack() as drafts:
            for name in reversed(list(files)):
                with drafts.enter_context(self.put(name)) as file:
                    file.write(files[name])

    def copy(self, name: str, copy: str) -> None:
        """Puts a file under a second name."""
        with self.put(copy) as target, self.get(name) as source:
            shutil.copyfileobj(source, target)

    def check_folders(self, folders: Iterable[str]) -> None:  # noqa: B027
        """Raises InputError if no file can be put in one of these."""

    def check_free(self, names: Iterable[str], is_ours: Callable[[str], bool]) -> None:
        """Raises InputError if writing these files would overwrite something that is not ours."""
        for name in sorted(names):
            if (obstacle := self.obstacle(name)) and not (obstacle == name and is_ours(name)):
                raise self._in_the_way(obstacle)

    def _in_the_way(self, name: str) -> InputError:
        return InputError(
            f"{self.address(name)} is in the way of a file that sweep must write, and is not as sweep "
            "left it; move or rename it, and try again"
        )
