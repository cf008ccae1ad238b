"""Fully connected layers."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.expression import ops, optional
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.demands import like_weight
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.emitters.rules.sizing import Sizes, Sizing, Untraceable
from x2gen.emitters.rules.stock import Usage
from x2gen.ir.program import Setting, Stock

pure.emit(
    "linear",
    lambda x, weight, bias: ops.linear(x, weight, optional(bias)),
    result=Result(dtype.either_operand, rank.projected),
    tags=Tag.DENSE_RESULT,
    demands=like_weight(),
    module="Linear",
)
pure.helper("bilinear", result=LIKE_INPUT, tags=Tag.AUTOCAST_INSIDE)


LINEARS = "Linear NonDynamicallyQuantizableLinear"


@stock(LINEARS, "linear")
def _linear_layer(usage: Usage) -> Stock | None:
    weight, bias = usage.weight("weight"), usage.weight("bias")
    if (
        not weight
        or len(weight.shape) != 2
        or (bias and bias.shape != weight.shape[:1])
    ):
        return None
    settings = [*_sizes(weight.shape), usage.presence("bias")]
    stock = Stock("nn.Linear", settings, transposed=("weight",))
    if "weight" in usage.shared:
        return replace(tied_layer(weight.shape, bool(bias)), turned=stock)
    return stock


def _sizes(shape: list[int]) -> list[Setting]:
    return [
        Setting("in_features", shape[1], follows=("weight", 1)),
        Setting("out_features", shape[0], follows=("weight", 0)),
    ]


def tied_layer(shape: list[int], has_bias: bool) -> Stock:
    return Stock("ops.TiedLinear", [*_sizes(shape), Setting("bias", has_bias, True)])


declare("linear", outcome="projected")
declare("linear", takes=inputs.weighted(lambda _, sizes: inputs.rows(sizes[-1])))


def _projected_sizes(call: Sizing) -> Sizes:
    dims, weight = call.dims(0, 1), call.weight("weight", "out_features", "in_features")
    if len(weight.sizes) != 2:
        raise Untraceable
    call.equal(dims[-1], weight[1])
    bias = [call.weight("bias", "out_features")] if call.has("bias") else []
    return call.broadcast(dims.spliced(-1, weight[0]), *bias)


declare("linear", sizes=_projected_sizes)
