"""Operators that see or change how a tensor lies in memory, and copies of views."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import NoReturn

from x2gen.emitters import dispatch
from x2gen.emitters.expression import Arg, Expr, kind_of, ops, optional, statement
from x2gen.emitters.registry import Unsupported, emit, helper
from x2gen.ir.graph import Layer

emit("stride.int sym_stride.int", lambda x, dim: ops.strides_of(x)[dim])
helper("stride. sym_stride.", "strides_of")
helper("storage_offset sym_storage_offset", "first_position")
helper("is_contiguous as_strided as_strided_scatter")
helper("resize", "resize_storage")
helper("as_strided", "strided_view", aliases=True)
helper("x2gen::new_view", aliases=True)
emit("resize_as", lambda x, the_template: ops.resize_storage(x, the_template.shape))
emit("unfold", lambda args: ops.sliding_windows(*args))
emit("unfold", lambda args: ops.window_view(*args), aliases=True)
emit("view.dtype", lambda x, dtype: ops.contiguous(x).view(dtype))
emit("view.dtype", lambda x, dtype: x.view(dtype), aliases=True)

emit("unsqueeze_", lambda x, dim: statement(x.unsqueeze_(dim)))
emit("t_", lambda x: statement(ops.swap_axes_in_place(x, 0, -1)))
emit(
    "transpose_ swapaxes_ swapdims_",
    lambda args: statement(ops.swap_axes_in_place(*args)),
)
emit("detach_", lambda x: statement(x.detach_()))


@emit("squeeze_")
def _squeeze_in_place(x: Arg, dim: Arg = None) -> ast.stmt:
    if kind_of(dim) == "list" and not dim:  # Paddle would squeeze every axis
        raise Unsupported("the list of axes is empty")
    return statement(x.squeeze_(optional(dim)))


@emit("resize_ resize_as_ as_strided_ set_ set")
def _rebind(args: list[Arg]) -> NoReturn:
    raise Unsupported(
        "it gives other memory to a tensor that other values still show; "
        "assign a new tensor instead"
    )


@emit("""
    alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy
    select_copy slice_copy split_copy split_with_sizes_copy squeeze_copy t_copy
    transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy _reshape_alias_copy
    """)
def _copy_of_view(layer: Layer, args: list[Arg]) -> Expr:
    schema = replace(layer.schema, name=layer.kernel.removesuffix("_copy"))
    view = dispatch.build(Layer(schema, layer.args), args)
    return ops.clones(view) if layer.output.type.kind == "list" else view.clone()
