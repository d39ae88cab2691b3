"""Results on an object store: Amazon S3 or its like, Google Cloud Storage or Azure, through obstore.

Credentials come from each process's own environment. A server's answer can quote them, so no error of obstore
is ever shown: only its status and its code.
"""

import atexit
import hashlib
import io
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.parquet as pq
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import from_url
from typing_extensions import override

from cct.errors import InputError
from sweep.store.storage import CHECKSUM_DIGITS, Address, Entry, Result, Storage

if TYPE_CHECKING:
    import pyarrow.dataset as ds

SECONDS_TO_RETRY = 120.0  # through a passing error; below the five minutes for which a signature lasts
SECONDS_TO_REACH = 2.0  # for the first request, which tells whether there is anything to wait for
SECONDS_PER_REQUEST = 3600  # a large file can take long, on a slow line
SECONDS_OF_SILENCE, SECONDS_TO_ANSWER = 60, 10  # after which a request is given up; and the first one
LONGEST_PAUSE = 2.0  # seconds between tries
SECONDS_TO_LET_GO = 1.0  # that an exit waits for Arrow; a dataset that the user still holds takes all of it
SETTINGS = ("AWS_", "GOOGLE_", "AZURE_")  # how the names of their variables begin


class _Passing(OSError):
    """The server gave no answer, or one that says to try again."""


class Bucket(Storage):
    """The objects under one prefix of a bucket."""

    can_decay = False
    at_once = 32

    def __init__(self, address: Address) -> None:
        self.location = address

    @cached_property
    def _client(self) -> Any:
        return self._connect(SECONDS_TO_RETRY, SECONDS_OF_SILENCE)

    @cached_property
    def _hasty_client(self) -> Any:
        return self._connect(0, SECONDS_OF_SILENCE)

    def _connect(self, seconds: float, silence: float) -> Any:
        pauses: Any = {
            "init_backoff": timedelta(seconds=0.1),
            "max_backoff": timedelta(seconds=LONGEST_PAUSE),
            "base": 2,
        }
        return from_url(
            str(self.location),
            retry_config={
                "max_retries": 1000 if seconds else 0,
                "retry_timeout": timedelta(seconds=seconds),
                "backoff": pauses,
            },
            client_options={
                "timeout": timedelta(seconds=SECONDS_PER_REQUEST),
                "read_timeout": timedelta(seconds=silence),
                # Options that are given replace all those of the environment.
                "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
            },
        )

    @contextmanager
    def _asking(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.address(name)} is not there") from None
        except (BaseError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # of this machine, such as a full disk
                raise
            is_passing = re.search(r"status code: (?!5|408|429)|BadScheme", str(error)) is None
            raise (_Passing if is_passing else OSError)(
                f"{self.address(name)} cannot be used: {_cause(error)}"
            ) from None

    def _change(self, name: str, request: Callable[[Any], Result]) -> Result:
        """obstore's own retries could outlast the lease, so we make them, and guard each try."""
        end, pause = time.monotonic() + SECONDS_TO_RETRY, 0.1
        while True:
            self.guard()
            try:
                with self._asking(name):
                    return request(self._hasty_client)
            except _Passing:
                if time.monotonic() > end:
                    raise
            time.sleep(pause := min(2 * pause, LONGEST_PAUSE))

    @override
    def get(self, name: str) -> pa.NativeFile:
        if (entry := self.entry(name)) is None:
            raise FileNotFoundError(f"{self.address(name)} is not there")
        return self._ranges(entry)

    def _ranges(self, entry: Entry) -> pa.NativeFile:
        def read(start: int, stop: int) -> bytes:
            with self._asking(entry.name):
                return bytes(self._client.get_range(entry.name, start=start, end=stop))

        return ranged_file(read, entry.size)

    @override
    def read(self, name: str) -> bytes | None:
        return self._versioned(name)[0]

    def _versioned(self, name: str) -> tuple[bytes | None, Any]:
        """A file's content, and the mode of a put that replaces just that."""
        with suppress(FileNotFoundError), self._asking(name):
            found = self._client.get(name)
            version = {key: found.meta[key] for key in ("e_tag", "version") if found.meta[key]}
            return bytes(found.bytes()), version
        return None, "create"

    @override
    def checksum(self, name: str) -> str | None:
        with suppress(FileNotFoundError), self._asking(name):
            digest = hashlib.sha256()
            for piece in self._client.get(name).stream():
                digest.update(piece)
            return digest.hexdigest()[:CHECKSUM_DIGITS]
        return None

    @override
    @contextmanager
    def put(self, name: str | Callable[[], str]) -> Iterator[BinaryIO]:
        with tempfile.SpooledTemporaryFile(max_size=2**25) as draft:
            yield cast(BinaryIO, _Unclosed(draft))
            final = name() if callable(name) else name

            def upload(client: Any) -> None:
                draft.seek(0)
                client.put(final, draft)

            self._change(final, upload)

    @override
    def list(self, prefix: str = "") -> Iterator[Entry]:
        with self._asking(prefix):
            for page in self._client.list(prefix or None, chunk_size=1000):
                yield from map(_entry, page)

    @override
    def entry(self, name: str) -> Entry | None:
        with suppress(FileNotFoundError), self._asking(name):
            return _entry(self._client.head(name))
        return None

    @override
    def obstacle(self, name: str) -> str | None:
        return name if self.entry(name) or next(self.list(name), None) else None

    @override
    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._change(name, lambda client: client.delete(name))

    @override
    def link(self, name: str, link: str) -> None:
        self._change(link, lambda client: client.copy(name, link))

    @override
    def swap(self, name: str, old: bytes | None, new: bytes | None) -> bool:
        """An empty file stands for none, since MinIO would let a put replace a version that was deleted."""
        found, mode = self._versioned(name)
        if (found or None) != (old or None):
            return False

        def put(client: Any) -> bool:
            with suppress(AlreadyExistsError, PreconditionError):
                client.put(name, new or b"", mode=mode, use_multipart=False)
                return True
            return False

        # A try whose answer was lost may have been the one that changed it.
        return self._change(name, put) or (self.read(name) or None) == new

    @override
    def check_reachable(self) -> None:
        try:
            _check_environment()
            next(iter(self._connect(SECONDS_TO_REACH, SECONDS_TO_ANSWER).list("store", chunk_size=1)), None)
        except (BaseError, OSError) as error:
            raise InputError(
                f"{self.location} cannot be used: {_cause(error)}. Check the bucket's name, and the "
                "credentials, region and endpoint in this machine's environment"
            ) from None

    @override
    def dataset(self, files: Sequence[Entry], schema: pa.Schema | None = None) -> "ds.Dataset":
        import pyarrow.dataset as ds  # slow to import, and no worker needs it

        parquet = ds.ParquetFileFormat()
        fragments = [parquet.make_fragment(self._ranges(entry)) for entry in files]
        return ds.FileSystemDataset(fragments, schema or pq.read_schema(self._ranges(files[0])), parquet)


def ranged_file(read: Callable[[int, int], bytes], size: int) -> pa.NativeFile:
    """An object as a file to read, with a request for each part that is asked for."""
    return pa.PythonFile(_lend(_Ranges(read, size)), "r")


_lent = WeakValueDictionary[int, Any]()


def _lend(thing: Result) -> Result:
    _lent[id(thing)] = thing
    return thing


@atexit.register
def _wait_for_arrow() -> None:
    """Arrow's threads let go of a file and its parts after a read returns. During an exit, that crashes."""
    end = time.monotonic() + SECONDS_TO_LET_GO
    while _lent and time.monotonic() < end:
        time.sleep(0.001)


class _Ranges(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._place = read, size, 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    @override
    def read(self, size: int = -1) -> bytes:
        start = self._place
        self._place = self._size if size < 0 else min(start + size, self._size)
        return self._read(start, self._place) if start < self._place else b""

    def read_buffer(self, size: int = -1) -> memoryview:
        """Arrow prefers this to `read`. A view, unlike bytes, shows when Arrow has let go of it."""
        return _lend(memoryview(self.read(size)))


class _Unclosed(io.RawIOBase):
    """Lets a writer close its file, which must still be uploaded."""

    def __init__(self, file: Any) -> None:
        self._file = file

    @override
    def write(self, data: Any) -> int:
        return int(self._file.write(data))


def _check_environment() -> None:
    """obstore panics at these slips."""
    for name, value in os.environ.items():
        if not name.startswith(SETTINGS) or value.startswith("{"):  # Google's key can be a JSON text
            continue
        if re.search(r"[\x00-\x1f]", value):
            raise InputError(f"{name} holds a line break or another control character; take it out")
        if "ENDPOINT" in name and not re.fullmatch(r"https?://[!-~]+", value):
            raise InputError(f"{name} must be an address that starts with https:// or http://")


def _entry(listed: Any) -> Entry:
    return Entry(listed["path"], listed["size"], f"{listed['path']} {listed['size']} {listed['e_tag']}")


def _cause(error: Exception) -> str:
    text = str(error)
    if "without LOCATION" in text:
        return "the bucket is in another region"
    if status := re.search(r"status code: (\d{3} [A-Za-z ]+)", text):
        code = re.search(r"<Code>([A-Za-z]+)</Code>", text)
        return f"the server answered {status[1].strip()}" + (f" ({code[1]})" if code else "")
    if "BadScheme" in text:
        return "its endpoint is plain HTTP, which needs AWS_ALLOW_HTTP=true"
    if "Error performing" in text or "HTTP error" in text:
        return "no answer came from the server, or from the service that gives credentials"
    return "its settings are incomplete"
