"""Makes compiled code pass our named tuples by address, as C passes structs.

Numba would pass each field of each array within them as an argument of its own. The loop has about a thousand
of those, which take most of the time to compile, and are copied at every call.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from cct.kernel import structs
from cct.kernel.blueprint import structs as blueprint_structs
from cct.streams import digest

_extending: Any = numba.extending
_cgutils: Any = cgutils


class StructType(numba.types.Type):
    """Numba's type of a named tuple that is passed by address. Its fields cannot be assigned to."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{digest(str(fields))}")


@_extending.register_model(StructType)
class _Model(_extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: StructType) -> None:
        layout = [manager.lookup(field).get_value_type() for field in kind.fields.values()]
        self.layout = ir.LiteralStructType(layout)
        super().__init__(manager, kind, ir.IntType(8).as_pointer())


def _field_address(context: Any, builder: Any, kind: StructType, struct: Any, place: int) -> Any:
    layout = context.data_model_manager[kind].layout
    return _cgutils.gep_inbounds(builder, builder.bitcast(struct, layout.as_pointer()), 0, place)


@_extending.unbox(StructType)  # type: ignore[untyped-decorator]
def _from_python(kind: StructType, value: Any, call: Any) -> Any:
    """Lays the fields out on the stack of the call from Python."""
    model, is_error = call.context.data_model_manager[kind], _cgutils.false_bit
    struct = call.builder.bitcast(_cgutils.alloca_once(call.builder, model.layout), model.get_value_type())
    for place, field in enumerate(kind.fields.values()):
        native = call.unbox(field, call.pyapi.tuple_getitem(value, place))
        call.builder.store(native.value, _field_address(call.context, call.builder, kind, struct, place))
        is_error = call.builder.or_(is_error, native.is_error)
    return _extending.NativeValue(struct, is_error=is_error)


@_extending.infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:  # type: ignore[override]
        return kind.fields.get(name)


@_extending.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    return _load(builder, _field_address(context, builder, kind, struct, list(kind.fields).index(name)))


def _load(builder: Any, address: Any) -> Any:
    """Loads part by part, and tells the compiler that no store changes them, so that loops load them once."""
    kind = address.type.pointee
    if not isinstance(kind, ir.Aggregate):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    whole = kind(ir.Undefined)
    for place in range(len(kind)):
        part = _load(builder, _cgutils.gep_inbounds(builder, address, 0, place))
        whole = builder.insert_value(whole, part, place)
    return whole


def _type_of(value: Any, context: Any) -> StructType:
    fields = {name: _extending.typeof_impl(field, context) for name, field in value._asdict().items()}
    return StructType(type(value).__name__, fields)


for _declared in (*vars(structs).values(), *vars(blueprint_structs).values()):
    if isinstance(_declared, type) and issubclass(_declared, tuple):
        _extending.typeof_impl.register(_declared, _type_of)
