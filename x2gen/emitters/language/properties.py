"""What a tensor tells about itself, and tensors as Python values."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    compare,
    dtype_of,
    math,
    name,
    ops,
    paddle,
    rank_of,
)
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import demands, dtype, rank, sizes
from x2gen.emitters.rules.results import Result
from x2gen.emitters.rules.sizing import Dims, Numeral, Sizes, Sizing
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, Operand, const, constant_weight, uses_of
from x2gen.ir.types import DTYPE


def _settled(answer: Callable[[Any], Any]) -> Callable[[Layer], Operand | None]:
    """Where facts answer a question that torch's own code asks. The user's stay."""

    def rewrite(layer: Layer) -> Operand | None:
        known = answer(layer.args[0].facts) if layer.library else None
        return None if known is None else const(known)

    return rewrite


def _size_of_constant(layer: Layer) -> Operand | None:
    """A trace of `x.data.size(0)` holds all of the example's `x` for that."""
    weight, axis = constant_weight(layer.args[0]), layer.attrs.get("dim")
    if not weight or axis is None or not -len(weight.shape) <= axis < len(weight.shape):
        return None
    users = (user for user in uses_of(layer.args[0]) if isinstance(user, Layer))
    is_written = any(a.written for user in users for a in user.schema.arguments)
    return None if is_written else const(weight.shape[axis])


declare("size", demands=demands.has_axes("dim"), rewrite=_size_of_constant)
declare("sym_size", plainly="size.int")
declare("sym_numel", plainly="numel")
pure.emit(
    "size.int sym_size.int",
    lambda x, dim: x.shape[dim],
    tags=Tag.MEASURES,
    quantised=OnQuantised.MEASURES,
)
pure.emit("size. sym_size.", lambda x: name("list")(x.shape))
pure.emit(
    "dim",
    lambda x: x.ndim,
    quantised=OnQuantised.MEASURES,
    role="rank",
    rewrite=_settled(lambda facts: facts.rank),
)
pure.emit(
    "numel sym_numel",
    lambda x: math.prod(x.shape),
    tags=Tag.MEASURES,
    quantised=OnQuantised.MEASURES,
    role="count",
)
pure.emit(
    "len.Tensor",
    lambda x: x.shape[0],
    tags=Tag.MEASURES,
    quantised=OnQuantised.MEASURES,
    role="length",
)
pure.emit(
    "is_floating_point",
    lambda x: x.is_floating_point(),
    rewrite=_settled(lambda facts: facts.dtype and facts.dtype in dtypes.FLOATS),
)
pure.emit("is_complex", lambda x: x.is_complex())
pure.emit("is_same_size", lambda x, other: compare(x.shape, ast.Eq, other.shape))
pure.emit("element_size prim::itemsize", lambda x: x.element_size())
pure.emit("prim::nbytes", lambda x: math.prod(x.shape) * x.element_size())
pure.emit("prim::is_quantized", lambda x: False)
pure.emit(
    "item ScalarImplicit _local_scalar_dense", lambda x: x.item(), tags=Tag.UNBOXES
)
pure.emit("Bool is_nonzero", lambda x: name("bool")(x))
pure.emit(
    "Complex.Tensor_Tensor", lambda a, b: name("builtins").complex(a.item(), b.item())
)
pure.emit("ComplexImplicit", lambda x: name("complex")(x.item()))
pure.emit("prim::tolist", lambda args: args[0].tolist(), plain=True)


@pure.emit(
    "prim::dtype",
    role="dtype",
    rewrite=_settled(lambda facts: dtypes.CODES.get(facts.dtype)),
)
def _dtype(layer: Layer, x: Arg) -> Expr:
    return x.dtype if layer.output.type == DTYPE else ops.dtype_code(x.dtype)


@pure.emit("Int IntImplicit Float FloatImplicit", tags=Tag.UNBOXES)
def _number(layer: Layer, x: Arg) -> Expr:
    kind, dtype = layer.output.type.kind, dtype_of(x)
    if dtype in (dtypes.INTEGERS if kind == "int" else dtypes.REAL):
        return x.item()
    return name(kind)(x if rank_of(x) == 0 else x.item())


@pure.emit("prim::NumToTensor", result=Result(dtype.boxed, rank.exactly(0)))
def _boxed(layer: Layer, x: Arg) -> Expr:
    dtype = layer.output.facts.dtype
    return paddle.to_tensor(x, dtype=dtype) if dtype else ops.number_to_tensor(x)


@pure.emit("prim::Constant", plain=True, role="constant")
def _constant(layer: Layer) -> Any:
    weight = layer.weight
    assert weight
    if not weight.data.size:
        return paddle.zeros(weight.shape, weight.dtype)
    if weight.dtype == "float32" and not weight.shape:
        short = float(str(weight.values[()]))  # 0.1, not 0.10000000149
        if weight.values.dtype.type(short) == weight.values:
            return paddle.to_tensor(short, dtype=weight.dtype)
    return paddle.to_tensor(weight.values.tolist(), dtype=weight.dtype)


def _rank(call: Sizing) -> Sizes:
    """It settles which way torch's own code goes."""
    dims = call.take(0)
    is_known = isinstance(dims, Dims) and not dims.is_open and call.layer.library
    return Numeral(len(dims.sizes), is_attribute=True) if is_known else None


def _measures(call: Sizing) -> Sizes:
    if call.has("dim"):
        return sizes.measured(call.dims(0, -call.setting("dim"))[call.setting("dim")])
    return tuple(map(sizes.measured, call.whole().sizes))


declare("size sym_size", sizes=_measures)
declare("len", sizes=lambda call: sizes.measured(call.dims()[0]))
declare("dim", sizes=_rank)
declare("prim::dtype prim::device is_floating_point", sizes=sizes.ignored)
