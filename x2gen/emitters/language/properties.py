"""What a tensor tells about itself, and tensors as Python values."""

from __future__ import annotations

import ast
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    assign,
    compare,
    dtype_of,
    math,
    name,
    ops,
    paddle,
    rank_of,
)
from x2gen.emitters.registry import emit
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.types import DTYPE

emit("size.int sym_size.int", lambda x, dim: x.shape[dim])
emit("size. sym_size.", lambda x: name("list")(x.shape))
emit("dim", lambda x: x.ndim)
emit("numel sym_numel", lambda x: math.prod(x.shape))
emit("len.Tensor", lambda x: x.shape[0])
emit("is_floating_point", lambda x: x.is_floating_point())
emit("is_complex", lambda x: x.is_complex())
emit("is_same_size", lambda x, other: compare(x.shape, ast.Eq, other.shape))
emit("element_size prim::itemsize", lambda x: x.element_size())
emit("prim::nbytes", lambda x: math.prod(x.shape) * x.element_size())
emit(
    "prim::requires_grad", lambda x: Expr(ast.UnaryOp(ast.Not(), x.stop_gradient.node))
)
emit("prim::grad", lambda x: x.grad)
emit("prim::is_quantized", lambda x: False)
emit("item ScalarImplicit _local_scalar_dense", lambda x: x.item())
emit("Bool is_nonzero", lambda x: name("bool")(x))
emit("Complex.Tensor_Tensor", lambda a, b: name("builtins").complex(a.item(), b.item()))
emit("ComplexImplicit", lambda x: name("complex")(x.item()))
emit("prim::tolist", lambda args: args[0].tolist(), plain=True)


@emit("prim::dtype")
def _dtype(layer: Layer, x: Arg) -> Expr:
    return x.dtype if layer.output.type == DTYPE else ops.dtype_code(x.dtype)


@emit("Int IntImplicit Float FloatImplicit")
def _number(layer: Layer, x: Arg) -> Expr:
    kind, dtype = layer.output.type.kind, dtype_of(x)
    if dtype in (dtypes.INTEGERS if kind == "int" else dtypes.REAL):
        return x.item()
    return name(kind)(x if rank_of(x) == 0 else x.item())


@emit("requires_grad_", aliases=True)
def _track(x: Arg, requires_grad: Arg) -> ast.stmt:
    is_known = isinstance(requires_grad, bool)
    return assign(
        x.stop_gradient,
        not requires_grad if is_known else compare(requires_grad, ast.Eq, 0),
    )


@emit("prim::NumToTensor")
def _boxed(layer: Layer, x: Arg) -> Expr:
    dtype = layer.output.facts.dtype
    return paddle.to_tensor(x, dtype=dtype) if dtype else ops.number_to_tensor(x)


@emit("prim::Constant", plain=True)
def _constant(layer: Layer) -> Any:
    weight = layer.weight
    assert weight
    if not weight.data.size:
        return paddle.zeros(weight.shape, weight.dtype)
    return paddle.to_tensor(weight.values.tolist(), dtype=weight.dtype)


emit("x2gen::cast", lambda x, dtype: x.astype(dtype))
emit(
    "x2gen::widen_half",
    lambda x: x.astype("float32") if dtype_of(x) else ops.widen_half(x),
)
emit("x2gen::narrow_like", lambda x, operands: ops.narrow_like(x, *operands))
