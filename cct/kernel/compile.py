"""How the loop is compiled."""

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock

from cct.build import compiled_folder

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Record = Any  # one element of a record array; its fields are declared in cct.layout

_njit: Any = numba.njit
# The loop allocates nothing, so it needs no reference counting, which would cost more than its arithmetic.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compiles a function into its caller."""
    return cast(Callable[Arguments, Returned], _njit(**_INLINED)(function))


def stage(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, for one that calls many others: compiling it alone first would take seconds."""
    return cast(Callable[Arguments, Returned], _njit(inline="always", **_OPTIONS)(function))


def fused_step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, with a multiplication and an addition as one instruction where the processor has it."""
    return cast(Callable[Arguments, Returned], _njit(fastmath={"contract"}, **_INLINED)(function))


def vector_step(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Like `step`, for finite sums whose order of addition the compiler may choose, so as to vectorise."""
    flags = {"reassoc", "contract", "nnan", "nsz"}
    return cast(Callable[Arguments, Returned], _njit(fastmath=flags, **_INLINED)(function))


def entry_point(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compiles once per machine where the user's cache folder can be written, and otherwise per process."""
    folder = compiled_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    cached = os.access(folder, os.W_OK)
    config: Any = numba.config
    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    compiled: Any = _njit(cache=cached, nogil=True, **_OPTIONS)(function)
    config.CACHE_DIR = usual

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Returned:
        # Numba's cache takes no lock of its own. Overflow is meant: it only warns with the JIT off.
        is_first = cached and not getattr(compiled, "signatures", True)
        with FileLock(folder / "lock") if is_first else nullcontext(), np.errstate(over="ignore"):
            return cast(Returned, compiled(*arguments, **named))

    return call
