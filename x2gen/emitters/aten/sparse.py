"""Sparse tensors that a model builds. An operator given one becomes `sparse::NAME`."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, name, ops
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import Kind, helper, pure
from x2gen.emitters.rules import rank
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT, Effects
from x2gen.emitters.rules.results import Result
from x2gen.ir.graph import Const, const
from x2gen.ir.types import DEVICE

# It is no Paddle tensor, so nothing is stated of it.
_OPAQUE = Result(lambda layer: None, rank.unknown)
_keeps = Kind(effects=MAY_RETURN_INPUT)
_changes = _keeps.of(tags=Tag.GIVES_SPARSE)
_HOLDS = Effects(
    may_return=lambda layer: [a for a in layer.args if a.type.kind == "tensor"]
)

helper(
    "sparse_coo_tensor _sparse_coo_tensor_unsafe _sparse_coo_tensor_with_dims_and_tensors",
    "sparse_tensor",
    ignores="layout is_coalesced sparse_dim dense_dim",
    effects=_HOLDS,
    result=_OPAQUE,
    tags=Tag.GIVES_SPARSE,
)
_changes.emit("sparse::coalesce", lambda x: x.coalesce())
_changes.emit("sparse::t", lambda x: x.transpose(0, -1))
_changes.emit("sparse::transpose", lambda x, dim0, dim1: x.transpose(dim0, dim1))
_keeps.emit("sparse::indices sparse::_indices", lambda x: x.indices)
_keeps.emit("sparse::values sparse::_values", lambda x: x.values)
pure.emit("sparse::to_dense", lambda x: x.to_dense(), ignores="masked_grad")
pure.emit("sparse::size.int sparse::sym_size.int", lambda x, dim: x.shape[dim])
pure.emit("sparse::size.", lambda x: name("list")(x.shape))
pure.emit("sparse::dim", lambda x: name("len")(x.shape))
pure.emit("sparse::_nnz", lambda x: x.values.shape[0])
pure.declare("sparse::is_sparse", constant=const(True))
pure.declare("sparse::device", constant=Const("cpu", DEVICE))


@_changes.emit("sparse::to sparse::_to_copy", ignores="layout")
def _to(x: Arg, dtype: Arg) -> Expr:
    return x if dtype is None else x.astype(dtype)


@pure.emit("sparse::mm sparse::mv sparse::matmul sparse::_sparse_mm.")
def _product(args: list[Arg]) -> Expr:
    return ops.sparse_product(*args)
