"""Arithmetic on VECTOR floats at once.

Each function is defined twice: in NumPy, which says what it does and runs with the JIT off, and as the
vector instructions that the loop is compiled with. The compiler can vectorise plain loops itself, but on
rows this short its checks and remainders cost as much as the work.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from cct.arrays import CACHE_LINE, Floats, Ints
from cct.kernel.structs import INDEX_MASK, VECTOR

Function = TypeVar("Function", bound=Callable[..., Any])

_numba: Any = numba
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), VECTOR), ir.VectorType(ir.IntType(64), VECTOR)
_SINGLES = ir.VectorType(ir.FloatType(), VECTOR)
_VECTOR = type("Vector", (_numba.types.Type,), {})("vector")
_numba.extending.register_model(type(_VECTOR))(
    lambda manager, kind: _numba.extending.models.PrimitiveModel(manager, kind, _FLOATS)
)


def _compiled_as(returns: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """`emit` takes LLVM's builder and the arguments: arrays as addresses, and integers as 64 bits."""

    def register(function: Function) -> Function:
        _numba.extending.type_callable(function)(lambda _: _typer(function, returns))

        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, _numba.types.Array):
                    assert kind.is_c_contig
                    return context.make_array(kind)(context, builder, value).data
                is_integer = isinstance(kind, _numba.types.Integer)
                return context.cast(builder, value, kind, _numba.types.int64) if is_integer else value

            result = emit(builder, *map(plain, call.args, values))
            return context.get_dummy_value() if returns == _numba.types.none else result

        _numba.extending.lower_builtin(function, _numba.types.VarArg(_numba.types.Any))(lower)
        return function

    return register


def _typer(function: Callable[..., Any], returns: Any) -> Any:
    def typer(*_: Any) -> Any:
        return returns

    typer.pysig = signature(function)  # type: ignore[attr-defined]
    return typer


def _address(builder: Any, row: Any, at: Any, kind: Any = _FLOATS) -> Any:
    return builder.bitcast(builder.gep(row, [at]), kind.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))


def _lesser(builder: Any, new: Any, old: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", new, old), new, old)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combines the halves until one value is left, so the order is the same on every processor."""
    while (half := vector.type.count // 2) > 0:
        places = (
            ir.VectorType(ir.IntType(32), half)(list(range(start, start + half))) for start in (0, half)
        )
        vector = combine(*(builder.shuffle_vector(vector, vector, place) for place in places))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _tagged(builder: Any, values: Any, tags: Any, at: Any) -> Any:
    kept = builder.and_(builder.bitcast(values, _BITS), _BITS([~INDEX_MASK] * VECTOR))
    return builder.bitcast(
        builder.or_(kept, builder.load(_address(builder, tags, at, _BITS), align=8)), _FLOATS
    )


def _add_as_integers(builder: Any, sums: Any, at: Any, values: Any) -> None:
    address = _address(builder, sums, at, _BITS)
    builder.store(
        builder.add(builder.load(address, align=8), builder.fptosi(values, _BITS)), address, align=8
    )


def _prefetch(builder: Any, row: Any, at: Any, floats: int = VECTOR) -> None:
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    intrinsic = _numba.core.cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, floats, CACHE_LINE // 8):
        address = builder.bitcast(builder.gep(row, [builder.add(at, at.type(line))]), pointer)
        # To read, into the nearest cache, as data.
        builder.call(intrinsic, [address, flag(0), flag(3), flag(1)])


@_compiled_as(_numba.types.none, _prefetch)
def prefetch(row: Floats, at: int) -> None:
    """Starts to fetch what a later `load` will read. It changes no result."""


@_compiled_as(_numba.types.none, lambda builder, values, at: _prefetch(builder, values, at, 1))
def prefetch_one(values: NDArray[Any], at: int | np.uint64) -> None:
    """Starts to fetch one value of any type. It changes no result."""


@_compiled_as(_VECTOR, lambda builder, row, at: builder.load(_address(builder, row, at), align=8))
def load(row: Floats, at: int) -> Floats:
    """Returns the VECTOR floats of a row that start at `at`. The compiled form checks no bounds."""
    return row[at : at + VECTOR].copy()


@_compiled_as(
    _VECTOR,
    lambda builder, row, at: builder.fpext(
        builder.load(_address(builder, row, at, _SINGLES), align=4), _FLOATS
    ),
)
def load_singles(row: Floats, at: int) -> Floats:
    """Loads a vector from a table in single precision, and widens it to double."""
    return row[at : at + VECTOR].astype(np.float64)


@_compiled_as(
    _numba.types.none, lambda builder, row, at, new: builder.store(new, _address(builder, row, at), align=8)
)
def store(row: Floats, at: int, values: Floats) -> None:
    """Writes a vector into a row, from `at` on. The compiled form checks no bounds."""
    row[at : at + VECTOR] = values


@_compiled_as(_numba.types.none, _add_as_integers)
def add_as_integers(sums: Ints, at: int, values: Floats) -> None:
    """Adds a vector of whole numbers to a row of int64, from `at` on. The compiled form checks no bounds."""
    sums[at : at + VECTOR] += values.astype(np.int64)


@_compiled_as(_VECTOR, _splat)
def filled(value: float) -> Floats:
    """Returns a vector with `value` in every place."""
    return np.full(VECTOR, value)


@_compiled_as(_VECTOR, lambda builder, left, right: builder.fadd(left, right, flags=["contract"]))
def plus(left: Floats, right: Floats) -> Floats:
    """Adds two vectors place by place. Compiled, it may fuse with a `times` and so round once."""
    return left + right


@_compiled_as(_VECTOR, lambda builder, left, right: builder.fmul(left, right, flags=["contract"]))
def times(left: Floats, right: Floats) -> Floats:
    """Multiplies two vectors place by place."""
    return left * right


@_compiled_as(_VECTOR, _lesser)
def lesser(new: Floats, old: Floats) -> Floats:
    """Returns the minimum of two vectors, place by place. A NaN in `new` is passed over."""
    return np.where(new < old, new, old)


@_compiled_as(_VECTOR, _tagged)
def tagged(values: Floats, tags: Ints, at: int) -> Floats:
    """Returns the values with tags in place of their lowest bits, so a minimum tells where it came from."""
    return (values.view(np.int64) & ~INDEX_MASK | tags[at : at + VECTOR]).view(np.float64)


@_compiled_as(_numba.types.float64, lambda builder, values: _fold(builder, values, builder.fadd))
def total(values: Floats) -> float:
    """Returns the sum of a vector's values. Compiled, it adds in the same order on every processor."""
    return float(values.sum())


@_compiled_as(
    _numba.types.float64, lambda builder, values: _fold(builder, values, lambda *two: _lesser(builder, *two))
)
def least(values: Floats) -> float:
    """Returns the smallest of a vector's values, none of which may be NaN."""
    return float(values.min())


@_compiled_as(_numba.types.uint64, lambda builder, bits: builder.cttz(bits, ir.IntType(1)(1)))
def lowest_bit(bits: np.uint64) -> np.uint64:
    """The place of the lowest bit that is set."""
    return np.uint64((int(bits) & -int(bits)).bit_length() - 1)
