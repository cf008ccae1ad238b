"""Casts and copies. `astype`, like `to`, returns its input if that has the dtype."""

from __future__ import annotations

from x2gen.emitters.aten.operands import converted, dtype_like
from x2gen.emitters.expression import (
    Arg,
    Expr,
    choose,
    dtype_of,
    is_constant,
    ops,
)
from x2gen.emitters.registry import Unsupported, emit, helper
from x2gen.ir.dtypes import BY_CODE
from x2gen.ir.graph import Layer, const

_PRESERVE_FORMAT = 1


def _copy_as(x: Arg, dtype: Arg = None) -> Expr:
    changes = isinstance(dtype, str) and dtype_of(x) not in (None, dtype)
    return converted(x, dtype) if changes else converted(x, dtype).clone()


@emit("to type_as", aliases=True)
def _to(
    layer: Layer, x: Arg, dtype: Arg = None, other: Arg = None, copy: Arg = False
) -> Expr:
    if other is not None:
        dtype = dtype_like(other)
    elif layer.schema.overload.startswith("prim_") and dtype is not None:
        dtype = BY_CODE[dtype] if is_constant(dtype) else ops.dtype_from_code(dtype)
    if not is_constant(copy):
        return choose(copy, _copy_as(x, dtype), converted(x, dtype))
    if copy:
        return _copy_as(x, dtype)
    layout = layer.named.get("memory_format", const(None))
    if layer.must_alias and layout not in (const(None), const(_PRESERVE_FORMAT)):
        raise Unsupported(
            "a write in place depends on whether a change of memory format copies"
        )
    return converted(x, dtype)


def _legacy_cast(name: str, dtype: str) -> None:
    emit(f"_cast_{name}", lambda x: converted(x, dtype), aliases=True)


for _code, _name in enumerate("Byte Char Short Int Long Half Float Double".split()):
    _legacy_cast(_name, BY_CODE[_code])
emit("_to_copy clone lift_fresh_copy _lazy_clone", _copy_as)
emit("detach_copy", lambda x: x.detach().clone())
emit("detach prim::data", lambda x: x.detach(), aliases=True)
emit("cpu cuda pin_memory lift lift_fresh", lambda x: x, aliases=True)
emit("to_dense", lambda x: x, aliases=True)  # no tensor is sparse
emit("copy", lambda x, src: ops.filled_with(x, src))
emit("fill.Tensor", lambda x, value: ops.filled_with(x, value))

# As a value, a dtype is TorchScript's number for it.
emit("result_type", lambda args: ops.dtype_code(ops.result_dtype(*args)))
helper("promote_types can_cast", plain=True)
