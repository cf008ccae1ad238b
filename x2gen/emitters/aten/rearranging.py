"""Operators that copy elements to other places: repeats, flips, diagonals, shuffles."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, F, dtype_of, ops, optional, paddle
from x2gen.emitters.record import OnQuantised, Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, rank, regrouping, sizes
from x2gen.emitters.rules.results import LIKE_INPUT, RESHAPED, Result
from x2gen.emitters.rules.stock import Usage
from x2gen.emitters.spatial import is_real_batch
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Layer, Operand
from x2gen.ir.program import Setting, Stock

_ROLLED = (*dtypes.WIDE, "bool")


@pure.emit("repeat", result=RESHAPED, quantised=OnQuantised.MOVES)
@pure.emit("tile", result=Result(dtype.same, rank.tiled))
def _tile(args: list[Arg]) -> Expr:
    x, repeats = args
    return (
        ops.tile(x, repeats)
        if dtype_of(x) in (None, *dtypes.HALVES)
        else x.tile(repeats)
    )


pure.emit(
    "repeat_interleave.Tensor",
    lambda x: ops.run_numbers(x),
    ignores="output_size",
    result=Result(dtype.same, rank.at_least(1)),
)
pure.helper(
    "repeat_interleave.self_int repeat_interleave.self_Tensor", ignores="output_size"
)
pure.emit("fliplr", lambda x: ops.flip(x, [1]), result=LIKE_INPUT)
pure.emit("flipud", lambda x: ops.flip(x, [0]), result=LIKE_INPUT)
pure.helper("flip", result=LIKE_INPUT, quantised=OnQuantised.MOVES)
pure.helper("rot90", result=LIKE_INPUT, tags=Tag.PERMUTES)
pure.helper("diag combinations", result=Result(dtype.same, rank.at_least(1)))
pure.helper("diag_embed", result=Result(dtype.same, rank.plus(1)))
pure.helper("fill_diagonal", result=LIKE_INPUT)
pure.emit(
    "diagflat",
    lambda x, offset: ops.diag_embed(x.flatten(), optional(offset, 0)),
    result=Result(dtype.same, rank.exactly(2)),
)


@pure.emit("roll", result=LIKE_INPUT)
def _roll(x: Arg, shifts: Arg, dims: Arg) -> Expr:
    if dtype_of(x) in _ROLLED and not isinstance(dims, Expr):
        return x.roll(shifts, axis=optional(dims, []))
    return ops.roll(x, shifts, optional(dims, []))


@pure.emit("tril triu", result=LIKE_INPUT)
def _triangle(layer: Layer, x: Arg, diagonal: Arg) -> Expr:
    function = getattr(paddle, layer.kernel.removeprefix("aten::"))
    if dtype_of(x) in _ROLLED:
        return function(x, optional(diagonal, 0))
    return ops.rearranged(function, x, optional(diagonal, 0))


@pure.emit("pixel_shuffle", result=LIKE_INPUT, quantised=OnQuantised.MOVES)
def _pixel_shuffle(x: Arg, upscale_factor: Arg) -> Expr:
    return (F if is_real_batch(x, 2) else ops).pixel_shuffle(x, upscale_factor)


@pure.emit("pixel_unshuffle", result=LIKE_INPUT, quantised=OnQuantised.MOVES)
def _pixel_unshuffle(x: Arg, downscale_factor: Arg) -> Expr:
    return (F if is_real_batch(x, 2) else ops).pixel_unshuffle(x, downscale_factor)


@pure.emit(
    "channel_shuffle native_channel_shuffle",
    result=LIKE_INPUT,
    quantised=OnQuantised.MOVES,
)
def _channel_shuffle(x: Arg, groups: Arg) -> Expr:
    return (F if is_real_batch(x, 2) else ops).channel_shuffle(x, groups)


_SHUFFLES = {
    "aten::pixel_shuffle": "nn.PixelShuffle",
    "aten::pixel_unshuffle": "nn.PixelUnshuffle",
    "aten::channel_shuffle": "nn.ChannelShuffle",
}


@stock("PixelShuffle PixelUnshuffle ChannelShuffle", " ".join(_SHUFFLES))
def _shuffle_layer(usage: Usage) -> Stock | None:
    settings = [Setting(name, value) for name, value in usage.attrs.items()]
    return Stock(_SHUFFLES[usage.layer.kernel], settings) if usage.is_batch(2) else None


def _tiled_once(layer: Layer) -> Operand | None:
    x, repeats = layer.args
    ones = repeats.value if isinstance(repeats, Const) else [0]
    return x if {*ones} == {1} and len(ones) <= x.facts.min_rank else None


declare("repeat tile", sizes=regrouping.tiled, copies=_tiled_once)
declare("tril triu", sizes=sizes.elementwise)
