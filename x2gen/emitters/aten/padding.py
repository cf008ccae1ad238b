"""Padding. Paddle's is slow or unsafe in the predictor, so its operators are one helper."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, equals, ops, optional
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import regrouping
from x2gen.emitters.rules.results import LIKE_INPUT
from x2gen.emitters.rules.stock import Usage
from x2gen.ir.graph import Const, Layer, Operand
from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import compact


@pure.emit(
    "pad", outcome="padded", result=LIKE_INPUT, quantised=OnQuantised.KEEPS_SCALE
)
def _pad(x: Arg, pad: Arg, mode: Arg, value: Arg) -> Expr:
    value = None if equals(value, 0) else value
    return ops.pad(x, pad, mode=optional(mode, "constant"), value=optional(value))


pure.emit(
    "constant_pad_nd",
    lambda x, pad, value: _pad(x, pad, "constant", value),
    result=LIKE_INPUT,
    quantised=OnQuantised.KEEPS_SCALE,
)
pure.emit(
    "_pad_circular", lambda x, pad: ops.pad(x, pad, mode="circular"), result=LIKE_INPUT
)
pure.emit(
    "reflection_pad1d reflection_pad2d reflection_pad3d",
    lambda x, padding: ops.pad(x, padding, mode="reflect"),
    result=LIKE_INPUT,
    quantised=OnQuantised.MOVES,
)
pure.emit(
    "replication_pad1d replication_pad2d replication_pad3d",
    lambda x, padding: ops.pad(x, padding, mode="replicate"),
    result=LIKE_INPUT,
)


_PADS = "Zero Constant Reflection Replication Circular".split()


@stock(" ".join(f"{kind}Pad{n}d" for kind in _PADS for n in (1, 2, 3)), "pad")
def _pad_layer(usage: Usage) -> Stock | None:
    sides, mode = usage.attrs["pad"], usage.attrs["mode"]
    axes, value = len(sides) // 2, float(usage.attrs["value"] or 0)
    if axes not in (1, 2, 3) or not usage.is_batch(axes) or min(sides) < 0:
        return None
    settings = [
        Setting("padding", compact(sides)),
        Setting("mode", mode, "constant"),
        Setting("value", value, 0.0),
    ]
    return Stock(f"nn.Pad{axes}D", settings)


def _unpadded(layer: Layer) -> Operand | None:
    x, sides = layer.args[:2]
    return x if isinstance(sides, Const) and not any(sides.value) else None


declare("pad constant_pad_nd", sizes=regrouping.padded, copies=_unpadded)
