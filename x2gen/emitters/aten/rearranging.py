"""Operators that copy elements to other places: repeats, flips, diagonals, shuffles."""

from __future__ import annotations

from x2gen.emitters.expression import (
    Arg,
    Expr,
    F,
    dtype_of,
    ops,
    optional,
    paddle,
    rank_of,
)
from x2gen.emitters.registry import emit, helper
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer

_ROLLED = (*dtypes.WIDE, "bool")

emit("repeat", lambda x, repeats: x.tile(repeats))
emit("tile", lambda x, dims: x.tile(dims))
emit("repeat_interleave.Tensor", lambda x: ops.run_numbers(x), ignores="output_size")
helper(
    "repeat_interleave.self_int repeat_interleave.self_Tensor", ignores="output_size"
)
emit("fliplr", lambda x: ops.flip(x, [1]))
emit("flipud", lambda x: ops.flip(x, [0]))
helper("flip rot90 diag diag_embed combinations fill_diagonal")
emit("diagflat", lambda x, offset: ops.diag_embed(x.flatten(), optional(offset, 0)))


@emit("roll")
def _roll(x: Arg, shifts: Arg, dims: Arg) -> Expr:
    if dtype_of(x) in _ROLLED and not isinstance(dims, Expr):
        return x.roll(shifts, axis=optional(dims, []))
    return ops.roll(x, shifts, optional(dims, []))


@emit("tril triu")
def _triangle(layer: Layer, x: Arg, diagonal: Arg) -> Expr:
    function = getattr(paddle, layer.kernel.removeprefix("aten::"))
    if dtype_of(x) in _ROLLED:
        return function(x, optional(diagonal, 0))
    return ops.rearranged(function, x, optional(diagonal, 0))


def _is_image(x: Arg) -> bool:
    return dtype_of(x) in dtypes.REAL and rank_of(x) == 4


@emit("pixel_shuffle")
def _pixel_shuffle(x: Arg, upscale_factor: Arg) -> Expr:
    return (F if _is_image(x) else ops).pixel_shuffle(x, upscale_factor)


@emit("pixel_unshuffle")
def _pixel_unshuffle(x: Arg, downscale_factor: Arg) -> Expr:
    return (F if _is_image(x) else ops).pixel_unshuffle(x, downscale_factor)


@emit("channel_shuffle native_channel_shuffle")
def _channel_shuffle(x: Arg, groups: Arg) -> Expr:
    return (F if _is_image(x) else ops).channel_shuffle(x, groups)
