"""Operators that see or change how a tensor lies in memory, and copies of views."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from typing import NoReturn

from x2gen.emitters import dispatch
from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import Arg, Expr, kind_of, ops, optional, statement
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, emit, pure, record_named
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.effects import RESHAPES, RESHAPES_IN_RANK
from x2gen.emitters.rules.results import LIKE_INPUT, REARRANGED, RESHAPED, Result
from x2gen.ir.graph import Layer, fixed_items


def _windows_overlap(view: Layer) -> bool:
    return view.attrs.get("step", 1) < view.attrs.get("size", math.inf)


def _strides_overlap(view: Layer) -> bool:
    known = view.attrs
    if "size" not in known or "stride" not in known:
        return len(known.get("size") or fixed_items(view.named["size"]) or ()) != 1
    reach = 0
    for stride, size in sorted(zip(known["stride"], known["size"])):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


declare("sym_stride", plainly="stride.int")
declare("sym_storage_offset", plainly="storage_offset")
pure.emit(
    "stride.int sym_stride.int",
    lambda x, dim: ops.strides_of(x)[dim],
    tags=Tag.READS_STRIDES,
)
pure.helper("stride. sym_stride.", "strides_of")
pure.helper(
    "storage_offset sym_storage_offset", "first_position", tags=Tag.READS_STRIDES
)
pure.helper("is_contiguous", tags=Tag.READS_STRIDES)
pure.helper("as_strided", result=RESHAPED, tags=Tag.READS_STRIDES)
pure.helper("as_strided_scatter", result=LIKE_INPUT, tags=Tag.READS_STRIDES)
pure.helper("resize", "resize_storage", result=RESHAPED, tags=Tag.READS_STRIDES)
pure.helper(
    "as_strided",
    "strided_view",
    aliases=True,
    tags=Tag.PERMUTES | Tag.FRAGILE_VIEW,
    overlaps=_strides_overlap,
)
pure.helper(
    "x2gen::new_view x2gen::new_views x2gen::input_if_unchanged",
    aliases=True,
    result=LIKE_INPUT,
    tags=Tag.MOVES,
)
pure.emit(
    "resize_as",
    lambda x, the_template: ops.resize_storage(x, the_template.shape),
    result=Result(dtype.same, rank.like("the_template")),
    tags=Tag.READS_STRIDES,
)
pure.emit(
    "unfold",
    lambda args: ops.sliding_windows(*args),
    result=Result(dtype.same, rank.plus(1)),
    tags=Tag.PERMUTES | Tag.FRAGILE_VIEW,
    overlaps=_windows_overlap,
)
pure.emit("unfold", lambda args: ops.window_view(*args), aliases=True)
pure.emit("view.dtype", lambda x, dtype: ops.contiguous(x).view(dtype))
pure.emit("view.dtype", lambda x, dtype: x.view(dtype), aliases=True)

emit("unsqueeze_", lambda x, dim: statement(x.unsqueeze_(dim)), effects=RESHAPES)
emit(
    "t_",
    lambda x: statement(ops.swap_axes_in_place(x, 0, -1)),
    effects=RESHAPES_IN_RANK,
)
emit(
    "transpose_ swapaxes_ swapdims_",
    lambda args: statement(ops.swap_axes_in_place(*args)),
    effects=RESHAPES_IN_RANK,
)
emit("detach_", lambda x: statement(x.detach_()), effects=RESHAPES_IN_RANK)


@emit("squeeze_", effects=RESHAPES)
def _squeeze_in_place(x: Arg, dim: Arg = None) -> ast.stmt:
    if kind_of(dim) == "list" and not dim:  # Paddle would squeeze every axis
        raise Unsupported("the list of axes is empty")
    return statement(x.squeeze_(optional(dim)))


@emit("resize_ resize_as_ as_strided_ set_", effects=RESHAPES)
@pure.emit("set", result=REARRANGED)
def _rebind(args: list[Arg]) -> NoReturn:
    raise Unsupported(
        "it gives other memory to a tensor that other values still show; "
        "assign a new tensor instead"
    )


def _copy_of_view(layer: Layer, args: list[Arg]) -> Expr:
    schema = replace(layer.schema, name=layer.kernel.removesuffix("_copy"))
    view = dispatch.build(Layer(schema, layer.args), args)
    return ops.clones(view) if layer.output.type.kind == "list" else view.clone()


for _view in """
    alias as_strided diagonal expand narrow permute select slice split split_with_sizes
    squeeze t transpose unbind unfold unsqueeze view _reshape_alias
    """.split():
    pure.emit(
        f"{_view}_copy", _copy_of_view, result=record_named(f"aten::{_view}").result
    )
declare("as_strided_copy", tags=Tag.READS_STRIDES)
