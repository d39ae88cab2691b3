"""How the loop is compiled, and how its machine code is kept on disk so that a machine compiles it once.

Numba is slow to import, so it is loaded only when a function is to be compiled. A driver never needs it.
"""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from cct.streams import digest

CACHE_VARIABLE = "CCT_SWEEP_CACHE"
COMPILED_SUFFIX = ".compiled"
SECONDS_TO_WAIT = 300  # for another process's compilation, which may have been suspended

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Record = Any  # one element of a record array; its fields are declared in cct.kernel.structs

# The loop allocates nothing, so it needs no reference counting, which would cost more than its arithmetic.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
_waits: list[float] = []


def compiling_seconds() -> float:
    """Returns how long this process has spent on compiling or loading machine code."""
    return sum(_waits)


@cache
def source_digest(package: Path) -> str:
    """Returns sixteen hex digits that change with any edit to a package's Python files."""
    sources = sorted(package.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


@cache
def compiled_folder() -> Path:
    """Returns the folder that holds the machine code of this copy of the package.

    It is keyed on the sources, because Numba's own check misses an edit to a callee in another file.
    """
    package = Path(__file__).parents[1]
    key = digest(source_digest(package), package, version("numba"), sys.version)
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("cct-sweep")) / key


def compiled_name(function: str, *, takes_none: bool) -> str:
    """Returns how the names of a function's files of machine code begin.

    A function whose last argument is None is compiled apart, without the code for that argument.
    """
    return f"{function}-{'lean' if takes_none else 'whole'}"


def is_compiled(function: str, *, takes_none: bool = False) -> bool:
    """Whether an undamaged file of the function's machine code is on disk, for any processor."""
    name = compiled_name(function, takes_none=takes_none)
    return any(map(read_compiled, compiled_folder().glob(f"{name}-*{COMPILED_SUFFIX}")))


def write_compiled(file: Path, code: bytes) -> None:
    """Writes the code under a line with its checksum, which also exposes a file that is half written."""
    file.write_bytes(_checksum(code) + b"\n" + code)


def read_compiled(file: Path) -> bytes | None:
    """The code in a file, or None if the file is missing, unreadable or damaged."""
    try:
        checksum, _, code = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    return code if checksum == _checksum(code) else None


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(code).hexdigest().encode()


class MachineCodeCache:
    """Takes the place of a Numba function's cache. `uncached` is a second copy of that function.

    Numba's own cache crashes on a damaged file, cannot be read from a read-only folder, and is slow to start.
    """

    def __init__(self, uncached: Any, folder: Path) -> None:
        self._uncached, self._folder = uncached, folder

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The code for these argument types on this processor, compiled now if there is no sound file."""
        from numba.core import compiler, types

        start = time.perf_counter()
        # Numba's own cache refreshes the context here, which slowly loads a library that we never call.
        key = digest(str(sig), target_context.codegen().magic_tuple())
        name = compiled_name(self._uncached.__name__, takes_none=sig[-1] == types.none)
        file = self._folder / f"{name}-{key}{COMPILED_SUFFIX}"
        if (code := read_compiled(file)) is None:
            with _one_at_a_time(file.with_suffix(".lock")):
                code = read_compiled(file) or self._compile(sig, file)
        result_type: Any = compiler.CompileResult
        result = result_type._rebuild(target_context, *pickle.loads(code))
        _waits.append(time.perf_counter() - start)
        return result

    def _compile(self, signature: Any, file: Path) -> bytes:
        from numba.core import serialize

        self._uncached.compile(signature)
        result = self._uncached.overloads[signature]
        assert not result.library.has_dynamic_globals, "an address in this process is no use to another"
        code: bytes = serialize.dumps(result._reduce())  # type: ignore[no-untyped-call]
        with suppress(OSError):  # the folder is read-only or full, so the next process compiles too
            write_compiled(file, code)
        return code


@contextmanager
def _one_at_a_time(lock: Path) -> Iterator[None]:
    """The lock only spares repeated work, so a process that cannot get it goes on without it."""
    with ExitStack() as stack:
        with suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=SECONDS_TO_WAIT, fallback_to_soft=False))
        yield


def _njit(*, is_entry: bool = False, **options: Any) -> Any:
    import numba

    from cct.kernel import addresses, pipeline  # noqa: F401

    if is_entry:
        return numba.njit(pipeline_class=pipeline.EntryCompiler, **options)
    jit = numba.njit(pipeline_class=pipeline.PartCompiler, **options)
    return lambda function: pipeline.once_for_all_constants(jit(function))


def step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compiles a function into its caller."""
    return cast(Callable[Arguments, Returned], _njit(**_INLINED)(function))


def routine(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compiles a large function once, for all its callers to call. A copy in each would take seconds."""
    options = _INLINED | {"forceinline": False}
    return cast(Callable[Arguments, Returned], _njit(**options)(function))


def view_step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, for a function that returns part of an array, which Numba allows only in this way."""
    return cast(Callable[Arguments, Returned], _njit(inline="always", **_INLINED)(function))


def fused_step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, with a multiplication and an addition as one instruction where the processor has it."""
    return cast(Callable[Arguments, Returned], _njit(fastmath={"contract"}, **_INLINED)(function))


def vector_step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, for finite sums whose order of addition the compiler may choose, so as to vectorise."""
    flags = {"reassoc", "contract", "nnan", "nsz"}
    return cast(Callable[Arguments, Returned], _njit(fastmath=flags, **_INLINED)(function))


def entry_point(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compiles a function that Python calls.

    That happens once per machine where the user's cache folder can be written, and otherwise per process.
    """
    jit = _njit(is_entry=True, nogil=True, **_OPTIONS)
    compiled = jit(function)
    compiled._cache = MachineCodeCache(jit(function), compiled_folder())

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Returned:
        with np.errstate(over="ignore"):  # overflow is meant: it only warns with the JIT off
            return cast(Returned, compiled(*arguments, **named))

    return call
