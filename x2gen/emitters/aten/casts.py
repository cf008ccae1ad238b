"""Casts and copies. `astype`, like `to`, returns its input if that has the dtype."""

from __future__ import annotations

from x2gen.emitters.aten.operands import as_floating, converted, dtype_like
from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import Arg, Expr, choose, dtype_of, is_constant, ops
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, emit, pure
from x2gen.emitters.rules import dtype, rank, sizes
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.emitters.rules.results import (
    FLOATING,
    LIKE_INPUT,
    LIKE_INPUT_OR_ASKED,
    Result,
)
from x2gen.ir.dtypes import BY_CODE
from x2gen.ir.graph import Layer, Operand, const

_PRESERVE_FORMAT = 1


def _copy_as(x: Arg, dtype: Arg = None) -> Expr:
    changes = isinstance(dtype, str) and dtype_of(x) not in (None, dtype)
    return converted(x, dtype) if changes else converted(x, dtype).clone()


def _unchanged(layer: Layer) -> Operand | None:
    x, named = layer.args[0], layer.named
    if layer.attrs.get("copy", "copy" in named) is not False:
        return None
    if layer.attrs.get("memory_format") and layer.must_alias:
        return None
    other = named.get("other")
    asks_nothing = other is None and named.get("dtype", const(None)) == const(None)
    has_it = other is x or x.facts.has_dtype_of(layer.output.facts)
    return x if asks_nothing or has_it else None


_cast = pure.of(
    result=Result(dtype.converted, rank.kept),
    tags=Tag.CASTS | Tag.MAY_BE_NO_STEP,
    rewrite=_unchanged,
)


@_cast.emit("to", aliases=True)
@_cast.emit("type_as", aliases=True, effects=MAY_RETURN_INPUT)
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


emit(
    "x2gen::floating",
    lambda x: as_floating(x),
    aliases=True,
    result=FLOATING,
    effects=MAY_RETURN_INPUT,
)


def _legacy_cast(name: str, wanted: str) -> None:
    emit(
        f"_cast_{name}",
        lambda x: converted(x, wanted),
        aliases=True,
        result=Result(dtype.fixed(wanted), rank.kept),
        effects=MAY_RETURN_INPUT,
    )


for _code, _name in enumerate("Byte Char Short Int Long Half Float Double".split()):
    _legacy_cast(_name, BY_CODE[_code])
pure.emit("_to_copy clone lift_fresh_copy _lazy_clone", _copy_as, tags=Tag.MOVES)
declare("clone", outcome="copied")
declare("lift_fresh_copy", tags=Tag.COPIES_LITERAL)
declare("_to_copy to_dense", result=LIKE_INPUT_OR_ASKED)
declare("lift_fresh_copy _lazy_clone copy", result=LIKE_INPUT)
declare("clone", result=LIKE_INPUT, quantised=OnQuantised.MOVES)
pure.emit("detach_copy", lambda x: x.detach().clone(), result=LIKE_INPUT)
pure.emit(
    "detach",
    lambda x: x.detach(),
    aliases=True,
    result=LIKE_INPUT,
    quantised=OnQuantised.MOVES,
)
emit(
    "prim::data",
    lambda x: x.detach(),
    aliases=True,
    effects=MAY_RETURN_INPUT,
    result=LIKE_INPUT,
)
pure.emit(
    "cpu cuda pin_memory lift lift_fresh",
    lambda x: x,
    aliases=True,
    result=LIKE_INPUT,
    tags=Tag.MAY_BE_NO_STEP,
)
# Of a dense tensor. For a sparse one, it has become `sparse::to_dense`.
emit("to_dense", lambda x: x, aliases=True, effects=MAY_RETURN_INPUT)
pure.emit("copy", lambda x, src: ops.filled_with(x, src), tags=Tag.STORES | Tag.MOVES)
pure.emit(
    "fill.Tensor",
    lambda x, value: ops.filled_with(x, value),
    result=LIKE_INPUT,
    tags=Tag.STORES,
    filler="value",
)

# As a value, a dtype is TorchScript's number for it.
pure.emit("result_type", lambda args: ops.dtype_code(ops.result_dtype(*args)))
pure.helper("promote_types can_cast", plain=True)
declare("detach prim::data", tags=Tag.DETACHES)
declare(
    """to type_as _to_copy clone lift_fresh_copy detach prim::data cpu _cast_Float
    x2gen::floating""",
    sizes=sizes.copied,
)
declare("copy", sizes=sizes.elementwise)
